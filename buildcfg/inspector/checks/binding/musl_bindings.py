"""References that musl binds, to something else than their file was built to call."""

from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.elf import Lookup, Symbol
from buildcfg.binaries.names import readable
from buildcfg.inspector.checks import Check, Context, Stage
from buildcfg.inspector.checks.causes.other_libc import cures_for_glibc_build, is_versioned_by_glibc
from buildcfg.inspector.checks.common.evidence import paths_of, route_to
from buildcfg.inspector.checks.common.grammar import with_verb
from buildcfg.inspector.checks.common.interposition import is_runtime
from buildcfg.inspector.loader import Load, LoadedObject
from buildcfg.inspector.loader.rules import MUSL
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import listing


class VersionIgnored(NamedTuple):
    user: LoadedObject
    provider: LoadedObject
    pairs: list[tuple[Symbol, Symbol]]  # what is wanted, and what it gets

    def wording(self) -> Wording:
        user, provider = self.user.name, self.provider.name
        wanted, got = (
            listing(f"{readable(symbol.name)}@{symbol.version}" for symbol in side)
            for side in zip(*self.pairs, strict=True)
        )
        return Wording(
            f"{user} needs an old version of a symbol in {provider}, and musl gives it the default",
            [f"wanted: {wanted}", f"got: {got}", route_to(self.user), route_to(self.provider)],
            [f"or rebuild {user} against this {provider}"],
            [f"use the release of {provider} that {user} was linked against"],
        )


class OtherMeaning(NamedTuple):
    user: LoadedObject
    differences: dict[str, str]

    def wording(self) -> Wording:
        have = with_verb(self.differences, "has")
        return Wording(
            f"{self.user.name} is built for glibc, and musl's {have} another interface",
            [*(f"{name}: {how}" for name, how in self.differences.items()), route_to(self.user)],
            *cures_for_glibc_build(self.user),
        )


def find(context: Context, load: Load) -> Iterator[Fault]:
    known = knowledge("musl")["other_interface"]["by_name"]
    for user in load.objects:
        if not user.file.version_needs or is_runtime(user):
            continue
        ignored: dict[LoadedObject, dict[Symbol, Symbol]] = {}
        differences = {}
        for binding in user.scope.bind(user, Lookup.FOREIGN):
            wanted, found = binding.wanted, binding.definition
            if found is None or wanted.version in (None, found.symbol.version):
                continue
            if found.object.is_loader:
                if wanted.name in known and is_versioned_by_glibc(wanted):
                    differences[wanted.name] = known[wanted.name]
            elif _keeps_other_code(found.object, wanted, found.symbol):
                ignored.setdefault(found.object, {})[wanted] = found.symbol
        for provider, pairs in ignored.items():
            cause = VersionIgnored(user, provider, list(pairs.items()))
            names = tuple(symbol.name for symbol in pairs)
            yield Fault("missing-version", Severity.WARNING, cause, paths_of(user, provider), names)
        if differences:
            other, names = OtherMeaning(user, differences), tuple(differences)
            yield Fault("header-library-mismatch", Severity.WARNING, other, (user.path,), names)


def _keeps_other_code(provider: LoadedObject, wanted: Symbol, got: Symbol) -> bool:
    """Many an old version is only a second name for the default."""
    versions = provider.file.symbols.named(wanted.name)
    return any(each.version == wanted.version and each.value != got.value for each in versions)


CHECK = Check(find, ("missing-version", "header-library-mismatch"), Stage.BINDING, MUSL, rank=15)
