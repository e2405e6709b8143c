"""The installed dlcore.dll, as its users meet it. Wine runs it, and the build for Linux judges."""

import gzip
import json
import os
import re
import shlex
import shutil
import struct
import subprocess
import sys
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from core_support import LIBRARY, ROOT, Net, assert_close, dlcore, evaluate, noise, sample
from windows_support import MINGW, MINGW_CXX, MSVC, MSVC_CXX

from buildcfg.binaries.pe import PeFile

pytestmark = [
    pytest.mark.windows_build,
    pytest.mark.skipif(
        "DLCORE_WINDOWS_BUILD" not in os.environ, reason="run `ci/check dlcore-windows`"
    ),
]

EXAMPLE = ROOT / "examples/evaluate.c"
NETWORK = ROOT / "examples/mnist/convolution.prototxt"
# MSVC's static libraries start a program and define printf, on top of these in ucrtbase.dll.
UCRT = "__acrt_iob_func __stdio_common_vfprintf __p___argc __p___argv _configure_narrow_argv"
MSVC_START = r"""
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
int __stdio_common_vfprintf(long long options, FILE*, const char*, void* locale, va_list);
int _configure_narrow_argv(int mode), *__p___argc(void), main(int, char**);
char*** __p___argv(void);
int _fltused;
#define PRINT(file) va_list list; va_start(list, format); \
  return __stdio_common_vfprintf(0, file, format, 0, list)
int printf(const char* format, ...) { PRINT(__acrt_iob_func(1)); }
int fprintf(FILE* file, const char* format, ...) { PRINT(file); }
void mainCRTStartup(void) { _configure_narrow_argv(1); exit(main(*__p___argc(), *__p___argv())); }
"""


@pytest.fixture(scope="session")
def installation(tmp_path_factory):
    top = tmp_path_factory.mktemp("installed")
    install = ["make", "-C", os.environ["DLCORE_WINDOWS_BUILD"], "install", f"DESTDIR={top}"]
    subprocess.run(install, check=True, capture_output=True)
    return top / "usr/local"


@pytest.fixture
def user(windows, installation):
    """A folder with the installation in sdk/, and the DLL and the command beside its programs."""
    (windows.folder / "sdk").symlink_to(installation)
    for name in ("dlcore.dll", "dlcore.exe"):
        shutil.copy(installation / "bin" / name, windows.folder)
    return windows


def test_only_the_c_api_is_exported_and_only_windows_is_needed(installation):
    table = subprocess.check_output(["nm", "-D", "--defined-only", "-j", LIBRARY], text=True)
    listed = subprocess.check_output(
        ["llvm-readobj", "--coff-exports", installation / "bin/dlcore.dll"], text=True
    )
    assert sorted(re.findall(r"Name: (\S+)", listed)) == sorted(table.split())
    linked = subprocess.check_output(["llvm-nm", installation / "lib/dlcore.lib"], text=True)
    assert sorted(re.findall(r" __imp_(\S+)", linked)) == sorted(table.split())
    needed = {dll.name.lower() for dll in PeFile(str(installation / "bin/dlcore.dll")).imports}
    assert needed == {"kernel32.dll", "msvcrt.dll"}


def test_the_property_sheet_leads_to_the_installed_files(installation):
    sheet = ElementTree.parse(installation / "lib/dlcore.props")
    for name, below in {"IncludeDir": "dlcore.h", "Library": "", "Dll": ""}.items():
        text = sheet.findtext(f"{{*}}PropertyGroup/{{*}}Dlcore{name}")
        relative = PureWindowsPath(text.removeprefix("$(MSBuildThisFileDirectory)"))
        assert (installation / "lib" / relative.as_posix() / below).is_file()


def test_a_folders_name_stays_text_in_the_property_sheet(shop):
    config = json.loads(Path(os.environ["DLCORE_WINDOWS_BUILD"], "config.json").read_text())
    protobuf = f"--with-protobuf={config['dependencies']['protobuf']['prefix']}"
    name = "R&D <é> 100% $(Dir);@bindir@"
    flags = [f"--srcdir={ROOT}", "--host=x86_64-w64-mingw32", f"--includedir={name}", protobuf]
    shop.sh(shlex.join([sys.executable, "-m", "buildcfg", "configure", *flags]))
    sheet = ElementTree.parse(next(shop.folder.rglob("dlcore.props")))
    text = sheet.findtext("{*}PropertyGroup/{*}DlcoreIncludeDir")
    relative = text.removeprefix("$(MSBuildThisFileDirectory)")
    assert not set("$@;") & set(relative)
    assert unquote(relative) == f"..\\{name}"


