"""A full inspection, and `buildcfg run`, against their peers in CPU time.

Speed must come from choosing what to interpret, so the same commands then have to find a
duplicate that is planted in each closure, and that the real process dies of.
"""

import importlib.util
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import Comparison, Peer, buildcfg, ldd, measure

GDB = "/usr/bin/gdb"
TORCH = Path(importlib.util.find_spec("torch").origin).parent
INSPECT_TORCH = ["inspect", "--python", sys.executable, "--import", "torch._C"]
IMPORT_TORCH = [sys.executable, "-W", "ignore", "-c", "import torch"]

REGISTRY = """
#include <set>
#include <stdexcept>
#include <string>
inline std::set<std::string> commands;
static const bool added = commands.insert("planted").second || (throw std::logic_error("twice"), 0);
"""
# libtorch_cpu.so claims this namespace in one of the long initialisers that are set aside.
OPERATORS = """
#include <torch/library.h>
TORCH_LIBRARY(quantized, m) { m.def("planted(Tensor input) -> Tensor"); }
"""


def print_unchecked(title, cost):
    """The report says how many initialisers were set aside or abandoned."""
    for line in json.loads(cost.output)["unchecked"]:
        print(f"{title}: not checked: {line}")


def build(source, library, *flags):
    command = ["g++", "-std=c++20", "-O2", "-s", "-fPIC", "-shared", "-xc++", "-", "-o", library]
    subprocess.run([*command, *flags], input=source, text=True, check=True)
    return library


def expect_found(bench, title, key, native, words, report=None):
    """`native` must die, and `buildcfg WORDS` must name the key, in `report` or its output."""
    dies = subprocess.run(native, capture_output=True).returncode != 0
    printed = buildcfg(*words)(bench.new).output
    findings = json.loads(report.read_text() if report else printed)["findings"]
    errors = [f for f in findings if f["severity"] == "error"]
    found = any(f["code"] == "duplicate-registration" and key in f["keys"] for f in errors)
    summaries = "; ".join(error["summary"] for error in errors)
    bench.expect(f"{title:40} {summaries or 'no error'}", dies and found)


def plant_duplicates(bench, folder):
    first = build(REGISTRY, f"{folder}/libfirst.so")
    preload = f"LD_PRELOAD={first} {shutil.copy(first, f'{folder}/libsecond.so')}"
    start_gdb = ["env", preload, GDB, "--version"]
    inspect_gdb = ["inspect", GDB, "--env", preload, "--format=json"]
    expect_found(bench, "planted in gdb", "planted", start_gdb, inspect_gdb)

    flags = [f"-I{TORCH}/include", f"-L{TORCH}/lib", "-lc10", "-ltorch_cpu"]
    plugin = build(OPERATORS, f"{folder}/libplanted.so", *flags)
    load = [*IMPORT_TORCH[:-1], f"import ctypes, torch; ctypes.CDLL({plugin!r})"]
    inspect_torch = [*INSPECT_TORCH, "--dlopen", plugin, "--format=json"]
    expect_found(bench, "planted in torch", "quantized", load, inspect_torch)

    report = Path(folder, "report.json")
    run = ["run", "--report", report, "--", *load]
    expect_found(bench, "planted in torch, under run", "quantized", load, run, report)


def importing_torch(target):
    return Peer("import torch", lambda: measure(IMPORT_TORCH), target)


def main():
    bench = Comparison()
    bench.compare("inspect gdb", buildcfg("inspect", GDB), ldd(GDB, 25), rounds=15)
    inspect_torch, run_torch = buildcfg(*INSPECT_TORCH), buildcfg("run", "--", *IMPORT_TORCH)
    bench.compare(
        "inspect --import torch._C", inspect_torch, importing_torch(1), rounds=7, most_megabytes=400
    )
    bench.compare("run: import torch", run_torch, importing_torch(2), rounds=7)
    with tempfile.TemporaryDirectory() as cache:
        cached = {"BUILDCFG_FACT_CACHE": cache}
        for title, words in (("inspect", INSPECT_TORCH), ("run", ["run", "--", *IMPORT_TORCH])):
            repeat = buildcfg(*words, environment=cached)
            for version in filter(None, (bench.new, bench.old)):
                repeat(version)
            bench.compare(f"{title} of torch, a repeat", repeat, importing_torch(None), rounds=7)
    if not bench.old:
        print_unchecked("gdb", buildcfg("inspect", GDB, "--format=json")(bench.new))
        print_unchecked("torch._C", buildcfg(*INSPECT_TORCH, "--format=json")(bench.new))
    with tempfile.TemporaryDirectory() as folder:
        plant_duplicates(bench, folder)
    return bench.exit_status


if __name__ == "__main__":
    sys.exit(main())
