"""Folders, wheels, clients, sonames, baselines and formats."""

import json
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
from release_support import build_release, build_releases, diff, serious, text_of

import buildcfg

CASE = {
    "header": "struct box { «|int depth;» int width; }; int width(struct box* box); int one(void);",
    "library": "int width(struct box* box) { return box->width; } int one(void) { return 1; }",
}
FILES = ("old/liblib.so.1", "new/liblib.so.1")


def library(shop, path, source, flags=""):
    shop.library(path, source, f"-g -Wl,-soname,{Path(path).name} {flags}")


def functions(*names):
    return "".join(f"int {name}(void) {{ return 1; }}" for name in names)


def test_statuses_and_formats(shop):
    build_releases(shop, CASE)
    text = shop.command("diff", *FILES)
    assert text.returncode == 1
    assert text.stdout.startswith("error[abi-break]: liblib.so.1: struct box gained depth")

    def printed(name):
        return shop.command("diff", *FILES, "--format", name).stdout

    (finding,) = json.loads(printed("json"))["findings"]
    assert finding["summary"] == diff().findings[0].summary
    assert json.loads(printed("sarif"))["runs"][0]["results"][0]["ruleId"] == "abi-break"
    suite = ElementTree.fromstring(printed("junit"))[0]
    assert (suite.get("name"), suite.get("failures")) == ("buildcfg diff", "1")
    assert printed("github").startswith("::error title=buildcfg%3A abi-break,file=new/liblib.so.1")
    assert shop.command("diff", *FILES, "--ignore", "abi-break").returncode == 0
    assert shop.command("diff", FILES[0], FILES[0]).returncode == 0


def test_a_baseline_accepts_one_break_and_not_the_next(shop):
    build_releases(shop, CASE)
    assert shop.command("diff", *FILES, "--write-baseline", "known.json").returncode == 0
    # The next release has another file name, behind the same soname.
    shop.sh("cd new && mv liblib.so.1 liblib.so.1.1 && ln -s liblib.so.1.1 liblib.so.1")
    assert shop.command("diff", "old", "new", "--baseline", "known.json").returncode == 0
    build_release(shop, "new", CASE | {"header": CASE["header"].replace("depth", "depth, height")})
    assert shop.command("diff", "old", "new", "--baseline", "known.json").returncode == 1


def test_two_baselines(shop):
    build_releases(shop, CASE)
    shop.command("diff", *FILES, "--write-baseline", "breaks.json")
    shop.command("inspect", FILES[1], "--write-baseline", "loads.json")
    both = ["--baseline", "breaks.json", "--baseline", "loads.json"]
    assert shop.command("diff", *FILES, *both).returncode == 0
    assert shop.command("diff", *FILES, *both[2:]).returncode == 1


@pytest.mark.parametrize(("name", "status"), [("box", 0), ("b*", 0), ("crate", 1)])
def test_a_type_is_ignored_by_name(shop, name, status):
    build_releases(shop, CASE)
    entry = f'[[inspect.ignore]]\ncode = "abi-break"\nreason = "meant"\nsymbols = ["{name}"]'
    shop.write("buildcfg.toml", f"schema = 1\n{entry}")
    assert shop.command("diff", *FILES).returncode == status


def test_a_stripped_release_says_so_in_ci_and_can_be_refused(shop):
    build_releases(shop, CASE)
    shop.sh(f"strip {FILES[1]}")
    assert "no debug information" in shop.command("diff", *FILES, "--format", "github").stdout
    assert shop.command("diff", *FILES, "--require-dwarf").returncode == 2
    with pytest.raises(buildcfg.BuildcfgError, match="the new release has no debug information"):
        diff(require_dwarf=True)
    assert buildcfg.diff(FILES[0], FILES[0], require_dwarf=True).findings == ()


def test_the_new_releases_headers_do_not_hide_a_removal(shop):
    case = {"header": "int one(); int «two|three»();", "library": functions("one", "«two|three»")}
    build_releases(shop, case)
    shop.expect(diff(headers="new/include"), "abi-break", "warning", "two", "give the old ones")


def test_a_break_under_a_new_soname_is_a_note(shop):
    build_releases(shop, CASE | {"flags": "«|-Wl,-soname,liblib.so.2»"})
    shop.sh("mv new/liblib.so.1 new/liblib.so.2")
    report = buildcfg.diff("old", "new")
    assert [finding.severity for finding in report.findings] == ["note", "note"]
    assert report.findings[0].summary == "liblib.so.1 is now liblib.so.2"
    assert "struct box gained depth" in report.findings[1].summary
    assert "liblib.so.2" in report.unchecked[0]


def test_a_folder_loses_a_library_and_moves_a_function(shop):
    library(shop, "old/lib/libmain.so.1", functions("stays", "moves"))
    library(shop, "old/lib/libextra.so.1", functions("extra"))
    library(shop, "new/lib64/libcore.so.1", functions("moves"))
    library(shop, "new/lib64/libmain.so.1", functions("stays"))
    shop.program("old/bin/tool", "int main() {}")
    main = "int stays(), moves(); int main() { return stays() - moves(); }"
    shop.program("app", main, "old/lib/libmain.so.1")
    shop.fails("./app", "undefined symbol: moves", LD_LIBRARY_PATH="new/lib64")
    assert sorted(finding.summary for finding in buildcfg.diff("old", "new").errors) == [
        "libextra.so.1 is not in the new release",
        "libmain.so.1: moves moved to libcore.so.1, which it does not load",
    ]
    library(shop, "new/lib64/libmain.so.1", functions("stays"), "new/lib64/libcore.so.1")
    shop.sh("./app", LD_LIBRARY_PATH="new/lib64")
    assert buildcfg.diff("old", "new", used_by="app").findings == ()


