"""Each kind of fault is blamed on the right package, and its commands mend it."""

import os
import shutil

import pytest
from patient import OWN_LIBRARIES, SUFFIX

HELPER = "int help(void) { return 0; }"
USES_HELP = "int help(void); int probe(void) { return help(); }"
LOADS_CORE = "from . import _core"


def bundling(patient, name="pkg", source=LOADS_CORE, helper=HELPER, **options):
    files = patient.library(f"{name}/libhelp.so", helper)
    files |= patient.extension(f"{name}._core", USES_HELP, f"-lhelp {OWN_LIBRARIES}")
    return patient.package(name, source, files=files, **options)


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


def mends(patient, finding, *modules):
    assert not patient.imports(*modules)
    patient.apply(*finding.commands)
    assert patient.imports(*modules)
    assert patient.verdicts() == {}


@pytest.mark.parametrize(
    ("file", "harm"),
    [
        ("libhelp.so", os.remove),
        ("libhelp.so", cut),
        ("libhelp.so", lambda path: path.write_bytes(bytes(path.stat().st_size))),
        (f"_core{SUFFIX}", os.remove),
        ("__init__.py", lambda path: path.write_text("from . import (_core")),
    ],
)
def test_damage_is_blamed_on_its_package_and_not_on_those_that_import_it(patient, file, harm):
    bundling(patient)
    patient.package("user", "import pkg")
    patient.package("careful", "def later(): import pkg")
    assert patient.verdicts() == {}
    harm(patient.site / "pkg" / file)
    assert patient.verdicts() == {"pkg": "broken", "user": "suspect"}
    finding = patient.finding("damaged-package", "error", file)
    assert (finding.packages, finding.affected) == (("pkg",), ("user",))
    mends(patient, finding, "user")


def test_no_handler_survives_a_library_that_is_cut_short(patient):
    bundling(patient, helper=HELPER + "int table[99999] = {1};")
    patient.package("guarded", "try: import pkg\nexcept ImportError: pass")
    cut(patient.site / "pkg/libhelp.so")
    assert not patient.imports("guarded")
    assert patient.verdicts() == {"pkg": "broken", "guarded": "suspect"}


def test_a_package_that_is_only_a_front_for_its_extension(patient):
    bundling(patient, source="")
    os.remove(patient.site / "pkg/libhelp.so")
    assert patient.imports("pkg")
    mends(patient, patient.finding("damaged-package", "error", "libhelp.so"), "pkg._core")


def test_pruning_is_a_note_unless_it_takes_code(patient):
    spare = {"pkg/tests/test_it.py": "", "pkg/api.h": "", "pkg/__init__.pyi": ""}
    patient.package("pkg", files={**spare, "pkg/extra.py": ""})
    for path in spare:
        os.remove(patient.site / path)
    assert [(f.code, f.severity) for f in patient.examine().findings] == [
        ("damaged-package", "note")
    ]
    os.remove(patient.site / "pkg/extra.py")
    patient.finding("damaged-package", "warning", "extra.py")


@pytest.mark.parametrize(
    ("source", "verdict"),
    [
        ("from . import _plain, _fast", "broken"),
        ("from . import _plain\ntry: from . import _fast\nexcept ImportError: pass", None),
        ("from . import _plain", None),
    ],
)
def test_a_library_that_only_an_optional_part_needs(patient, source, verdict):
    patient.library("libabsent.so.3", "")
    files = patient.extension("pkg._plain") | patient.extension(
        "pkg._fast", flags="-l:libabsent.so.3"
    )
    patient.package("pkg", source, files=files)
    assert patient.imports("pkg") == (verdict is None)
    assert patient.verdicts().get("pkg") == verdict


@pytest.mark.parametrize(
    ("tag", "target"),
    [
        (".cpython-39-{}-linux-gnu.so", "Python 3.9"),
        (SUFFIX.replace(os.uname().machine, "riscv64"), "riscv64"),
        (SUFFIX.replace("gnu", "musl"), "musl"),
        (".cp311-win_amd64.pyd", "Windows"),
    ],
)
def test_extensions_for_another_platform(patient, tag, target):
    (data,) = patient.extension("pkg._core").values()
    files = {f"pkg/_core{tag.format(os.uname().machine)}": data}
    patient.package("pkg", LOADS_CORE, files=files)
    assert not patient.imports("pkg")
    patient.finding("wrong-platform", "error", target, "_core")


def companions(patient, *requires):
    """`plugin` was built for base 1.0, and 2.0 has dropped its function."""
    old = {"base/__init__.py": "", **patient.library("base/libhelp.so", HELPER)}
    patient.publish("base", "1.0", files=old)
    flags = "-lhelp -Wl,-rpath,'$ORIGIN/../base'"
    patient.package(
        "plugin", LOADS_CORE, *requires, files=patient.extension("plugin._core", USES_HELP, flags)
    )
    patient.package("base", version="2.0", files=patient.library("base/libhelp.so", "int other;"))


def test_a_companion_for_another_release(patient):
    companions(patient, "base==1.0")
    assert patient.verdicts() == {"plugin": "broken"}
    mends(patient, patient.finding("undefined-symbol", "error", "help", "base==1.0"), "plugin")


