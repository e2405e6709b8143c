"""From the word after `--match` to a modelled process that has its files. Nothing is run."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from buildcfg.base.errors import BuildcfgError
from buildcfg.binaries.elf import ElfError, ElfFile
from buildcfg.binaries.elf.constants import LIBRARY_NAME
from buildcfg.binaries.python_extensions import is_extension
from buildcfg.configure.probe.python_packages import interpreter, needed_interpreter
from buildcfg.configure.probe.runner import ProbeRunner
from buildcfg.configure.request.model import ConfigureRequest
from buildcfg.inspector.inputs.modules import Finder, Module
from buildcfg.inspector.inputs.package_libraries import PackageLibraries
from buildcfg.inspector.inputs.roots import why_not_modelled
from buildcfg.inspector.installed.python import Interpreter
from buildcfg.inspector.loader import LoadedObject, Machine, Process
from buildcfg.inspector.loader.libc import Libc, built_for


@dataclass(frozen=True)
class MatchTarget:
    name: str
    path: str
    process: Process
    python: Interpreter | None
    named: LoadedObject | None  # None for a package
    folders: tuple[str, ...]  # what lies in these belongs to it

    @property
    def members(self) -> list[LoadedObject]:
        """With those of loads that fail here, as one that needs a GPU's driver does."""
        loaded = {member.path: member for load in self.process.loads for member in load.objects}
        return list(loaded.values())

    @property
    def own(self) -> list[LoadedObject]:
        inside = tuple(os.path.join(folder, "") for folder in self.folders)
        others = (m for m in self.members if m is not self.named and not m.from_system)
        own = [member for member in others if os.path.normpath(member.path).startswith(inside)]
        return [self.named, *own] if self.named else own


def find_target(runner: ProbeRunner, request: ConfigureRequest, word: str) -> MatchTarget:
    """`word` is an absolute path, or else the name of a module or of a distribution."""
    if os.path.isabs(word):
        return file_target(runner, request, word)
    if LIBRARY_NAME.search(word):
        raise BuildcfgError(f"--match {word}: no such file in {request.working_folder}")
    python = needed_interpreter(runner, request, f"--match {word} is no file")
    modules = _modules(python, word)
    if len(modules) == 1 and modules[0].is_extension:
        return file_target(runner, request, modules[0].file or "")
    return package_target(request, python, word, modules)


def file_target(runner: ProbeRunner, request: ConfigureRequest, path: str) -> MatchTarget:
    machine = Machine()
    file = _open(machine, path)
    python = None
    if not file.is_program and (is_extension(file) or request.value("python")):
        python = interpreter(runner, request)
    process = _python_process(request, python, machine) if python else None
    if process and process.program.file.machine == file.machine:
        named = process.dlopen(path).root
    else:
        python, process = None, Process(path, _environment(request), machine)
        named = process.program
    if named is None:
        raise BuildcfgError(f"--match: {path} cannot be loaded; `buildcfg inspect` says why")
    folders = (os.path.dirname(path),)
    return MatchTarget(os.path.basename(path), path, process, python, named, folders)


def package_target(
    request: ConfigureRequest, python: Interpreter, name: str, modules: list[Module]
) -> MatchTarget:
    """Opens every library of the package, since the program may import any of its modules."""
    machine = Machine()
    process = _python_process(request, python, machine)
    files = [module.file for module in modules if module.file and module.is_extension]
    folders = tuple(folder for module in modules for folder in module.folders)
    libraries = PackageLibraries(python, machine.files)
    for path in (*files, *(p for m in modules for p in libraries.outermost(m))):
        process.dlopen(path)
    where = (*folders, *filter(None, (module.file for module in modules)), python.executable)[0]
    if not any(load.root for load in process.loads[1:]):
        raise BuildcfgError(
            f"--match {name}: {where} has no native code for Python {python.release}; "
            "name the package or the file that has it"
        )
    return MatchTarget(name, where, process, python, None, folders)


def _open(machine: Machine, path: str) -> ElfFile:
    if os.path.isdir(path):
        raise BuildcfgError(
            f"--match: {path} is a folder; name a library or a program in it, "
            "or a Python package by its name"
        )
    try:
        file = machine.files.open(path)
    except ElfError as problem:
        advice = f"; did you mean {problem.target}?" if problem.target else ""
        raise BuildcfgError(f"--match: {problem}{advice}") from None
    except OSError as problem:
        raise BuildcfgError(f"--match: {path}: {(problem.strerror or '').lower()}") from None
    if reason := why_not_modelled(file):
        raise BuildcfgError(f"--match: {path} {reason}")
    if built_for(file) is Libc.MUSL:
        raise BuildcfgError(f"--match: {path} is built for musl, and only glibc can be matched")
    return file


def _environment(request: ConfigureRequest) -> dict[str, str]:
    return {"LD_LIBRARY_PATH": path} if (path := request.value("LD_LIBRARY_PATH")) else {}


def _python_process(request: ConfigureRequest, python: Interpreter, machine: Machine) -> Process:
    return Process(python.executable, _environment(request), machine)


def _modules(python: Interpreter, word: str) -> list[Module]:
    finder = Finder(python)
    if all(part.isidentifier() for part in word.split(".")) and (module := finder.find(word)):
        return [module]
    if modules := list(filter(None, map(finder.find, _names_in_distribution(python, word)))):
        return modules
    raise BuildcfgError(
        f"--match {word}: there is no such file, and {python.executable} has no such package; "
        "--python=EXE names another interpreter"
    )


def _names_in_distribution(python: Interpreter, word: str) -> list[str]:
    """The top-level modules with native code in a distribution, as opencv-python has cv2."""
    from packaging.utils import canonicalize_name

    records = (
        record
        for folder in python.package_folders
        for record in sorted(Path(folder).glob("*.dist-info/RECORD"))
        if canonicalize_name(record.parent.name.partition("-")[0]) == canonicalize_name(word)
    )
    if (record := next(records, None)) is None:
        return []
    paths = [line.partition(",")[0] for line in os.fsdecode(record.read_bytes()).splitlines()]
    native = filter(LIBRARY_NAME.search, paths)
    # A folder of bundled libraries, such as numpy.libs, gives the name of its package.
    names = (re.split(r"[./]", path)[0] for path in [*native] or paths)
    return [name for name in dict.fromkeys(names) if name.isidentifier()]
