"""Faults in packages that pip installed: other Pythons and NumPys, and cures with no rebuild.

The extensions here only hold the strings that real headers put in them, and are not run. The cases
in ci/cases use the real NumPy and pybind11.
"""

import sys

import pytest
from workspace import ArmWorkspace

from buildcfg.binaries.elf import ElfFile
from buildcfg.inspector.checks.causes.other_numpy import _api_version_needed

THIS_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


def record(shop, name, version, *files, **texts):
    folder = f"{name}-{version}.dist-info"
    shop.write(f"{folder}/RECORD", "\n".join(f"{file},," for file in files))
    for file, text in texts.items():
        shop.write(f"{folder}/{file}", text)


def holding(*strings):
    listed = ", ".join(f'"{text}"' for text in strings)
    return f"const char* texts[] = {{{listed}}}; int probe(void) {{ return 0; }}"


@pytest.mark.parametrize("built_for", ["3.7", THIS_PYTHON])
def test_an_untagged_extension_that_checks_its_python(shop, built_for):
    shop.extension("fast", holding("module was compiled for Python %s", built_for), suffix=".so")
    if built_for == THIS_PYTHON:
        assert shop.imports("fast").findings == ()
    else:
        shop.expect(shop.imports("fast"), "header-library-mismatch", "error", "for Python 3.7")


@pytest.mark.parametrize(("tag", "count"), [("cp37-cp37m", 1), ("cp37-abi3", 0), ("py3-none", 0)])
def test_an_untagged_extension_from_a_tagged_wheel(shop, tag, count):
    path = shop.extension("fast", suffix=".so")
    record(shop, "fast", "1.0", path, WHEEL=f"Wheel-Version: 1.0\r\nTag: {tag}-linux_x86_64\r\n")
    assert [finding.severity for finding in shop.imports("fast").findings] == ["warning"] * count


@pytest.mark.parametrize(
    ("module", "installed", "count"),
    [("numpy.core", "2.0.2", 1), ("numpy._core", "2.0.2", 0), ("numpy.core", "1.26.4", 0)],
)
def test_an_extension_for_numpy_1(shop, module, installed, count):
    shop.write("numpy/__init__.py")
    record(shop, "numpy", installed)
    shop.extension("fast", holding(module, "_ARRAY_API", "module compiled against ABI version"))
    assert ["'numpy<2'" in finding.fix[0] for finding in shop.imports("fast").findings] == [
        True
    ] * count


@pytest.mark.parametrize(("offered", "count"), [(0x10, 1), (0x11, 0)])
def test_an_extension_for_a_later_numpy(shop, offered, count):
    shop.write("numpy/core/include/numpy/_numpyconfig.h", f"#define NPY_API_VERSION {offered:#x}")
    record(shop, "numpy", "1.23.5")
    message = "module compiled against API version 0x%x but this version of numpy is 0x%x"
    shop.extension("fast", f'int probe(void) {{ return !PyErr_Format(0, "{message}", 0x11, 1); }}')
    assert len(shop.imports("fast").findings) == count


@pytest.mark.parametrize("compiler", ["gcc -O0", "clang -O2"])
def test_the_numpy_that_aarch64_code_needs(shop, compiler):
    shop = ArmWorkspace(shop.folder)
    message = "module compiled against API version 0x%x but this version of numpy is 0x%x"
    source = f'void fail(); void f(void* p, int n) {{ fail(p, "{message}", 0x11, n); }}'
    shop.library("fast.so", source, compiler=compiler)
    assert _api_version_needed(ElfFile("fast.so")) == 0x11


