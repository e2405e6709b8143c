"""Wheels against their tags and against --target. `ci/check wheels` compares with auditwheel."""

import platform
import shutil
import sys

import pytest
from wheel_making import PYTHON_TAG, make_wheel

import buildcfg

PROCESSOR = platform.machine()
CALLS_LATE = "int late(void); int probe(void) { return late(); }"
pytestmark = pytest.mark.skipif(PROCESSOR != "x86_64", reason="these are x86-64's policies")


def complaints(wheel, target=None):
    findings = buildcfg.inspect(wheel, target=target).findings
    return [(each.code, each.severity) for each in findings if each.severity != "note"]


def stand_in(shop, soname, source="int late(void) { return 0; }", version=None):
    """Used only while linking."""
    shop.write("stand_in.map", f"{version or ''} {{ *; }};")
    shop.library(
        "stand_in", source, f"-nostdlib -Wl,-soname,{soname},--version-script=stand_in.map"
    )
    return "stand_in"


@pytest.mark.parametrize(
    ("soname", "version", "last_without", "first_with"),
    [
        ("libstdc++.so.6", "CXXABI_FLOAT128", 17, 24),
        ("libstdc++.so.6", "CXXABI_TM_1", 12, 17),
        ("libatomic.so.1", "LIBATOMIC_1.0", 17, 24),
        ("libz.so.1", "ZLIB_1.2.0", 5, 12),
        ("libc.so.6", "GLIBC_ABI_DT_RELR", 35, 36),
        ("libc.so.6", "GLIBC_ABI_GNU2_TLS", 41, None),
        ("libc.so.6", "GLIBC_PRIVATE", 41, None),
    ],
)
def test_versions(shop, soname, version, last_without, first_with):
    needs = stand_in(shop, soname, version=version)
    shop.library(
        "one/libone.so",
        CALLS_LATE.replace("late(void);", "late(void) __attribute__((weak));"),
        f"-nostdlib {needs}",
    )
    wheel = make_wheel("one")
    report = buildcfg.inspect(wheel, target=f"manylinux_2_{last_without}")
    shop.expect(report, "missing-version", "error", version)
    assert first_with is None or complaints(wheel, f"manylinux_2_{first_with}") == []


@pytest.mark.parametrize(
    ("soname", "requires", "flags", "severity"),
    [
        ("libgomp.so.1", [], "", "error"),  # this machine has it
        ("libabsent.so.1", ["numpy"], "", "error"),
        ("libmvec.so.1", [], "", "error"),
        ("libpython3.11.so.1.0", [], "", "error"),
        ("libc10.so", ["torch"], "", "warning"),
        ("libtbb.so.12", ["tbb"], "", "warning"),
        ("libabsent.so.1", ["frame"], "-Wl,-rpath,'$ORIGIN/../frame/lib'", "warning"),
        ("libcuda.so.1", [], "", "warning"),
    ],
)
def test_a_library_that_is_not_promised(shop, soname, requires, flags, severity):
    for module in ("_core", "_more"):
        shop.extension(f"one.one.{module}", flags=f"-nostdlib {stand_in(shop, soname)} {flags}")
    wheel = make_wheel("one", requires=requires)
    assert complaints(wheel, "manylinux2014") == [("missing-library", severity)]


@pytest.mark.parametrize(
    ("name", "flags", "fits_later"), [("uncompress2", "-lz", True), ("PyFPE_jbuf", "", False)]
)
def test_a_symbol_that_is_not_promised(shop, name, flags, fits_later):
    shop.extension("one.one", f"void {name}(void); int probe(void) {{ {name}(); }}", flags)
    wheel = make_wheel("one")
    assert complaints(wheel, "manylinux_2_31") == [("undefined-symbol", "error")]
    assert (complaints(wheel, "manylinux_2_34") == []) == fits_later


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ("-Wl,-z,execstack", "unloadable-library"),
        ("-Wl,-z,x86-64-v2", "unloadable-library"),
        ("-nostdlib -fuse-ld=lld -Wl,--pack-dyn-relocs=relr", "missing-version"),
    ],
)
def test_what_a_file_states_about_itself(shop, flags, code):
    shop.extension("one.one", flags=flags)
    assert complaints(make_wheel("one"), "manylinux_2_28") == [(code, "error")]


def test_an_executable_stack_matters_only_to_dlopen(shop):
    shop.library("one/one/libstack.so", "", "-Wl,-z,execstack")
    needs = "-Lone/one -lstack -Wl,-rpath,'$ORIGIN'"
    shop.program("one/one/tool", "int main() {}", needs)
    assert complaints(make_wheel("one"), "manylinux_2_36") == []
    shop.extension("one.one._core", flags=needs)
    assert complaints(make_wheel("one"), "manylinux_2_36") == [("unloadable-library", "error")]
    assert [code for code, _ in complaints(make_wheel("one"))] == ["unloadable-library"]
    shop.sh("gcc -shared sources/one_one_libstack.so.c -Wl,-z,noexecstack -o one/one/libstack.so")
    assert complaints(make_wheel("one"), "manylinux_2_36") == []


