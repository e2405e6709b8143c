"""The layouts of the records that cross between two files, as plain values that can be stored."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from buildcfg.binaries.dwarf import types as t
from buildcfg.binaries.dwarf.info import DebugInfo, reading
from buildcfg.binaries.elf import Symbol

_STANDARD_NAMESPACES = ("std", "__gnu_cxx", "__gnu_debug", "__cxxabiv1")


class TypeLayout(NamedTuple):
    size: int
    members: tuple[tuple[str, int], ...]  # name and offset; bit fields show only in the size
    virtual_slots: tuple[tuple[str, int], ...]


def shared_layouts(
    user: DebugInfo, provider: DebugInfo, symbols: Iterable[Symbol]
) -> Iterator[tuple[str, TypeLayout, TypeLayout]]:
    """Of what the provider's symbols take, return or point to, and what that holds by value."""
    with reading(f"{user.path} or {provider.path}"):
        declared = filter(None, map(provider.declaration_of, symbols))
        pending = list(dict.fromkeys(r for each in declared for r in _in_signature(each.type)))
        seen = set(pending)
        for theirs in pending:
            # A type that the user only points to has no layout there, and so no disagreement.
            ours = user.type_named(theirs.path)
            if isinstance(ours, t.RecordType) and theirs.size is not None:
                yield theirs.name, _layout(ours), _layout(theirs)
                held = _records(t.element_of(member.type) for member in theirs.body.members)
                pending += (record for record in dict.fromkeys(held) if record not in seen)
                seen.update(pending[len(seen) :])


def _records(types: Iterable[t.BareType]) -> Iterator[t.RecordType]:
    """An unnamed namespace's types never cross, whatever they are called."""
    records = (each for each in types if isinstance(each, t.RecordType))
    return (r for r in records if all(r.path) and r.path[0] not in _STANDARD_NAMESPACES)


def _in_signature(type_: t.AnyType) -> Iterator[t.RecordType]:
    function = t.bare(type_)
    values = [type_]
    if isinstance(function, t.FunctionType):
        values = [function.result, *(parameter.type for parameter in function.parameters)]
    return _records(map(_pointed_to, values))


def _pointed_to(type_: t.AnyType) -> t.BareType:
    held = t.element_of(type_)
    return _pointed_to(held.target) if isinstance(held, t.PointerType) else held


def _layout(record: t.RecordType) -> TypeLayout:
    members = tuple(
        (member.name, (member.bit_offset or 0) // 8)
        for member in record.body.members
        if not (member.is_base or member.is_vtable_pointer or member.bit_size)
    )
    slots = tuple((m.symbol or m.name, m.slot) for m in record.body.methods if m.slot is not None)
    return TypeLayout(record.size or 0, members, slots)
