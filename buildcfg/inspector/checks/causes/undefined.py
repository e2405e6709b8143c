"""Asks each explainer why a file's symbols do not bind, and makes a fault for each answer."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from buildcfg.binaries.elf import Symbol
from buildcfg.binaries.names import parse, readable
from buildcfg.inspector.checks.causes import (
    musl_symbols,
    near_miss,
    never_defined,
    out_of_reach,
    python_api,
)
from buildcfg.inspector.checks.causes.unbound import Explained, SymbolDiagnosis, UnboundSymbols
from buildcfg.inspector.checks.common.copies import Shadowing, find_shadowing
from buildcfg.inspector.checks.common.evidence import build_of, paths_of, route_to
from buildcfg.inspector.checks.common.interposition import is_runtime
from buildcfg.inspector.loader import LoadedObject
from buildcfg.inspector.loader.elf_rules import Messages
from buildcfg.inspector.loader.libc import Libc
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import count, listing

# The most specific first. Each sees only what those before it left unexplained.
_EXPLAINERS: tuple[Callable[[UnboundSymbols], Iterable[Explained]], ...] = (
    python_api.other_python,
    never_defined.sanitizer_runtime,
    out_of_reach.local_scope,
    near_miss.other_build_settings,
    out_of_reach.shadowed_copy,
    never_defined.other_mpi,
    out_of_reach.other_version,
    out_of_reach.not_exported,
    never_defined.no_rtti,
    near_miss.changed_declaration,
    out_of_reach.not_linked,
    near_miss.other_namespace,
    never_defined.no_key_function,
    near_miss.same_name_other_linkage,
    never_defined.missing_member,
    never_defined.unknown,
)

_FIRST_ON_MUSL = (musl_symbols.passed_over, musl_symbols.absent_from_musl)

_OTHER_RELEASE = (
    near_miss.BuildsDiffer,
    never_defined.MissingMember,
    never_defined.NoKeyFunction,
    out_of_reach.WrongCopy,
)


class Stops(Enum):
    """When the symbols stop the program."""

    AT_LOAD = auto()
    AT_FIRST_CALL = auto()
    UNLESS_HOST_SUPPLIES = auto()
    UNLESS_PACKAGE_PRELOADS = auto()


_EFFECTS = {
    Stops.AT_LOAD: "the loader stops with",
    Stops.UNLESS_HOST_SUPPLIES: (
        "unless the program that loads it supplies them, the loader stops with"
    ),
    Stops.UNLESS_PACKAGE_PRELOADS: (
        "unless a package loads it globally first, the loader stops with"
    ),
}


class UndefinedSymbols(NamedTuple):
    user: LoadedObject
    diagnosis: SymbolDiagnosis
    explained: list[Explained]
    shadowing: Shadowing | None  # of the culprit
    stops: Stops
    messages: Messages

    @property
    def members(self) -> list[LoadedObject]:
        return list(dict.fromkeys(filter(None, (self.user, self.diagnosis.culprit))))

    def wording(self) -> Wording:
        summary, reasons, fix, workarounds = self.diagnosis.cause.wording()
        (first, _, nearest), *rest = self.explained
        version = f", version {first.version}" if first.version else ""
        evidence = [f"wanted: {readable(first.name)}{version} by {self.user.name}"]
        if nearest:
            evidence.append(f"found: {nearest.describe()}")
        if rest:
            others = listing((_brief(explained.symbol) for explained in rest), most=8)
            evidence.append(f"also: {count(len(rest), 'symbol')} likewise: {others}")
        evidence += map(route_to, self.members)
        evidence += [line for member in self.members for line in build_of(member)]
        evidence += reasons
        if self.shadowing:
            evidence += self.shadowing.evidence()
            workarounds = [*self.shadowing.cures(), *workarounds]
        said = self.messages.undefined_symbol.format(
            name=first.name, version=version, user=self.user.name
        )
        if self.stops is Stops.AT_FIRST_CALL:
            evidence.append(f"effect: {self.messages.at_first_call.format(message=said)}")
        else:
            evidence.append(f"effect: {_EFFECTS[self.stops]} {said}")
        return Wording(summary, evidence, fix, workarounds)


def _brief(symbol: Symbol) -> str:
    name = parse(symbol.name)
    return readable(symbol.name) if name.special else "::".join(name.bare_path)


def undefined_symbols(unbound: UnboundSymbols, fatal: set[Symbol]) -> Iterator[Fault]:
    """`fatal` has those that the loader needs at once, and not at their first call."""
    for group in _by_cause(unbound, _by_diagnosis(unbound)):
        yield _fault(unbound, group, any(explained.symbol in fatal for explained in group))


def _by_diagnosis(unbound: UnboundSymbols) -> Iterable[list[Explained]]:
    groups: dict[tuple[type, SymbolDiagnosis], list[Explained]] = {}
    first = _FIRST_ON_MUSL if unbound.context.process.libc is Libc.MUSL else ()
    for explain in (*first, *_EXPLAINERS):
        for explained in explain(unbound) if unbound.unexplained else ():
            del unbound.unexplained[explained.symbol]
            # Named tuples of different types compare equal when their fields do.
            key = (type(explained.diagnosis.cause), explained.diagnosis)
            groups.setdefault(key, []).append(explained)
    return groups.values()


def _by_cause(unbound: UnboundSymbols, groups: Iterable[list[Explained]]) -> list[list[Explained]]:
    """Another release of a product differs in many ways, and the first is the clearest."""
    merged: list[list[Explained]] = []
    for group in groups:
        diagnosis = group[0].diagnosis
        earlier = next(
            (g for g in merged if _also_causes(unbound, g[0].diagnosis, diagnosis)), None
        )
        if earlier:
            earlier += group
        else:
            merged.append(group)
    return merged


def _also_causes(unbound: UnboundSymbols, first: SymbolDiagnosis, second: SymbolDiagnosis) -> bool:
    if not (first.culprit and isinstance(first.cause, _OTHER_RELEASE)) or second.conclusive:
        return False
    if first.code != second.code:
        return False  # its cure is a compiler's flag, which would leave the others
    if second.culprit is None:
        # A host may well supply those.
        return not unbound.load.hostless and not second.other_paths
    same_product = second.culprit.origin == first.culprit.origin and not first.culprit.from_system
    return isinstance(second.cause, _OTHER_RELEASE) and (
        second.culprit is first.culprit or (same_product and unbound.user is not second.culprit)
    )


def _fault(unbound: UnboundSymbols, group: list[Explained], at_once: bool) -> Fault:
    first, diagnosis, _ = group[0]
    user, culprit = unbound.user, diagnosis.culprit
    shadowing = None
    if culprit and culprit.needed_by and culprit is not user and not diagnosis.other_paths:
        shadowing = find_shadowing(unbound.context, user, culprit, lambda f: f.exports(first))
    severity, stops = _judge(unbound, diagnosis, at_once)
    messages = unbound.context.process.rules.messages
    cause = UndefinedSymbols(user, diagnosis, group, shadowing, stops, messages)
    return Fault(
        diagnosis.code,
        severity,
        cause,
        objects=(*(member.path for member in cause.members), *diagnosis.other_paths),
        symbols=tuple(dict.fromkeys(explained.symbol.name for explained in group)),
        subject=(type(diagnosis.cause), diagnosis.subject),
        suspects=() if culprit else paths_of(*(m for m in user.dependencies if not is_runtime(m))),
    )


def _judge(
    unbound: UnboundSymbols, diagnosis: SymbolDiagnosis, at_once: bool
) -> tuple[Severity, Stops]:
    if not at_once:
        return Severity.WARNING, Stops.AT_FIRST_CALL
    if unbound.load.hostless and not diagnosis.conclusive:
        # Plugins usually take symbols from their host, but Python supplies only its own API.
        is_usual = diagnosis.host_may_cure and not unbound.context.is_bare_extension
        return Severity.NOTE if is_usual else Severity.WARNING, Stops.UNLESS_HOST_SUPPLIES
    # A package can preload only what is installed.
    is_installed = diagnosis.other_paths or isinstance(diagnosis.cause, out_of_reach.InLocalScope)
    if unbound.context.may_have_unseen_loads and diagnosis.host_may_cure and is_installed:
        return Severity.WARNING, Stops.UNLESS_PACKAGE_PRELOADS
    return Severity.ERROR, Stops.AT_LOAD


class AlsoAffects(NamedTuple):
    users: list[LoadedObject]

    def amend(self, wording: Wording) -> Wording:
        return wording.with_evidence(f"also affects: {listing(user.name for user in self.users)}")


def one_per_culprit(faults: Iterable[Fault]) -> Iterator[Fault]:
    """Several files of one load may miss their symbols for the same reason."""
    groups: dict[Hashable, list[tuple[Fault, LoadedObject]]] = {}
    for fault in faults:
        assert isinstance(fault.cause, UndefinedSymbols)
        user, diagnosis, *_ = fault.cause
        culprit = diagnosis.culprit or diagnosis.other_paths or user
        groups.setdefault((fault.severity, fault.subject, culprit), []).append((fault, user))
    for (first, _), *rest in groups.values():
        if not rest:
            yield first
            continue
        users = [user for _, user in rest]
        symbols = (*first.symbols, *(name for fault, _ in rest for name in fault.symbols))
        yield first._replace(
            objects=tuple(dict.fromkeys((*first.objects, *paths_of(*users)))),
            symbols=tuple(dict.fromkeys(symbols)),
        ).with_remark(AlsoAffects(users))
