"""Where Windows looks for a DLL, after Microsoft's "Dynamic-link library search order".

There is no RPATH. One list of folders serves a whole load, so the folder of the DLL that has the
import does not count. The flags of LoadLibraryExW choose the list: Python's leave out PATH.
"""

import os
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from buildcfg.base.errors import why_unreadable
from buildcfg.base.host import ON_WINDOWS
from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.binary import Defect
from buildcfg.binaries.pe import Architecture, PeError, PeFile
from buildcfg.inspector.loader.windows.objects import (
    DllPlace,
    DllRefusal,
    DllRule,
    LoadFlags,
    MissingDll,
    OwnDll,
    key_of,
)
from buildcfg.inspector.loader.windows.system import WindowsSystem, is_api_set, listed

PYTHON_DLL = re.compile(r"python(\d{2,3}t?)\.dll")

_CHOSEN_FOLDERS = 0x1F00


class Host(NamedTuple):
    """What is known of a process beyond its files."""

    added_folders: tuple[str, ...] = ()  # those that it gives to AddDllDirectory as it starts
    # Where it may find DLLs, by means that we cannot see. They are searched last.
    assumed_folders: tuple[str, ...] = ()
    # Where Python's own files are not at hand: its release as in python311.dll, or "" for any.
    python: str | None = None
    may_have_runtime: bool = False  # the machine is not this one, and may have the redistributable
    is_packaged: bool = False  # a UWP app, which has neither PATH nor a current folder


class FoundDll(NamedTuple):
    file: PeFile
    path: str
    place: DllPlace
    passed_over: tuple[DllRefusal, ...] = ()


