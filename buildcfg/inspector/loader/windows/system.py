"""The Windows that processes are modelled on: its files, whose names ignore case, and its own DLLs.

With no sysroot, it is a new Windows 10 or 11: the DLLs of knowledge/windows.toml and no others.
On Windows itself, System32 also has what was installed there, such as the Visual C++ runtime.
"""

import contextlib
import functools
import os
import re
from functools import cached_property
from weakref import WeakKeyDictionary

from buildcfg.base.errors import BuildcfgError
from buildcfg.base.host import ON_WINDOWS
from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.pe import Architecture, Imported, PeError, PeFile
from buildcfg.inspector.loader.files import Files
from buildcfg.inspector.loader.system import Machine
from buildcfg.inspector.loader.windows.objects import key_of

_DRIVE = re.compile(r"([A-Za-z]):(?:[\\/](.*))?", re.DOTALL)
_WINES_ROOT_DRIVE = "z"


def dll_names(text: str) -> frozenset[str]:
    """Of a list in which ".dll" is left out."""
    return frozenset(name if name[-4:-3] == "." else f"{name}.dll" for name in text.split())


@functools.cache
def listed(table: str) -> frozenset[str]:
    return dll_names(knowledge("windows")[table]["names"])


def is_api_set(name: str) -> bool:
    return name.lower().startswith(tuple(knowledge("windows")["api_sets"]["prefixes"]))


class WindowsSystem:
    def __init__(self, sysroot: str = "") -> None:
        self._sysroot = sysroot
        self._opened: dict[tuple[int, int, int, int], PeFile | PeError] = {}
        self._unsettled: dict[tuple[PeFile, int, PeFile], list[Imported]] = {}
        self._listings: dict[str, dict[str, list[str]]] = {}

    def open(self, path: str) -> PeFile:
        """One PeFile for each file, whatever name leads to it. Raises PeError or OSError."""
        status = os.stat(path)
        identity = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)
        if identity not in self._opened:
            try:
                self._opened[identity] = PeFile(path)
            except PeError as problem:
                self._opened[identity] = problem.at(path)
        opened = self._opened[identity]
        if isinstance(opened, PeError):
            raise opened.at(path)
        return opened

    def try_open(self, path: str) -> PeFile | None:
        try:
            return self.open(path)
        except (PeError, OSError):
            return None

    def unsettled(self, user: PeFile, position: int, provider: PeFile) -> list[Imported]:
        """Those of one list of imports that the provider lacks or forwards. Processes share it."""
        key = user, position, provider
        if key not in self._unsettled:
            exports = (
                (s, provider.exports.find(s.key, s.hint)) for s in user.imports[position].symbols
            )
            self._unsettled[key] = [
                s for s, export in exports if not export or export.forwarder is not None
            ]
        return self._unsettled[key]

    def names_in(self, folder: str) -> dict[str, list[str]]:
        """By their lower case. Only a copy on Linux can have several spellings of one."""
        if folder not in self._listings:
            names = self._listings[folder] = {}
            with contextlib.suppress(OSError, ValueError):
                for name in sorted(os.listdir(folder)):
                    names.setdefault(name.lower(), []).append(name)
        return self._listings[folder]

    def find(self, folder: str, relative: str) -> str | None:
        """The path of that file or folder, as the disk spells it."""
        found = [folder]
        for part in re.split(r"[\\/]", relative):
            if part == "..":
                found = list(map(os.path.dirname, found))
            elif part not in ("", "."):
                found = [
                    os.path.join(each, name)
                    for each in found
                    for name in sorted(self.names_in(each).get(part.lower(), ()), key=part.__ne__)
                ]
        return next(filter(os.path.exists, found), None)

    def local_path(self, spelling: str, working_folder: str) -> str | None:
        """Where a path of Windows' or of ours is. None: on a drive that we cannot see."""
        if ON_WINDOWS:
            path = os.path.abspath(os.path.join(working_folder, spelling))
            drive, rest = os.path.splitdrive(path)
            return self.find(drive + os.sep, rest) or path
        start, rest = working_folder, spelling
        if drive_path := _DRIVE.fullmatch(spelling):
            root = "/" if drive_path[1].lower() == _WINES_ROOT_DRIVE else self._drive(drive_path[1])
            if root is None:
                return None
            start, rest = root, drive_path[2] or ""
        elif spelling.startswith("\\\\"):
            return None
        elif spelling.startswith("/"):
            start = "/"
        path = os.path.normpath(os.path.join(start, rest.replace("\\", "/")))
        return path if os.path.exists(path) else self.find(start, rest) or path

    def _drive(self, letter: str) -> str | None:
        is_system_drive = letter.lower() == "c" and self.windows_folder
        return os.path.dirname(self.windows_folder) if is_system_drive else None

    @cached_property
    def windows_folder(self) -> str:
        """Empty if there is none to look at. A sysroot is a drive, that folder or a Wine prefix."""
        sysroot = self._sysroot
        if not sysroot:
            return os.environ.get("SYSTEMROOT", "") if ON_WINDOWS else ""
        for inside in ("Windows", "drive_c/Windows", "."):
            if system := self.find(sysroot, f"{inside}/System32"):
                return os.path.dirname(system)
        raise BuildcfgError(f"--sysroot {sysroot} has no Windows/System32, as a Windows file needs")

    def system_folder(self, machine: Architecture) -> str:
        """A 32-bit process sees SysWOW64 under the name System32."""
        windows = self.windows_folder
        if not windows:
            return ""
        redirected = self.find(windows, "SysWOW64") if machine is Architecture.X86 else None
        return redirected or self.find(windows, "System32") or ""

    def has_own(self, name: str, machine: Architecture) -> bool:
        """A real System32 may lack one, as that of an N edition or of Server Core does."""
        if key_of(name) not in listed("own") | listed("known"):
            return False
        folder = self.system_folder(machine)
        return not self._is_whole(folder) or key_of(name) in self.names_in(folder)

    def _is_whole(self, folder: str) -> bool:
        """Not Wine's, nor a few DLLs that were copied to stand for a machine."""
        kernel = self.find(folder, "kernel32.dll") if folder else None
        file = self.try_open(kernel) if kernel else None
        return file is not None and not file.is_wines

    def is_assumed(self, machine: Architecture) -> bool:
        """Whether its own DLLs are taken from our list."""
        return not self._is_whole(self.system_folder(machine))


_SYSTEMS: WeakKeyDictionary[Files, WindowsSystem] = WeakKeyDictionary()


def windows_of(machine: Machine) -> WindowsSystem:
    """The processes of a machine share what has been read."""
    if machine.files not in _SYSTEMS:
        _SYSTEMS[machine.files] = WindowsSystem(machine.files.sysroot)
    return _SYSTEMS[machine.files]
