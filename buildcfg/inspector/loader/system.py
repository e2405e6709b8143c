"""One installation of a loader: the folders and files that were compiled into it."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TypeVar, cast

from buildcfg.base.image_view import image_machine, in_image
from buildcfg.binaries.elf import ElfFile
from buildcfg.binaries.elf.constants import EM_AARCH64, EM_X86_64
from buildcfg.inspector.loader.cache import CacheEntry, read_cache
from buildcfg.inspector.loader.files import Files
from buildcfg.inspector.loader.glibc_releases import GlibcChange
from buildcfg.inspector.loader.processor import (
    FIRST_COMPONENTS,
    HOST_MACHINE,
    Processor,
    processor_for,
)

USUAL_INTERPRETERS = {
    EM_X86_64: "/lib64/ld-linux-x86-64.so.2",
    EM_AARCH64: "/lib/ld-linux-aarch64.so.1",
}
MUSL_INTERPRETERS = {
    EM_X86_64: "/lib/ld-musl-x86_64.so.1",
    EM_AARCH64: "/lib/ld-musl-aarch64.so.1",
}
_TRIPLETS = {EM_X86_64: "x86_64-linux-gnu", EM_AARCH64: "aarch64-linux-gnu"}

# Distributions choose these as they build glibc, so they are read from the loader's own strings.
_DEFAULT_FOLDERS = re.compile(rb"/[\w./+-]{0,256}lib[\w./+-]{0,256}/\0(?:/[\w./+-]+/\0)*")
_CACHE_PATH = re.compile(rb"/[\w./+-]{1,256}/ld\.so\.cache(?=\0)")
_RELEASE = re.compile(rb"release version (\d{1,4})\.(\d{1,4})")
_RELEASE_IF_UNSTATED = (2, 32)  # the loader has carried its release since 2.33
_LARGEST_LOADER = 1 << 21


def release_in_name(real_path: str) -> tuple[int, ...]:
    """Up to 2.33 glibc's files had names such as ld-2.31.so. Empty for any other."""
    named = re.search(r"-2\.(\d{1,2})\.so$", real_path)
    return (2, int(named[1])) if named else ()


class System(ABC):
    def __init__(self, files: Files, machine: int, interpreter: str) -> None:
        self.files = files
        self.machine = machine
        self.interpreter_path = files.inside(interpreter)
        self.interpreter = self._open_interpreter(self.interpreter_path)

    def _open_interpreter(self, path: str) -> ElfFile | None:
        file = self.files.try_open(path)
        return file if file and file.machine == self.machine else None

    @property
    def is_foreign(self) -> bool:
        """Another machine with no sysroot: what it has installed is unknown."""
        if native := image_machine():
            return not _TRIPLETS[self.machine].startswith(native)
        return self.machine != HOST_MACHINE and not self.files.sysroot

    @cached_property
    def _strings(self) -> bytes:
        if self.interpreter is None:
            return b""
        constants = self.interpreter.section_data(".rodata", _LARGEST_LOADER)
        return constants or self.interpreter.data[:_LARGEST_LOADER]

    @cached_property
    @abstractmethod
    def release(self) -> tuple[int, ...]: ...

    def has(self, change: GlibcChange) -> bool:
        """Whether this is a glibc with that change."""
        return False

    @cached_property
    def processor(self) -> Processor:
        return processor_for(self.machine, bool(self.files.sysroot) or in_image())

    @cached_property
    @abstractmethod
    def default_folders(self) -> tuple[str, ...]: ...

    @abstractmethod
    def libraries(self) -> dict[str, str]:
        """The paths of those that any file can ask for, by name."""


