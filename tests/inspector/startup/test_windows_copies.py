"""A registry of which each Windows module has its own copy, beside the twin that has only one."""

import itertools

import pytest
from startup_lab import EVERYTHING, names_of, text_of
from windows_support import MINGW, MINGW_CXX

import buildcfg

HEADER = """#include <map>
#include <string>
using Table = std::map<std::string, int (*)()>;
#ifdef INLINE
inline Table& operators() { static Table table; return table; }
#else
Table& operators();
#endif
"""
REGISTRY = '#include "registry.h"\nTable& operators() { static Table table; return table; }'
PLUGIN = """#include "registry.h"
static int gelu() { return 0; }
static bool added = operators().emplace("gelu", gelu).second;
"""
HOST = """#include <windows.h>
#include "registry.h"
int main(int, char** words) {
  LoadLibraryA("plugin.dll");
  return operators().count(words[1]) ? 0 : 7;
}
"""
SAMPLE = [("inline", "-O2 -s"), ("static library", "-O2")]
ALL = list(itertools.product(["inline", "static library"], ["-O0", "-O2", "-O0 -s", "-O2 -s"]))


def problems(windows, *plugins):
    loads = [buildcfg.Dlopen(str(windows.folder / name)) for name in plugins]
    report = buildcfg.inspect(windows.folder / "app.exe", loads=loads, env={})
    return [finding for finding in report.findings if finding.severity != "note"]


def expect_split(findings, *files):
    (finding,) = findings
    assert (finding.code, finding.severity) == ("split-singleton", "warning")
    assert names_of(finding) == set(files)
    assert "dllexport" in finding.fix[0]
    return text_of(finding)


@pytest.mark.parametrize(("home", "flags"), ALL if EVERYTHING else SAMPLE)
def test_a_plugin_registers_where_its_host_does_not_look(windows, home, flags):
    windows.write("registry.h", HEADER)
    windows.copy_mingw_runtime()
    for name, source in (("registry", REGISTRY), ("plugin", PLUGIN), ("host", HOST)):
        windows.write(f"{name}.cc", source)
    build = f"{MINGW_CXX} {flags}"
    windows.sh(f"{build} -c registry.cc plugin.cc host.cc")
    inputs = "-DINLINE {}.cc" if home == "inline" else "{}.o registry.o"
    windows.sh(f"{build} -shared {inputs.format('plugin')} -o plugin.dll")
    windows.sh(f"{build} {inputs.format('host')} -o app.exe")
    assert windows.wine("app.exe gelu").returncode == 7
    text = expect_split(problems(windows, "plugin.dll"), "plugin.dll", "app.exe")
    assert "plugin.dll registers 'gelu'" in text
    assert "-s" in flags or "()::table" in text

    windows.sh(f"{build} -shared registry.o -o core.dll")
    windows.sh(f"{build} -shared plugin.o core.dll -o plugin.dll")
    windows.sh(f"{build} host.o core.dll -o app.exe")
    windows.wine_runs("app.exe gelu")
    assert problems(windows, "plugin.dll") == []


LIST = """#include <string.h>
static struct { const char* key; int (*run)(void); } codecs[8];
static int count;
void add_codec(const char* key, int (*run)(void)) {
  codecs[count].key = key;
  codecs[count++].run = run;
}
int has_codec(const char* key) {
  for (int n = 0; n < count; ++n) if (!strcmp(codecs[n].key, key)) return 1;
  return 0;
}
"""
ADDS = """void add_codec(const char*, int (*)(void)); int has_codec(const char*);
static int run(void) { return 0; }
__attribute__((constructor)) static void enrol(void) { add_codec("%s", run); }
"""


@pytest.fixture
def codecs(windows):
    windows.write("list.c", LIST)
    windows.sh(f"{MINGW} -O2 -c list.c")
    return windows


@pytest.mark.parametrize("flags", ["", "-s"])
def test_a_c_library_in_a_program_and_in_its_dll(codecs, flags):
    codecs.library("png.dll", ADDS % "png" + "int keep(void) { return 0; }", f"{flags} list.o")
    main = """int keep(void), has_codec(const char*);
        int main(void) { return keep() + !has_codec("png"); }"""
    codecs.program("app.exe", main, f"{flags} list.o png.dll")
    codecs.wine_fails("app.exe")
    assert "'png'" in expect_split(problems(codecs), "png.dll", "app.exe")


def test_two_modules_that_each_use_a_table_of_their_own(codecs):
    uses = '__declspec(dllexport) int works(void) { return has_codec("png"); }'
    codecs.library("png.dll", ADDS % "png" + uses, "-s list.o")
    main = 'int works(void); int main(void) { return !(works() && has_codec("gif")); }'
    codecs.program("app.exe", ADDS % "gif" + main, "-s list.o png.dll")
    codecs.wine_runs("app.exe")
    assert problems(codecs) == []


def test_one_name_in_two_dlls_is_harmless(windows):
    for name in ("one", "two"):
        source = (
            f"int calls; int version(void) {{ return ++calls; }} int {name}(void) {{ return 0; }}"
        )
        windows.library(f"{name}.dll", source)
    main = "int one(void), two(void), calls; int main(void) { return one() + two() + calls; }"
    windows.program("app.exe", main, "one.dll two.dll")
    windows.wine_runs("app.exe")
    assert problems(windows) == []


def test_the_runtime_that_static_linking_puts_into_both(windows):
    uses = """#include <iostream>
        #include <thread>
        int %s() { std::thread([] { std::cout << 1; }).join(); return 0; }"""
    windows.library("work.dll", uses % "work", "-static", MINGW_CXX)
    main = "int work(); int main() { return own() + work(); }"
    windows.program("app.exe", uses % "own" + main, "-static work.dll", MINGW_CXX)
    assert problems(windows) == []
