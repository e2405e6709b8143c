"""A file that Windows' loader finds and cannot use."""

import os
from typing import NamedTuple

from buildcfg.binaries.binary import BinaryError, Defect
from buildcfg.binaries.pe import Architecture
from buildcfg.inspector.checks.windows.causes.evidence import route_to
from buildcfg.inspector.loader.windows import Dll, DllRefusal, DllRule, MissingDll
from buildcfg.inspector.loader.windows.search import described
from buildcfg.report import Wording

_CURES = {
    Defect.TRUNCATED: "copy or install it again, and check for a full disk",
    Defect.LFS_POINTER: "fetch the real file: git lfs install && git lfs pull",
    Defect.OTHER_SYSTEM: "install the Windows build: a new name changes no format",
    Defect.NO_PERMISSION: "make the file, and the folders above it, readable",
}
_EFFECT = 'effect: status 0xc000007b, or error 193, "%1 is not a valid Win32 application"'


def _cure(problem: BinaryError) -> str:
    return _CURES.get(problem.defect, "install it again, or replace it with a sound copy")


class DamagedDll(NamedTuple):
    """One that was named or scanned, and that no other file asked for."""

    problem: BinaryError

    def wording(self) -> Wording:
        problem = self.problem
        summary = f"{os.path.basename(problem.path)} {problem.reason}"
        return Wording(summary, [f"file: {problem.path}", _EFFECT], [_cure(problem)])


class UnusableDll(NamedTuple):
    missing: MissingDll
    user: Dll
    refusal: DllRefusal
    machine: Architecture  # the process's
    sound_copy: str | None

    def wording(self) -> Wording:
        missing, user, (place, problem), machine, sound_copy = self
        name = os.path.basename(problem.path)
        by = "" if place.rule is DllRule.FULL_PATH else f" (by {place.rule})"
        evidence = [route_to(user), f"found: {problem.path}{by}"]
        evidence += [f"also passed over: {other.problem}" for other in missing.passed_over[1:]]
        needs = f"{user.name} needs it" if missing.needed_by else "it cannot be opened"
        workarounds, fix = [_cure(problem)], []
        if problem.defect is Defect.OTHER_MACHINE:
            needs = f"{user.name} {'needs it' if missing.needed_by else 'opens it'}"
            needs += f" in a process of {described(machine)}"
            workarounds = [f"replace it with the {machine.bits}-bit ({machine}) build of {name}"]
            fix = [
                f"or build it for the {machine} platform in Visual Studio's Configuration Manager"
            ]
        if sound_copy:
            evidence.append(f"shadowed: {sound_copy} would do, but the loader does not reach it")
            workarounds.insert(0, f"copy {sound_copy} over it, or have that folder searched first")
        return Wording(
            f"{name} {problem.reason}, and {needs}", [*evidence, _EFFECT], fix, workarounds
        )
