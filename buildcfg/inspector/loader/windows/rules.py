"""Windows' LoaderRules."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from buildcfg.binaries.pe import PeFile
from buildcfg.inspector.loader.system import Machine
from buildcfg.inspector.loader.windows.objects import key_of
from buildcfg.inspector.loader.windows.process import WindowsProcess
from buildcfg.inspector.loader.windows.search import Host
from buildcfg.inspector.loader.windows.system import windows_of


class WindowsRules(NamedTuple):
    machine: Machine
    host: Host = Host()

    def is_library_name(self, name: str) -> bool:
        return name.lower().endswith((".dll", ".pyd"))

    def open(self, path: str) -> PeFile:
        return windows_of(self.machine).open(path)

    def names_of(self, path: str) -> set[str]:
        return {os.path.basename(path).lower()}

    def needs_of(self, path: str) -> set[str]:
        file = self.open(path)
        return {key_of(dll.name) for dll in (*file.imports, *file.delay_imports)}

    def start(self, path: str, environment: Mapping[str, str]) -> WindowsProcess:
        return WindowsProcess(path, environment, self.machine, host=self.host)
