"""A library for glibc, and those that it brings, fail on musl in many ways for that one cause."""

from typing import NamedTuple

from buildcfg.inspector.checks.causes.musl_symbols import BuiltForGlibc
from buildcfg.inspector.checks.causes.other_libc import NeedsGlibc
from buildcfg.inspector.checks.causes.refused_file import UnknownRelocation
from buildcfg.inspector.checks.causes.undefined import AlsoAffects, UndefinedSymbols
from buildcfg.inspector.loader import LoadedObject
from buildcfg.inspector.loader.libc import Libc, built_for
from buildcfg.report import Fault, Severity


class _GlibcSymptom(NamedTuple):
    fault: Fault
    member: LoadedObject


def merge_glibc_builds(faults: list[Fault]) -> list[Fault]:
    groups: dict[tuple[LoadedObject, Severity], list[_GlibcSymptom]] = {}
    others = []
    for fault in faults:
        if member := _built_for_glibc(fault):
            key = (_outermost(member) or member, fault.severity)
            groups.setdefault(key, []).append(_GlibcSymptom(fault, member))
        else:
            others.append(fault)
    return [*map(_merged, groups.values()), *others]


def _outermost(member: LoadedObject) -> LoadedObject | None:
    return next((link for link in member.chain() if built_for(link.file) is Libc.GLIBC), None)


def _built_for_glibc(fault: Fault) -> LoadedObject | None:
    cause = fault.cause
    if isinstance(cause, UndefinedSymbols) and isinstance(cause.diagnosis.cause, BuiltForGlibc):
        return cause.user
    if isinstance(cause, UnknownRelocation) and _outermost(cause.member):
        return cause.member
    return cause.user if isinstance(cause, NeedsGlibc) else None


def _merged(signs: list[_GlibcSymptom]) -> Fault:
    """The first of those that name a symbol or a library speaks for all."""
    first, *rest = sorted(signs, key=lambda sign: isinstance(sign.fault.cause, UnknownRelocation))
    merged = first.fault._replace(
        objects=tuple(dict.fromkeys(p for sign in (first, *rest) for p in sign.fault.objects)),
        symbols=tuple(dict.fromkeys(s for sign in (first, *rest) for s in sign.fault.symbols)),
    )
    users = [sign.member for sign in rest if sign.member is not first.member]
    return merged.with_remark(AlsoAffects(users)) if users else merged
