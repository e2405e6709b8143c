"""Every form in which DWARF arrives gives the same finding, and damaged DWARF a clear refusal."""

import contextlib
import os
import random
import shutil
import struct
from pathlib import Path

import pytest
from release_support import build_release, build_releases, diff, serious, text_of
from workspace import Workspace

import buildcfg
from buildcfg.binaries.elf import ElfFile

CASE = {
    "header": """namespace net { enum class Mode : short { kOff = -1, kOn };
        struct Limits { unsigned fast : 1, «|safe : 1,» level : 3; Mode mode; int (*hook)(long); };
        class Pool { Limits limits_; public: virtual int Level() const; static int made; }; }""",
    "library": """#include <stdlib.h>
        int net::Pool::made;
        int net::Pool::Level() const { if (made < 0) abort(); return limits_.level; }""",
}
KEEP = "objcopy --only-keep-debug liblib.so.1 lib.debug && strip liblib.so.1"
SHARE = "cp liblib.so.1 twin.so && dwz {} -m common.debug -M common.debug liblib.so.1 twin.so"
FORMS = {
    "DWARF 2": ("g++", "-gdwarf-2", ""),
    "64-bit offsets": ("g++", "-g -gdwarf64", ""),
    "clang, DWARF 4": ("clang++", "-gdwarf-4", ""),
    "clang, DWARF 5": ("clang++", "-gdwarf-5 -ffunction-sections", ""),
    "link-time optimisation": ("g++", "-g -flto", ""),
    "zdebug": ("g++", "-g", "objcopy --compress-debug-sections=zlib-gnu liblib.so.1"),
    "zstd": ("g++", "-g", "objcopy --compress-debug-sections=zstd liblib.so.1"),
    "type units, DWARF 4": ("g++", "-gdwarf-4 -fdebug-types-section", ""),
    "type units, clang": ("clang++", "-gdwarf-5 -fdebug-types-section", ""),
    "debuglink": ("g++", "-g -gz", f"{KEEP} && objcopy --add-gnu-debuglink=lib.debug liblib.so.1"),
    "dwz": ("g++", "-g", SHARE.format("")),
    "dwz, standard": ("g++", "-g", SHARE.format("-5")),
    "dwo, DWARF 4": ("g++", "-gdwarf-4 -gsplit-dwarf", ""),
    "dwo, DWARF 5": ("g++", "-g -gsplit-dwarf", ""),
    "dwp, DWARF 4": ("g++", "-gdwarf-4 -gsplit-dwarf", "dwp -o liblib.so.1.dwp *.dwo && rm *.dwo"),
    "dwp, DWARF 5": ("g++", "-g -gsplit-dwarf", "llvm-dwp -o liblib.so.1.dwp *.dwo && rm *.dwo"),
}
EXAMPLES = int(os.environ.get("BUILDCFG_TEST_EXAMPLES", "150"))


def expect_the_break(report):
    (finding,) = serious(report)
    wanted = ["struct net::Limits gained safe", "level moved from bit 1 to bit 2", "lib.h:2"]
    assert finding.severity == "error"
    assert [words for words in wanted if words not in text_of(finding)] == [], finding
    assert len(report.unchecked) == 1


@pytest.mark.parametrize("form", FORMS)
def test_a_form_of_dwarf(shop, form):
    compiler, flags, after = FORMS[form]
    build_releases(shop, CASE, compiler, f"-O2 {flags}")
    for side in ("old", "new") if after else ():
        shop.sh(f"cd {side} && {after}")
    expect_the_break(diff())
    shop.sh("g++ -g -shared -fPIC -Iold/include old-source/lib.cc -Wl,-soname,liblib.so.1 -o plain")
    assert serious(buildcfg.diff("plain", "old/liblib.so.1")) == []


@pytest.mark.parametrize("place", ["--debug-dir", "its package"])
def test_debug_files_by_build_id(shop, place):
    build_releases(shop, CASE, "g++")
    for side in ("old", "new"):
        build_id = shop.sh(f"readelf -n {side}/liblib.so.1").partition("Build ID: ")[2].split()[0]
        top = "../symbols" if place == "--debug-dir" else "usr/lib/debug"
        target = f"{top}/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
        shop.sh(f"cd {side} && {KEEP} && install -D lib.debug {target} && rm lib.debug")
        shop.sh(f"cd {side} && install -D liblib.so.1 usr/lib/liblib.so.1 && rm liblib.so.1")
    folders = ["symbols"] if place == "--debug-dir" else []
    expect_the_break(buildcfg.diff("old", "new", debug_dir=folders))


