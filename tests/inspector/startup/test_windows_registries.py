"""A key that two Windows modules register. Wine says whether the process really fails."""

import itertools

import pytest
from startup_lab import EVERYTHING, SOURCES, names_of, text_of
from windows_support import MINGW_CXX, MSVC_CXX

import buildcfg

WIN32_CXX = MINGW_CXX.replace("posix", "win32")
BUILDS = {
    "posix -O2 shared": (MINGW_CXX, "-O2 -s"),
    "posix -O0 static": (MINGW_CXX, "-O0 -static"),
    "win32 -O2 static": (WIN32_CXX, "-O2 -s -static"),
}
CONTAINERS = ("in_map", "in_locked_hash_map", "in_wide_map", "in_list")
FAILURES = (
    "aborts",
    "streams_and_exits",
    "exits_process",
    "throws",
    "fails_fast",
    "asserts",
    "crashes",
)
SURVIVALS = ("only_warns", "catches")
SAMPLE = [
    ("posix -O2 shared", "in_locked_hash_map", "throws"),
    ("posix -O2 shared", "in_map", "catches"),
    ("posix -O0 static", "in_list", "streams_and_exits"),
    ("win32 -O2 static", "in_wide_map", "fails_fast"),
]
ALL = list(itertools.product(BUILDS, CONTAINERS, FAILURES + SURVIVALS))

REGISTRAR = """
#ifdef __cplusplus
extern "C"
#endif
void add_type(const char*);
__attribute__((constructor)) static void enrol(void) { add_type("%s"); }
"""
PLAIN_REGISTRY = """#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static const char* keys[9];
int count;
int try_type(const char* key) {
  for (int n = 0; n < count; ++n) if (!strcmp(keys[n], key)) return 0;
  keys[count++] = key;
  return 1;
}
void add_type(const char* key) {
  if (!try_type(key)) fprintf(stderr, "%s is already registered\\n", key), _Exit(3);
}
"""


def problems(windows, program="host.exe", *plugins):
    loads = [buildcfg.Dlopen(str(windows.folder / name)) for name in plugins]
    report = buildcfg.inspect(windows.folder / program, loads=loads, env={})
    assert [line for line in report.unchecked if "abandoned" in line] == []
    return [finding for finding in report.findings if finding.severity != "note"]


def expect_duplicate(findings, key, *files):
    (finding,) = findings
    assert (finding.code, finding.severity) == ("duplicate-registration", "error")
    assert (finding.keys, names_of(finding)) == ((key,), set(files))
    return text_of(finding)


@pytest.mark.parametrize(("build", "container", "failure"), ALL if EVERYTHING else SAMPLE)
def test_two_plugins_fill_a_third_dlls_registry(windows, build, container, failure):
    compiler, flags = BUILDS[build]
    choice = f"-DKEEPS={container} -DFAILS={failure}"
    windows.sh(f"{compiler} -shared {flags} {choice} {SOURCES}/windows_registry.cc -o core.dll")
    windows.copy_mingw_runtime()
    for name, key in (("one", "Convolution"), ("two", "Convolution"), ("other", "Pooling")):
        windows.library(f"{name}.dll", REGISTRAR % key, "-s core.dll")
    windows.host()
    assert problems(windows, "host.exe", "one.dll", "other.dll") == []
    found = problems(windows, "host.exe", "one.dll", "other.dll", "two.dll")
    if failure in SURVIVALS:
        windows.wine_runs("host.exe one.dll other.dll two.dll")
        assert found == []
        return
    if failure == "throws":
        # Wine 8 never ends once GCC's exception leaves a DLL, so it judges a program's instead.
        twice = 'int main(void) { add_type("Convolution"); }'
        windows.program("app.exe", REGISTRAR % "Convolution" + twice, "core.dll")
        windows.wine_fails("app.exe", "Attempted to register type 'Convolution' twice.")
    else:
        windows.wine_fails("host.exe one.dll other.dll two.dll")
    text = expect_duplicate(found, "Convolution", "one.dll", "two.dll")
    assert "the registry in core.dll" in text
    assert ("message: Attempted to register type 'Convolution' twice." in text) == (
        failure == "throws"
    )


@pytest.fixture
def core(windows):
    windows.library("core.dll", PLAIN_REGISTRY, "-O2 -s")
    windows.host()
    return windows


def test_the_program_and_its_dll(core):
    core.library("ops.dll", REGISTRAR % "Relu" + "int ops(void) { return 0; }", "core.dll")
    main = "int ops(void); int main(void) { return ops(); }"
    core.program("app.exe", REGISTRAR % "Relu" + main, "-O2 -s core.dll ops.dll")
    core.wine_fails("app.exe", "Relu is already")
    text = expect_duplicate(problems(core, "app.exe"), "Relu", "app.exe", "ops.dll")
    assert "leave it out of app.exe" in text

    core.program("app.exe", main, "-O2 -s ops.dll")
    core.wine_runs("app.exe")
    assert problems(core, "app.exe") == []


