"""What a modelled Windows process is made of, and the ways in which a load fails."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from enum import IntFlag, StrEnum
from typing import NamedTuple

from buildcfg.binaries.binary import BinaryError
from buildcfg.binaries.pe import Export, Imported, PeFile
from buildcfg.inspector.loader.rules import chain_to


class LoadFlags(IntFlag):
    """Those of LoadLibraryExW. With none, it searches as for the program's own imports."""

    ALTERED_SEARCH_PATH = 0x8
    DLL_LOAD_DIR = 0x100
    APPLICATION_DIR = 0x200
    USER_DIRS = 0x400
    SYSTEM32 = 0x800
    DEFAULT_DIRS = 0x1000  # the three above
    PYTHON = DLL_LOAD_DIR | DEFAULT_DIRS  # for an extension, since Python 3.8


class DllRule(StrEnum):
    """How the loader came to a file. The values appear in reports."""

    ARGUMENT = "argument"
    FULL_PATH = "path"
    API_SET = "API set"
    KNOWN = "KnownDLLs"
    MANIFEST = "manifest"
    OWN_FOLDER = "the opened DLL's folder"
    PROGRAM_FOLDER = "the program's folder"
    ADDED = "an added DLL directory"
    SYSTEM = "System32"
    WINDOWS_FOLDER = "the Windows folder"
    CURRENT_FOLDER = "the current folder"
    PATH = "PATH"
    # These are guesses, for what the files do not show.
    REDISTRIBUTABLE = "the Visual C++ Redistributable"
    DRIVER = "a graphics driver"
    HOST = "the host program"
    ASSUMED = "a folder that is assumed to be searched"


class DllPlace(NamedTuple):
    rule: DllRule
    folder: str = ""  # empty for a rule that names no folder, and for a System32 that we cannot see


class OwnDll(NamedTuple):
    """One that Windows, a driver or an unknown host provides. Its imports are not followed."""

    name: str
    rule: DllRule
    file: PeFile | None = None  # None: its exports are unknown, and taken to be there


@dataclass(eq=False, repr=False)
class Dll:
    """A DLL, or the program."""

    file: PeFile
    path: str  # absolute, and spelt as on the disk
    place: DllPlace
    requested: str  # the name asked for
    needed_by: Dll | None  # None for the program and for what LoadLibrary named
    # By `key_of` the names that it imports, in that order, and then those that forwarders led to.
    # A DLL that did not load is left out.
    providers: dict[str, Dll | OwnDll] = field(default_factory=dict)
    passed_over: tuple[DllRefusal, ...] = ()  # copies for another machine, found before it

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def found_by(self) -> str:
        return str(self.place.rule)

    @property
    def dependencies(self) -> list[Dll]:
        return list(dict.fromkeys(p for p in self.providers.values() if isinstance(p, Dll)))

    def provider_of(self, name: str) -> Dll | OwnDll | None:
        return self.providers.get(key_of(name))

    def chain(self) -> list[Dll]:
        return chain_to(self)

    def __repr__(self) -> str:
        return f"<{self.path}>"


def key_of(name: str) -> str:
    """Case is ignored. A name with no dot gets ".dll", and a last dot says that it has none."""
    return name.lower().removesuffix(".") if "." in name else f"{name.lower()}.dll"


class BoundImport(NamedTuple):
    """Where an import ends, after any forwarders."""

    provider: Dll | OwnDll
    key: str | int  # the name or ordinal there
    export: Export | None  # None in a DLL whose exports are unknown


class DllRefusal(NamedTuple):
    """A file that the search met and could not use."""

    place: DllPlace
    problem: BinaryError


class MissingDll(NamedTuple):
    name: str
    needed_by: Dll | None  # None: LoadLibrary named it
    searched: tuple[DllPlace, ...]
    passed_over: tuple[DllRefusal, ...] = ()  # for another machine
    stopped_at: DllRefusal | None = None  # a damaged file, which ends the search
    # For a DLL that only a forwarder of `needed_by` names: who asked, and for what.
    forwarded: tuple[Dll, Imported] | None = None


class MissingExport(NamedTuple):
    user: Dll
    wanted: Imported
    provider: Dll | OwnDll  # the last that was asked
    key: str | int  # what it was asked for
    forwarders: tuple[Dll, ...]  # the DLLs that passed the request on
    is_loop: bool = False


@dataclass(eq=False, repr=False)
class DllLoad:
    """Start-up, or one call of LoadLibrary."""

    requested: str
    is_startup: bool = False
    flags: LoadFlags = field(default=LoadFlags(0))
    hostless: bool = False  # the process's root is a DLL, and its host program is unknown
    places: tuple[DllPlace, ...] = ()  # the search order, the same for every DLL of the load
    root: Dll | None = None  # None: it did not load, or is one of Windows' own
    objects: list[Dll] = field(default_factory=list)  # the new ones, in load order
    initialisation_order: list[Dll] = field(default_factory=list)  # of the same
    missing: list[MissingDll] = field(default_factory=list)
    # Parts of the Visual C++ runtime that were not found, and that we go on as if installed.
    presumed: list[MissingDll] = field(default_factory=list)
    is_absent_folder: bool = False  # it stands for a call of AddDllDirectory, which failed
    unresolved: list[MissingExport] = field(default_factory=list)

    @property
    def exporters(self) -> list[Dll]:
        return [self.root] if self.root else []

    @property
    def search_list(self) -> list[Dll]:
        """The root and all that it needs, whether new or not."""
        members = self.exporters
        seen = set(members)
        for member in members:
            members += (each for each in member.dependencies if each not in seen)
            seen.update(member.dependencies)
        return members

    @property
    def bound(self) -> bool:
        return not self.missing

    @property
    def failed(self) -> bool:
        return bool(self.missing or self.unresolved or self.is_absent_folder)

    @property
    def has_complaints(self) -> bool:
        return self.failed or bool(self.presumed)
