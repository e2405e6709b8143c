"""Visual C++'s runtimes, and UWP. The runtimes here are fakes, with the real names and versions."""

import struct
from pathlib import Path

import pytest
from windows_support import MINGW, MSVC, MSVC_CXX

import buildcfg
from buildcfg.base.knowledge import knowledge

STRING = "namespace std { template <class T> class basic_string; }"


def runtime(windows, path, *exports, version="14,44,0,0", text=""):
    windows.write("version.rc", f"1 VERSIONINFO FILEVERSION {version} {{}}")
    windows.sh("llvm-rc -no-preprocess version.rc")
    source = "".join(f"__declspec(dllexport) void {name}(void) {{}}" for name in exports)
    source += f'__declspec(dllexport) const char text[] = "{text}";'
    windows.library(path, source, "-Wl,-noentry version.res", MSVC)
    return path.replace(".dll", ".lib")


def linked_with(windows, path, source, library, name, flags=""):
    flags = f"-Wl,-noentry,-include:__imp_{name} {library} {flags}"
    windows.library(path, source, flags, MSVC_CXX)


def set_toolset(path, minor):
    data = bytearray(Path(path).read_bytes())
    struct.pack_into("BB", data, struct.unpack_from("<I", data, 60)[0] + 26, 14, minor)
    Path(path).write_bytes(data)


@pytest.mark.parametrize(
    ("declaration", "argument", "codes"),
    [
        ("int run(std::basic_string<char>*)", "0", ["stdlib-mismatch"]),
        ("int run(struct Options*)", "0", ["stdlib-mismatch"]),
        ("int run(int)", "0", []),
        ('int run(std::basic_string<char>*) __asm__("run")', "0", []),
    ],
)
def test_debug_and_release_across_one_interface(windows, declaration, argument, codes):
    release, debug = (runtime(windows, f"vcruntime140{d}.dll", "memchr") for d in ("", "d"))
    plain = declaration.partition(" __asm__")[0]
    source = f"{STRING} __declspec(dllexport) {declaration}; {plain} {{ return 0; }}"
    linked_with(windows, "net.dll", source, debug, "memchr")
    source = f"{STRING} {declaration}; __declspec(dllexport) int p() {{ return run({argument}); }}"
    linked_with(windows, "user.dll", source, release, "memchr", "net.lib")
    report = windows.inspect("user.dll", ignore="debug-runtime")
    assert [finding.code for finding in report.findings] == codes
    if codes:
        words = ("net.dll the debug runtime (/MDd)", "Release build of net.dll", "Runtime Library")
        windows.expect(report, "stdlib-mismatch", "warning", *words)
    linked_with(windows, "user.dll", source, debug, "memchr", "net.lib")
    assert windows.inspect("user.dll", ignore="debug-runtime").findings == ()


def test_a_debug_runtime_that_users_will_not_have(windows):
    linked_with(windows, "net.dll", "", runtime(windows, "ucrtbased.dll", "puts"), "puts")
    windows.expect(windows.inspect("net.dll"), "debug-runtime", "warning", "ucrtbased.dll", "/MD")
    Path("ucrtbased.dll").unlink()
    words = ("ucrtbased.dll", "may not be redistributed", "Release")
    windows.expect(windows.inspect("net.dll"), "missing-library", "error", *words)


def test_msvcp140_older_than_its_caller(windows):
    library = runtime(windows, "msvcp140.dll", "_Mtx_lock", version="14,29,30139,0")
    runtime(windows, "newer/msvcp140.dll", "_Mtx_lock", version="14,44,35208,0")
    linked_with(windows, "net.dll", "", library, "_Mtx_lock")
    set_toolset("net.dll", 29)
    assert windows.inspect("net.dll").findings == ()
    set_toolset("net.dll", 42)
    words = ("14.29 is older than the toolset, 14.42", "std::mutex", "newer/msvcp140.dll")
    windows.expect(windows.inspect("net.dll"), "missing-version", "warning", *words)
    Path("newer/msvcp140.dll").replace("msvcp140.dll")
    assert windows.inspect("net.dll").findings == ()


def test_an_old_runtime_that_lacks_an_export(windows):
    linked_with(
        windows,
        "net.dll",
        "",
        runtime(windows, "msvcp140.dll", "_Thrd_sleep_for"),
        "_Thrd_sleep_for",
    )
    runtime(windows, "msvcp140.dll", "_Mtx_lock", version="14,16,0,0")
    windows.expect(windows.inspect("net.dll"), "undefined-symbol", "error", "Redistributable")


def test_two_openmp_runtimes(windows):
    for path in ("a/libiomp5md.dll", "b/libomp.dll"):
        runtime(windows, path, "__kmpc_fork_call", text="KMP_DUPLICATE_LIB_OK")
    runtime(windows, "a/libiompstubs5md.dll", "__kmpc_fork_call")
    windows.host()
    assert windows.inspect("host.exe", "a/libiomp5md.dll", "a/libiompstubs5md.dll").findings == ()
    report = windows.inspect("host.exe", "a/libiomp5md.dll", "b/libomp.dll")
    windows.expect(report, "duplicate-runtime", "warning", "libomp.dll", "Error #15")


@pytest.mark.parametrize(
    ("dll", "name", "flags", "expected"),
    [
        ("api-ms-win-core-synch-l1-2-0.dll", "Sleep", "-Wl,-appcontainer", None),
        ("vcruntime140_app.dll", "memchr", "-Wl,-appcontainer", None),
        ("kernel32.dll", "Sleep", "", ("error", "/APPCONTAINER")),
        ("USER32.dll", "MessageBoxA", "-Wl,-appcontainer", ("error", "MessageBoxA")),
        ("kernel32.dll", "WinExec", "-Wl,-appcontainer", ("warning", "WinExec")),
    ],
)
def test_uwp(windows, dll, name, flags, expected):
    linked_with(windows, "net.dll", "", windows.import_library(dll, name), name, flags)
    report = windows.inspect("net.dll", target="UWP")
    if expected:
        windows.expect(report, "unfit-for-uwp", *expected)
        assert windows.inspect("net.dll").findings == ()
    else:
        assert report.findings == ()


def test_uwp_is_for_windows_files(shop):
    with pytest.raises(buildcfg.BuildcfgError, match="none of these files is for Windows"):
        shop.inspect("/bin/true", target="uwp")


def test_mingws_headers_hide_the_desktop_functions_from_an_app(windows):
    names = knowledge("uwp")["desktop_functions"]["names"].split()
    declarations = "".join(f"#undef {name}\nint {name};\n" for name in names)
    windows.write("app.c", f"#include <windows.h>\n{declarations}")
    windows.sh(f"{MINGW} -fsyntax-only -w -DWINAPI_FAMILY=WINAPI_FAMILY_APP app.c")
    windows.fails(f"{MINGW} -fsyntax-only -w app.c", "redeclared")
