"""Extensions, wheels and packages for Windows.

The interpreter is a fake: a program that imports python311.dll, in a real installation's layout.
`ci/check windows` tries conda-forge's Python and real wheels, with real imports under Wine.
"""

import shutil
import zipfile
from pathlib import Path

import pytest

import buildcfg

SITE = "python/Lib/site-packages"
EXTENSION = "fast/_core.cp311-win_amd64.pyd"
DELVEWHEEL = """
    def _patch():
        import os
        if os.path.isdir(libs := os.path.abspath(os.path.join(os.path.dirname(__file__), os.pardir, '@'))):
            os.add_dll_directory(libs)
    _patch()
    from . import _core
"""  # noqa: E501


@pytest.fixture
def python(windows):
    windows.fake_python("python")
    needs = [("python311.dll", "Py_Main"), ("leaf.dll", "leaf")]
    windows.stub_dll(f"{SITE}/{EXTENSION}", "PyInit__core", needs=needs)
    windows.stub_dll(f"{SITE}/fast.libs/leaf.dll", "leaf")
    windows.write(f"{SITE}/fast/__init__.py", "from . import _core")

    def imports(module="fast", interpreter="python/python.exe", **options):
        return buildcfg.inspect(python=interpreter, loads=buildcfg.Import(module), **options)

    return imports


def wheel(*more, name="fast-1.0-cp311-cp311-win_amd64.whl"):
    with zipfile.ZipFile(name, "w") as archive:
        for path in Path(SITE).rglob("*.*"):
            archive.write(path, path.relative_to(SITE))
        for member, text in more:
            archive.writestr(f"fast-1.0.dist-info/{member}", text)
    return name


def test_path_does_not_count(windows, python):
    report = python(env={"PATH": f"{SITE}/fast.libs"})
    windows.expect(report, "missing-library", "error", "on PATH", "os.add_dll_directory(")


@pytest.mark.parametrize(
    "start",
    [
        DELVEWHEEL.replace("@", "fast.libs"),
        "import os, sys\nif sys.platform == 'win32':\n"
        "  os.add_dll_directory(os.path.dirname(__file__) + '\\\\..\\\\fast.libs')\n"
        "import fast._core",
        "import ctypes, pathlib\n"
        "ctypes.WinDLL(str(pathlib.Path(__file__).parent.parent / 'fast.libs' / 'leaf.dll'))\n"
        "from . import _core",
        "import os.path as op\nfrom ctypes import WinDLL\n"
        "WinDLL(op.join(op.dirname(__file__), '..', 'fast.libs', 'leaf.dll'))\nimport fast._core",
        "import os\n[os.add_dll_directory(p) for p in folders()]\nfrom . import _core",
        "import os\nfor p in folders():\n  os.add_dll_directory(p)\nfrom . import _core",
    ],
)
def test_a_package_tells_the_loader_where_its_dlls_are(windows, python, start):
    windows.write(f"{SITE}/fast/__init__.py", start)
    assert python().findings == python("fast._core", "python").findings == ()
    assert (
        windows.inspect(wheel()).findings == windows.inspect(f"{SITE}/{EXTENSION}").findings == ()
    )
    Path(f"{SITE}/fast.libs/leaf.dll").unlink()
    assert ["leaf.dll" in finding.summary for finding in python().errors][:1] == [True]
    windows.expect(windows.inspect(wheel()), "missing-library", "error", "leaf.dll")


@pytest.mark.parametrize(
    "start",
    [
        DELVEWHEEL.replace("@", "renamed.libs"),
        "import os\nfrom . import _core\n"
        "os.add_dll_directory(os.path.dirname(__file__) + '/../fast.libs')",
        "import os, sys\nif sys.platform == 'linux':\n  os.add_dll_directory(x)\n"
        "from . import _core",
    ],
)
def test_a_folder_that_is_added_too_late_or_not_at_all(windows, python, start):
    windows.write(f"{SITE}/fast/__init__.py", start)
    windows.expect(python(), "missing-library", "error", "fast.libs/leaf.dll")
    windows.expect(windows.inspect(wheel()), "missing-library", "error", "delvewheel repair")


def test_a_named_extension_gets_the_dlls_of_the_python_above_it(windows, python):
    Path(f"{SITE}/fast.libs/leaf.dll").rename("python/leaf.dll")
    assert windows.inspect(f"{SITE}/{EXTENSION}").findings == windows.inspect(SITE).findings == ()


def test_a_dll_that_many_extensions_lack_is_one_finding(windows, python):
    windows.stub_dll(f"{SITE}/fast/_more.pyd", "PyInit__more", needs=[("LEAF.dll", "leaf")])
    windows.write(f"{SITE}/fast/__init__.py", "from . import _core, _more")
    shutil.rmtree(f"{SITE}/fast.libs")
    windows.expect(python(), "missing-library", "error", "win_amd64.pyd and _more.pyd cannot")