def mismatched_add_on(shop, **texts):
    source = "namespace fw { int run(NUMBER) { return 0; } int stop() { return 0; } int GONE() {} }"
    library = "framework/libfw.so"
    shop.library(library, source, "-DNUMBER=int -DGONE=gone", "g++")
    shop.write(
        "use.cc", "namespace fw { int run(int), gone(); } int use() { fw::run(fw::gone()); }"
    )
    path = shop.extension("addon", flags="use.cc -Lframework -lfw -Wl,-rpath,'$ORIGIN/framework'")
    shop.library(library, source, "-DNUMBER=long -DGONE=other", "g++")
    record(shop, "framework", "2.3.0+cpu", library)
    record(shop, "addon", "0.5", path, **texts)
    shop.fails(f"{sys.executable} -c 'import addon'", "undefined symbol")
    return shop.expect(shop.imports("addon"), "undefined-symbol", "error")


def test_the_first_cure_meets_the_packages_own_requirement(shop):
    finding = mismatched_add_on(shop, METADATA="Name: addon\nRequires-Dist: Framework (<2.2,>=2)")
    assert finding.fix[0].endswith("pip install 'framework<2.2,>=2'")
    assert len(finding.symbols) == 2, "both differences have one cause"


@pytest.mark.parametrize("requires", ["framework>=2", "framework==1; extra == 'old'", "!!"])
def test_without_a_broken_requirement_both_packages_are_named(shop, requires):
    finding = mismatched_add_on(shop, METADATA=f"Requires-Dist: {requires}")
    assert finding.fix[0].startswith("install a release of addon that was built for framework 2.3")
    assert "rebuild" in finding.fix[2]


def test_a_damaged_file_is_reinstalled(shop):
    path = shop.extension("fast")
    record(shop, "fast", "1.0", path)
    shop.sh(f"truncate -s 2000 {path}")
    (finding,) = shop.imports("fast").errors
    assert "pip install fast==1.0 --force-reinstall" in finding.fix[0]


def test_a_suspicion_within_one_package_is_a_note(shop):
    source = "namespace app { inline long users; }"
    source += 'extern "C" [[gnu::visibility("default")]] long f() { return ++app::users; }'
    shop.library("libone.so", source, "-fvisibility=hidden", "g++")
    shop.library("libtwo.so", source, "-fvisibility=hidden -lone -Wl,-rpath,'$ORIGIN'", "g++")
    shop.expect(shop.inspect("libtwo.so"), "split-singleton", "warning")
    record(shop, "app", "1.0", "libone.so", "libtwo.so")
    shop.expect(shop.inspect("libtwo.so"), "split-singleton", "note")


def test_a_packages_cython_modules_for_numpy_1_are_one_error(shop):
    shop.write("numpy/__init__.py")
    record(shop, "numpy", "2.0.2")
    source = holding(
        "numpy", "compiled against ABI version", "flatiter", "size changed, may indicate binary"
    )
    paths = [shop.extension(f"frames.{name}", source) for name in ("_join", "_sort")]
    shop.write("frames/__init__.py", "from . import _join, _sort")
    record(shop, "frames", "1.0", *paths)
    finding = shop.expect(shop.imports("frames"), "header-library-mismatch", "error", *paths)
    assert not any("reinstall" in line for line in finding.fix)


@pytest.mark.parametrize(("tags", "count"), [(["312"], 1), (["311", "312"], 0)])
def test_a_scan_finds_a_module_that_its_python_passes_over(shop, tags, count):
    (shop.folder / "lib/python3.11/site-packages").mkdir(parents=True)
    for tag in tags:
        built = shop.extension("fast", suffix=f".cpython-{tag}-x86_64-linux-gnu.so")
        shop.sh(f"mv {built} lib/python3.11/site-packages")
    assert [finding.severity for finding in shop.inspect("lib").findings] == ["warning"] * count


def test_another_environments_private_copy_is_no_cure(shop):
    name = "libtiff-20b7e810.so.6"
    shop.library(f"other/site-packages/{name}", "", f"-Wl,-soname,{name}")
    shop.extension("own.site-packages.imaging", flags=f"other/site-packages/{name}")
    (finding,) = shop.imports("imaging", env={"PYTHONPATH": "own/site-packages"}).errors
    assert finding.fix[0].startswith("reinstall")
