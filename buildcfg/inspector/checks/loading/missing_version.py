"""A library is older than the one that its user was linked against."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from buildcfg.binaries.elf import Use
from buildcfg.binaries.names.releases import release_of, split_version
from buildcfg.inspector.checks import Check, Context, Stage
from buildcfg.inspector.checks.common.copies import Disguise, Shadowing, disguise_of, find_shadowing
from buildcfg.inspector.checks.common.evidence import build_of, route_to
from buildcfg.inspector.checks.common.grammar import with_verb
from buildcfg.inspector.checks.common.versions import for_symbols, symbols_needing, with_release
from buildcfg.inspector.loader import Load, LoadedObject, MissingVersion
from buildcfg.inspector.loader.glibc_releases import GlibcChange
from buildcfg.inspector.loader.rules import GLIBC
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import listing

_VERSIONS_SHOWN = 5


class TooOld(NamedTuple):
    provider: LoadedObject
    lacks: list[tuple[MissingVersion, list[str]]]  # the newest first, each with its symbols
    shadowing: Shadowing | None
    disguise: Disguise | None

    def wording(self) -> Wording:
        provider, lacks, shadowing, disguise = self
        (user, _, version), _ = lacks[0]
        evidence = [
            f"wanted: {lack.version.name} by {lack.user.name}{for_symbols(symbols)}"
            for lack, symbols in lacks[:_VERSIONS_SHOWN]
        ]
        if len(lacks) > _VERSIONS_SHOWN:
            evidence.append(f"and {len(lacks) - _VERSIONS_SHOWN} more")
        evidence.append(self._found(version.name))
        evidence += [route_to(user), route_to(provider), *build_of(user)]
        release = release_of(version.name)
        if shadowing:
            evidence += shadowing.evidence()
            fix = shadowing.cures()
        elif disguise:
            evidence.append(disguise.evidence())
            fix = [disguise.cure(None)]
        elif _is_glibc(version.name):
            fix = [f"run it on a system with {release} or later; glibc cannot be swapped"]
        else:
            fix = [f"use a {provider.name} that has {with_release(version.name)}"]
        names = [lack.user.name for lack, _ in lacks]
        users, need = listing(names), with_verb(names, "needs")
        return Wording(
            f"{need} {with_release(version.name)}, which this {provider.name} lacks",
            [*evidence, f"effect: version `{version.name}' not found (required by {user.name})"],
            [f"or rebuild {users} against this {provider.name}, or one as old"],
            fix,
        )

    def _found(self, wanted: str) -> str:
        path, defined = self.provider.path, self.provider.file.defined_versions
        in_series = [name for name in defined if split_version(name)[0] == split_version(wanted)[0]]
        in_series.sort()  # GLIBC_ABI_DT_RELR ties with its release, and a set has no fixed order
        if newest := max(in_series, key=split_version, default=None):
            return f"found: {path} goes up to {with_release(newest)}"
        return f"found: {path} has {listing(sorted(defined))}"


class Reaction(Enum):
    """What the loader does about a library with no versions."""

    COMPLAINS = auto()
    MAY_STOP = auto()
    STOPS = auto()


class Unversioned(NamedTuple):
    provider: LoadedObject
    lacks: list[MissingVersion]
    reaction: Reaction

    def wording(self) -> Wording:
        provider, lacks, reaction = self
        effect = {
            Reaction.COMPLAINS: 'prints "no version information available" and goes on',
            Reaction.MAY_STOP: "may stop with an assertion in check_match",
            Reaction.STOPS: "stops with an assertion in check_match",
        }[reaction]
        need = with_verb((lack.user.name for lack in lacks), "needs")
        wanted = listing(lack.version.name for lack in lacks)
        return Wording(
            f"{need} {wanted}, and {provider.name} has no versions",
            [route_to(provider), f"effect: the loader {effect}"],
            [f"use the build of {provider.name} that {lacks[0].user.name} was linked against"],
        )


def find(context: Context, load: Load) -> Iterator[Fault]:
    target = context.surroundings.target
    for provider, lacks in _by_provider(load.missing_versions).items():
        # This machine's copy is not the target's. The check of the target judges a wheel's needs.
        in_wheel = all(context.surroundings.wheel_of(lack.user.path) for lack in lacks)
        if not (
            target and provider.from_system and (in_wheel or target.has_library(provider.name))
        ):
            yield _too_old(context, provider, lacks)
    for provider, lacks in _by_provider(load.unversioned).items():
        reaction = _reaction(context, load, provider, lacks)
        severity = Severity.ERROR if reaction is Reaction.STOPS else Severity.WARNING
        cause = Unversioned(provider, lacks, reaction)
        yield Fault("missing-version", severity, cause, _paths(provider, lacks))


def _by_provider(lacks: list[MissingVersion]) -> dict[LoadedObject, list[MissingVersion]]:
    groups: dict[LoadedObject, list[MissingVersion]] = {}
    for lack in sorted(lacks, key=lambda lack: split_version(lack.version.name)[1], reverse=True):
        groups.setdefault(lack.provider, []).append(lack)
    return groups


def _paths(provider: LoadedObject, lacks: list[MissingVersion]) -> tuple[str, ...]:
    return (*dict.fromkeys(lack.user.path for lack in lacks), provider.path)


def _is_glibc(version: str) -> bool:
    return split_version(version)[0] == "GLIBC"


def _too_old(context: Context, provider: LoadedObject, lacks: list[MissingVersion]) -> Fault:
    wanted = {lack.version.name for lack in lacks}
    shadowing = None
    # The rest of glibc can be shadowed like any library. libc itself goes with its loader.
    is_strange = not provider.from_system and provider.file.soname != "libc.so.6"
    if is_strange or not _is_glibc(lacks[0].version.name):
        shadowing = find_shadowing(
            context, lacks[0].user, provider, lambda file: wanted <= file.defined_versions
        )
    needs = [(lack, symbols_needing(lack.user.file, lack.version)) for lack in lacks]
    return Fault(
        "missing-version",
        Severity.ERROR,
        TooOld(provider, needs, shadowing, disguise_of(context, lacks[0].user, provider)),
        _paths(provider, lacks),
        symbols=tuple(dict.fromkeys(name for _, names in needs for name in names)),
        keys=tuple(sorted(wanted)),
        explains=("undefined-symbol",),
    )


def _reaction(
    context: Context, load: Load, provider: LoadedObject, lacks: list[MissingVersion]
) -> Reaction:
    if provider.file.versions or not load.bound:
        return Reaction.COMPLAINS
    asserts = not context.process.system.has(GlibcChange.ACCEPTS_LOST_VERSIONS)
    return Reaction.STOPS if asserts and _binds_at_once(load, lacks) else Reaction.MAY_STOP


def _binds_at_once(load: Load, lacks: list[MissingVersion]) -> bool:
    for user, provider, version in lacks:
        uses = Use.ANY & ~Use.CALL if load.lazy and not user.file.binds_now else Use.ANY
        bindings = user.scope.bind(user, uses=uses)
        if any(b.provider is provider and b.wanted.version == version.name for b in bindings):
            return True
    return False


CHECK = Check(find, ("missing-version",), Stage.LOADING, GLIBC, rank=20)
