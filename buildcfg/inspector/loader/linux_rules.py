"""The LoaderRules for ELF files. Each process gets the ElfRules of its own loader."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from buildcfg.binaries.elf import ElfFile
from buildcfg.binaries.elf.constants import LIBRARY_NAME
from buildcfg.inspector.loader.process import Process
from buildcfg.inspector.loader.system import Machine


class LinuxRules(NamedTuple):
    machine: Machine

    def is_library_name(self, name: str) -> bool:
        return LIBRARY_NAME.search(name) is not None

    def open(self, path: str) -> ElfFile:
        return self.machine.files.open(path)

    def names_of(self, path: str) -> set[str]:
        name = os.path.basename(path)
        return {name, self.open(path).soname or name}

    def needs_of(self, path: str) -> set[str]:
        return set(self.open(path).needed)

    def start(self, path: str, environment: Mapping[str, str]) -> Process:
        return Process(path, environment, self.machine)