def test_the_data_folders_lie_where_pip_puts_them(shop):
    shop.library("one/one-1.0.data/data/lib/libcore.so", "int late(void) { return 0; }")
    shop.library("one/one-1.0.data/platlib/one/libinner.so", "")
    inner = f"$ORIGIN/../lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages/one"
    needs = "-Lone/one-1.0.data/data/lib -lcore -Lone/one-1.0.data/platlib/one -linner"
    flags = f"{needs} -Wl,-rpath,'$ORIGIN/../lib:{inner}'"
    shop.program("one/one-1.0.data/scripts/tool", CALLS_LATE + "int main() {}", flags)
    flags = "-Lone/one-1.0.data/data/lib -lcore -Wl,-rpath,'$ORIGIN/../../..'"
    shop.extension("one.one._core", CALLS_LATE, flags)
    wheel = make_wheel("one")
    assert complaints(wheel) == complaints(wheel, "manylinux_2_36") == []
    paths = {each.path.partition(".whl/")[2] for each in buildcfg.inspect(wheel).objects}
    assert {"one-1.0.data/scripts/tool", "one-1.0.data/data/lib/libcore.so"} <= paths

    shop.sh("patchelf --set-rpath '$ORIGIN/../data/lib' one/one-1.0.data/scripts/tool")
    assert ("missing-library", "error") in complaints(make_wheel("one"))


def test_a_program_with_a_loader_of_its_own(shop):
    shop.sh("cp /lib64/ld-linux-x86-64.so.2 ld.so")
    shop.program("one/one/tool", "int main() {}", f"-Wl,--dynamic-linker={shop.folder}/ld.so")
    assert complaints(make_wheel("one"), "manylinux_2_36") == [("missing-library", "error")]


@pytest.mark.parametrize(
    ("tags", "suffixes", "severity"),
    [
        ("cp312-cp312-linux_x86_64", ["cpython-311-x86_64-linux-gnu"], "error"),
        ("cp313-cp313t-linux_x86_64", ["cpython-313-x86_64-linux-gnu"], "error"),
        ("cp311-abi3-linux_x86_64", ["cpython-311-x86_64-linux-gnu"], "error"),
        ("cp311-cp311-musllinux_1_2_x86_64", ["cpython-311-x86_64-linux-gnu"], "error"),
        ("cp311-cp311-linux_aarch64", ["abi3"], "error"),
        ("py3-none-linux_x86_64", ["cpython-311-x86_64-linux-gnu"], "warning"),
        ("cp310-cp310-musllinux_1_2_x86_64", ["cpython-310-x86_64-linux-gnu"], None),
        ("cp37-cp37m-linux_x86_64", ["cpython-37m-x86_64-linux-gnu"], None),
        ("cp39-cp39-linux_x86_64", [f"cpython-3{n}-x86_64-linux-gnu" for n in (8, 9)], None),
        ("cp312-cp312-linux_x86_64", ["abi3"], None),
    ],
)
def test_an_extension_against_its_wheels_tags(shop, tags, suffixes, severity):
    for suffix in suffixes:
        shop.extension("one.one", flags="-nostdlib", suffix=f".{suffix}.so")
    expected = [("header-library-mismatch", severity)] if severity else []
    assert complaints(make_wheel("one", tags=tags)) == expected


@pytest.mark.skipif(not shutil.which("musl-gcc"), reason="needs musl-tools")
def test_musllinux(shop):
    def wheel(source, flags="", compiler="musl-gcc"):
        shop.library("one/one.so", f"void PyInit_one(void) {{ {source} }}", flags, compiler)
        return make_wheel("one", tags=f"{PYTHON_TAG}-{PYTHON_TAG}-musllinux_1_2_x86_64")

    # Neither this machine's release of musl nor its lack of zlib for musl is the wheel's fault.
    flags = f"{stand_in(shop, 'libz.so.1')} -Wl,-z,pack-relative-relocs"
    assert complaints(wheel("statx();", flags)) == []
    assert complaints(wheel("statx();", flags), "musllinux_1_2") == []
    assert complaints(wheel("qsort_r();"), "musllinux_1_1") == [("missing-version", "error")]
    assert complaints(wheel(""), "musllinux_1_2_aarch64") == [("unloadable-library", "error")]
    unbundled = wheel("", stand_in(shop, "libstdc++.so.6"))
    assert complaints(unbundled, "musllinux_1_2") == [("missing-library", "error")]
    report = buildcfg.inspect(wheel('puts("");', compiler="gcc"), target="musllinux_1_2")
    shop.expect(report, "unloadable-library", "error", "built for glibc", "tag it manylinux")


def test_a_bundled_library_that_the_search_misses(shop):
    shop.library("one/one.libs/libcore.so", "int late(void) { return 0; }")
    shop.extension("one.one._core", CALLS_LATE, "-Lone/one.libs -lcore")
    shop.write("one/one/__init__.py", "from . import _core")
    assert complaints(make_wheel("one"), "manylinux_2_36") == [("missing-library", "error")]
    shop.write("one/one/__init__.py", "import ctypes; ctypes.CDLL(find()); from . import _core")
    assert complaints(make_wheel("one"), "manylinux_2_36") == [("missing-library", "warning")]
