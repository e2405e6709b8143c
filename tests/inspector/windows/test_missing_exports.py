"""A DLL lacks an export, and the nearest name says why."""

import pytest
from windows_support import MINGW_CXX, MSVC, MSVC_CXX

X86 = "--target=i686-pc-windows-msvc"


def pair(windows, declared, call, defined, user_flags="", dll_flags=""):
    """user.dll is built against `declared`, and net.dll is then rebuilt from `defined`."""
    export = "-Wl,-noentry '-DAPI=__declspec(dllexport)'"
    windows.library("net.dll", declared, f"{export} {user_flags}", MSVC_CXX)
    header = declared.replace("{ return 0; }", ";")
    source = f'{header}\nextern "C" __declspec(dllexport) int probe() {{ return {call}, 0; }}'
    flags = f"-Wl,-noentry '-DAPI=__declspec(dllimport)' -lnet {user_flags}"
    windows.library("user.dll", source, flags, MSVC_CXX)
    assert windows.inspect("user.dll").findings == ()
    windows.library("net.dll", defined, f"{export} {dll_flags}", MSVC_CXX)
    return windows.inspect("user.dll")


def changed(windows, signature, old, new, flags="", call="run(0)"):
    source = f"{signature} {{ return 0; }}" + " };" * signature.count("{")
    return pair(windows, source.replace("@", old), call, source.replace("@", new), flags, flags)


@pytest.mark.parametrize(
    ("signature", "old", "new", "words"),
    [
        ("@ S; API int run(S*)", "struct", "class", "struct S, and net.dll with class S"),
        ("API int @ run(int)", "__cdecl", "__vectorcall", "__cdecl against __vectorcall"),
        ('extern "C" API int @ run(int)', "__vectorcall", "", "calling convention"),
        ("API int run(@*)", "wchar_t", "unsigned short", "net.dll with /Zc:wchar_t"),
        ("API @ run(int)", "int", "long", "a return type"),
        ("API int run(@)", "int", "int, bool", "other declarations"),
        ("@ API int run(int)", "", 'extern "C"', "asks for a C++ name"),
        ("@ API int run(int)", 'extern "C"', "", "asks for a C name"),
        ('extern "C" API int @(int)', "run", "Run", "different cases"),
        ("inline namespace @ { API int run(int)", "v1", "v2", "another release"),
    ],
)
def test_a_near_miss_among_msvcs_names(windows, signature, old, new, words):
    report = changed(windows, signature, old, new)
    windows.expect(report, "undefined-symbol", "error", words, "wanted: ", "found: ")


def test_a_member_that_became_private(windows):
    report = changed(
        windows, "struct N { @: API static int run(int)", "public", "private", call="N::run(0)"
    )
    windows.expect(report, "undefined-symbol", "error", "as private static")


def test_stdcall_on_x86(windows):
    report = changed(windows, 'extern "C" API int @ run(long long)', "__stdcall", "__cdecl", X86)
    windows.expect(report, "undefined-symbol", "error", "_run@8", "__stdcall with 8 bytes")


def test_mingw_against_msvc(windows):
    source = "namespace net { API int run(int) { return 0; } }"
    pair(windows, source, "net::run(0)", source)
    windows.library("net.dll", source, "-DAPI=", MINGW_CXX)
    windows.host()
    windows.wine_fails("host.exe user.dll", "No implementation for net.dll.?run@net")
    words = ("user.dll was built by MSVC and net.dll by MinGW", "net::run(int)", 'extern "C"')
    windows.expect(windows.inspect("host.exe", "user.dll"), "undefined-symbol", "error", *words)


