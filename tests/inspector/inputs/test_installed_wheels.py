"""A wheel with --python. Really installing it, and importing it, shows what is true."""

import os
import platform
import sys
import sysconfig
import zipfile

import pytest
from wheel_making import PYTHON_TAG, make_wheel

import buildcfg

SITE = sysconfig.get_path("purelib", "venv", {"base": "env"})
PYTHON = "env/bin/python"
CALLS_FRAME = "int frame_v1(void); int probe(void) { return frame_v1(); }"
TO_FRAME = "-Wl,-rpath,'$ORIGIN/../frame/lib'"


@pytest.fixture
def env(shop):
    shop.sh(f"{sys.executable} -m venv --without-pip env")
    return shop


def install(wheel):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(SITE)


def frame(shop, release):
    """A framework whose one function is named for its release."""
    folder = f"frame-{release}"
    source = f"int frame_v{release}(void) {{ return 0; }}"
    shop.library(f"{folder}/frame/lib/libframe.so", source, "-Wl,-soname,libframe.so")
    opens = "import ctypes, os\nctypes.CDLL(os.path.dirname(__file__) + '/lib/libframe.so')"
    shop.write(f"{folder}/frame/__init__.py", opens)
    return make_wheel(folder, f"{release}.0")


def addon(shop, flags=TO_FRAME, start="from . import _ops", **options):
    """Built against the framework's first release."""
    frame(shop, 1)
    shop.extension("addon.addon._ops", CALLS_FRAME, f"frame-1/frame/lib/libframe.so {flags}")
    shop.write("addon/addon/__init__.py", start)
    return make_wheel("addon", **options)


def listing_of(top):
    return sorted((f, os.lstat(f"{d}/{f}").st_mtime_ns) for d, _, fs in os.walk(top) for f in fs)


def imports_once_installed(shop, wheel, module="addon"):
    install(wheel)
    return shop.run(f"{PYTHON} -I -c 'import {module}'").returncode == 0


@pytest.mark.parametrize(
    ("flags", "start"),
    [(TO_FRAME, "from . import _ops"), ("", "import frame\nfrom . import _ops")],
)
def test_a_dependency_is_found_by_its_path_or_by_its_import(env, flags, start):
    wheel = addon(env, flags, start, requires=["frame"])
    install(frame(env, 1))
    before = listing_of("env")
    report = buildcfg.inspect(wheel, python=PYTHON)
    assert report.findings == ()
    paths = {each.path for each in report.objects}
    assert str(env.folder / SITE / "frame/lib/libframe.so") in paths
    assert any(path.startswith(f"{env.folder / wheel}/addon/_ops.") for path in paths)
    assert listing_of("env") == before
    assert imports_once_installed(env, wheel)


@pytest.mark.parametrize("start", ["from . import _ops", "", "try: from . import _ops\nexcept: 0"])
def test_a_wheel_for_another_release_of_its_dependency(env, start):
    wheel = addon(env, start=start, requires=["frame==1.0"])
    install(frame(env, 2))
    report = buildcfg.inspect(wheel, python=PYTHON)
    env.expect(report, "undefined-symbol", "error", "frame_v1", "frame 2.0", "frame==1.0")
    assert not imports_once_installed(env, wheel, "addon._ops")


def test_requirements_that_the_environment_does_not_meet(env):
    requires = ["frame>=3", "absent", "other; python_version < '3'", "more; extra == 'gpu'"]
    wheel = addon(env, requires=requires)
    install(frame(env, 1))
    report = buildcfg.inspect(wheel, python=PYTHON)
    env.expect(report, "unmet-requirement", "warning", "frame>=3", "frame 1.0")
    assert ["absent" in line for line in report.unchecked if "requires" in line] == [True]


def test_the_installed_release_is_hidden(env):
    """It has a library that the new wheel forgot. So has the source tree, in the working folder."""
    env.library("old/addon/libframe.so", "int frame_v1(void) { return 0; }")
    env.write("old/addon/__init__.py")
    os.rename("old", "addon-old")
    install(make_wheel("addon-old", "0.9"))
    wheel = addon(env, "-Wl,-rpath,'$ORIGIN'")
    env.write("addon/__init__.py")
    env.expect(buildcfg.inspect(wheel, python=PYTHON), "missing-library", "error", "libframe.so")