def test_a_missing_requirement_counts_only_if_it_is_imported(patient):
    patient.publish("needed", "1.0")
    patient.package("lazy", "", "unused")
    patient.package("pkg", "import needed", "needed>=1")
    mends(patient, patient.finding("missing-dependency", "error", "needed>=1"), "pkg")


def test_a_plugin_that_came_without_its_host(patient):
    patient.package("plot_inline", "import plot")
    assert patient.verdicts() == {"plot_inline": "broken"}
    patient.package("shell", "", "plot-inline")
    assert patient.verdicts() == {}
    patient.package("notebook", "import plot_inline")
    assert patient.verdicts() == {"plot_inline": "broken", "notebook": "suspect"}


def test_a_release_that_is_ruled_out_is_a_warning(patient):
    patient.package("base", version="2.0")
    patient.package("pkg", "import base", "base<2")
    patient.finding("unmet-requirement", "warning", "base<2", "base 2.0")


def test_a_stray_copy_hides_a_package(patient):
    patient.package("base", "value = 1")
    patient.package("pkg", "from base import value")
    (patient.here / "base.py").write_text("")
    finding = patient.finding("shadowed-package", "error", "base.py")
    mends(patient, finding, "pkg")


def test_a_stray_file_hides_the_standard_library(patient):
    patient.package("pkg", "import random\ndef pick(): return random.choice([1])")
    (patient.here / "random.py").write_text("")
    assert patient.shell(f"cd here; {patient.python} -c 'import pkg; pkg.pick()'").returncode
    assert patient.finding("shadowed-package", "warning", "random.py").affected == ("pkg",)


def test_a_small_package_that_is_used_through_its_modules(patient):
    files = {
        "pkg/loader.py": "import ctypes\ndef load(): return ctypes.CDLL('libabsent.so.2')",
        "pkg/api.py": "from . import loader\ndef bind(): return loader.load()\nread = bind()",
        "pkg/for_flask.py": "import flask",
    }
    patient.package("pkg", files=files)
    assert patient.imports("pkg")
    assert not patient.imports("pkg.api")
    patient.finding("missing-library", "warning", "`import pkg.api` fails", "libabsent.so.2")


@pytest.mark.parametrize(("library", "verdicts"), [("absent", {"pkg": "suspect"}), ("m", {})])
def test_a_binding_that_loads_its_library_once(patient, library, verdicts):
    source = f"""
import ctypes.util
path = None
def load():
    global path
    if not path:
        found = ctypes.util.find_library({library!r})
        if not found: raise ImportError('no library')
        path = found
load()
"""
    patient.package("pkg", source)
    assert patient.imports("pkg") == (not verdicts)
    assert patient.verdicts() == verdicts


def test_another_pythons_packages_on_pythonpath_are_left_as_they_are(patient):
    bundling(patient)
    patient.package("user", "import pkg")
    theirs = {"pkg/__init__.py": LOADS_CORE, "pkg/_core.cpython-39-x86_64-linux-gnu.so": ""}
    patient.install("pkg", "1.0", files=theirs, tag="cp39-cp39-any", site=patient.folder / "ros")
    patient.variables["PYTHONPATH"] = str(patient.folder / "ros")
    assert not patient.imports("user")
    assert patient.finding("shadowed-package", "error").commands == ("unset PYTHONPATH",)


def test_an_environment_that_was_moved_or_upgraded(patient):
    patient.package("pkg", files={"../../../bin/tool": ""})
    patient.install("lost", "1.0", site=patient.prefix / "lib/python3.9/site-packages")
    os.remove(patient.site / "bin/tool")  # where unpacking has put it
    (patient.prefix / "bin/tool").write_text("#!/no/such/env/bin/python\n")
    found = [f.summary for f in patient.examine().findings if f.code == "broken-environment"]
    assert [("lost" in summary, "/no/such/env" in summary) for summary in found] == [(1, 0), (0, 1)]


@pytest.mark.parametrize("test", ["True", "os.getpid() < 0"])
def test_lazy_binding_lets_a_call_stay_open_unless_it_is_a_switch(patient, test):
    source = "int lost(void); int later() { lost(); } int probe() { return 0; }"
    start = f"import os, sys\nif {test}: sys.setdlopenflags(os.RTLD_LAZY); {LOADS_CORE}\n"
    patient.package("pkg", start + LOADS_CORE, files=patient.extension("pkg._core", source))
    assert patient.imports("pkg") == (test == "True")
    assert patient.verdicts() == ({} if test == "True" else {"pkg": "broken"})


def test_a_soname_that_spells_the_release_names_the_one_to_install(patient):
    files = patient.library("base/libbase.so.1400", HELPER)
    patient.publish("base", "14.0.2", files={"base/__init__.py": "", **files})
    patient.publish("base", "16.0.0")
    flags = "-l:libbase.so.1400 -Wl,-rpath,'$ORIGIN/../base'"
    patient.package(
        "pkg", LOADS_CORE, "base", files=patient.extension("pkg._core", USES_HELP, flags)
    )
    patient.package("base", version="17.0.0", files=patient.library("base/libbase.so.1700", HELPER))
    mends(patient, patient.finding("missing-library", "error", "base==14.0.*"), "pkg")


