"""Symbols that would bind under glibc, or under a newer musl."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.elf.constants import STT_GNU_IFUNC
from buildcfg.inspector.checks.causes.other_libc import cures_for_glibc_build, is_versioned_by_glibc
from buildcfg.inspector.checks.causes.unbound import Explained, SymbolDiagnosis, UnboundSymbols
from buildcfg.inspector.loader import LoadedObject
from buildcfg.inspector.loader.libc import Libc, built_for
from buildcfg.report import Wording

WITHOUT_IFUNC = (
    "without the ifunc and target_clones attributes; choose the function through a pointer"
)


class BuiltForGlibc(NamedTuple):
    user: LoadedObject
    is_whole: bool  # False: it was linked for musl, from objects compiled for glibc

    def wording(self) -> Wording:
        user = self.user.name
        if self.is_whole:
            summary = f"{user} is built for glibc, and needs symbols that musl does not have"
            return Wording(summary, [], *cures_for_glibc_build(self.user))
        return Wording(
            f"{user} has code that was compiled with glibc's headers, and this process uses musl",
            fix=[f"compile all of {user} for musl, with every static library that it links"],
        )


class NotInMusl(NamedTuple):
    user: LoadedObject
    cure: str

    def wording(self) -> Wording:
        summary = f"{self.user.name} calls functions that glibc has and musl does not"
        return Wording(summary, fix=[self.cure])


class NewerMusl(NamedTuple):
    user: LoadedObject
    needed: str
    present: str

    def wording(self) -> Wording:
        user, needed, present = self
        return Wording(
            f"{user.name} needs musl {needed}, and this one is {present or 'older'}",
            fix=[f"or build {user.name} on a system as old as this one"],
            workarounds=[f"run it on a system with musl {needed} or later"],
        )


def absent_from_musl(unbound: UnboundSymbols) -> Iterator[Explained]:
    facts, user = knowledge("musl"), unbound.user
    added = {name: r for r, names in facts["added"]["by_release"].items() for name in names}
    symbols = list(unbound.unexplained)
    for symbol in symbols:
        cause: BuiltForGlibc | NotInMusl | NewerMusl
        elsewhere = (e for e in facts["left_out"]["kinds"] if re.fullmatch(e[0], symbol.name))
        if is_versioned_by_glibc(symbol):
            cause = BuiltForGlibc(user, is_whole=True)
        elif symbol.name in added:
            present = ".".join(map(str, unbound.context.process.system.release))
            cause = NewerMusl(user, max(added.get(s.name, "") for s in symbols), present)
        elif re.fullmatch(facts["glibc_headers"]["pattern"], symbol.name):
            cause = BuiltForGlibc(user, is_whole=False)
        elif entry := next(elsewhere, None):
            cause = NotInMusl(user, entry[1])
        else:
            continue
        # A library with no host may be on its way to a newer musl, or to one with add-ons.
        yield Explained(symbol, SymbolDiagnosis(cause, conclusive=isinstance(cause, BuiltForGlibc)))


class OnlyAsIfunc(NamedTuple):
    library: LoadedObject

    def wording(self) -> Wording:
        name = self.library.name
        return Wording(
            f"{name} defines symbols as IFUNC, which musl's loader does not support",
            [f"{name} is built for glibc"] * (built_for(self.library.file) is Libc.GLIBC),
            [f"build {name} for musl {WITHOUT_IFUNC}"],
        )


class OnlyOldVersion(NamedTuple):
    user: LoadedObject
    library: LoadedObject

    def wording(self) -> Wording:
        user, library = self.user.name, self.library.name
        return Wording(
            f"{library} keeps symbols that {user} needs only as old versions, which musl ignores",
            ["musl binds only to a name's default version, name@@VERSION"],
            [f"rebuild {user} against this {library}", "or give the symbol a default version"],
            [f"use the release of {library} that {user} was linked against"],
        )


def passed_over(unbound: UnboundSymbols) -> Iterator[Explained]:
    """The definition is there, in a form that musl does not take."""
    for symbol in list(unbound.unexplained):
        for member in unbound.in_scope:
            if found := member.file.find(symbol.name):
                cause: OnlyAsIfunc | OnlyOldVersion | BuiltForGlibc
                if found.type == STT_GNU_IFUNC:
                    cause = OnlyAsIfunc(member)
                elif member is unbound.user and built_for(member.file) is Libc.GLIBC:
                    cause = BuiltForGlibc(member, is_whole=True)
                elif not found.default_version:
                    cause = OnlyOldVersion(unbound.user, member)
                else:
                    continue
                yield Explained(symbol, SymbolDiagnosis(cause, member, conclusive=True))
                break
