"""A file that the loader finds and cannot use."""

import os
import shlex
from typing import NamedTuple

from buildcfg.binaries.elf import Defect, ElfError, ForeignElf, NotElf, machine_name
from buildcfg.inspector.checks.common.copies import relatives
from buildcfg.inspector.checks.common.evidence import route_to
from buildcfg.inspector.checks.common.library_path import with_folder
from buildcfg.inspector.checks.context import Context
from buildcfg.inspector.installed.known_libraries import known_library, recognise
from buildcfg.inspector.loader import LoadedObject, MissingLibrary, Refusal, SearchRule
from buildcfg.inspector.loader.libc import Libc
from buildcfg.report import Fault, Severity, Wording

_MOST_STEPS = 8
_CURES = {
    Defect.TRUNCATED: "copy or install it again, and check for a full disk",
    Defect.MISALIGNED: (
        "reinstall it and do not strip it: strip damages some files that patchelf rewrote"
    ),
    Defect.LFS_POINTER: "fetch the real file: git lfs install && git lfs pull",
    Defect.OTHER_SYSTEM: (
        "install the Linux build: install on this machine, or give pip a manylinux --platform"
    ),
    Defect.NO_PERMISSION: "make the file, and the folders above it, readable",
    Defect.LINK_LOOP: "remove the loop of links",
    Defect.EXECUTABLE_STACK: (
        "link it with -Wl,-z,noexecstack; or run patchelf --clear-execstack on it, with patchelf "
        "0.18 or later; or set GLIBC_TUNABLES=glibc.rtld.execstack=2"
    ),
    Defect.BREAKS_OWN_ALIGNMENT: (
        "relink it, and run any strip before patchelf, not after; or use glibc 2.35 or later"
    ),
    Defect.PROGRAM: "build it with -shared",
    Defect.NO_DLOPEN: "link the program against it, or relink it without that flag",
}
_EFFECTS = {
    Defect.TRUNCATED: ['effect: "file too short", or a bus error that names no file'],
    Defect.MISALIGNED: ["effect: ELF load command address/offset not page-aligned"],
}


class DamagedFile(NamedTuple):
    """One that was named or scanned, and that no other file asked for."""

    problem: ElfError

    def wording(self) -> Wording:
        problem = self.problem
        return Wording(
            f"{os.path.basename(problem.path)} {problem.reason}",
            [f"file: {problem.path}", *_EFFECTS.get(problem.defect, ())],
            [_empty_cure(os.path.basename(problem.path), problem) or _cure(problem)],
        )


class UnusableLibrary(NamedTuple):
    missing: MissingLibrary
    user: LoadedObject
    refusal: Refusal
    sound_copy: str | None
    real_target: str | None  # where a linker script, or a link that became text, leads
    library_path: str
    libc: Libc

    def wording(self) -> Wording:
        missing, user, (place, problem), sound_copy, real_target, library_path, libc = self
        evidence = [route_to(user), f"found: {problem.path} (by {place})"]
        if missing.stopped_at is None:
            evidence += [f"also passed over: {other.problem}" for other in missing.passed_over[1:]]
            evidence.append("effect: the loader passes over it and reports the library as missing")
        elif libc is Libc.MUSL:
            evidence.append("musl takes the first file of that name, whatever it holds")
        if problem.target:
            evidence.append(f"it stands for: {real_target or problem.target}")
        fix = self._cures()
        if sound_copy:
            evidence.append(
                f"shadowed: {sound_copy} is a sound copy, but the loader does not reach it"
            )
            folder = os.path.dirname(sound_copy)
            if place.rule is SearchRule.RPATH and libc is Libc.GLIBC:  # before any variable
                fix.append(f"or use the sound copy: LD_PRELOAD={sound_copy}")
            elif place.rule is not SearchRule.PATH:
                fix.append(f"or have {folder} searched first: {with_folder(library_path, folder)}")
        needs = f"{user.name} needs it" if missing.needed_by else "it cannot be opened"
        summary = f"{os.path.basename(problem.path)} {problem.reason}, and {needs}"
        if self._is_for_another_libc:
            summary = f"{user.name} is built for musl or Android, and this process uses glibc"
            evidence.append(
                "it asks for libc.so, which is their C library and glibc's linker script"
            )
        return Wording(summary, [*evidence, *_EFFECTS.get(problem.defect, ())], fix)

    @property
    def _is_for_another_libc(self) -> bool:
        return self.missing.name == "libc.so" and self.missing.needed_by is not None

    def _cures(self) -> list[str]:
        name, problem = os.path.basename(self.missing.name), self.refusal.problem
        target = self.real_target or problem.target
        if self._is_for_another_libc:
            return [known_library("musl").cure]
        if isinstance(problem, ForeignElf):
            machine = machine_name(self.user.file.machine)
            return [f"install the {machine} build of {name}, or of the package that has it"]
        if problem.defect is Defect.LINK_AS_TEXT:
            return [
                f"restore the link: ln -sf {shlex.quote(target)} {shlex.quote(problem.path)}",
                "or unpack or clone it again in a way that keeps links, as tar and unzip do",
            ]
        if problem.defect is Defect.LINKER_SCRIPT and target:
            real = os.path.basename(target)
            if self.missing.needed_by is None:
                return [f"open {real} instead: {name} is only for the linker"]
            return [
                f"have it ask for {real}: patchelf --replace-needed {name} {real} {self.user.path}"
            ]
        return [_empty_cure(name, problem) or _cure(problem)]


def _empty_cure(name: str, problem: ElfError) -> str | None:
    known = recognise([name]).get(name)
    return known.when_empty if known and problem.defect is Defect.EMPTY else None


def _cure(problem: ElfError) -> str:
    return _CURES.get(problem.defect, "replace it with the real library")


def damaged_file(problem: ElfError) -> Fault:
    # A file that only has a library's name may never be opened.
    severity = Severity.WARNING if isinstance(problem, NotElf) else Severity.ERROR
    return Fault("unloadable-library", severity, DamagedFile(problem), (problem.path,))


def _real_target(context: Context, problem: ElfError, user: LoadedObject) -> str | None:
    """Follows scripts and former links, which often lead to each other, to a library."""
    files = context.process.machine.files
    for _ in range(_MOST_STEPS):
        if not problem.target:
            break
        path = os.path.join(os.path.dirname(problem.path), files.inside(problem.target))
        if not os.path.lexists(path):
            searched = context.process.search.candidates(problem.target, user)
            path = next((each for _, each in searched if os.path.lexists(each)), path)
        try:
            files.open(path)
        except ElfError as further:
            problem = further
        except OSError:
            break
        else:
            return os.path.normpath(path)
    return None


def unusable_library(context: Context, missing: MissingLibrary) -> Fault:
    refusal = missing.stopped_at or missing.passed_over[0]
    problem = refusal.problem
    user = missing.needed_by or context.process.program
    name = os.path.basename(missing.name)
    refused = context.process.machine.files.try_open(problem.path)
    copies = (
        path
        for path, file in relatives(context, name, user)
        if os.path.basename(path) == name and file is not refused
    )
    library_path = context.process.environment.get("LD_LIBRARY_PATH", "")
    return Fault(
        "unloadable-library",
        Severity.ERROR,
        UnusableLibrary(
            missing,
            user,
            refusal,
            next(copies, None),
            _real_target(context, problem, user),
            library_path,
            context.process.libc,
        ),
        (problem.path, user.path),
        subject=(problem.defect, missing.needed_by is None),
    )
