"""A DLL whose initialisation fails by itself is an error only if nothing made up is the cause."""

import random
import struct

import pytest
from startup_lab import EVERYTHING, SOURCES, text_of
from windows_support import MINGW_CXX, MSVC

import buildcfg
from buildcfg.binaries.pe import Directory, PeFile
from buildcfg.inspector.startup import timeline

DLL_MAIN = """#include <stdio.h>
#include <stdlib.h>
#include <windows.h>
BOOL DllMain(HINSTANCE dll, DWORD reason, void* unused) { if (reason == 1) { %s; } return TRUE; }
"""


def inspect(windows, *plugins):
    loads = [buildcfg.Dlopen(str(windows.folder / name)) for name in plugins]
    return buildcfg.inspect(windows.folder / "host.exe", loads=loads, env={})


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ('fprintf(stderr, "needs ABI %d\\n", 3); return FALSE', "message: needs ABI 3"),
        ("*(volatile int*)8 = 1", "bad memory access"),
    ],
)
def test_a_failure_that_depends_on_nothing(windows, body, said):
    windows.library("bad.dll", DLL_MAIN % body, "-O2 -s")
    windows.host()
    windows.wine_fails("host.exe bad.dll", "bad.dll: error")
    (finding,) = inspect(windows, "bad.dll").errors
    assert finding.code == "unloadable-library"
    assert said in text_of(finding)


ASKS = (
    'puts("starting"); if (!fopen("host.exe", "rb")) return FALSE',
    'if (!getenv("SystemRoot")) abort()',
    'if (!LoadLibraryA("version.dll")) return FALSE',
    'if (!GetProcAddress(GetModuleHandleA("kernel32"), "Beep")) return FALSE',
    "if (!GetLogicalDrives()) return FALSE",
)


def test_failures_that_only_the_simulation_has(windows):
    names = [f"asks{number}.dll" for number in range(len(ASKS))]
    for name, body in zip(names, ASKS, strict=True):
        windows.library(name, DLL_MAIN % body)
    windows.host()
    windows.wine_runs(f"host.exe {' '.join(names)}")
    report = inspect(windows, *names)
    assert report.findings == ()
    assert len([line for line in report.unchecked if "abandoned" in line]) == len(names)


def test_state_that_the_host_sets_before_it_loads(windows):
    windows.library("core.dll", "int ready; int is_ready(void) { return ready; }")
    windows.library(
        "late.dll", "int is_ready(void);\n" + DLL_MAIN % "return is_ready()", "core.dll"
    )
    main = """#include <windows.h>
        __declspec(dllimport) int ready;
        int main(void) { ready = 1; return !LoadLibraryA("late.dll"); }"""
    windows.program("host.exe", main, "core.dll")
    windows.wine_runs("host.exe")
    assert inspect(windows, "late.dll").findings == ()
    assert buildcfg.inspect(windows.folder / "late.dll", env={}).findings == ()


@pytest.mark.parametrize("fault", ["RaiseException(0xE0000001, 0, 0, 0)", "crash()"])
def test_what_a_try_block_takes(windows, fault):
    source = f"""__declspec(dllimport) void RaiseException(unsigned, int, int, void*);
        __attribute__((noinline)) void crash(void) {{ *(volatile int*)8 = 1; }}
        int _DllMainCRTStartup(void) {{
          __try {{ {fault}; }} __except (1) {{ return 1; }}
          return 0;
        }}"""
    windows.host()  # first, or its link would find our kernel32.lib
    kernel = windows.import_library("kernel32.dll", "RaiseException")
    handler = windows.import_library("ntdll.dll", "__C_specific_handler")
    windows.library("tries.dll", source, f"{kernel} {handler}", MSVC)
    windows.wine_runs("host.exe tries.dll")
    report = inspect(windows, "tries.dll")
    assert report.findings == ()
    assert any("abandoned" in line for line in report.unchecked) == (fault == "crash()")


@pytest.mark.fuzz
def test_damaged_files_end_in_a_report(windows, monkeypatch):
    monkeypatch.setattr(timeline, "STEPS_PER_LOAD", 2_000_000)  # damage often makes endless loops
    source = """#include <map>
        extern "C" void add_type(const char*);
        std::map<const char*, void (*)(const char*)> own{{"Elu", add_type}};
        static int added = (add_type("Relu"), 1);"""
    choice = "-DKEEPS=in_locked_hash_map -DFAILS=throws"
    windows.sh(f"{MINGW_CXX} -shared -O1 {choice} {SOURCES}/windows_registry.cc -o core.dll")
    windows.library("one.dll", source, "-O1 core.dll", MINGW_CXX)
    windows.sh("cp one.dll two.dll")
    windows.copy_mingw_runtime()
    windows.host()
    rng, verdicts = random.Random(3), set()
    for _ in range(3000 if EVERYTHING else 40):
        path = windows.folder / rng.choice(["core.dll", "one.dll", "two.dll"])
        sound = path.read_bytes()
        replace(path, damaged(rng, PeFile(str(path), sound)))
        report = inspect(windows, "one.dll", "two.dll")
        verdicts.update(finding.code for finding in report.findings)
        verdicts.update("abandoned" for line in report.unchecked if "abandoned" in line)
        replace(path, sound)
    assert {"duplicate-registration", "abandoned"} <= verdicts


def replace(path, data):
    path.unlink()  # the old contents may still be mapped
    path.write_bytes(data)


def damaged(rng, file):
    tables = (Directory.THREAD_LOCALS, Directory.RELOCATIONS, Directory.EXCEPTIONS)
    regions = [(128, 600), (len(file.data) - 20_000, 20_000)]  # the headers, and the symbols
    regions += [(file.offset_of(at), size) for at, size in map(file.directory, tables)]
    regions += [(s.offset, s.file_size) for s in file.sections if s.file_size and s.name[0] == "."]
    data = bytearray(file.data)
    offset, size = rng.choice(regions)
    for _ in range(rng.choice([1, 3, 20])):
        value = rng.choice([0, 5, 2**32 - 1, 2**31, rng.getrandbits(rng.choice([8, 14, 32]))])
        struct.pack_into("<I", data, offset + rng.randrange(size // 4) * 4, value)
    return data


def test_a_folder_whose_dlls_would_start_too_often(windows, monkeypatch):
    monkeypatch.setattr("buildcfg.inspector.startup.windows.timeline.MOST_REPEATED", 500)
    many = (f"__attribute__((constructor)) static void f{n}(void) {{}}" for n in range(400))
    windows.library("app/many.dll", "\n".join([*many, "int many(void) { return 0; }"]))
    main = "int many(void); int main(void) { return many(); }"
    windows.program("app/a.exe", main, "app/many.dll")
    windows.sh("cp app/a.exe app/b.exe; cp app/a.exe app/c.exe")

    def left_out(path):
        unchecked = buildcfg.inspect(windows.folder / path, env={}).unchecked
        return [line for line in unchecked if "inspect it alone" in line]

    assert ["c.exe" in line for line in left_out("app")] == [True]
    assert left_out("app/c.exe") == []