@pytest.mark.parametrize("compiler", [MSVC, MSVC_CXX, MINGW, MINGW_CXX])
def test_the_header_imports_plain_c_names(user, compiler):
    source = '#include <dlcore.h>\nconst char* version(void) { return dlcore_property("cpu"); }\n'
    name = "use.cc" if "++" in compiler else "use.c"
    user.write(name, source)
    strict = "-Wall -Wextra -Wpedantic -Werror -Wno-unused-command-line-argument"
    user.sh(f"{compiler} {strict} -Isdk/include -c {name} -o use.obj")
    assert "U __imp_dlcore_property\n" in user.sh("llvm-nm use.obj")


def build_example(user, toolchain):
    if toolchain == "mingw":
        user.sh(f"{MINGW} {EXAMPLE} -Isdk/include -Lsdk/lib -ldlcore -o evaluate.exe")
        return
    ucrt = user.import_library("ucrtbase.dll", *UCRT.split(), "calloc", "free", "exit")
    user.write("start.c", MSVC_START)
    headers = f"-Isdk/include -I{Path(__file__).parent}/msvc"
    user.sh(f"clang --target=x86_64-pc-windows-msvc {headers} -c {EXAMPLE} start.c")
    user.sh(f"lld-link /opt:ref /out:evaluate.exe evaluate.o start.o sdk/lib/dlcore.lib {ucrt}")


def digits():
    """The first ten of MNIST's test images, and their labels."""
    folder = Path(os.environ["DLCORE_MNIST"])
    images = np.fromfile(folder / "t10k-images-idx3-ubyte", np.uint8, 10 * 784, offset=16)
    labels = np.fromfile(folder / "t10k-labels-idx1-ubyte", np.uint8, 10, offset=8)
    return images.reshape(10, 1, 1, 28, 28).astype(np.float32), labels


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    path = tmp_path_factory.mktemp("mnist") / "mnist.onnx"
    done = dlcore(
        "train", NETWORK, "--data", os.environ["DLCORE_MNIST"], "--epochs=1", "--save", path
    )
    assert done.returncode == 0, done.stderr
    return path


@pytest.mark.parametrize("toolchain", ["mingw", "msvc"])
@pytest.mark.parametrize(
    "origin", ["trained", pytest.param("published", marks=pytest.mark.published_models)]
)
def test_the_example_reads_digits_as_on_linux(user, trained, toolchain, origin):
    shutil.copy(trained if origin == "trained" else sample("onnx/mnist.onnx"), "mnist.onnx")
    build_example(user, toolchain)
    libraries = f"-L{LIBRARY.parent} -Wl,-rpath,{LIBRARY.parent} -ldlcore"
    user.sh(f"gcc {EXAMPLE} -Isdk/include {libraries} -o evaluate")
    right = 0
    for image, label in zip(*digits(), strict=True):
        np.save("digit.npy", image)
        *said, score = user.wine_runs("evaluate.exe mnist.onnx digit.npy").split()
        *expected, expected_score = user.sh("./evaluate mnist.onnx digit.npy").split()
        assert said == expected
        assert float(score) == pytest.approx(float(expected_score), rel=2e-5)
        right += said[-1] == str(label)
    assert right >= 9


def test_paths_are_utf8_and_results_replace_old_ones(user):
    folder = user.folder / "модели 模型 🙂"
    folder.mkdir()
    # Text mode would spoil these bytes.
    awkward = np.frombuffer(b"\r\n\x1a\x3f" * 300, np.float32).reshape(1, 300)
    net = Net()
    model = net.model(net.Mul(net.input([1, 300]), awkward))
    onnx.save(model, folder / "é.onnx", save_as_external_data=True, location="wägen.bin")
    np.save(folder / "вход.npy", np.ones((1, 300), np.float32))
    (folder / "ß").mkdir()
    (folder / "ß/output_0.npy").write_text("an older result")
    here = f"'{folder.name}'"
    user.wine_runs(
        f"dlcore.exe run {here}/é.onnx --input {here}/вход.npy --output-dir {here}/ß",
        LC_ALL="C.UTF-8",
    )
    assert np.load(folder / "ß/output_0.npy").tobytes() == awkward.tobytes()
    assert len(list(folder.rglob("*"))) == 5
    for result in ("é.onnx", "wägen.bin"):
        convert = f"dlcore.exe convert {here}/é.onnx {here}/{result}"
        user.wine_fails(convert, f"{result}: that is ", LC_ALL="C.UTF-8")
    user.wine_fails("dlcore.exe info нет.onnx", "нет.onnx: No such file", LC_ALL="C.UTF-8")


