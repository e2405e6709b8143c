"""The Windows files of an inspection: what its processes share, and files that start none."""

import os
from typing import NamedTuple

from buildcfg.base.errors import BuildcfgError, why_unreadable
from buildcfg.binaries.binary import Defect
from buildcfg.binaries.pe import NotPe, PeError, PeFile
from buildcfg.inspector.checks.ownership import with_owners
from buildcfg.inspector.checks.windows import WindowsContext
from buildcfg.inspector.checks.windows.causes.absences import AbsentDlls, merge_absences
from buildcfg.inspector.checks.windows.causes.unusable_dll import DamagedDll
from buildcfg.inspector.inputs.roots import Roots
from buildcfg.inspector.installed.loaders import rules_for
from buildcfg.inspector.loader.windows import (
    DllRule,
    OwnDll,
    WindowsProcess,
    WindowsRules,
    windows_of,
)
from buildcfg.inspector.scans.inspection import Inspection
from buildcfg.inspector.scans.optional_dlls import OptionalDlls
from buildcfg.inspector.scans.windows_hosts import Hosts
from buildcfg.report import Fault, Severity
from buildcfg.report.wording import count, listing


class PeRoot(NamedTuple):
    path: str
    file: PeFile
    named: bool  # by the user; otherwise found in a folder or wheel


class WindowsScan:
    def __init__(self, inspection: Inspection, roots: Roots) -> None:
        self._inspection = inspection
        self._collector = inspection.collector
        self._surroundings = inspection.surroundings
        self._system = windows_of(inspection.surroundings.machine)
        self._rules = WindowsRules(inspection.surroundings.machine)
        self._hosts = Hosts(inspection.surroundings, roots)
        self._optional = OptionalDlls(self._hosts, roots)
        self._damaged: list[PeError] = []
        self._managed: list[str] = []
        self._absences: list[tuple[PeRoot, Fault]] = []  # which many processes may show
        self._guesses: dict[DllRule, dict[str, str]] = {}  # the DLLs that each rule gave
        self._assumes_windows = False
        self._roots = list(filter(None, (self._read(*each) for each in roots.for_windows.items())))

    def _read(self, path: str, named: bool) -> PeRoot | None:
        try:
            file = self._system.open(path)
        except PeError as problem:
            is_meant = problem.defect in (Defect.LFS_POINTER, Defect.EMPTY, Defect.OTHER_SYSTEM)
            is_other = isinstance(problem, NotPe) and not is_meant
            if is_other or problem.defect is Defect.OTHER_MACHINE:
                self._collector.unchecked.append(str(problem))
            else:
                self._damaged.append(problem)
            self._inspection.why_unchecked.append(str(problem))
            return None
        except OSError as problem:
            message = f"{path} {why_unreadable(problem)}"
            if named:
                raise BuildcfgError(message) from None
            self._collector.unchecked.append(message)
            self._inspection.why_unchecked.append(message)
            return None
        if file.is_managed:
            self._managed.append(path)
            self._inspection.why_unchecked.append(
                f"{path} is a .NET assembly, with no machine code"
            )
            return None
        return PeRoot(path, file, named)

    def in_order(self) -> list[PeRoot]:
        """Programs, extensions, then DLLs that nothing here needs, then the rest."""
        needed = {name for root in self._roots for name in self._rules.needs_of(root.path)}

        def rank(root: PeRoot) -> int:
            if root.named or root.file.is_program:
                return 0
            if root.path.lower().endswith(".pyd"):
                return 1
            return 3 if self._rules.names_of(root.path) & needed else 2

        return sorted(self._roots, key=rank)

    def start(self, root: PeRoot) -> WindowsContext | None:
        surroundings, environment = self._surroundings, self._inspection.request.environment
        is_extension = root.path.lower().endswith(".pyd")
        if not (root.named or is_extension) and root.file in self._inspection.loaded:
            return None
        if surroundings.python:
            process = rules_for(surroundings.python, surroundings.machine).start(
                root.path, environment
            )
            assert isinstance(process, WindowsProcess)
        else:
            rules = self._rules._replace(host=self._hosts.of(root.path, root.file))
            process = rules.start(root.path, environment)
        return WindowsContext(process, surroundings)

    def add(self, root: PeRoot, context: WindowsContext, faults: list[Fault]) -> None:
        process = context.process
        for fault in faults:
            if isinstance(fault.cause, AbsentDlls):
                self._absences.append((root, fault))
            else:
                self._collector.add_faults([fault])
        if not process.loads[0].failed:
            self._optional.working.append(root.path)
        self._collector.unchecked += context.unchecked
        self._inspection.add_objects(process)
        self._inspection.has_checked = self._inspection.has_windows_files = True
        self._assumes_windows |= self._system.is_assumed(root.file.machine)
        for member in (member for load in process.loads for member in load.objects):
            for key, provider in member.providers.items():
                rule = provider.rule if isinstance(provider, OwnDll) else provider.place.rule
                self._guesses.setdefault(rule, {})[key] = provider.name

    def finish(self) -> None:
        collector, surroundings = self._collector, self._surroundings
        judged = [
            fault if root.named else self._optional.judge(root.path, root.file, fault)
            for root, fault in self._absences
        ]
        collector.add_faults(merge_absences(judged))
        mentioned = {path for fault in collector.faults() for path in fault.objects}
        for problem in self._damaged:
            collector.add_object(problem.path, None, "argument")
            if problem.path not in mentioned:
                fault = Fault(
                    "unloadable-library", Severity.ERROR, DamagedDll(problem), (problem.path,)
                )
                collector.add_faults([with_owners(fault, surroundings)])
        if self._managed:
            names = listing(map(os.path.basename, self._managed))
            collector.unchecked.append(f"{count(len(self._managed), '.NET file')}: {names}")
        if self._roots:
            collector.unchecked += self._blind_spots()
            self._refuse_other_options()

    def _blind_spots(self) -> list[str]:
        lines = []
        if self._assumes_windows:
            lines.append(
                "Windows' own DLLs, which are taken to be those of Windows 10, with no Visual C++ "
                "runtime unless one is found (see --sysroot)"
            )
        guesses = {
            DllRule.DRIVER: "that a graphics driver provides {}",
            DllRule.HOST: "that the host program provides {}",
            DllRule.ASSUMED: "that the host really has the folder of {} searched",
        }
        for rule, line in guesses.items():
            if names := self._guesses.get(rule):
                lines.append(line.format(listing(names.values())))
        lines += ["duplicates and runtimes, because of --quick"] * self._inspection.request.quick
        return [*lines, "DLLs opened by LoadLibrary calls that were not named (see --dlopen)"]

    def _refuse_other_options(self) -> None:
        surroundings = self._surroundings
        options = {
            f"--target {self._inspection.request.target}": surroundings.target,
            "--gpu": surroundings.gpus,
            "--model": surroundings.model,
        }
        for option in (option for option, value in options.items() if value):
            self._collector.undone.append(f"{option} is for Linux files, and these are for Windows")
