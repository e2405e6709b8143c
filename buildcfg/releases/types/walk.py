"""From each public function and variable to every type that it reaches, in both releases at once.

The walk is breadth first, so a type is reported with its shortest route. What is certainly public
comes first, and only then what may be private.
"""

import os
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable

from buildcfg.binaries.dwarf import types as t
from buildcfg.binaries.dwarf.info import Declared
from buildcfg.binaries.dwarf.spelling import source_name, spelt, tidied
from buildcfg.binaries.names import parse
from buildcfg.releases.changes import (
    AbiChange,
    AbiTopic,
    Changes,
    Doubt,
    Edit,
    How,
    Subject,
    TypeRoute,
    change_of,
    worst,
)
from buildcfg.releases.conventions import LENGTH, PLURAL
from buildcfg.releases.interface.audience import Audience
from buildcfg.releases.interface.exports import Exports
from buildcfg.releases.types.calls import CallComparison
from buildcfg.releases.types.comparison import TypeComparison
from buildcfg.releases.types.enums import enum_edits
from buildcfg.releases.types.layouts import LayoutJudge, RecordPair
from buildcfg.releases.types.members import match_members
from buildcfg.releases.types.ownership import harm_of_new_virtual
from buildcfg.releases.types.reach import Exposure, Giver, Hold, TypeReach
from buildcfg.releases.types.virtuals import (
    counterparts,
    lost_bases,
    method_title,
    table_of,
    virtual_edits,
)
from buildcfg.report import Severity

_Meeting = tuple[t.NamedType, t.NamedType, TypeReach]