def test_a_source_tree_hides_its_package_and_is_not_moved(patient):
    bundling(patient)
    (patient.here / "pkg").mkdir()
    (patient.here / "pkg/__init__.py").write_text(LOADS_CORE)
    (patient.here / "pyproject.toml").write_text("")
    assert not patient.imports("pkg")
    assert patient.finding("shadowed-package", "error", "another folder").commands == ()


def test_two_distributions_own_one_file(patient):
    patient.install("full", "1.0", files={"view/__init__.py": "", "view/core.py": "full = 1"})
    patient.install("light", "1.0", files={"view/__init__.py": "", "view/core.py": "a = 1"})
    finding = patient.finding("shared-files", "warning", "view/core.py")
    patient.apply(*finding.commands)
    assert patient.runs("from view.core import full")
    assert patient.verdicts() == {}


def test_a_twin_took_the_files_of_the_other(patient):
    patient.install("light", "1.0", files={"view/__init__.py": "show = 1"})
    os.remove(patient.site / "view/__init__.py")
    assert not patient.runs("from view import show")
    patient.apply(*patient.finding("damaged-package", "error", "view").commands)
    assert patient.runs("from view import show")


@pytest.mark.parametrize(
    ("source", "code", "severity"),
    [
        ("int other;", "undefined-symbol", "error"),
        (HELPER + "int more[999] = {1};", "multiple-versions", "warning"),
    ],
)
def test_the_library_path_takes_the_place_of_a_wheels_own(patient, source, code, severity):
    bundling(patient)
    (patient.folder / "libhelp.so").write_bytes(*patient.library("libhelp.so", source).values())
    patient.variables["LD_LIBRARY_PATH"] = str(patient.folder)
    assert patient.imports("pkg") == (severity == "warning")
    (command,) = patient.finding(code, severity, "LD_LIBRARY_PATH").commands
    patient.apply(f"{command}; {patient.python} -c 'import pkg'")


def test_a_pair_that_works_in_one_order(patient):
    bundling(patient, "old")
    files = patient.library("new/libhelp.so", HELPER + "int fresh(void) { return 0; }")
    files |= patient.extension(
        "new._core", USES_HELP.replace("help", "fresh"), f"-lhelp {OWN_LIBRARIES}"
    )
    patient.package("new", LOADS_CORE, files=files)
    assert patient.imports("new", "old")
    assert not patient.imports("old", "new")
    finding = patient.finding("undefined-symbol", "warning", "this order works: import new, old")
    assert (finding.packages, finding.imports) == (("new",), ("old", "new"))
    patient.finding("undefined-symbol", "error", "confirmed", confirm=True)


REGISTRY = """
#include <cstdio>
#include <cstdlib>
#include <set>
#include <string>
inline std::set<std::string>& kinds() { static std::set<std::string> all; return all; }
static bool added = kinds().insert("Conv").second || (fputs("Conv twice", stderr), abort(), 0);
"""


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="start-up code is interpreted on x86-64")
def test_a_pair_that_registers_one_key_twice(patient):
    for name in ("first", "second"):
        files = patient.library(f"{name}/lib{name}.so", REGISTRY, compiler="g++")
        files |= patient.extension(f"{name}._core", flags=f"-l{name} {OWN_LIBRARIES}")
        patient.package(name, LOADS_CORE, files=files)
    assert patient.imports("second")
    assert not patient.imports("first", "second")
    patient.finding("duplicate-registration", "warning", "Conv", "neither order works")


def test_an_extension_that_needs_another_package_imported_first(patient):
    bundling(patient, "base")
    patient.package(
        "plugin", LOADS_CORE, files=patient.extension("plugin._core", USES_HELP, "-lhelp")
    )
    assert patient.imports("base", "plugin")
    assert not patient.imports("plugin")
    patient.finding("missing-library", "warning", "this order works: import base, plugin")


def test_an_editable_install_that_was_not_rebuilt(patient):
    project = patient.folder / "project"
    (project / "pkg").mkdir(parents=True)
    for path, data in patient.extension("pkg._core").items():
        (project / path).write_bytes(data)
    (project / "pkg/__init__.py").write_text(LOADS_CORE)
    origin = f'{{"url": "{project.as_uri()}", "dir_info": {{"editable": true}}}}'
    files = {"pkg.pth": str(project), "pkg-1.0.dist-info/direct_url.json": origin}
    patient.install("pkg", "1.0", files=files)
    assert patient.verdicts() == {}
    (project / "core.c").write_text("")
    os.utime(project / "core.c", (2**31, 2**31))
    patient.finding("stale-build", "warning", "core.c")
    (project / "pkg/__init__.py").write_text("from ._core import newly_written")
    assert not patient.imports("pkg")
    patient.finding("stale-build", "error", "newly_written")
    shutil.rmtree(project)
    assert patient.verdicts() == {"pkg": "broken"}
