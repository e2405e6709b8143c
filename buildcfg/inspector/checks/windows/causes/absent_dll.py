"""Why the search found no DLL: there is none, or it lies in a folder that is not searched."""

import os
from enum import Enum, auto
from typing import NamedTuple

from buildcfg.binaries.pe import Architecture
from buildcfg.inspector.checks.common.grammar import with_verb
from buildcfg.inspector.checks.windows.causes.evidence import route_to, searched
from buildcfg.inspector.installed.dlls import KnownDll, is_bundled
from buildcfg.inspector.loader.windows import Dll, MissingDll
from buildcfg.report import Wording
from buildcfg.report.wording import listing


class Opening(Enum):
    """What asked for the load. Each value is what the user then sees."""

    START = 'the program does not start: "{name} was not found", status 0xc0000135'
    LOAD_LIBRARY = 'LoadLibrary fails with error 126, "The specified module could not be found"'
    PYTHON = 'ImportError: DLL load failed: "The specified module could not be found" (error 126)'


class DllAbsence(NamedTuple):
    missing: MissingDll
    user: Dll
    opening: Opening

    @property
    def name(self) -> str:
        return os.path.basename(self.missing.name.replace("\\", "/"))

    def evidence(self) -> list[str]:
        missing, user, opening = self
        lines = [route_to(user)]
        if missing.forwarded:
            asker, wanted = missing.forwarded
            lines.append(
                f"forwarded: {asker.name} imports {wanted}, which {user.name} forwards there"
            )
        return [
            *lines,
            *searched(missing.searched),
            "effect: " + opening.value.format(name=self.name),
        ]


def _users_and_names(absences: list[DllAbsence]) -> tuple[str, str]:
    users = listing(absence.user.name for absence in absences)
    return users, listing({each.name.lower(): each.name for each in absences}.values(), most=8)


class DllNotInstalled(NamedTuple):
    absences: list[DllAbsence]
    known: KnownDll | None
    machine: Architecture
    in_wheel: bool
    namesakes: list[str]  # other releases, perhaps
    doubts: tuple[str, ...] = ()  # why it may be found after all

    @property
    def was_bundled(self) -> bool:
        """A name with delvewheel's hash can come only from the package that needs it."""
        return any(is_bundled(absence.name) for absence in self.absences)

    def wording(self) -> Wording:
        users, names = _users_and_names(self.absences)
        first = self.absences[0]
        summary = f"{users} cannot find {names}"
        if first.missing.needed_by is None:
            summary = f"{first.missing.name} is not found"
        evidence = first.evidence()
        workarounds, fix = [self._cure(names)], []
        if self.known:
            summary = f"{users} cannot find {names}: {self.known.subject}"
            workarounds = [self.known.workaround.replace("{machine}", str(self.machine).lower())]
            fix = [self.known.cure] if self.known.cure else []
        elif self.in_wheel:
            workarounds, fix = [], [f"put {names} in the wheel, as delvewheel repair does"]
        if self.namesakes:
            evidence.append(f"installed instead: {listing(self.namesakes)}")
            fix.append(
                f"or rebuild {users} against that; renaming a DLL of another release is unsafe"
            )
        return Wording(summary, [*evidence, *self.doubts], fix, workarounds)

    def _cure(self, names: str) -> str:
        first = self.absences[0]
        if first.name != first.missing.name:
            return "correct the path: a name with a folder is not searched for"
        if self.was_bundled:
            return f"reinstall the package that has {first.user.name}: it bundles {names}"
        if first.opening is Opening.PYTHON:
            return (
                f"install the package that has {names}, or copy it beside the extension; if it is "
                "elsewhere, give its folder to os.add_dll_directory before the import"
            )
        return f"install {names}: copy it beside the program, or add its folder to PATH"


class WhyUnreached(Enum):
    """Why the search misses a DLL that is there."""

    BESIDE_ITS_USER = auto()
    PATH_IGNORED = auto()
    NAMED_DIRECTLY = auto()
    ON_NO_PATH = auto()


class DllOutOfReach(NamedTuple):
    absences: list[DllAbsence]
    copies: tuple[str, ...]
    why: WhyUnreached
    home: str  # the program's folder
    in_wheel: bool
    doubts: tuple[str, ...] = ()

    def wording(self) -> Wording:
        users, names = _users_and_names(self.absences)
        first, folder = self.absences[0], os.path.dirname(self.copies[0])
        evidence = [f"found: {listing(self.copies)}", *self._reasons(), *first.evidence()]
        summary = f"{users} cannot find {names}, which is outside the folders that Windows searches"
        evidence += self.doubts
        if self.why is WhyUnreached.NAMED_DIRECTLY:
            return Wording(summary, evidence, [f"name it by its path, {self.copies[0]}"])
        if first.opening is Opening.PYTHON:
            opened = first.user.chain()[0]
            add = f"call os.add_dll_directory({folder!r}) before the import"
            if self.in_wheel:
                add = f"have __init__.py give {os.path.basename(folder)} to os.add_dll_directory"
                return Wording(summary, evidence, [f"{add}, as delvewheel repair does"])
            install = f"or install {names} in this environment, or copy it beside {opened.name}"
            return Wording(summary, evidence, [], [add, install])
        workarounds = [
            f"copy {names} beside the program, in {self.home}",
            f"or add {folder} to PATH",
        ]
        fix = []
        if first.opening is Opening.LOAD_LIBRARY:
            fix.append(
                "or have the host call LoadLibraryEx with LOAD_WITH_ALTERED_SEARCH_PATH, which "
                "searches the plugin's folder, or call SetDllDirectory first"
            )
        return Wording(summary, evidence, fix, workarounds)

    def _reasons(self) -> list[str]:
        match self.why:
            case WhyUnreached.BESIDE_ITS_USER:
                return ["a DLL's own folder is not searched for its imports: Windows has no RPATH"]
            case WhyUnreached.PATH_IGNORED:
                return ["that folder is on PATH, which Python 3.8 and later do not search for DLLs"]
        return []


class DllOfOtherPython(NamedTuple):
    absences: list[DllAbsence]
    wanted: str  # a release, as in "3.10"
    present: str

    def wording(self) -> Wording:
        _, names = _users_and_names(self.absences)
        need = with_verb((absence.user.name for absence in self.absences), "needs")
        return Wording(
            f"{need} {names}: it was built for Python {self.wanted}, not {self.present}",
            self.absences[0].evidence(),
            [f"or rebuild it with Python {self.present}"],
            [f"install the build for Python {self.present}, or use Python {self.wanted}"],
        )