class TypeWalk:
    def __init__(self, audience: Audience, new: Exports, changes: Changes) -> None:
        self._audience, self._new, self._changes = audience, new, changes
        self.comparison = TypeComparison(audience, new, changes, self._meet)
        self._certain: deque[_Meeting] = deque()
        self._doubtful: deque[_Meeting] = deque()
        self._seen: set[Hashable] = set()
        self._records: dict[tuple[t.RecordType, t.RecordType], RecordPair] = {}
        self._exposures: dict[t.RecordType, Exposure] = defaultdict(Exposure)
        self._with_virtuals: deque[RecordPair] = deque()
        self.met: dict[t.NamedType, Doubt | None] = {}

    def add_symbol(self, name: str, old: Declared, new: Declared, doubt: Doubt | None) -> None:
        before, after, title = t.bare(old.type), t.bare(new.type), source_name(name)
        if isinstance(before, t.FunctionType) and isinstance(after, t.FunctionType):
            self._add_call(
                name, title if parse(name).is_cxx else f"{title}()", before, after, doubt
            )
        elif not isinstance(before, t.FunctionType) and not isinstance(after, t.FunctionType):
            reach = TypeReach(TypeRoute(title), Giver.LIBRARY, Hold.VARIABLE, doubt)
            if not t.is_const(old.type):  # clients may set it, as with a hook
                self.comparison.compare(old.type, new.type, reach._replace(giver=Giver.CLIENT))
            if mismatch := self.comparison.compare(old.type, new.type, reach):
                edit = Edit(
                    How.RETYPED,
                    mismatch.harm,
                    "",
                    spelt(old.type),
                    spelt(new.type),
                    mismatch.because,
                )
                self._changes.add(
                    AbiChange(Subject(AbiTopic.VARIABLE, name), title, edits=[edit]), doubt
                )

    def add_type(
        self, old: t.AnyType, new: t.AnyType, route: TypeRoute, doubt: Doubt | None
    ) -> None:
        """One that no signature need name, and that clients may still meet."""
        self.comparison.compare(old, new, TypeReach(route, Giver.UNKNOWN, Hold.POINTER, doubt))

    def _add_call(
        self,
        symbol: str,
        title: str,
        old: t.FunctionType,
        new: t.FunctionType,
        doubt: Doubt | None,
        earlier: TypeRoute | None = None,
        client_calls: bool = True,
    ) -> None:
        reach = TypeReach(TypeRoute(title, earlier), Giver.CLIENT, Hold.VALUE, doubt)
        edits = CallComparison(self.comparison, old, new, reach, client_calls).edits()
        if headers := self._audience.headers:
            edits = [
                e
                for e in edits
                if e.how is not How.RESULT_RETYPED or not headers.gives_result(symbol, e.after)
            ]
        # A constructor has two symbols.
        subject = Subject(AbiTopic.FUNCTION, parse(symbol).text)
        self._changes.add(AbiChange(subject, title, earlier and reach.route, edits=edits), doubt)

    def _meet(self, old: t.NamedType, new: t.NamedType, reach: TypeReach) -> None:
        (self._doubtful if reach.doubt else self._certain).append((old, new, reach))

    def run(self) -> None:
        """Virtual functions wait until it is known whose objects have them."""
        while self._certain or self._with_virtuals or self._doubtful:
            if not self._certain and self._with_virtuals:
                self._visit_virtuals(self._with_virtuals.popleft())
                continue
            old, new, reach = (self._certain or self._doubtful).popleft()
            doubt = self.met.setdefault(old, reach.doubt)
            if isinstance(old, t.RecordType) and isinstance(new, t.RecordType):
                # A doubtful route can show that the library allocates it, but not that clients do.
                if (
                    doubt
                    or not reach.doubt
                    or (not reach.is_from_client and reach.hold is Hold.POINTER)
                ):
                    self._exposures[old].add(reach)
                    self._visit_record(old, new, reach)
            elif isinstance(old, t.EnumType) and isinstance(new, t.EnumType):
                self._visit_enum(old, new, reach)

    def _visit_enum(self, old: t.EnumType, new: t.EnumType, reach: TypeReach) -> None:
        if (old, new) not in self._seen:
            self._seen.add((old, new))
            change = change_of(old, reach.route)
            change.edits += enum_edits(old, new)
            self._introduce(change, old, reach)
            self._changes.add(change, reach.doubt)

    def _visit_record(self, old: t.RecordType, new: t.RecordType, reach: TypeReach) -> None:
        key = (old, new, reach.giver, reach.is_writable, reach.hold is Hold.POINTER)
        if key in self._seen:
            return
        self._seen.add(key)
        pair = self._records.get((old, new))
        if pair is None:
            pair = RecordPair(
                old, new, match_members(old, new), change_of(old, reach.route), reach.doubt
            )
            self._records[old, new] = pair
            self._introduce(pair.change, old, reach)
            if table_of(old).own:
                self._with_virtuals.append(pair)
        has_length = any(LENGTH.search(m.name) or m.name == "size" for m in old.body.members)
        for position, (member, successor) in enumerate(pair.matching.pairs):
            if self._audience.hides(old, member):
                continue
            if member.is_base and isinstance(base := t.bare(member.type), t.RecordType):
                # A factory for a subclass is one for its base too.
                self._exposures[base].is_returned |= self._exposures[old].is_returned
            inner = TypeReach(
                TypeRoute(_step(old, member), reach.route),
                Giver.CLIENT if reach.giver is Giver.THIS else reach.giver,
                Hold.MEMBER,
                reach.doubt,
                reach.is_writable,
                array_depth=int(has_length and PLURAL.search(member.name) is not None),
                holder=old,
                member=member,
            )
            mismatch = self.comparison.compare(member.type, successor.type, inner)
            known = pair.mismatches.get(position)
            if mismatch and (not known or worst((known.harm, mismatch.harm)) is not known.harm):
                pair.mismatches[position] = mismatch

    def _introduce(self, change: AbiChange, old: t.NamedType, reach: TypeReach) -> None:
        change.entry_points = self.comparison.entry_points.setdefault(old, {})
        if reach.typedef and reach.typedef.name != old.name:
            change.typedef = tidied(reach.typedef.name)

    def _visit_virtuals(self, pair: RecordPair) -> None:
        exposure = self._exposures[pair.old]
        # What the library takes and never makes, its clients implement.
        is_listener = exposure.is_accepted and not (exposure.is_returned or exposure.is_lent)
        for method, successor in counterparts(pair.old, pair.new):
            if successor and method.slot is not None:
                is_exported = method.symbol in self._audience.old.by_name
                self._add_call(
                    method.symbol or method.name,
                    method_title(pair.old, method),
                    method.signature(),
                    successor.signature(),
                    pair.doubt,
                    pair.change.route,
                    client_calls=is_exported or not is_listener,
                )

    def finish(self) -> set[Subject]:
        """Returns the classes whose whole vtable has been compared."""
        judged = set()
        for (old, new), pair in self._records.items():
            exposure, change = self._exposures[old], pair.change
            change.edits += LayoutJudge(pair, exposure, self._audience).edits()
            change.edits += self._class_edits(old, new, exposure)
            warnings = {edit.how for edit in change.edits if edit.harm is Severity.WARNING}
            change.doubts += [Doubt.WHO_ALLOCATES] * (How.RESIZED in warnings)
            change.doubts += [Doubt.WHO_DERIVES] * bool(
                {How.VIRTUAL_ADDED, How.TAIL_USED} & warnings
            )
            self._changes.add(change, pair.doubt)
            if table_of(old).is_whole and table_of(new).is_whole:
                judged.add(change.subject)
        return judged

    def _class_edits(
        self, old: t.RecordType, new: t.RecordType, exposure: Exposure
    ) -> Iterable[Edit]:
        if table_of(old).all or table_of(new).all:
            is_longer = table_of(new).own.keys() - table_of(old).all.keys()
            harm = harm_of_new_virtual(old, exposure, self._audience) if is_longer else None
            yield from virtual_edits(old, new, harm)
        for base, is_certain in lost_bases(old, new):
            # One that is nowhere any more was renamed, and its symbols tell whether that hurts.
            is_kept = self._new.debug and self._new.debug.type_named(base.path)
            if is_kept or self._audience.is_foreign(base):
                harm = Severity.ERROR if is_certain else Severity.WARNING
                yield Edit(How.BASE_REMOVED, harm, tidied(base.name))

    def public_files(self) -> set[str]:
        return {os.path.basename(each.file) for each, doubt in self.met.items() if not doubt}


def _step(record: t.RecordType, member: t.DataMember) -> str:
    if member.is_base:
        return f"its base {tidied(member.name)}"
    return f"{tidied(record.name)}::{member.name}" if record.name else member.name
