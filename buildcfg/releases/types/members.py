"""Which member of the new record is which of the old. Names and grouping may both have changed."""

from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.binaries.dwarf.spelling import comparable
from buildcfg.binaries.dwarf.types import (
    AnyType,
    DataMember,
    RecordType,
    ScalarType,
    bare,
    flattened,
    members_inside,
)
from buildcfg.binaries.names.abi_markers import without_abi
from buildcfg.releases.conventions import RESERVED
from buildcfg.releases.types.leaves import Leaf, bits_of, leaves_of

_MOST_NESTING = 64


class Matching(NamedTuple):
    pairs: list[tuple[DataMember, DataMember]]
    added: list[DataMember]
    removed: list[DataMember]
    reserved: list[DataMember]  # old ones that have given up some of their room
    added_bases: list[DataMember]  # these two are also taken apart into the lists above
    removed_bases: list[DataMember]


def match_members(old: RecordType, new: RecordType) -> Matching:
    before, after = list(flattened(old.body.members)), list(flattened(new.body.members))
    added_bases: list[DataMember] = []
    removed_bases: list[DataMember] = []
    for _ in range(_MOST_NESTING):
        opened = (
            _open_bases(before, after, removed_bases),
            _open_bases(after, before, added_bases),
        )
        if opened == (before, after):
            break
        before, after = opened

    by_name: dict[str, list[DataMember]] = {}
    for member in after:
        by_name.setdefault(_key(member), []).append(member)
    pairs, removed = [], []
    for member in before:
        if namesakes := by_name.get(_key(member)):
            pairs.append((member, namesakes.pop(0)))
        else:
            removed.append(member)
    added = [member for members in by_name.values() for member in members]
    added.sort(key=lambda member: member.bit_offset or 0)

    reserved = [member for member in removed if is_reserved(member)]
    removed = [member for member in removed if not is_reserved(member)]
    pairs += _in_the_same_place(removed, added)
    for pair in [pair for pair in pairs if is_reserved(pair[0])]:
        others = (*added, *(successor for member, successor in pairs if member is not pair[0]))
        is_changed = len({(each.bit_offset, bits_of(each)) for each in pair}) > 1
        if is_changed and any(overlap(pair[0], other) for other in others):
            pairs.remove(pair)
            reserved.append(pair[0])
    return Matching(pairs, added, removed, reserved, added_bases, removed_bases)


def is_reserved(member: DataMember) -> bool:
    return not member.is_base and (not member.name or RESERVED.search(member.name) is not None)


def overlap(one: DataMember, other: DataMember) -> bool:
    if one.bit_offset is None or other.bit_offset is None:
        return False
    ends = (one.bit_offset + (bits_of(one) or 0), other.bit_offset + (bits_of(other) or 0))
    return one.bit_offset < ends[1] and other.bit_offset < ends[0]


def _key(member: DataMember) -> str:
    return f":{comparable(without_abi(member.name))}" if member.is_base else member.name


def _open_bases(
    members: list[DataMember], others: list[DataMember], unmatched: list[DataMember]
) -> list[DataMember]:
    """A base that the other side lacks is replaced by its members, which may just have moved."""
    keys = set(map(_key, others))
    opened: list[DataMember] = []
    for member in members:
        base = bare(member.type)
        is_unmatched = member.is_base and _key(member) not in keys
        if is_unmatched and not any(member is known for known in unmatched):
            unmatched.append(member)
        if (
            is_unmatched
            and isinstance(base, RecordType)
            and base.size
            and member.bit_offset is not None
        ):
            opened += flattened(members_inside(member, base))
        else:
            opened.append(member)
    return opened


def _in_the_same_place(
    removed: list[DataMember], added: list[DataMember]
) -> Iterator[tuple[DataMember, DataMember]]:
    """Takes from both lists what was only renamed, split up, or gathered into a struct or array."""
    taken = []
    for member in list(removed):
        covering = [each for each in added if overlap(member, each) and not is_reserved(each)]
        twins = [
            each for each in added if each.bit_offset == member.bit_offset and not is_reserved(each)
        ]
        twins.sort(key=lambda each: _sort_of(each.type) != _sort_of(member.type))
        twin = next((each for each in twins if bits_of(each) == bits_of(member)), None)
        pairs = [(member, twin)] if twin else _same_leaves(member, covering)
        if pairs:
            removed.remove(member)
            taken += [twin] if twin else covering
            yield from pairs
    added[:] = [member for member in added if not any(member is each for each in taken)]


def _same_leaves(
    member: DataMember, covering: list[DataMember]
) -> list[tuple[DataMember, DataMember]]:
    offered: dict[tuple[int, int], list[Leaf]] = {}
    for leaf in (leaf for each in covering for leaf in _leaves(each)):
        offered.setdefault((leaf.bit_offset, leaf.bits), []).append(leaf)
    pairs = []
    for leaf in _leaves(member):
        if not (choices := offered.get((leaf.bit_offset, leaf.bits))):
            return []
        best = min(choices, key=lambda each: _sort_of(each.type) != _sort_of(leaf.type))
        pairs.append((_as_member(leaf, member), _as_member(best, member)))
    return pairs


def _as_member(leaf: Leaf, whole: DataMember) -> DataMember:
    width = leaf.bits if leaf.is_bit_field else None
    return whole._replace(type=leaf.type, bit_offset=leaf.bit_offset, bit_size=width)


def _sort_of(type_: AnyType) -> object:
    """To choose among the members of a union."""
    held = bare(type_)
    return held.nature if isinstance(held, ScalarType) else type(held)


def _leaves(member: DataMember) -> list[Leaf]:
    return leaves_of(member.type, member.bit_offset or 0, member.bit_size) or []
