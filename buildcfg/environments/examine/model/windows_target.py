"""An environment for Windows, seen from there or from Linux."""

import os
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any

from buildcfg.base.host import ON_WINDOWS
from buildcfg.binaries.binary import Binary, BinaryError
from buildcfg.binaries.pe import PeFile
from buildcfg.environments.examine.model.target import TargetSystem
from buildcfg.environments.inventory.distributions import Distribution
from buildcfg.environments.inventory.environment import Environment
from buildcfg.environments.inventory.redistributables import is_redistributable
from buildcfg.inspector.checks import Stage
from buildcfg.inspector.checks.windows.causes.absent_dll import DllNotInstalled
from buildcfg.inspector.checks.windows.old_runtime import OldRuntime
from buildcfg.inspector.inputs.source.values import UNKNOWN
from buildcfg.inspector.loader import Machine
from buildcfg.inspector.loader.windows import (
    Dll,
    DllLoad,
    LoadFlags,
    WindowsProcess,
    key_of,
    windows_of,
)
from buildcfg.report import Fault, Severity


class WindowsTarget(TargetSystem[WindowsProcess, DllLoad, PeFile]):
    stages = stages_for_pairs = (Stage.LOADING, Stage.FILES, Stage.BINDING)
    clashes = ("duplicate-registration", "duplicate-runtime")
    flags_of_ctypes = flags_to_preload = LoadFlags.PYTHON

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment, Machine(_drive_of(environment.python.prefix)))

    @property
    def description(self) -> str:
        return str(self.start.platform)

    def why_not_modelled(self) -> str | None:
        try:
            self._rules.open(self.environment.python.program)
        except BinaryError as problem:
            return problem.reason
        return None

    def libraries(self, distribution: Distribution) -> list[str]:
        endings = (".pyd", ".dll", ".so")
        return [path for path in distribution.files if path.lower().endswith(endings)]

    def find_library(self, name: str) -> Any:
        """It searches only PATH, of which System32 is a part, and which the source may extend."""
        start, key = self.start, key_of(name)
        folders = (start.system.system_folder(start.search.machine), *start.search.path)
        is_there = any(start.system.find(folder, key) for folder in folders if folder)
        is_own = start.system.has_own(key, start.search.machine)
        return UNKNOWN if is_there or is_own or self.copies_of(key) else None

    def needs(self, load: DllLoad) -> dict[str, str]:
        needs = (item for member in load.search_list for item in member.providers.items())
        found = {name: provider.path for name, provider in needs if isinstance(provider, Dll)}
        # One that is taken to be in System32 has no path.
        found = {key_of(lack.name): "" for lack in load.presumed} | found
        # One that was opened by its path takes its name for later loads too.
        opened = [each for each in load.exporters if not each.name.lower().endswith(".pyd")]
        return {each.name.lower(): each.path for each in opened} | found

    def own_files(self, load: DllLoad) -> list[Binary]:
        return [each.file for each in load.search_list if each.file not in self._at_start]

    def leaves_something(self, load: DllLoad) -> bool:
        return len(self.own_files(load)) > 1

    def is_global(self, load: DllLoad) -> bool:
        return False

    def off_the_path(self, load: DllLoad, faults: list[Fault]) -> list[str]:
        names = (lack.name for lack in load.missing if lack.needed_by and not lack.stopped_at)
        # Many wheels carry the C++ runtime, each for itself.
        copies = (self.copies_of(name) for name in names if not is_redistributable(name))
        return [path for paths in copies for path in paths if self._suits(path)]

    def is_cxx(self, file: PeFile) -> bool:
        return any(name.lower().startswith(("msvcp", "libstdc++")) for name in file.needed)

    def shared_state(self, file: PeFile) -> Iterator[Hashable]:
        if file.offers("__kmpc_fork_call"):
            yield "OpenMP"

    def weighed(self, fault: Fault) -> Fault:
        cause = fault.cause
        if fault.severity is not Severity.WARNING:
            return fault
        if isinstance(cause, OldRuntime):
            is_harmless = not cause.breaks_mutexes
        elif isinstance(cause, DllNotInstalled):
            # If we cannot see its base, we know nothing of the machine.
            is_unseen = self.environment.python.unseen_release is not None
            # An old msvcp140.dll names concrt140.dll, and hardly ever calls it.
            is_a_part = is_redistributable(os.path.basename(fault.objects[0]))
            is_harmless = (is_unseen or is_a_part) and all(map(is_redistributable, fault.keys))
        else:
            is_harmless = False
        return fault.with_severity(Severity.NOTE) if is_harmless else fault

    def copies_of(self, name: str) -> list[str]:
        """Those that the records of packages list, and that are there."""
        return list(filter(os.path.exists, self.environment.dlls.get(key_of(name), ())))

    def _suits(self, path: str) -> bool:
        file = windows_of(self.machine).try_open(path)
        return file is not None and self.start.search.suits(file)

    @cached_property
    def _at_start(self) -> set[PeFile]:
        return {each.file for each in self.start.objects}


def _drive_of(prefix: str) -> str | None:
    """From WSL, or in a Wine prefix, the environment may lie on the drive that has Windows."""
    folder = prefix
    while not ON_WINDOWS and os.path.basename(folder := os.path.dirname(folder)):
        for name in ("Windows/System32", "windows/system32"):
            if os.path.isdir(os.path.join(folder, name)):
                return folder
    return None