def test_a_function_may_have_moved_to_a_library_that_is_not_here(shop):
    library(shop, "old/libmain.so.1", functions("stays", "moves"))
    library(shop, "elsewhere/libcore.so.1", functions("moves"))
    library(shop, "new/libmain.so.1", functions("stays"), "elsewhere/libcore.so.1")
    (finding,) = serious(buildcfg.diff("old", "new"))
    assert finding.severity == "warning"
    assert "cannot be found here" in text_of(finding)


def test_one_header_in_two_libraries_is_one_finding(shop):
    build_releases(shop, CASE)
    for side in ("old", "new"):
        source = '#include "lib.h"\nint half(struct box* box) { return box->width / 2; }'
        library(shop, f"{side}/libhalf.so.1", source, f"-I{side}/include")
    (finding,) = buildcfg.diff("old", "new").findings
    assert finding.summary.startswith("libhalf.so.1 and liblib.so.1: struct box")
    assert len(finding.objects) == 2


def test_many_removed_functions_are_one_finding(shop):
    names = [f"gone_{number}" for number in range(30)]
    library(shop, "old/liblib.so.1", functions("stays", *names))
    library(shop, "new/liblib.so.1", functions("stays"))
    (finding,) = diff().findings
    assert sorted(finding.symbols) == sorted(names)
    assert all(name in text_of(finding) for name in names)


def test_wheels(shop):
    build_releases(shop, CASE)
    for side, tag, digest in (("old", "310", "0123abcd"), ("new", "311", "4567cdef")):
        library(shop, f"{side}/libz-{digest}.so.1", functions(f"only_{side}"))
        shop.library(f"{side}/core.so", functions("PyInit__core", f"leaked_{side}"))
        with zipfile.ZipFile(f"{side}.whl", "w") as wheel:
            wheel.write(f"{side}/liblib.so.1", "boxes/lib/liblib.so.1")
            wheel.write(f"{side}/include/lib.h", "boxes/include/lib.h")
            wheel.write(f"{side}/libz-{digest}.so.1", f"boxes.libs/libz-{digest}.so.1")
            wheel.write(f"{side}/core.so", f"boxes/_core.cpython-{tag}-x86_64-linux-gnu.so")
    report = buildcfg.diff("old.whl", "new.whl")
    (error,) = report.errors
    assert error.objects == (str(shop.folder / "new.whl/boxes/lib/liblib.so.1"),)
    assert "struct box" in error.summary
    assert len(report.objects) == 6


def test_clients_in_a_folder(shop):
    build_releases(shop, CASE)
    shop.library("plugins/libfine.so", "int one(); int probe() { return one(); }", FILES[0])
    assert diff(used_by="plugins").findings == ()
    shop.program("plugins/app", "int width(); int main() { return width(0); }", FILES[0])
    assert len(diff(used_by="plugins").errors) == 1


def test_a_programs_plugins_are_its_clients(shop):
    for side, names in (("old", ["hook"]), ("new", [])):
        shop.program(side, functions("main", *names), "-rdynamic")
    shop.library("plugin.so", "int hook(); int probe() { return hook(); }")
    (finding,) = buildcfg.diff("old", "new", used_by="plugin.so").errors
    assert "used by plugin.so" in finding.evidence


def test_another_processor(shop):
    build_release(shop, "old", CASE)
    build_release(shop, "new", CASE, "aarch64-linux-gnu-gcc")
    shop.expect(diff(), "abi-break", "error", "built for x86-64, and now for aarch64")


def test_headers_as_people_save_them(shop):
    case = CASE | {"library": functions("one") + "«int secret(void) { return 2; }|»"}
    build_releases(shop, case)
    assert len(diff().errors) == 1
    text = "/* secret() is ours, é */\r\nint one(void); // not secret\r\n"
    Path("old/include/lib.h").write_bytes(text.encode("utf-8-sig"))
    assert serious(diff(headers="old/include")) == []
    assert serious(diff(headers="old/include/lib.h")) == []


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["absent.so", FILES[1]], "absent.so: no such file or folder"),
        (["old/include/lib.h", FILES[1]], "is not an ELF file"),
        (["old/include", "new"], "nothing to compare: no ELF"),
        ([FILES[0], "cut.so"], "cut.so is truncated"),
        (["empty.so", "empty.so"], "exports nothing"),
        ([FILES[0], "libother.so"], "share no name or symbol"),
        ([*FILES, "--headers", "absent"], "--headers absent: no such folder"),
        ([*FILES, "--headers", "sources"], "there is no header in it"),
        ([*FILES, "--headers", "other"], "the headers declare none of the names"),
        ([*FILES, "--used-by", "empty.so"], "no file of --used-by takes a symbol"),
        ([*FILES, "--debug-dir", "absent"], "--debug-dir absent: no such folder"),
    ],
)
def test_nothing_compared_is_status_2(shop, words, message):
    build_releases(shop, CASE)
    shop.library("empty.so", "")
    library(shop, "libother.so", functions("other"))
    shop.write("other/other.h", "int unrelated(void);")
    shop.sh(f"head -c 5000 {FILES[1]} > cut.so")
    done = shop.command("diff", *words)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
