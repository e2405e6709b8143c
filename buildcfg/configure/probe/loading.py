"""What a probe program will load, by the inspector's model of the loader.

The linker and the loader search different folders, so a program can be linked against one file
and run with another. An rpath cures that. Linkers write it as DT_RUNPATH, which LD_LIBRARY_PATH
overrides and which does not apply to a library's own dependencies. The older DT_RPATH has neither
weakness, so we ask for it when one of those two is the problem.
"""

import filecmp
import os
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from buildcfg.binaries.elf import ElfError, ElfFile
from buildcfg.binaries.names.cxx_abi import StandardLibrary, libstdcxx_offering
from buildcfg.configure.probe.results import Rejection, Toolchain
from buildcfg.configure.probe.runner import ProbeRunner
from buildcfg.configure.request.facts import facts
from buildcfg.configure.request.model import ConfigureRequest
from buildcfg.inspector.loader import LoadedObject, Machine, Process, SearchRule

_OPENMP_RUNTIME = re.compile(facts("runtimes")["openmp"]["soname"])
_OLD_RPATH = "-Wl,--disable-new-dtags"


@dataclass(frozen=True)
class LoadProblem:
    """A program would load the wrong file, or none, and the rpath that should repair it."""

    code: str
    reason: str
    evidence: tuple[str, ...]
    cure_folders: tuple[Path, ...] = ()  # to put first in the rpath
    cure_flags: tuple[str, ...] = ()

    @property
    def repair_note(self) -> str:
        tag = "DT_RPATH" if self.cure_flags else "the rpath"
        return f"{self.reason}; {':'.join(map(str, self.cure_folders))} now comes first, by {tag}"

    def rejection(self, subject: str) -> Rejection:
        keys = ("CXX", "LDFLAGS") if self.code == "old-cxx-runtime" else ()
        return Rejection(self.code, subject, self.reason, self.evidence, keys=keys)


def open_elf(runner: ProbeRunner, path: Path) -> ElfFile | None:
    """None for an archive, a linker script or a damaged file."""

    def read() -> ElfFile | None:
        try:
            return ElfFile(str(path))
        except (ElfError, OSError):
            return None

    return runner.once(("elf", path), read)


def start(runner: ProbeRunner, program: Path, library_path: str = "") -> Process:
    environment = {"LD_LIBRARY_PATH": library_path} if library_path else {}
    # The programs share most of their libraries, so one Machine reads them, for one at a time.
    machine, lock = runner.once("machine", lambda: (Machine(), threading.Lock()))

    def model() -> Process:
        with lock:
            return Process(str(program), environment, machine)

    return runner.once(("process", program, library_path), model)


def with_own_runtime(runner: ProbeRunner, toolchain: Toolchain) -> Toolchain:
    """Add the compiler's own libstdc++, whose symbol versions its programs may need."""
    if toolchain.abi.library is not StandardLibrary.LIBSTDCXX:
        return toolchain
    question = [*toolchain.compile_flags, "-print-file-name=libstdc++.so"]
    path = Path(runner.run([toolchain.compiler.path, *question]).stdout.strip())
    if not path.is_absolute() or not (file := open_elf(runner, path)):
        return toolchain
    newest = libstdcxx_offering(file.defined_versions).newest_version
    abi = toolchain.abi._replace(newest_version=newest)
    return replace(toolchain, runtime=path.resolve(), abi=abi)


def openmp_runtimes(runner: ProbeRunner, toolchain: Toolchain, program: Path) -> frozenset[str]:
    if toolchain.for_windows:  # MinGW has only one
        return frozenset()
    process = start(runner, program)
    sonames = (member.file.soname or member.name for member in process.objects)
    return frozenset(name for name in sonames if _OPENMP_RUNTIME.fullmatch(name))


def find_problem(
    runner: ProbeRunner,
    request: ConfigureRequest,
    toolchain: Toolchain,
    program: Path,
    files: Sequence[Path],
) -> LoadProblem | None:
    """Whether the program would load anything but `files` and the compiler's own libstdc++."""
    if toolchain.for_windows:  # no flag could repair it, and the trial's inspection reports it
        return None
    for library_path in dict.fromkeys(("", request.value("LD_LIBRARY_PATH"))):
        process = start(runner, program, library_path)
        problem = (
            _old_runtime(runner, toolchain, process)
            or _other_file(runner, process, files)
            or _missing(process, toolchain, files)
        )
        if problem:
            return problem
    return None


def _loaded(process: Process, soname: str | None) -> LoadedObject | None:
    return next((member for member in process.objects if member.requested == soname), None)


def _flags_against(member: LoadedObject) -> tuple[str, ...]:
    return (_OLD_RPATH,) if member.place.rule is SearchRule.LIBRARY_PATH else ()


def _old_runtime(runner: ProbeRunner, toolchain: Toolchain, process: Process) -> LoadProblem | None:
    own = open_elf(runner, toolchain.runtime) if toolchain.runtime else None
    loaded = _loaded(process, own.soname) if own else None
    if own is None or loaded is None:
        return None
    offered = libstdcxx_offering(loaded.file.defined_versions)
    if not toolchain.abi.needs_newer_than(offered):
        return None
    return LoadProblem(
        "old-cxx-runtime",
        f"{toolchain.title} needs a libstdc++ with {toolchain.abi.newest_version}, "
        f"and programs would load {loaded.path} (by {loaded.place.rule}), "
        f"which ends at {offered.newest_version}",
        (f"the compiler's own is {own.path}",),
        (Path(own.path).parent,),
        _flags_against(loaded),
    )


def _other_file(runner: ProbeRunner, process: Process, files: Sequence[Path]) -> LoadProblem | None:
    for path in files:
        linked = open_elf(runner, path)
        loaded = _loaded(process, linked.soname) if linked else None
        if loaded and not same_content(path, Path(loaded.path)):
            return LoadProblem(
                "header-library-mismatch",
                f"programs linked against {path} would load {loaded.path} (by {loaded.place.rule})",
                (),
                (path.parent,),
                _flags_against(loaded),
            )
    return None


def _missing(process: Process, toolchain: Toolchain, files: Sequence[Path]) -> LoadProblem | None:
    if not (missing := process.loads[0].missing):
        return None
    name, user = missing[0].name, missing[0].needed_by
    folders = [path.parent for path in (*files, toolchain.runtime) if path]
    folders += [toolchain.compiler.path.resolve().parent.parent / "lib"]
    holders = tuple(folder for folder in folders if (folder / name).exists())[:1]
    indirect = user is not None and user is not process.program
    asker = user.name if user and indirect else "a program"
    reason = f"{asker} needs {name}, which the loader would not find"
    return LoadProblem("missing-library", reason, (), holders, (_OLD_RPATH,) if indirect else ())


def same_content(first: Path, second: Path) -> bool:
    return os.path.samefile(first, second) or filecmp.cmp(first, second, shallow=False)
