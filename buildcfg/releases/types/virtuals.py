"""A client calls a virtual function by its slot, and lays out its own subclasses' slots alike."""

from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.binaries.dwarf import types as t
from buildcfg.binaries.dwarf.spelling import comparable, source_name, tidied
from buildcfg.releases.changes import Edit, Harm, How, Subject
from buildcfg.releases.conventions import STANDARD_BASES
from buildcfg.releases.interface.vtables import overridden
from buildcfg.report import Severity

_DESTRUCTOR = "~"


class VirtualTable(NamedTuple):
    own: dict[str, t.Method]  # by what an override shares with it
    inherited: dict[str, t.Method]  # through the primary base, whose slots come first
    primary: t.RecordType | None
    is_whole: bool  # every base is defined, and none brings a second table

    @property
    def all(self) -> dict[str, t.Method]:
        return self.inherited | self.own


@t.per_record
def table_of(record: t.RecordType) -> VirtualTable:
    own = {
        _DESTRUCTOR if m.name.startswith("~") else overridden(m.symbol) if m.symbol else m.name: m
        for m in record.body.methods
        if m.is_virtual
    }
    dynamic = [
        (member, base)
        for member, base in record.bases
        if member.bit_offset is None or table_of(base).all or not table_of(base).is_whole
    ]
    primary = next((base for member, base in dynamic if member.bit_offset == 0), None)
    above = table_of(primary) if primary else None
    is_whole = (
        record.size is not None and len(dynamic) == bool(above) and (not above or above.is_whole)
    )
    return VirtualTable(own, above.all if above else {}, primary, is_whole)


def method_title(record: t.RecordType, method: t.Method) -> str:
    return (
        source_name(method.symbol) if method.symbol else f"{tidied(record.name)}::{method.name}()"
    )


def counterparts(
    old: t.RecordType, new: t.RecordType
) -> Iterator[tuple[t.Method, t.Method | None]]:
    """One that was only renamed, or given other parameters, is known by its slot."""
    before, after = table_of(old), table_of(new)
    known, successors = before.all, after.all
    by_slot = {
        m.slot: m for key, m in successors.items() if key not in known and m.slot is not None
    }
    for key, method in before.own.items():
        yield (
            method,
            successors.get(key) or (None if method.slot is None else by_slot.get(method.slot)),
        )


def virtual_edits(old: t.RecordType, new: t.RecordType, harm_of_addition: Harm) -> Iterator[Edit]:
    before, after = table_of(old), table_of(new)
    base = Subject.of_type(before.primary.name) if before.primary else None
    is_shifted = len(before.inherited) != len(after.inherited)
    inherited_slots = {method.slot for method in before.inherited.values()}
    are_whole = before.is_whole and after.is_whole
    kept, has_moved = [], False
    for method, successor in counterparts(old, new):
        title, was = method_title(old, method), _slot(method)
        because = base if is_shifted or method.slot in inherited_slots else None
        if successor is None:
            if are_whole:
                yield Edit(How.VIRTUAL_REMOVED, Severity.ERROR, title, was, because=because)
            continue
        kept.append(successor)
        if successor.slot != method.slot:
            has_moved = True
            yield Edit(How.VIRTUAL_MOVED, Severity.ERROR, title, was, _slot(successor), because)
    if not before.all or not (are_whole or has_moved):
        return
    known = before.all.keys() | after.inherited.keys()
    for key, method in after.own.items():
        if key not in known and not any(method is each for each in kept):
            harm = None if has_moved else harm_of_addition
            yield Edit(How.VIRTUAL_ADDED, harm, method_title(new, method), after=_slot(method))


def _slot(method: t.Method) -> str:
    return "two slots" if method.slot is None else f"slot {method.slot}"


def lost_bases(old: t.RecordType, new: t.RecordType) -> Iterator[tuple[t.RecordType, bool]]:
    """Those by which a client could catch or cast it, each with whether the loss is certain."""
    ancestors = [base for _, base in new.bases]
    for ancestor in ancestors:
        ancestors += (base for _, base in ancestor.bases if base not in ancestors)
    names = {comparable(each.name) for each in ancestors}
    names.update(*(STANDARD_BASES.get(each.name, ()) for each in ancestors))
    is_certain = all(each.size is not None or each.name in STANDARD_BASES for each in ancestors)
    for member, base in old.bases:
        is_polymorphic = table_of(base).all or base.name in STANDARD_BASES
        if (
            member.access is t.Access.PUBLIC
            and is_polymorphic
            and comparable(base.name) not in names
        ):
            yield base, is_certain
