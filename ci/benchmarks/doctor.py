"""`buildcfg doctor` against importing each package of the environment in a process of its own."""

import itertools
import json
import os
import subprocess
import sys
import tempfile

from measuring import Comparison, Cost, Peer, buildcfg, measure
from versions import CACHE, ROOT

ENVIRONMENT = CACHE / "bench-doctor"
PYTHON = ENVIRONMENT / "bin/python"
PACKAGES = ["scipy==1.17.1", "pandas==2.3.3", "pyarrow==27.0.0", "opencv-python-headless==5.1.0.95"]
# One module of each distribution: the one with its name, or else the first.
LIST_MODULES = """
import importlib.metadata
modules = {}
for module, names in sorted(importlib.metadata.packages_distributions().items()):
    for name in names if module.isidentifier() and module[0] != "_" else ():
        if name not in modules or module == name.lower():
            modules[name] = module
print(*modules.values())
"""


def install():
    """pip compiles the bytecode, so that the imports are as fast as they can be."""
    if not PYTHON.exists():
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", ENVIRONMENT], check=True)
    pip = [sys.executable, "-m", "pip", f"--python={PYTHON}", "install", "-q"]
    subprocess.run([*pip, "-r", ROOT / "ci/profiles/torch.txt", *PACKAGES], check=True)


def importing(modules, target):
    def cost():
        return Cost(sum(measure([PYTHON, "-c", f"import {name}"]).seconds for name in modules))

    return Peer(f"importing {len(modules)} packages", cost, target)


def main():
    install()
    bench, modules = Comparison(), measure([PYTHON, "-c", LIST_MODULES]).output.split()
    with tempfile.TemporaryDirectory() as top:
        os.mkdir(folder := f"{top}/work")
        fresh = (f"{top}/cache-{number}" for number in itertools.count())

        def doctor(cache):
            words = ["doctor", "--python", PYTHON, "--format=json"]
            return buildcfg(*words, folder=folder, environment={"BUILDCFG_FACT_CACHE": cache})

        bench.compare(
            "doctor, a first run",
            lambda version: doctor(next(fresh))(version),
            importing(modules, 0.5),
            rounds=5,
            most_megabytes=500,
        )
        repeat = doctor(next(fresh))
        first = repeat(bench.new).output
        if bench.old:
            repeat(bench.old)
        bench.compare("doctor, a repeat", repeat, importing(modules, 0.05), rounds=5)
        bench.expect("a repeat prints the same report", repeat(bench.new).output == first)
    verdicts = [each["verdict"] for each in json.loads(first)["packages"]]
    bench.expect(f"{verdicts.count('ok')} of {len(verdicts)} are sound", set(verdicts) == {"ok"})
    return bench.exit_status


if __name__ == "__main__":
    sys.exit(main())
