"""A type as the scalars that it is made of, whatever structs and arrays group them."""

from typing import NamedTuple

from buildcfg.binaries.dwarf.types import (
    AnyType,
    ArrayType,
    BareType,
    DataMember,
    RecordType,
    bare,
    size_of,
)

_MOST_STEPS = 4096


class Leaf(NamedTuple):
    name: str
    type: BareType
    bit_offset: int
    bits: int
    is_bit_field: bool


def bits_of(member: DataMember) -> int | None:
    size = size_of(member.type)
    return member.bit_size if member.bit_size is not None else size and 8 * size


def leaves_of(
    type_: AnyType, bit_offset: int = 0, bit_size: int | None = None
) -> list[Leaf] | None:
    """None if a part is only declared or is a virtual base, or if there are thousands."""
    found = []
    pending = [("", bare(type_), bit_offset, bit_size)]
    for name, part, at, width in pending:
        size = size_of(part)
        if size is None or len(pending) > _MOST_STEPS:
            return None
        if isinstance(part, RecordType):
            for member in part.body.members:
                if member.bit_offset is None:
                    return None
                pending.append(
                    (member.name, bare(member.type), at + member.bit_offset, member.bit_size)
                )
        elif isinstance(part, ArrayType) and not part.is_vector:
            count = min(part.count or 0, _MOST_STEPS)
            step = 8 * (size_of(part.element) or 0)
            pending += ((name, bare(part.element), at + step * n, None) for n in range(count))
        else:
            found.append(
                Leaf(name, part, at, 8 * size if width is None else width, width is not None)
            )
    return found