def test_an_installed_package_meets_the_new_wheel(env):
    install(addon(env))
    install(frame(env, 1))
    assert buildcfg.inspect(frame(env, 2), python=PYTHON).findings == ()
    report = buildcfg.inspect(frame(env, 2), python=PYTHON, loads=buildcfg.Import("addon"))
    env.expect(report, "undefined-symbol", "error", "frame_v1", ".whl/frame/lib/libframe.so")


def test_wheels_named_together_are_installed_together(env):
    wheel = addon(env)
    assert buildcfg.inspect([wheel, frame(env, 1)], python=PYTHON).findings == ()
    done = env.command("inspect", wheel, frame(env, 2), "--python", PYTHON)
    assert (done.returncode, "frame_v1" in done.stdout) == (1, True)
    assert "prefix/" not in done.stdout


def test_a_namespace_that_other_packages_share(env):
    env.library("base/space/base/libbase.so", "int frame_v1(void) { return 0; }")
    install(make_wheel("base"))
    flags = "-Lbase/space/base -lbase -Wl,-rpath,'$ORIGIN/base'"
    env.extension("part.space._part", CALLS_FRAME, flags)
    wheel = make_wheel("part")
    assert buildcfg.inspect(wheel, python=PYTHON, target="manylinux_2_28").errors == ()
    assert imports_once_installed(env, wheel, "space._part")


def test_a_program_finds_a_library_in_the_environments_prefix(env):
    env.library("env/lib/libframe.so", "int frame_v1(void) { return 0; }")
    source, flags = CALLS_FRAME + "int main() {}", "-Lenv/lib -lframe -Wl,-rpath,'$ORIGIN/../lib'"
    env.program("tool/tool-1.0.data/scripts/tool", source, flags)
    wheel = make_wheel("tool")
    assert buildcfg.inspect(wheel, python=PYTHON).findings == ()
    os.remove("env/lib/libframe.so")
    report = buildcfg.inspect(wheel, python=PYTHON)
    env.expect(report, "missing-library", "error", ".whl/tool-1.0.data/scripts/tool")


@pytest.mark.parametrize(
    ("tags", "code"),
    [
        ("cp38-cp38-linux_@", "header-library-mismatch"),
        ("cp399-abi3-linux_@", "header-library-mismatch"),
        (f"{PYTHON_TAG}-{PYTHON_TAG}t-linux_@", "header-library-mismatch"),
        ("py3-none-musllinux_1_2_@", "wrong-platform"),
        ("py3-none-manylinux_2_99_@", "wrong-platform"),
        ("py3-none-linux_s390x", "wrong-platform"),
        ("cp38-abi3-manylinux_2_99_@.manylinux2014_@", None),
    ],
)
def test_tags_that_pip_would_refuse(env, tags, code):
    from packaging.tags import parse_tag, sys_tags

    tags = tags.replace("@", platform.machine())
    assert parse_tag(tags).isdisjoint(sys_tags()) == bool(code)
    env.extension("one.one", suffix=".abi3.so")
    report = buildcfg.inspect(make_wheel("one", tags=tags), python=PYTHON)
    assert [finding.code for finding in report.findings] == [code] * bool(code)


def test_an_extension_for_another_python_is_one_finding(env):
    env.extension("one.one._core", suffix=f".cpython-38-{platform.machine()}-linux-gnu.so")
    env.write("one/one/__init__.py", "from . import _core")
    wheel = make_wheel("one")
    assert [f.severity for f in buildcfg.inspect(wheel, python=PYTHON).findings] == ["error"]
    assert not imports_once_installed(env, wheel, "one")


def test_what_cannot_be_done_is_refused(env):
    env.write("pure/pure.py")
    env.write("bad.whl", "text")
    cases = {make_wheel("pure"): "nothing to inspect", "bad.whl": "not a readable wheel"}
    for path, message in (cases | {"absent.whl": "cannot be read", "pure": "only wheels"}).items():
        with pytest.raises(buildcfg.BuildcfgError, match=message):
            buildcfg.inspect(path, python=PYTHON)