@pytest.mark.parametrize("location", ["..\\data.bin", "\\data.bin", "C:data.bin", "C:\\data.bin"])
def test_external_data_stays_in_the_models_folder(user, location):
    net = Net()
    model = net.model(net.Mul(net.input([4]), noise(4)))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location)
    model.graph.initializer[0].ClearField("raw_data")
    Path("model.onnx").write_bytes(model.SerializeToString())
    user.wine_fails("dlcore.exe info model.onnx", "is outside the model's folder")


def test_training_on_gzipped_data_agrees_with_linux(user):
    source = Path(os.environ["DLCORE_MNIST"])
    Path("données").mkdir()
    for name, start, size in [("images-idx3", 16, 784), ("labels-idx1", 8, 1)]:
        whole = (source / f"train-{name}-ubyte").read_bytes()
        part = whole[:4] + struct.pack(">I", 256) + whole[8 : start + 256 * size]
        Path(f"données/train-{name}-ubyte.gz").write_bytes(gzip.compress(part))
    options = f"train {NETWORK} --data données --epochs 2 --threads 3 --save"
    user.wine_runs(f"dlcore.exe {options} fenêtres.onnx", LC_ALL="C.UTF-8")
    assert dlcore(*options.split(), "linux.onnx").returncode == 0
    image = digits()[0][0]
    assert_close(evaluate("fenêtres.onnx", image), evaluate("linux.onnx", image), 1e-3)
    assert not list(user.folder.glob("fenêtres.onnx.*"))


@pytest.mark.parametrize(("rows", "columns"), [(1, 403), (2, 1), (197, 403)])
def test_products_without_a_blas(user, rows, columns):
    """The sizes pass the ends of its blocks."""
    a, b, c = noise(rows, 531), noise(531, columns, seed=1), noise(rows, columns, seed=2)
    inputs, net = [a, a.T, b, b.T], Net()
    names = [net.input(each.shape) for each in inputs]
    products = [
        net.Gemm(names[left], names[2 + right], c, transA=left, transB=right, alpha=0.5, beta=2.0)
        for left in (0, 1)
        for right in (0, 1)
    ]
    net.save(user.folder, *products)
    for number, array in enumerate(inputs):
        np.save(f"{number}.npy", np.ascontiguousarray(array))
    user.wine_runs("dlcore.exe run model.onnx --input 0.npy 1.npy 2.npy 3.npy --output-dir out")
    expected = np.float32(0.5 * np.float64(a) @ b + 2 * c)
    assert_close([np.load(f"out/output_{n}.npy") for n in range(4)], [expected] * 4, 2e-6)


def test_threads_of_the_host_each_have_their_error_and_the_dll_unloads(user):
    source = r"""
        #include <stdio.h>
        #include <string.h>
        #include <windows.h>
        static HMODULE dll;
        static DWORD WINAPI fail(void* path) {
          void* model;
          int (*load)(const char*, const char*, unsigned, void**) =
              (void*)GetProcAddress(dll, "dlcore_model_load");
          const char* (*error)(void) = (void*)GetProcAddress(dll, "dlcore_last_error");
          for (int i = 0; i < 200; ++i) {
            if (*error() && i == 0 || !load(path, 0, 0, &model) || !strstr(error(), path)) exit(1);
          }
          return 0;
        }
        int main(void) {
          char* paths[] = {"one.onnx", "two.onnx", "not UTF-8 \xff.onnx"};
          for (int round = 0; round < 5; ++round) {
            HANDLE threads[3];
            dll = LoadLibraryA("dlcore.dll");
            for (int i = 0; i < 3; ++i) threads[i] = CreateThread(0, 0, fail, paths[i], 0, 0);
            WaitForMultipleObjects(3, threads, TRUE, INFINITE);
            if (!FreeLibrary(dll) || GetModuleHandleA("dlcore.dll")) return 2;
          }
          puts("done");
        }
    """
    user.program("host.exe", source)
    assert user.wine_runs("host.exe") == "done"


def test_no_wide_move_assumes_an_aligned_stack(installation):
    code = subprocess.check_output(["llvm-objdump", "-d", installation / "bin/dlcore.dll"])
    assert re.search(rb"vmovups.*%zmm", code)
    assert not re.search(
        rb"vmov(ap[sd]|dqa\d*)\s.*\(.*%[yz]mm|vmov(ap[sd]|dqa\d*)\s+%[yz]mm.*\(", code
    )
