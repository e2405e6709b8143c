"""What to do about files that the loader maps and then refuses."""

from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.binaries.elf.constants import EM_AARCH64, EM_X86_64
from buildcfg.binaries.elf.notes import isa_level_needed
from buildcfg.binaries.names import readable
from buildcfg.inspector.checks.causes.musl_symbols import WITHOUT_IFUNC
from buildcfg.inspector.checks.common.evidence import paths_of, route_to
from buildcfg.inspector.checks.common.grammar import with_verb
from buildcfg.inspector.loader import Binding, Load, LoadedObject, Objection
from buildcfg.inspector.loader.libc import Libc, built_for
from buildcfg.inspector.loader.refusals import moved_symbols
from buildcfg.inspector.loader.system import System
from buildcfg.report import Cause, Fault, Severity, Wording
from buildcfg.report.wording import listing

_IRELATIVE = {EM_X86_64: 37, EM_AARCH64: 1032}


class NeedsNewerProcessor(NamedTuple):
    members: list[LoadedObject]
    level: int
    level_here: int

    def wording(self) -> Wording:
        members, level, level_here = self
        are, here = with_verb((m.name for m in members), "is"), _level_name(level_here)
        return Wording(
            f"{are} marked as needing {_level_name(level)}, and this processor is {here}",
            [route_to(members[0]), "effect: CPU ISA level is lower than required"],
            [
                f"or rebuild it with -march={here}, without -mneeded or -z {_level_name(level)}; "
                "the start files of a distribution for newer processors bring the mark too"
            ],
            [
                f"install a build of it for {here}",
                "in a virtual machine, pass the host's processor through, as with qemu -cpu host",
            ],
        )


def _level_name(level: int) -> str:
    return f"x86-64-v{level}" if level > 1 else "x86-64"


class PackedRelocations(NamedTuple):
    members: list[LoadedObject]
    is_ignored: bool  # by a loader that is too old; a newer one refuses the file

    def wording(self) -> Wording:
        have, route = with_verb((m.name for m in self.members), "has"), route_to(self.members[0])
        if self.is_ignored:
            return Wording(
                f"{have} packed relocations (DT_RELR), which need glibc 2.36 or later",
                [route, "effect: this loader skips them, and the first such pointer used crashes"],
                ["or link it without --pack-dyn-relocs=relr"],
                ["run it on a system with glibc 2.36 or later"],
            )
        return Wording(
            f"{have} packed relocations (DT_RELR), without the mark that glibc requires",
            [route, "effect: DT_RELR without GLIBC_ABI_DT_RELR dependency"],
            ["or link it with -Wl,-z,pack-relative-relocs instead of --pack-dyn-relocs=relr"],
            ["install a build for glibc; those for ChromeOS and Android lack the mark"],
        )


class MovedSymbol(NamedTuple):
    binding: Binding
    named: LoadedObject

    def wording(self) -> Wording:
        user, wanted, named = self.binding.user, self.binding.wanted, self.named.name
        return Wording(
            f"{user.name} expects {readable(wanted.name)} in {named}, and it has moved to another "
            "library, which needs glibc 2.30 or later",
            [
                route_to(user),
                f"effect: symbol {wanted.name} version {wanted.version} not defined in file "
                f"{named} with link time reference",
            ],
            [f"or relink {user.name} against these libraries"],
            [f"install the release of {named} that {user.name} was linked against"],
        )


class TooNewForMusl(NamedTuple):
    members: list[LoadedObject]

    def wording(self) -> Wording:
        have, route = with_verb((m.name for m in self.members), "has"), route_to(self.members[0])
        return Wording(
            f"{have} packed relocations (DT_RELR), which need musl 1.2.4 or later",
            [route, "effect: this loader skips them, and the first such pointer used crashes"],
            ["or link it with -Wl,-z,nopack-relative-relocs"],
            ["run it on a system with musl 1.2.4 or later"],
        )


class UnknownRelocation(NamedTuple):
    member: LoadedObject
    kind: int

    @property
    def is_for_glibc(self) -> bool:
        return built_for(self.member.file) is Libc.GLIBC

    def wording(self) -> Wording:
        member, kind = self
        effect = f"effect: Error relocating {member.name}: unsupported relocation type {kind}"
        if kind == _IRELATIVE[member.file.machine]:
            what = "IFUNC (an IRELATIVE relocation)"
            fix = f"build {member.name} for musl {WITHOUT_IFUNC}"
        else:
            what, fix = (
                f"relocation type {kind}",
                f"build all of {member.name} for musl, with -fPIC",
            )
        summary = f"{member.name} uses {what}, which musl's loader does not support"
        origin = [f"{member.name} is built for glibc"] * self.is_for_glibc
        return Wording(summary, [route_to(member), *origin, effect], [fix])


class TextRelocationsInProgram(NamedTuple):
    program: LoadedObject

    def wording(self) -> Wording:
        return Wording(
            f"{self.program.name} has text relocations, which musl cannot apply to a program",
            [route_to(self.program), "effect: a segmentation fault in the loader, before main"],
            ["compile all of it with -fPIE, assembly too, or link it with -no-pie"],
        )


class VersionsFromNowhere(NamedTuple):
    member: LoadedObject
    libraries: tuple[str, ...]

    def wording(self) -> Wording:
        member, libraries = self
        return Wording(
            f"{member.name} needs versions from {listing(libraries)}, which nothing loads",
            [
                route_to(member),
                "patchelf --remove-needed leaves a file so, as does an old --replace-needed",
                "effect: Inconsistency detected by ld.so: Assertion `needed != NULL' failed",
            ],
            ["or relink it without that library, instead of editing the file"],
            [f"put the dependency back: patchelf --add-needed {libraries[0]} {member.path}"],
        )


def refused_files(load: Load, libc: Libc, system: System) -> Iterator[Fault]:
    groups: dict[Objection, list[LoadedObject]] = {}
    for member, objection in load.refused.items():
        groups.setdefault(objection, []).append(member)
    for objection, members in groups.items():
        if objection is Objection.ISA_LEVEL:
            level = max(isa_level_needed(member.file) for member in members)
            yield _fault(NeedsNewerProcessor(members, level, system.processor.level), *members)
        elif objection is Objection.VERSIONS_FROM_NOWHERE:
            for member in members:
                named = dict.fromkeys(need.library or "" for need in member.file.version_needs)
                cause = VersionsFromNowhere(
                    member, tuple(n for n in named if n not in member.providers)
                )
                yield _fault(cause, member)
        elif objection is Objection.MOVED_SYMBOLS:
            for member in members:
                first, *_ = moved_symbols(member, is_lazy=False)
                yield _fault(MovedSymbol(*first), member)
        elif objection is Objection.UNKNOWN_RELOCATION:
            from buildcfg.inspector.loader.musl.rules import unknown_relocations

            for member in members:
                yield _fault(
                    UnknownRelocation(member, max(unknown_relocations(member.file))), member
                )
        elif objection is Objection.TEXT_RELOCATIONS:
            yield _fault(TextRelocationsInProgram(members[0]), *members)
        elif libc is Libc.MUSL:
            yield _fault(TooNewForMusl(members), *members)
        else:
            yield _fault(PackedRelocations(members, objection is Objection.RELR_IGNORED), *members)


def _fault(cause: Cause, *members: LoadedObject) -> Fault:
    return Fault("unloadable-library", Severity.ERROR, cause, paths_of(*members))