def test_an_absent_library_is_an_error_only_if_nothing_in_the_wheel_loads(env):
    env.library("libc10_cuda.so", "")
    env.library("one/codecs2/libgpu.so", "", "-lc10_cuda")
    os.remove("libc10_cuda.so")
    env.write("one/codecs2/__init__.py")
    env.write("torch/torch.py")
    install(make_wheel("torch"))
    wheel = make_wheel("one", requires=["torch", "absent"])
    env.expect(buildcfg.inspect(wheel, python=PYTHON), "missing-library", "error", "no CUDA")
    env.extension("one.one._core")
    env.write("one/one/__init__.py", "from . import _core")
    env.expect(buildcfg.inspect(make_wheel("one"), python=PYTHON), "missing-library", "note")


def test_a_library_that_the_tag_promises_is_no_optional_back_end(env):
    # Every machine has this library, so the extension is kept from finding it.
    env.extension("one.one._core", flags="-nostdlib -l:libanl.so.1 -Wl,-z,nodefaultlib")
    env.extension("one.one._math")
    env.write("one/one/__init__.py")
    wheel = make_wheel("one", tags=f"{PYTHON_TAG}-{PYTHON_TAG}-manylinux2014_{platform.machine()}")
    assert [each.keys for each in buildcfg.inspect(wheel, python=PYTHON).errors] == [
        ("libanl.so.1",)
    ]
    assert not imports_once_installed(env, wheel, "one._core")


def test_wheels_of_one_distribution_are_judged_one_at_a_time(env):
    broken = addon(env, "-Wl,-rpath,'$ORIGIN'")
    env.sh("cp frame-1/frame/lib/libframe.so addon/addon")
    sound = make_wheel("addon", "1.1")
    for wheels in ([broken, sound], [sound, broken]):
        report = buildcfg.inspect(wheels, python=PYTHON)
        assert [broken in each.objects[0] for each in report.errors] == [True]
        assert any(sound in each.path for each in report.objects)
    with pytest.raises(buildcfg.BuildcfgError, match="belong together"):
        buildcfg.inspect([broken, sound, frame(env, 1), frame(env, 2)], python=PYTHON)
    os.rename(broken, "renamed.whl")
    with pytest.raises(buildcfg.BuildcfgError, match="one distribution"):
        buildcfg.inspect(["renamed.whl", sound], python=PYTHON)


def test_siblings_that_are_not_for_this_python_or_not_native(env):
    env.write("one/one/__init__.py")
    pure = make_wheel("one", tags="py3-none-any")
    env.extension("one.one._core")
    others = [make_wheel("one", tags=f"{tag}-{tag}-linux_x86_64") for tag in ("cp38", "cp39")]
    report = buildcfg.inspect([*others, pure, make_wheel("one")], python=PYTHON)
    assert report.findings == ()
    assert all(any(wheel in line for line in report.unchecked) for wheel in (*others, pure))
    assert len(buildcfg.inspect(others, python=PYTHON).errors) == len(others)


@pytest.mark.parametrize(
    ("bundled", "flags", "cure"),
    [
        (2, "-lframe", "put the libframe.so that"),
        (None, "-lframe", "bundle libframe.so in the wheel"),
        (None, "", "link _ops"),
    ],
)
def test_a_stray_copy_is_no_cure_for_a_wheel(env, bundled, flags, cure):
    frame(env, 1), frame(env, 2)
    flags = f"-Lframe-1/frame/lib {flags} -Wl,-rpath,'$ORIGIN'"
    env.extension("addon.addon._ops", CALLS_FRAME, flags)
    env.write("addon/addon/__init__.py", "from . import _ops")
    if bundled:
        env.sh(f"cp frame-{bundled}/frame/lib/libframe.so addon/addon")
    (error,) = buildcfg.inspect(make_wheel("addon"), python=PYTHON, search="frame-1").errors
    assert error.fix[0].startswith(cure)
    assert "frame-1" not in str(error.fix)


def test_an_environments_folder_stands_for_its_interpreter(env):
    wheel = addon(env)
    install(frame(env, 1))
    assert buildcfg.inspect(wheel, python="env") == buildcfg.inspect(wheel, python=PYTHON)


def test_the_verb_agrees_with_the_files(env):
    env.library("libc10_cuda.so", "")
    for name, start in (("liba", "liba.so needs "), ("libb", "liba.so and libb.so need ")):
        env.library(f"one/one/{name}.so", "", "-lc10_cuda")
        os.rename("libc10_cuda.so", "hidden")
        assert buildcfg.inspect(make_wheel("one")).findings[0].summary.startswith(start)
        os.rename("hidden", "libc10_cuda.so")