class GlibcSystem(System):
    def __init__(self, files: Files, machine: int, interpreter: str) -> None:
        super().__init__(files, machine, interpreter)
        self.is_usual = interpreter == USUAL_INTERPRETERS[machine]
        self._cross_folder = None
        if self.interpreter is None and self.is_foreign:
            # Where Debian's cross compilers keep the target's C and C++ libraries.
            folder = f"/usr/{_TRIPLETS[machine]}/lib"
            path = f"{folder}/{os.path.basename(interpreter)}"
            if cross := self._open_interpreter(path):
                self.interpreter, self.interpreter_path, self._cross_folder = cross, path, folder
        self._changes: dict[GlibcChange, bool] = {}
        self._variants: dict[str, tuple[str, ...]] = {}

    @cached_property
    def release(self) -> tuple[int, ...]:
        stated = _RELEASE.search(self._strings)
        if stated is None and self.interpreter:
            return (
                release_in_name(self.files.real_path(self.interpreter_path)) or _RELEASE_IF_UNSTATED
            )
        return tuple(map(int, stated.groups())) if stated else _RELEASE_IF_UNSTATED

    def has(self, change: GlibcChange) -> bool:
        if change not in self._changes:
            self._changes[change] = change.is_in(self.release, self._strings)
        return self._changes[change]

    @cached_property
    def _subfolders(self) -> list[str]:
        """Those that the loader tries before a folder itself, best first."""
        names = self.processor.hwcaps_folders() if self.has(GlibcChange.HWCAPS_FOLDERS) else []
        if not self.has(GlibcChange.DROPS_LEGACY_FOLDERS):
            names += self.processor.legacy_folders()
        return names

    @cached_property
    def _built_in_folders(self) -> list[str]:
        listed = _DEFAULT_FOLDERS.search(self._strings)
        if listed is None:
            triplet = _TRIPLETS[self.machine]
            return [f"/lib/{triplet}", f"/usr/lib/{triplet}", "/lib64", "/usr/lib64"]
        return list(dict.fromkeys(os.fsdecode(listed[0]).split("/\0")[:-1]))

    @cached_property
    def default_folders(self) -> tuple[str, ...]:
        folders = tuple(self.files.inside(folder) for folder in self._built_in_folders)
        return (*folders, self._cross_folder) if self._cross_folder else folders

    @property
    def lib_token(self) -> str:
        """What $LIB stands for: lib/x86_64-linux-gnu on Debian, lib64 or lib elsewhere."""
        last = os.path.basename(self._built_in_folders[0])
        return f"lib/{last}" if last == _TRIPLETS[self.machine] else last

    @cached_property
    def cache(self) -> dict[str, list[CacheEntry]]:
        stated = _CACHE_PATH.search(self._strings)
        path = os.fsdecode(stated[0]) if stated else "/etc/ld.so.cache"
        return read_cache(self.files.read_bytes(self.files.inside(path)), self.machine)

    @cached_property
    def preloads(self) -> list[str]:
        text = os.fsdecode(self.files.read_bytes(self.files.inside("/etc/ld.so.preload")))
        return re.findall(r"[^\s:\0]+", re.sub(r"#.*", "", text))

    def cached_path(self, name: str) -> str | None:
        """The one entry that the loader takes from its cache."""
        entries = self.cache.get(name, [])
        if any(entry.special for entry in entries):
            for subfolder in self._subfolders:
                for entry in entries:
                    if entry.special and os.path.dirname(entry.path).endswith(f"/{subfolder}"):
                        return self.files.inside(entry.path)
        return next((self.files.inside(e.path) for e in entries if not e.special), None)

    def libraries(self) -> dict[str, str]:
        return {name: path for name in self.cache if (path := self.cached_path(name))}

    def variants(self, folder: str) -> tuple[str, ...]:
        """The folder's subfolders for this processor, then the folder itself."""
        if folder not in self._variants:
            found = []
            if any(self.files.is_folder(f"{folder}/{n}") for n in FIRST_COMPONENTS):
                names = self._subfolders
                found = [f"{folder}/{n}" for n in names if self.files.is_folder(f"{folder}/{n}")]
            self._variants[folder] = (*found, folder)
        return self._variants[folder]


ASystem = TypeVar("ASystem", bound=System)
InterpreterPath = TypeVar("InterpreterPath")


class Machine:
    """The computer, or sysroot, that processes are modelled on. They share what has been read."""

    def __init__(self, sysroot: str | None = None, files: Files | None = None) -> None:
        self.files = files or Files(sysroot)
        self.only_stands_in = False  # for a class of machines, as under --target
        self._systems: dict[tuple[object, ...], System] = {}

    def system_for(self, file: ElfFile) -> GlibcSystem:
        stated = file.interpreter if file.is_program else None
        return self.system(GlibcSystem, file.machine, stated or USUAL_INTERPRETERS[file.machine])

    def system(
        self,
        kind: Callable[[Files, int, InterpreterPath], ASystem],
        machine: int,
        interpreter: InterpreterPath,
    ) -> ASystem:
        key = (kind, machine, interpreter)
        if key not in self._systems:
            self._systems[key] = kind(self.files, machine, interpreter)
        return cast(ASystem, self._systems[key])
