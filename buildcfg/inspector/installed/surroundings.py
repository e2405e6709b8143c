"""What a check may know beyond the process: the request's options, and what is installed."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from buildcfg.inspector.loader import Machine

if TYPE_CHECKING:
    from buildcfg.binaries.schemas.model_file import ModelFile
    from buildcfg.inspector.installed.dlls import DllIndex
    from buildcfg.inspector.installed.libraries import LibraryIndex
    from buildcfg.inspector.installed.packages import Packages
    from buildcfg.inspector.installed.python import Interpreter
    from buildcfg.inspector.installed.targets import Target
    from buildcfg.inspector.installed.wheel import UnpackedWheel


class Surroundings:
    def __init__(
        self,
        machine: Machine,
        search: Sequence[str] = (),
        python: Interpreter | None = None,
        target: Target | None = None,
    ) -> None:
        self.machine = machine
        self.search = tuple(os.path.abspath(folder) for folder in search)
        self.python = python
        self.target = target  # judge the system's libraries by this, not by what is installed
        self.targets_uwp = False
        self.gpus: tuple[int, ...] = ()  # architectures to check CUDA code against
        self.model: ModelFile | None = None
        self.found_cuda = self.found_schema = False  # whether those two applied to any file
        self.scanned: tuple[str, ...] = ()  # the folders being inspected as a whole
        self.wheels: tuple[str, ...] = ()  # those that hold an unpacked wheel
        self.unpacked: tuple[UnpackedWheel, ...] = ()
        self.wheels_with_requirements: tuple[str, ...] = ()  # of those, what needs other packages
        self.absent_requirements: set[str] = set()  # of the wheels, in the environment of --python
        self.numpy_by_path: dict[tuple[str, ...], tuple[str, str] | None] = {}  # folder and release

    def set_python(self, python: Interpreter | None) -> None:
        self.python = python
        vars(self).pop("libraries", None)  # that index covers the interpreter's packages

    def in_scan(self, path: str) -> bool:
        folders = (os.path.join(folder, "") for folder in self.scanned)
        return path.startswith((*folders, *self.wheels))

    def wheel_of(self, path: str) -> UnpackedWheel | None:
        return next(
            (wheel for wheel in self.unpacked if os.path.normpath(path) in wheel.files), None
        )

    @cached_property
    def libraries(self) -> LibraryIndex:
        from buildcfg.inspector.installed.libraries import LibraryIndex

        python_folders = self.python.package_folders if self.python else ()
        return LibraryIndex(self.machine.files, self.search, self.scanned, python_folders)

    @cached_property
    def dlls(self) -> DllIndex:
        from buildcfg.inspector.installed.dlls import DllIndex

        return DllIndex()

    @cached_property
    def packages(self) -> Packages:
        from buildcfg.inspector.installed.packages import Packages

        return Packages(self.machine.files)
