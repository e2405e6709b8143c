"""What changed between two releases, as data, and the step that leaves one change per cause."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from buildcfg.binaries.dwarf.spelling import comparable, tidied
from buildcfg.binaries.dwarf.types import EnumType, NamedType
from buildcfg.binaries.names.differences import Difference
from buildcfg.report import Severity
from buildcfg.report.findings import gravest_first

Harm = Severity | None  # None: harmless by itself


def worst(harms: Iterable[Harm]) -> Harm:
    return min(filter(None, harms), key=gravest_first, default=None)


def capped(harm: Harm, ceiling: Severity) -> Harm:
    return ceiling if harm and harm.reaches(ceiling) else harm


def in_bytes(size: int | None) -> str:
    return f"{size:,} byte{'s' * (size != 1)}"


class AbiTopic(Enum):
    LIBRARY = auto()
    VERSION = auto()
    SYMBOLS = auto()  # names that are gone for one reason
    FUNCTION = auto()
    VARIABLE = auto()
    TYPE = auto()
    TYPEDEF = auto()


class Subject(NamedTuple):
    """What one finding is about."""

    topic: AbiTopic
    key: str
    spelling: Difference | None = None  # the one way in which many names changed

    @staticmethod
    def of_type(name: str) -> Subject:
        return Subject(AbiTopic.TYPE, comparable(name))


class How(Enum):
    """The ways to change. Of two that a subject shows, the earlier better explains the other."""

    LIBRARY_GONE = auto()
    OTHER_MACHINE = auto()
    NEW_SONAME = auto()
    NEW_DEPENDENCY = auto()
    VERSION_GONE = auto()
    VERSIONS_DROPPED = auto()
    RESPELT = auto()
    OTHER_VERSION = auto()
    REDECLARED = auto()
    HIDDEN = auto()
    MOVED_AWAY = auto()
    OTHER_KIND = auto()
    BOUND_LOCALLY = auto()
    READ_ONLY = auto()

    REDEFINED = auto()
    BECAME_POLYMORPHIC = auto()
    BASE_ADDED = auto()
    BASE_REMOVED = auto()
    BASE_VIRTUAL = auto()
    MEMBER_ADDED = auto()
    MEMBER_REMOVED = auto()
    MEMBER_RETYPED = auto()
    MEMBER_RETIRED = auto()
    PADDING_USED = auto()
    TAIL_USED = auto()
    REORDERED = auto()
    REALIGNED = auto()
    REPACKED = auto()
    MEMBER_MOVED = auto()
    PASSING = auto()
    OTHER_REGISTERS = auto()

    VIRTUAL_ADDED = auto()
    VIRTUAL_REMOVED = auto()
    VIRTUAL_MOVED = auto()
    VTABLE_RESIZED = auto()

    ENUMERATOR_ADDED = auto()
    ENUMERATOR_REMOVED = auto()
    RENUMBERED = auto()
    COUNT_GREW = auto()
    ENUM_RESIZED = auto()

    THIS = auto()
    CONVENTION = auto()
    PARAMETER_ADDED = auto()
    PARAMETER_REMOVED = auto()
    PARAMETER_RETYPED = auto()
    RESULT_RETYPED = auto()
    PARAMETER_MOVED = auto()
    PASSED = auto()
    RESIZED = auto()
    RETYPED = auto()
    REMOVED = auto()
    INSTANCE_GONE = auto()
    UNDECLARED_GONE = auto()


class Edit(NamedTuple):
    how: How
    harm: Harm
    part: str = ""  # the member, parameter or symbol, as the source names it
    before: str = ""
    after: str = ""
    because: Subject | None = None  # the change of which this is only an effect
    symbol: str = ""


class TypeRoute(NamedTuple):
    """From a public function or variable to a type."""

    step: str
    earlier: TypeRoute | None = None

    def steps(self) -> list[str]:
        steps = []
        route: TypeRoute | None = self
        while route:
            steps.append(route.step)
            route = route.earlier
        return steps[::-1]


class Doubt(Enum):
    """Why a change that would break some client is not an error."""

    PRIVATE_HEADER = auto()
    PRIVATE_MEMBER = auto()
    PRIVATE_CLASS = auto()
    NOT_DECLARED = auto()
    NEWER_HEADERS = auto()
    INLINE = auto()
    EXTERN_TEMPLATE = auto()
    UNREACHED = auto()
    WEAK_REFERENCE = auto()
    PYTHON_MODULE = auto()
    NO_DEBUG_INFO = auto()
    DEPENDENCY_ABSENT = auto()
    WHO_ALLOCATES = auto()
    WHO_DERIVES = auto()


@dataclass
class AbiChange:
    subject: Subject
    title: str  # the subject as the source names it
    route: TypeRoute | None = None
    place: str = ""  # file and line
    typedef: str = ""
    entry_points: dict[str, None] = field(default_factory=dict)  # of other routes too
    edits: list[Edit] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    effects: list[tuple[AbiChange, Edit]] = field(default_factory=list)

    @property
    def own_edits(self) -> list[Edit]:
        own = (edit for edit in dict.fromkeys(self.edits) if edit.because is None)
        return sorted(own, key=lambda edit: edit.how.value)

    @property
    def harm(self) -> Harm:
        return worst(edit.harm for edit in (*self.own_edits, *(edit for _, edit in self.effects)))


def change_of(type_: NamedType, route: TypeRoute) -> AbiChange:
    """With no edits yet."""
    place = f"{os.path.basename(type_.file)}:{type_.line}" if type_.file else ""
    if type_.name:
        return AbiChange(
            Subject.of_type(type_.name), f"{type_.keyword} {tidied(type_.name)}", route, place
        )
    first = next(iter(type_.values), "") if isinstance(type_, EnumType) else ""
    title = f"the unnamed {type_.keyword} of {first or route.step}"
    return AbiChange(Subject(AbiTopic.TYPE, place or title), title, route, place)


class Changes:
    """Those of one library."""

    def __init__(self) -> None:
        self._by_subject: dict[Subject, AbiChange] = {}

    def add(self, change: AbiChange, doubt: Doubt | None = None) -> None:
        if not change.edits:
            return
        if doubt:
            change.doubts.append(doubt)
            change.edits = [e._replace(harm=capped(e.harm, Severity.WARNING)) for e in change.edits]
        known = self._by_subject.setdefault(change.subject, change)
        if known is not change:
            known.edits += change.edits
            known.doubts += change.doubts

    def ways(self, subject: Subject) -> set[How]:
        change = self._by_subject.get(subject)
        return {edit.how for edit in change.edits} if change else set()

    def cause_of(self, subject: Subject) -> Subject | None:
        change = self._by_subject.get(subject)
        return next((edit.because for edit in change.edits), None) if change else None

    def by_cause(self) -> list[AbiChange]:
        """Each effect joins the change behind it. What harms nobody is left out."""
        changes = self._by_subject.values()
        for change in changes:
            change.edits = [self._checked(edit, change) for edit in dict.fromkeys(change.edits)]
        for change in changes:
            for edit in change.edits:
                for cause in self._causes(edit.because) if edit.because else ():
                    cause.effects.append((change, edit))
        return [change for change in changes if change.harm]

    def _checked(self, edit: Edit, change: AbiChange) -> Edit:
        """An edit whose supposed cause was not found must stand by itself."""
        if edit.because and edit.because != change.subject and any(self._causes(edit.because)):
            return edit
        return edit._replace(because=None)

    def _causes(self, subject: Subject) -> Iterator[AbiChange]:
        pending, seen = [subject], {subject}
        for current in pending:
            change = self._by_subject.get(current)
            causes = [edit.because for edit in change.edits] if change else []
            if change and None in causes:
                yield change
                continue
            pending += (cause for cause in dict.fromkeys(causes) if cause and cause not in seen)
            seen.update(pending)
