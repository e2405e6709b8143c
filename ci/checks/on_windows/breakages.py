"""Windows environments, sound and broken. Each is a function that changes a fresh copy."""

import inspect
import json
import os
import shutil
import sys
from typing import NamedTuple

from both_hosts import must, run

NUMPY = "numpy==2.2.6"
MINGW = "x86_64-w64-mingw32-gcc-posix"
# What python.org's installer has no copy of.
_ONLY_IN_CONDA = ("conda-meta", "Library", "msvcp*", "concrt*", "vcomp*", "vcamp*", "vccorlib*")


class Expected(NamedTuple):
    imports: str  # the modules that fail, or all work if nothing is blamed
    blamed: str = ""
    mention: str = ""
    is_cured: bool = True  # False: its commands need conda or winget, which Wine has not


class Patient:
    """Its files are hard links to the template's, so none is ever written in place."""

    def __init__(self, top, folder):
        self.top, self.folder = top, folder
        self.prefix = folder / "env"
        self.python = self.prefix / "python.exe"

    @property
    def site(self):
        return self.prefix / "Lib/site-packages"

    def conda(self):
        must(run("cp", "-al", self.top / "conda", self.prefix))
        return self

    def plain(self):
        """A stand-in for python.org's installation, made of conda's files."""
        self.conda()
        for name in ("ffi-8", "libbz2", "libcrypto-3-x64", "libssl-3-x64", "liblzma", "libexpat"):
            os.link(self.prefix / f"Library/bin/{name}.dll", self.prefix / f"DLLs/{name}.dll")
        self.remove(*_ONLY_IN_CONDA, "Lib/site-packages/[!p]*")
        return self

    def venv(self):
        must(run("cp", "-al", self.top / "venv", self.prefix))
        self.python = self.prefix / "Scripts/python.exe"
        return self

    def install(self, *wanted, platform="win_amd64", python="3.11"):
        """Without dependencies. The wheels for this Python are kept for the cures."""
        wheels = self.top / "wheels"
        pip = (sys.executable, "-m", "pip", "-q")
        flags = ("--no-deps", "--only-binary", ":all:", "--find-links", wheels, *wanted)
        for_here = ("--platform", "win_amd64", "--python-version", "3.11")
        must(run(*pip, "download", "-d", wheels, *for_here, *flags))
        chosen = ("--platform", platform, "--python-version", python)
        must(run(*pip, "install", "--no-compile", "--target", self.site, *chosen, *flags))
        return self

    def remove(self, *patterns):
        for pattern in patterns:
            paths = list(self.prefix.glob(pattern))
            assert paths, pattern
            for path in paths:
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    def remove_from_conda(self, name):
        """As `conda remove --force` does."""
        (record,) = self.prefix.glob(f"conda-meta/{name}-[0-9]*.json")
        for listed in json.loads(record.read_text())["files"]:
            (self.prefix / listed).unlink(missing_ok=True)
        record.unlink()

    def package_with_dll(self, name, function):
        """Its extension takes `function` from a helper.dll that lies beside it."""
        home, about = self.site / name, self.site / f"{name}-1.0.dist-info"
        for folder in (home, about):
            folder.mkdir()
        (self.folder / "helper.c").write_text(f"int {function}(void) {{ return 0; }}")
        (self.folder / "module.c").write_text(
            f"#include <Python.h>\nint {function}(void);\n"
            'static PyModuleDef about = {PyModuleDef_HEAD_INIT, "_core"};\n'
            f"PyMODINIT_FUNC PyInit__core(void) {{ {function}(); return PyModule_Create(&about); }}"
        )
        base, build = self.top / "conda", (MINGW, "-shared", "-DMS_WIN64", "-o")
        must(run(*build, home / "helper.dll", self.folder / "helper.c"))
        inputs = (self.folder / "module.c", home / "helper.dll", base / "python311.dll")
        must(run(*build, home / "_core.pyd", f"-I{base}/include", *inputs))
        (home / "__init__.py").write_text("from . import _core\n")
        (about / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
        paths = [*home.iterdir(), about / "METADATA"]
        rows = (f"{path.relative_to(self.site)},,{path.stat().st_size}\r\n" for path in paths)
        (about / "RECORD").write_text("".join(rows))


def healthy_conda(patient):
    patient.conda()
    return Expected("numpy")


def healthy_venv(patient):
    patient.venv().install(NUMPY, "scipy==1.15.3", "pywin32==311", "pillow==11.3.0", "lxml==6.0.2")
    patient.install("pyarrow==21.0.0", "PyQt5==5.15.11", "PyQt5-Qt5==5.15.2", "PyQt5-sip==12.17.0")
    return Expected("scipy.linalg, pythoncom, PIL.Image, lxml.etree, pyarrow, PyQt5.QtCore")


def bundled_dll_deleted(patient):
    patient.venv().install(NUMPY).remove("Lib/site-packages/numpy.libs/libscipy_openblas*")
    return Expected("numpy", "numpy", "libscipy_openblas")


def dll_of_another_wheel_deleted(patient):
    patient.venv().install("PyQt5==5.15.11", "PyQt5-Qt5==5.15.2", "PyQt5-sip==12.17.0")
    patient.remove("Lib/site-packages/PyQt5/Qt5/bin/Qt5Core.dll")
    return Expected("PyQt5.QtCore", "PyQt5-Qt5", "Qt5Core.dll")


def dll_added_at_start_deleted(patient):
    patient.venv().install("pywin32==311").remove("Lib/site-packages/*/pywintypes311.dll")
    return Expected("win32api", "pywin32", "pywintypes311.dll")


def dll_cut_short(patient):
    patient.venv().install("pyarrow==21.0.0")
    os.truncate(patient.site / "pyarrow/arrow.dll", 1 << 20)
    return Expected("pyarrow", "pyarrow", "arrow.dll")


def wheel_with_the_dlls_uninstalled(patient):
    patient.venv().install("PyQt5-Qt5==5.15.2").remove("Lib/site-packages/PyQt5*")
    patient.install("PyQt5==5.15.11", "PyQt5-sip==12.17.0")
    return Expected("PyQt5.QtCore", "PyQt5", "PyQt5-Qt5")


def wheel_of_32_bits(patient):
    patient.venv().install("msgpack==1.1.1", "regex==2024.11.6", platform="win32")
    return Expected("regex", "regex", "32-bit")


def stable_abi_wheel_of_32_bits(patient):
    patient.venv().install("psutil==7.0.0", platform="win32")
    return Expected("psutil", "psutil", "32-bit")


def wheel_for_linux(patient):
    patient.venv().install(NUMPY, platform="manylinux2014_x86_64")
    return Expected("numpy", "numpy", "Linux")


def wheel_for_another_python(patient):
    patient.venv().install(NUMPY, python="3.10")
    return Expected("numpy", "numpy", "3.10")


def untagged_wheel_for_another_python(patient):
    patient.venv().install("pywin32==311", python="3.10")
    return Expected("win32api", "pywin32", "3.10")


def numpy_2_under_an_older_package(patient):
    patient.venv().install("numpy==1.26.4").remove("Lib/site-packages/numpy*")
    patient.install(NUMPY, "h5py==3.9.0")
    return Expected("h5py", "h5py", "NumPy 1")


def conda_package_removed(patient):
    patient.conda().remove_from_conda("libcblas")
    return Expected("numpy", "numpy", "libcblas", is_cured=False)


def conda_dll_deleted(patient):
    patient.conda().remove("Library/bin/liblapack.dll")
    return Expected("numpy", "numpy", "liblapack.dll", is_cured=False)


def conda_dll_that_code_opens_deleted(patient):
    patient.conda().remove("Library/bin/mkl_core.*.dll")
    return Expected("numpy", "numpy", "mkl_core", is_cured=False)


def healthy_with_a_runtime_beside_python(patient):
    """The twin of the next three, which shows that Wine lacks nothing else."""
    patient.plain().install(NUMPY, "onnxruntime==1.32.0", "flatbuffers", "protobuf")
    patient.install("PyQt5==5.15.11", "PyQt5-Qt5==5.15.2", "PyQt5-sip==12.17.0")
    for dll in patient.top.glob("conda/msvcp140*.dll"):
        os.link(dll, patient.prefix / dll.name)
    return Expected("PyQt5.QtCore, onnxruntime")


def no_visual_cxx_runtime(patient):
    patient.plain().install(NUMPY, "onnxruntime==1.32.0")
    return Expected("onnxruntime", "onnxruntime", "msvcp140", is_cured=False)


def old_runtime_loaded_first(patient):
    patient.plain().install(NUMPY, "onnxruntime==1.32.0")
    patient.install("PyQt5==5.15.11", "PyQt5-Qt5==5.15.2", "PyQt5-sip==12.17.0")
    return Expected("PyQt5.QtCore, onnxruntime", "onnxruntime", "14.26", is_cured=False)


def stray_old_runtime_beside_python(patient):
    patient.plain().install(NUMPY, "onnxruntime==1.32.0", "PyQt5-Qt5==5.15.2")
    shutil.copy(patient.site / "PyQt5/Qt5/bin/msvcp140.dll", patient.prefix)
    shutil.copy(patient.site / "PyQt5/Qt5/bin/msvcp140_1.dll", patient.prefix)
    patient.remove("Lib/site-packages/PyQt5*")
    return Expected("onnxruntime", "onnxruntime", "14.26", is_cured=False)


def two_dlls_of_one_name(patient):
    patient.venv().package_with_dll("first", "one")
    patient.package_with_dll("second", "other")
    return Expected("first, second", "second", "helper.dll", is_cured=False)


CASES = [
    function
    for function in list(globals().values())
    if inspect.isfunction(function) and list(inspect.signature(function).parameters) == ["patient"]
]