def test_the_string_abi(windows):
    source = "#include <string>\nint size(const std::string& text) { return text.size(); }"
    windows.library("net.dll", source, "-static", MINGW_CXX)
    main = '#include <string>\nint size(const std::string&); int main() { return size(""); }'
    windows.program("app.exe", main, "-static net.dll", MINGW_CXX)
    windows.library("net.dll", source, "-static -D_GLIBCXX_USE_CXX11_ABI=0", MINGW_CXX)
    report = windows.inspect("app.exe")
    windows.expect(
        report, "cxx11-abi-mismatch", "error", "rebuild net.dll with -D_GLIBCXX_USE_CXX11"
    )


def release(windows, path, *exports):
    windows.write("net.def", "\n".join(["EXPORTS", *exports]))
    windows.library(path, "int body(void) { return 0; }", "-Wl,-noentry,-def:net.def", MSVC)


def user_of(windows, *exports, path="user.dll"):
    calls = " + ".join(f"{each.split()[0]}()" for each in exports)
    source = f"__declspec(dllexport) int probe(void) {{ return {calls}; }}"
    flags = f"-std=c89 -Wl,-noentry {windows.import_library('net.dll', *exports)}"
    windows.library(path, source, flags, MSVC)
    windows.host()


def test_an_ordinal(windows):
    user_of(windows, "run @7 NONAME")
    release(windows, "net.dll", "a=body @5", "b=body @9")
    windows.wine_fails("host.exe user.dll", "No implementation for net.dll.7")
    report = windows.inspect("host.exe", "user.dll")
    windows.expect(report, "undefined-symbol", "error", "ordinal 7", "5 and 9", ".def")


def test_an_older_copy_earlier_on_path(windows):
    user_of(windows, "run", "stop")
    release(windows, "old/NET.DLL", "run=body")
    release(windows, "new/net.dll", "run=body", "stop=body")
    windows.wine_fails("host.exe user.dll", "net.dll.stop", path=["old", "new"])
    report = windows.inspect("host.exe", "user.dll", env={"PATH": "old;new"})
    cure = f"put {windows.folder}/new before {windows.folder}/old on PATH"
    windows.expect(report, "undefined-symbol", "error", "old/NET.DLL", "wanted: stop", cure)
    windows.wine_runs("host.exe user.dll", path=["new", "old"])
    assert windows.inspect("host.exe", "user.dll", env={"PATH": "new;old"}).findings == ()


def test_the_first_dll_of_a_name_wins(windows):
    user_of(windows, "stop")
    release(windows, "old/net.dll", "run=body")
    release(windows, "net.dll", "run=body", "stop=body")
    windows.wine_fails("host.exe old/net.dll user.dll", "net.dll.stop")
    report = windows.inspect("host.exe", "old/net.dll", "user.dll")
    windows.expect(report, "undefined-symbol", "error", "this order works: user.dll, then old/net")
    windows.wine_runs("host.exe user.dll old/net.dll")


def test_forwarders(windows):
    user_of(windows, "run")
    release(windows, "net.dll", "run=core.start", "unused=absent.name")
    inspect = lambda: windows.inspect("host.exe", "user.dll")  # noqa: E731
    windows.expect(inspect(), "missing-library", "error", "net.dll cannot find core.dll", "forward")
    release(windows, "core.dll", "other=body")
    windows.expect(inspect(), "undefined-symbol", "error", "core.dll does not export start")
    release(windows, "core.dll", "start=net.run")
    windows.expect(inspect(), "undefined-symbol", "error", "in a circle")
    release(windows, "core.dll", "start=body")
    windows.wine_runs("host.exe user.dll")
    assert inspect().findings == ()


def test_a_name_that_moved_to_another_dll(windows):
    source = "__declspec(dllexport) int probe(void) { return run() + start(); }"
    libraries = (
        windows.import_library("net.dll", "run"),
        windows.import_library("core.dll", "start"),
    )
    windows.library("user.dll", source, f"-std=c89 -Wl,-noentry {' '.join(libraries)}", MSVC)
    release(windows, "net.dll", "other=body")
    release(windows, "core.dll", "start=body", "run=body")
    windows.expect(windows.inspect("user.dll"), "undefined-symbol", "error", "core.dll exports it")
