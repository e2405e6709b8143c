"""A Python interpreter's own account of where it looks for modules."""

import ast
import os
import shutil
from collections.abc import Mapping
from typing import NamedTuple

from buildcfg.base import commands
from buildcfg.base.errors import BuildcfgError

# Runs in the user's interpreter, of any Python 3. It imports only built-in modules, so nothing in
# the working folder can stand in for one, and it writes its answer on a line of its own.
_QUESTION = """
import sys, _imp
finders = [sys.modules.get(getattr(f, "__module__", "")) for f in sys.meta_path]
import posix
system, _, kernel, build, machine = posix.uname()
own = sys.implementation
MARKERS = {
    "implementation_name": own.name,
    "implementation_version": "%d.%d.%d" % own.version[:3],
    "os_name": "posix",
    "platform_machine": machine,
    "platform_python_implementation": {"cpython": "CPython", "pypy": "PyPy"}.get(own.name, ""),
    "platform_release": kernel,
    "platform_system": system,
    "platform_version": build,
    "python_full_version": sys.version.split()[0].rstrip("+"),
    "python_version": "%d.%d" % sys.version_info[:2],
    "sys_platform": sys.platform,
}
print("\\nbuildcfg:" + ascii([
    sys.executable, list(sys.version_info[:3]), sys.path, _imp.extension_suffixes(),
    list(sys.builtin_module_names), sys.base_prefix, sys.getdlopenflags(),
    {k: v for m in finders for k, v in dict(getattr(m, "MAPPING", {})).items()},
    sys.prefix, MARKERS,
]))
"""


class Interpreter(NamedTuple):
    executable: str
    version: tuple[int, ...]
    path: tuple[str, ...]  # sys.path, made absolute
    suffixes: tuple[str, ...]  # of extension modules, the preferred first
    built_in: frozenset[str]
    base_prefix: str
    dlopen_flags: int
    editable: Mapping[str, str]  # where setuptools' editable installs keep each package
    prefix: str
    markers: Mapping[str, str]  # the variables of PEP 508

    @property
    def release(self) -> str:
        return ".".join(map(str, self.version[:2]))

    @property
    def standard_library(self) -> tuple[str, ...]:
        own = os.path.join(self.base_prefix, "lib")
        return tuple(f for f in self.path if f.startswith(own) and "-packages" not in f)

    @property
    def package_folders(self) -> tuple[str, ...]:
        return tuple(folder for folder in self.path if folder not in self.standard_library)


def ask_interpreter(python: str, environment: Mapping[str, str]) -> Interpreter:
    """The one place where inspection runs something."""
    command = shutil.which(python, path=environment.get("PATH"))
    if command is None:
        inside = shutil.which("python", path=f"{python}/bin")
        advice = f"; did you mean {inside}?" if inside else ""
        raise BuildcfgError(f"--python {python}: no such program{advice}")
    # A preloaded library is among the things being inspected, so it must not run.
    quiet = {**environment, "PYTHONDONTWRITEBYTECODE": "1", "LD_PRELOAD": "", "LD_AUDIT": ""}
    result = commands.run([command, "-c", _QUESTION], env=quiet)
    answers = [line for line in result.stdout.splitlines() if line.startswith("buildcfg:")]
    if result.status != 0 or not answers:
        said = (result.stderr.strip().splitlines() or ["it gave no answer"])[-1]
        raise BuildcfgError(
            f"--python {python} did not answer as a Python 3 interpreter: {said}\n"
            f"if it cannot start, `buildcfg inspect {command}` says why"
        )
    answer = ast.literal_eval(answers[-1].partition(":")[2])
    executable, version, path, suffixes, built_in, base_prefix, flags, editable = answer[:8]
    return Interpreter(
        executable,
        tuple(version),
        tuple(dict.fromkeys(os.path.abspath(folder) for folder in path)),
        tuple(suffixes),
        frozenset(built_in),
        os.path.abspath(base_prefix),
        flags,
        editable,
        os.path.abspath(answer[8]),
        answer[9],
    )