@pytest.mark.parametrize("copy", ["old/ops.dll", "ops-1a2b.dll"])
def test_two_copies_of_one_dll(core, copy):
    core.library("ops.dll", REGISTRAR % "Relu", "core.dll")
    core.sh(f"mkdir old; cp ops.dll {copy}")
    core.wine_fails(f"host.exe ./ops.dll ./{copy}", "Relu is already")
    (finding,) = problems(core, "host.exe", "ops.dll", copy)
    assert (finding.keys, len(finding.objects)) == (("Relu",), 2)
    assert "two copies of one DLL" in finding.fix[0]
    assert problems(core, "host.exe", "ops.dll", "ops.dll") == []


def test_a_dllmain_that_refuses_a_repeated_key(core):
    source = """int try_type(const char*);
        int DllMain(void* dll, int reason) { return reason != 1 || try_type("Gelu"); }"""
    for name in ("one", "two"):
        core.library(f"{name}.dll", source, "-O2 -s core.dll")
    core.wine_fails("host.exe one.dll two.dll", "error 1114")
    found = problems(core, "host.exe", "one.dll", "two.dll")
    assert "error 1114" in expect_duplicate(found, "Gelu", "one.dll", "two.dll")


def test_a_variable_that_mingw_imports_by_patching_code(core):
    """With this code model the reference is in the code, and MinGW's runtime must relocate it."""
    source = """extern int count; void add_type(const char*);
        __attribute__((constructor)) static void enrol(void) { if (count < 5) add_type("Tanh"); }"""
    for name in ("one", "two"):
        core.library(f"{name}.dll", source, "-O2 -mcmodel=small core.dll")
    core.wine_fails("host.exe one.dll two.dll")
    expect_duplicate(problems(core, "host.exe", "one.dll", "two.dll"), "Tanh", "one.dll", "two.dll")


def test_a_tls_callback(core):
    source = """void add_type(const char*);
        static void started(void* dll, int reason) { if (reason == 1) add_type("Elu"); }
        __attribute__((section(".CRT$XLF"), used)) void* callback = started;"""
    for name in ("one", "two"):
        core.library(f"{name}.dll", source, "core.dll")
    core.wine_fails("host.exe one.dll two.dll", "Elu is already")
    expect_duplicate(problems(core, "host.exe", "one.dll", "two.dll"), "Elu", "one.dll", "two.dll")


MSVC_REGISTRY = """
extern "C" {
__declspec(dllimport) void* GetStdHandle(int);
__declspec(dllimport) int WriteFile(void*, const char*, int, int*, void*);
__declspec(dllimport) void ExitProcess(int);
}
static const char* keys[9];
static int count;
static void say(const char* text) {
  for (int written; *text; ++text) WriteFile(GetStdHandle(-12), text, 1, &written, nullptr);
}
static bool same(const char* one, const char* other) {
  while (*one && *one == *other) ++one, ++other;
  return *one == *other;
}
__declspec(dllexport) void add_type(const char* key) {
  for (int n = 0; n < count; ++n) {
    if (same(keys[n], key)) { FAILS; }
  }
  keys[count++] = key;
}
"""
MSVC_REGISTRAR = """
__declspec(dllimport) void add_type(const char*);
struct Registrar { Registrar(const char* key) { add_type(key); } };
static const char* keys[] = {OWN, "Softmax", "Argmax"};
static Registrar own(keys[0]), shared(keys[1]), never_reached(keys[2]);
"""


@pytest.mark.parametrize(
    ("flags", "failure"),
    [
        ("-O0", 'say("a node exists\\n"), ExitProcess(3)'),
        ("-O2 -DWITH_UCRT", 'say("node "), say(key), say(" exists\\n"), __debugbreak()'),
    ],
)
def test_msvcs_constructors_with_no_comparison_to_see(windows, flags, failure):
    windows.host()  # first, or its link would find our kernel32.lib
    kernel = windows.import_library("kernel32.dll", "GetStdHandle", "WriteFile", "ExitProcess")
    ucrt = windows.import_library("api-ms-win-crt-runtime-l1-1-0.dll", "_initterm")
    flags = f"{flags} {SOURCES}/windows_entry.cc {kernel} {ucrt}"
    windows.library("core.dll", MSVC_REGISTRY.replace("FAILS", failure), flags, MSVC_CXX)
    for name in ("one", "two"):
        source = MSVC_REGISTRAR.replace("OWN", f'"{name}"')
        windows.library(f"{name}.dll", source, f"{flags} core.lib", MSVC_CXX)
    windows.wine_runs("host.exe one.dll")
    windows.wine_fails("host.exe one.dll two.dll", " exists")
    assert problems(windows, "host.exe", "one.dll") == []
    found = problems(windows, "host.exe", "one.dll", "two.dll")
    expect_duplicate(found, "Softmax", "one.dll", "two.dll")
