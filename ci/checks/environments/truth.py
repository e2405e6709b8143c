"""What really imports in an environment, and which files each import uses."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

from installing import HERE, KEPT, Recipe

TIME_LIMIT = 300
# Keep imports off the network.
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}
IMPORT_AND_LIST_FILES = """
import os, sys
for name in sys.argv[1:]:
    __import__(name)
with open("files", "w") as out:
    for module in list(sys.modules.values()):
        try:  # without waking a lazy module
            print(object.__getattribute__(module, "__dict__")["__file__"], file=out)
        except (AttributeError, KeyError):
            pass
    for line in open("/proc/self/maps"):
        print(line.split(maxsplit=5)[-1], end="", file=out)
os._exit(0)
"""


@dataclass(frozen=True)
class Package:
    version: str
    native: bool
    modules: list[str]
    imports: bool | None  # whether all the modules do; None if there are none
    errors: dict[str, str]  # for each module that fails, the last line of the error
    files: list[str]  # its own, from the prefix
    used: list[str]  # what importing it loads from the prefix, beyond what a bare Python does

    @property
    def working_modules(self) -> list[str]:
        return [module for module in self.modules if module not in self.errors]


Truth = dict[str, Package]


def normalise(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def is_shared_object(path: str) -> bool:
    return bool(re.search(r"\.so(\.\d\w*)*$", path))


def plain_variables() -> dict[str, str]:
    foreign = ("PYTHON", "CONDA_PREFIX", "VIRTUAL_ENV", "LD_LIBRARY_PATH", "LD_PRELOAD")
    return {name: value for name, value in os.environ.items() if not name.startswith(foreign)}


def in_parallel(function: Callable, items: Iterable) -> list:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(function, items))


def last_error(output: str) -> str:
    exceptions = re.findall(r"^[\w.]*(?:Error|Exception): .*", output, re.MULTILINE)
    return (exceptions or output.splitlines())[-1]


def really_import(prefix: Path, modules: list[str]) -> tuple[str | None, set[str]]:
    """Import the modules in a new process. Return the error, or else the files that it used."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            ran = subprocess.run(
                [prefix / "bin/python", "-I", "-c", IMPORT_AND_LIST_FILES, *modules],
                cwd=folder,
                env=plain_variables() | OFFLINE,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=TIME_LIMIT,
            )
        except subprocess.TimeoutExpired:
            return f"no end after {TIME_LIMIT} seconds", set()
        if ran.returncode < 0:
            return f"killed by signal {-ran.returncode}", set()
        if ran.returncode or not Path(folder, "files").exists():
            return last_error(ran.stderr.strip() or f"exit status {ran.returncode}"), set()
        paths = set(map(os.path.realpath, Path(folder, "files").read_text().splitlines()))
    top = f"{prefix.resolve()}/"
    return None, {path.removeprefix(top) for path in paths if path.startswith(top)}


def try_package(prefix: Path, listed: dict, bare: set[str]) -> Package:
    modules = listed["modules"]
    error, used = really_import(prefix, modules) if modules else (None, set())
    errors = {}
    for module in modules if error else ():
        alone, files = (error, set()) if len(modules) == 1 else really_import(prefix, [module])
        used |= files
        if alone:
            errors[module] = alone
    return Package(
        version=listed["version"],
        native=any(map(is_shared_object, listed["files"])),
        modules=modules,
        imports=not errors if modules else None,
        errors=errors,
        files=listed["files"],
        used=sorted(used - bare),
    )


def record(prefix: Path) -> Truth:
    command = [prefix / "bin/python", "-I", HERE / "list_distributions.py"]
    listed = json.loads(subprocess.check_output(command, env=plain_variables()))
    _, bare = really_import(prefix, [])
    packages = in_parallel(lambda each: try_package(prefix, each, bare), listed)
    names = [normalise(each["name"]) for each in listed]
    return dict(sorted(zip(names, packages, strict=True), key=lambda pair: pair[0]))


def truth_of(recipe: Recipe, *, again: bool) -> Truth:
    """Return the truth that is stored beside the environment, recording it first if need be."""
    # The long lists of files are kept apart, so that the truth can be read by eye.
    stored, stored_files = (KEPT / f"{recipe.name}.{part}.json" for part in ("truth", "files"))
    if again or not stored.exists():
        print(f"importing each package of {recipe.name}", file=sys.stderr, flush=True)
        stored.unlink(missing_ok=True)
        results = {name: asdict(package) for name, package in record(recipe.prefix).items()}
        files = {name: (each.pop("files"), each.pop("used")) for name, each in results.items()}
        stored_files.write_text(json.dumps(files))
        stored.write_text(json.dumps(results, indent=1))
    files = json.loads(stored_files.read_text())
    return {
        name: Package(**result, files=files[name][0], used=files[name][1])
        for name, result in json.loads(stored.read_text()).items()
    }
