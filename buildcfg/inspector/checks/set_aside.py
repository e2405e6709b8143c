"""--target for files that its loader never sees: static programs, and another C library's."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.binaries.elf import machine_name
from buildcfg.inspector.checks.common.grammar import with_verb
from buildcfg.inspector.inputs.roots import Root, Roots, Unmodelled
from buildcfg.inspector.installed.targets import Target
from buildcfg.report import Fault, Severity, Wording

_SYSTEMS = {Unmodelled.MUSL: "musl", Unmodelled.GLIBC: "glibc", Unmodelled.ANDROID: "Android"}


class ForOtherLibc(NamedTuple):
    paths: tuple[str, ...]
    libc: Unmodelled
    target: Target

    def wording(self) -> Wording:
        paths, libc, target = self
        system = _SYSTEMS[libc]
        are = with_verb(map(os.path.basename, paths), "is")
        fix = [f"or build it in the {target.name} image"]
        if libc is not Unmodelled.ANDROID:
            family = "musllinux" if libc is Unmodelled.MUSL else "manylinux"
            fix.append(f"or tag it {family}, so that pip installs it only where it works")
        return Wording(
            f"{are} built for {system}, and {target.name} has {target.libc}",
            ["effect: its C library is not there"],
            fix,
            [f"install the package's {target.family} wheel"],
        )


class StaticProgram(NamedTuple):
    root: Root
    target: Target

    @property
    def fits(self) -> bool:
        return self.target.suits(self.root.file.machine)

    def wording(self) -> Wording:
        name = os.path.basename(self.root.path)
        if self.fits:
            return Wording(f"{name} fits {self.target.name}: it is static, and needs no library")
        machine = machine_name(self.root.file.machine)
        return Wording(f"{name} is built for {machine}, unlike the target")


def judge_for_target(roots: Roots, target: Target) -> Iterator[Fault]:
    strangers: dict[tuple[Unmodelled, Severity], list[str]] = {}
    for root, reason in roots.aside.items():
        severity = Severity.NOTE if roots.is_a_spare(root) else Severity.ERROR
        if reason in (Unmodelled.ON_WINDOWS, Unmodelled.OTHER_PROCESSOR):
            continue
        if reason is not Unmodelled.STATIC:
            strangers.setdefault((reason, severity), []).append(root.path)
        elif (cause := StaticProgram(root, target)).fits:
            yield Fault("missing-version", Severity.NOTE, cause, (root.path,))
        else:
            yield Fault("unloadable-library", severity, cause, (root.path,))
    for (reason, severity), paths in strangers.items():
        other = ForOtherLibc(tuple(paths), reason, target)
        yield Fault("unloadable-library", severity, other, other.paths)