class DllSearch:
    def __init__(
        self,
        system: WindowsSystem,
        program: FoundDll,
        environment: Mapping[str, str],
        working_folder: str,
        host: Host,
    ) -> None:
        self.system = system
        self.machine = program.file.machine
        self.working_folder = working_folder
        self.host = host
        self._program = program
        entries = [] if host.is_packaged else path_entries(environment)
        folders = {entry: system.local_path(entry, working_folder) for entry in entries}
        self.path = tuple(dict.fromkeys(filter(None, folders.values())))
        self.unseen_path = tuple(entry for entry, folder in folders.items() if folder is None)

    def order(self, flags: LoadFlags, opened: str, added: Iterable[str]) -> tuple[DllPlace, ...]:
        """`opened` is the folder of a DLL that was named by its path, or empty."""
        own = [DllPlace(DllRule.OWN_FOLDER, opened)] if opened else []
        home = [DllPlace(DllRule.PROGRAM_FOLDER, os.path.dirname(self._program.path))]
        if not self._program.file.is_program:
            home = [home[0]._replace(rule=DllRule.OWN_FOLDER)]
        system = [DllPlace(DllRule.SYSTEM, self.system.system_folder(self.machine))]
        if flags & _CHOSEN_FOLDERS:
            default = LoadFlags.DEFAULT_DIRS
            choices = (
                (LoadFlags.DLL_LOAD_DIR, own),
                (LoadFlags.APPLICATION_DIR | default, home),
                # Microsoft promises no order among these. Wine tries the latest first.
                (LoadFlags.USER_DIRS | default, [DllPlace(DllRule.ADDED, f) for f in added][::-1]),
                (LoadFlags.SYSTEM32 | default, system),
            )
            places = [place for flag, some in choices if flags & flag for place in some]
        elif self.host.is_packaged:
            places = home + system
        else:
            places = (own if own and flags & LoadFlags.ALTERED_SEARCH_PATH else home) + system
            if windows := self.system.windows_folder:
                places.append(DllPlace(DllRule.WINDOWS_FOLDER, windows))
            places.append(DllPlace(DllRule.CURRENT_FOLDER, self.working_folder))
            places += (DllPlace(DllRule.PATH, folder) for folder in self.path)
        return tuple(dict.fromkeys(places))

    def before_any_folder(self, name: str) -> OwnDll | None:
        if is_api_set(name):
            return OwnDll(name, DllRule.API_SET)
        return self._own(name, DllRule.KNOWN) if key_of(name) in listed("known") else None

    def find(self, name: str, places: tuple[DllPlace, ...]) -> FoundDll | OwnDll | MissingDll:
        passed_over: list[DllRefusal] = []
        for count, place in enumerate(places, 1):
            if place.rule is DllRule.SYSTEM and self.system.has_own(name, self.machine):
                return self._own(name, DllRule.SYSTEM)
            if place.rule is DllRule.ASSUMED and (guess := self._from_elsewhere(name)):
                return guess
            path = self.system.find(place.folder, key_of(name)) if place.folder else None
            found = self.try_file(path, place) if path and not os.path.isdir(path) else None
            if isinstance(found, FoundDll):
                return found._replace(passed_over=tuple(passed_over))
            if found and found.problem.defect is Defect.OTHER_MACHINE:
                is_new = all(each.problem.path != path for each in passed_over)
                if is_new and place.rule is not DllRule.ASSUMED:
                    passed_over.append(found)
            elif found:
                return MissingDll(name, None, places[:count], tuple(passed_over), found)
        return self._from_elsewhere(name) or MissingDll(name, None, places, tuple(passed_over))

    def try_file(self, path: str, place: DllPlace) -> FoundDll | DllRefusal | None:
        """None for Wine's imitation of a DLL that Windows does not have."""
        try:
            file = self.system.open(path)
        except PeError as problem:
            return DllRefusal(place, problem)
        except OSError as problem:
            reason = why_unreadable(problem)
            return DllRefusal(place, PeError(path, reason, Defect.NO_PERMISSION))
        if file.is_wines and place.folder.startswith(self.system.windows_folder or "\0"):
            return None
        if not self.suits(file):
            reason = f"is built for {described(file.machine)}"
            return DllRefusal(place, PeError(path, reason, Defect.OTHER_MACHINE))
        return FoundDll(file, path, place)

    def suits(self, file: PeFile) -> bool:
        is_either = self.machine.bits == 64 and (file.is_hybrid or self._program.file.is_hybrid)
        return file.machine is self.machine or (is_either and file.machine.bits == 64)

    def may_be_installed(self, missing: MissingDll) -> bool:
        runtime = knowledge("missing-dlls")["app-runtime" if self.host.is_packaged else "runtime"]
        if missing.stopped_at or not re.fullmatch(runtime["pattern"], key_of(missing.name)):
            return False
        is_unknown = self.host.may_have_runtime or not self._program.file.is_program
        return self.host.is_packaged or (is_unknown and self.system.is_assumed(self.machine))

    def _own(self, name: str, rule: DllRule) -> OwnDll:
        folder = self.system.system_folder(self.machine)
        path = self.system.find(folder, key_of(name)) if folder else None
        file = self.system.try_open(path) if path else None
        # Wine's DLLs export other names than Windows' do. comctl32 has a side-by-side twin.
        is_real = file and not file.is_wines and key_of(name) != "comctl32.dll"
        return OwnDll(name, rule, file if is_real else None)

    def _from_elsewhere(self, name: str) -> OwnDll | None:
        key = key_of(name)
        if key in listed("drivers") and self.system.is_assumed(self.machine):
            return OwnDll(name, DllRule.DRIVER)
        is_the_host = key.endswith(".exe") and not self._program.file.is_program
        return OwnDll(name, DllRule.HOST) if is_the_host or self._is_pythons(key) else None

    def _is_pythons(self, key: str) -> bool:
        release = self.host.python
        if release is None:
            return False
        if versioned := PYTHON_DLL.fullmatch(key):
            return release in ("", versioned[1])
        return bool(re.fullmatch(knowledge("windows")["from_python"]["pattern"], key))


def described(machine: Architecture) -> str:
    return f"{machine.bits}-bit Windows ({machine})"


def path_entries(environment: Mapping[str, str]) -> list[str]:
    """On Linux, the PATH that we inherited is no Windows process's."""
    inherited = None if ON_WINDOWS else os.environ.get("PATH")
    values = [v for name, v in environment.items() if name.upper() == "PATH" and v != inherited]
    text = values[-1] if values else ""
    is_linux_list = text.startswith("/") and ";" not in text and not os.path.isdir(text)
    entries = text.split(":" if is_linux_list else ";")
    return [folder for entry in entries if (folder := entry.strip().replace('"', ""))]