@pytest.mark.parametrize(
    ("flags", "after", "unchecked"),
    [
        ("-g1", "true", "DWARF leaves out: net::Pool::Level() const"),
        ("-g0", "true", "the new release has no debug information"),
        ("-g -gsplit-dwarf", "rm *.dwo", ".dwo, which cannot be found"),
        ("-g", SHARE.format("") + " && rm common.debug", "DWARF, without common.debug"),
    ],
)
def test_what_is_absent_is_listed(shop, flags, after, unchecked):
    build_release(shop, "old", CASE, "g++")
    build_release(shop, "new", CASE, "g++", flags)
    shop.sh(f"cd new && {after}")
    report = diff()
    assert serious(report) == []
    assert any(unchecked in line for line in report.unchecked), report.unchecked


def test_a_type_that_clang_leaves_out_is_listed(shop):
    case = {
        "header": "#include <vector>\nstruct Point { int x; }; int Count(std::vector<Point>& all);",
        "library": "int Count(std::vector<Point>& all) { return 0; }",
    }
    build_release(shop, "old", case, "clang++")
    shutil.copytree("old", "new")
    assert any("the layout of Point" in line for line in diff().unchecked)


def test_a_dwo_file_from_another_build_is_refused(shop):
    build_releases(shop, CASE, "g++", "-g -gsplit-dwarf")
    shop.sh("cp old/*.dwo new")
    with pytest.raises(buildcfg.BuildcfgError, match="from another build"):
        diff()


def overwrite(path, section, at, data):
    contents = bytearray(Path(path).read_bytes())
    start = ElfFile(path, bytes(contents)).sections[section].offset + at
    contents[start : start + len(data)] = data
    Path(path).write_bytes(contents)


@pytest.mark.parametrize(
    ("flags", "section", "at", "data", "why"),
    [
        ("-g", ".debug_info", 0, b"\xf0\xff\xff\x0f", "a unit is longer than its section"),
        ("-g", ".debug_info", 4, b"\x09", "not of DWARF 2, 3, 4 or 5"),
        ("-g", ".debug_info", 60, bytes(60), "a unit ends early"),
        ("-g", ".debug_abbrev", 0, bytes(40), "unknown abbreviation"),
        ("-g -gz", ".debug_info", 40, bytes(40), ".debug_info cannot be uncompressed"),
        ("-g -gz", ".debug_info", 8, struct.pack("<Q", 1 << 40), "over the limit"),
    ],
)
def test_damaged_dwarf_is_refused(shop, flags, section, at, data, why):
    build_releases(shop, CASE, "g++", flags)
    overwrite("new/liblib.so.1", section, at, data)
    done = shop.command("diff", "old/liblib.so.1", "new/liblib.so.1")
    assert (done.returncode, done.stdout) == (2, "")
    assert "new/liblib.so.1 has damaged debug information" in done.stderr
    assert why in done.stderr


@pytest.mark.fuzz
@pytest.mark.parametrize("form", ["clang, DWARF 5", "type units, DWARF 4", "dwp, DWARF 5"])
def test_random_damage_gives_a_report_or_a_refusal(tmp_path, form):
    compiler, flags, after = FORMS[form]
    with contextlib.chdir(tmp_path):
        shop = Workspace(tmp_path)
        build_releases(shop, CASE, compiler, f"-O2 {flags}")
        shop.sh(f"for side in old new; do (cd $side && {after or 'true'}); done")
        chance, outcomes = random.Random(form), set()
        for _ in range(EXAMPLES):
            side = chance.choice(("old", "new"))
            path = Path(side, "liblib.so.1" + ".dwp" * bool(after))
            sound = path.read_bytes()
            damaged = bytearray(sound)
            # The debug sections lie between the code and the section headers.
            start = 64 if after else ElfFile(str(path), sound).sections[".comment"].offset
            for _ in range(chance.choice((1, 1, 2, 8))):
                damaged[chance.randrange(start, len(sound))] = chance.randrange(256)
            replace(path, damaged)
            try:
                outcomes.add(bool(diff().errors))
            except buildcfg.BuildcfgError:
                outcomes.add(None)
            replace(path, sound)
    assert {True, None} <= outcomes


def replace(path, contents):
    path.unlink()  # the old one may still be mapped
    path.write_bytes(contents)