def test_only_conda_is_expected_to_have_its_own_runtime(windows, python):
    windows.stub_dll(f"{SITE}/plain.pyd", "PyInit_plain", needs=[("MSVCP140.dll", "_Mtx_lock")])
    windows.expect(python("plain"), "missing-library", "warning", "Redistributable")
    Path("python/conda-meta").mkdir()
    windows.expect(python("plain"), "missing-library", "error", "vc14_runtime")


def test_adding_a_folder_that_is_not_there_raises(windows, python):
    add = "os.add_dll_directory(os.path.join(os.path.dirname(__file__), '@'))"
    start = f"import os\n{add.replace('@', '../fast.libs')}\nfrom . import _core\n"
    windows.write(f"{SITE}/fast/__init__.py", start + add.replace("@", "gone"))
    windows.expect(python(), "missing-library", "error", "fast/gone", "WinError 2")
    windows.write(f"{SITE}/fast/__init__.py", f"{start}if is_there(): {add.replace('@', 'gone')}")
    assert python().findings == ()


def test_an_extension_for_another_python(windows, python):
    windows.stub_dll(f"{SITE}/plain.pyd", "PyInit_plain", needs=[("python310.dll", "Py_Main")])
    windows.expect(python("plain"), "missing-library", "error", "Python 3.10, not 3.11")
    shutil.rmtree(f"{SITE}/fast")
    windows.expect(windows.inspect(wheel()), "missing-library", "error", "Python 3.10, not 3.11")
    windows.stub_dll(f"{SITE}/tagged.cp312-win_amd64.pyd", "PyInit_tagged")
    windows.expect(python("tagged"), "missing-library", "error", "another Python")


def test_an_extension_without_its_entry_point(windows, python):
    windows.stub_dll(f"{SITE}/renamed.pyd", "PyInit_plain")
    windows.expect(python("renamed"), "undefined-symbol", "error", "PyInit_plain")


@pytest.mark.parametrize("home", ["Z:@\\python", "C:\\Python311"])
def test_a_venv_whether_or_not_its_base_can_be_seen(windows, python, home):
    Path("venv/Scripts").mkdir(parents=True)
    Path("venv/Lib").mkdir()
    Path(SITE).rename("venv/Lib/site-packages")
    windows.host("venv/Scripts/python.exe")
    home = home.replace("@", str(windows.folder).replace("/", "\\"))
    Path("venv/pyvenv.cfg").write_bytes(f"\ufeffhome = {home}\r\nversion = 3.11.9\r\n".encode())
    windows.expect(python(interpreter="venv"), "missing-library", "error", "leaf.dll")
    windows.write("venv/Lib/site-packages/dlls.pth", "import os; os.add_dll_directory('fast.libs')")
    assert python(interpreter="venv").findings == ()


def test_a_program_that_is_no_python(windows):
    windows.host()
    with pytest.raises(buildcfg.BuildcfgError, match="is not CPython"):
        buildcfg.inspect(python="host.exe")


def test_a_wheel_may_take_a_dll_from_what_it_requires(windows, python):
    shutil.rmtree(f"{SITE}/fast.libs")
    requires = ("METADATA", "Name: fast\nRequires-Dist: numpy\nRequires-Dist: py-leaf>=2\n")
    windows.expect(windows.inspect(wheel(requires)), "missing-library", "note", "requires py-leaf")
    record = ("RECORD", "fast/Leaf.dll,sha256=x,1\n")
    windows.expect(windows.inspect(wheel(requires, record)), "missing-library", "error", "RECORD")


def test_a_wheels_plugin_is_a_note_unless_its_python_opens_it(windows, python):
    windows.write(f"{SITE}/fast/__init__.py", DELVEWHEEL.replace("@", "fast.libs"))
    windows.stub_dll(f"{SITE}/fast/plugins/sql.dll", "plugin", needs=[("LIBPQ.dll", "connect")])
    windows.expect(windows.inspect(wheel()), "missing-library", "note", "LIBPQ.dll")
    windows.write(f"{SITE}/fast/sql.py", "import ctypes\nctypes.CDLL(here + '/sql.dll')")
    windows.expect(windows.inspect(wheel()), "missing-library", "warning", "LIBPQ.dll")


def test_an_earlier_extension_may_have_brought_a_dll(windows, python):
    """As in jaxlib, whose inner extensions need a DLL that lies beside the outer ones."""
    windows.write(f"{SITE}/fast/__init__.py")
    Path(f"{SITE}/fast.libs/leaf.dll").rename(f"{SITE}/fast/leaf.dll")
    windows.stub_dll(f"{SITE}/fast/inner/_ir.pyd", "PyInit__ir", needs=[("leaf.dll", "leaf")])
    assert windows.inspect(wheel()).findings == ()
    windows.expect(python("fast.inner._ir"), "missing-library", "error", "fast/leaf.dll")


def test_an_optional_back_end_is_a_note(windows, python):
    windows.write(f"{SITE}/fast/__init__.py", DELVEWHEEL.replace("@", "fast.libs"))
    windows.stub_dll(
        f"{SITE}/fast/_gpu.pyd", "PyInit__gpu", needs=[("cudart64_12.dll", "cudaFree")]
    )
    windows.expect(windows.inspect(wheel()), "missing-library", "note", "CUDA Toolkit", "optional")
