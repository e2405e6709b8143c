"""What changed in a record's layout, and how much each change hurts."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from buildcfg.binaries.dwarf import types as t
from buildcfg.binaries.dwarf.spelling import spelt, tidied
from buildcfg.releases.changes import AbiChange, Doubt, Edit, Harm, How, Subject, capped, in_bytes
from buildcfg.releases.interface.audience import Audience
from buildcfg.releases.types.leaves import bits_of
from buildcfg.releases.types.members import Matching, is_reserved, overlap
from buildcfg.releases.types.ownership import harm_of_filling_the_tail, harm_of_growth, is_sealed
from buildcfg.releases.types.reach import Exposure, Mismatch
from buildcfg.report import Severity

_ALIGNED_MOVES = 16  # from here on, the compiler uses instructions that fault on less


@dataclass
class RecordPair:
    old: t.RecordType
    new: t.RecordType
    matching: Matching
    change: AbiChange
    doubt: Doubt | None
    mismatches: dict[int, Mismatch] = field(default_factory=dict)  # by position in the pairs


class LayoutJudge:
    def __init__(self, pair: RecordPair, exposure: Exposure, audience: Audience) -> None:
        self._pair, self._exposure, self._audience = pair, exposure, audience
        self._old, self._new, self._matching = pair.old, pair.new, pair.matching
        self._moved = [
            (old, new)
            for old, new in pair.matching.pairs
            if old.bit_offset != new.bit_offset and not _is_empty(old)
        ]
        self._is_partial = any(audience.hides(pair.old, each) for each in pair.old.body.members)
        self._causes: list[Subject | None] = []  # of moves and growth; None is this record itself

    def edits(self) -> list[Edit]:
        edits = [*self._retyped(), *self._removed(), *self._added(), *self._realigned()]
        is_resized = self._old.size != self._new.size
        if not self._moved and not is_resized:
            return edits
        edits += self._bases()
        if not self._causes and (how := self._rearrangement()):
            edits.append(Edit(how, None))
        because = None if None in self._causes else next(iter(self._causes), None)
        for old, new in self._moved:
            how = How.BASE_VIRTUAL if None in (old.bit_offset, new.bit_offset) else How.MEMBER_MOVED
            harm = self._seen(old, Severity.ERROR)
            edits.append(Edit(how, harm, _title(old), _place(old), _place(new), because))
        if is_resized:
            was, now = in_bytes(self._old.size), in_bytes(self._new.size)
            edits.append(Edit(How.RESIZED, self._harm_of_resizing(), "", was, now, because))
        return edits

    def _seen(self, member: t.DataMember, harm: Harm) -> Harm:
        if self._audience.hides(self._old, member):
            return None
        if is_sealed(self._old, member, self._audience):
            return capped(harm, Severity.NOTE)
        # An underscore is how C says "private".
        is_marked = member.access is t.Access.PUBLIC and member.name.startswith("_")
        return capped(harm, Severity.WARNING) if is_marked else harm

    def _harm_of_resizing(self) -> Harm:
        if (self._new.size or 0) < (self._old.size or 0):
            return Severity.ERROR if self._exposure.is_indexed else None
        if self._is_partial:
            return None
        return harm_of_growth(self._old, self._exposure, self._audience)

    def _retyped(self) -> Iterator[Edit]:
        for position, (old, new) in enumerate(self._matching.pairs):
            mismatch, before, after = (
                self._pair.mismatches.get(position),
                bits_of(old),
                bits_of(new),
            )
            if (old.bit_size or new.bit_size) and before and after:
                # Only the width counts, and a wider one may just take bits that were spare.
                harm = Severity.WARNING if before < after else Severity.ERROR
                mismatch = Mismatch(harm) if before != after else None
            if mismatch is None:
                continue
            if before != after or mismatch.harm is None:
                self._causes.append(mismatch.because)
            label = _title(old) if old.name == new.name else f"{_title(old)}, now {_title(new)},"
            types = _declared(old), _declared(new)
            yield Edit(
                How.MEMBER_RETYPED, self._seen(old, mismatch.harm), label, *types, mismatch.because
            )

    def _removed(self) -> Iterator[Edit]:
        is_shifted = self._moved or self._old.size != self._new.size
        kept = [new for _, new in self._matching.pairs]
        for member in (member for member in self._matching.removed if not _is_empty(member)):
            is_retired = any(
                overlap(member, new) and is_reserved(new) for new in self._matching.added
            )
            is_in_union = not is_shifted and any(overlap(member, new) for new in kept)
            if is_retired or is_in_union:
                yield Edit(How.MEMBER_RETIRED, self._seen(member, Severity.WARNING), _title(member))
            else:
                self._causes.append(None)
                harm = self._seen(member, Severity.ERROR)
                yield Edit(How.MEMBER_REMOVED, harm, _title(member), _place(member))

    def _added(self) -> Iterator[Edit]:
        staying = [old for old, new in self._matching.pairs if old.bit_offset == new.bit_offset]
        for member in (member for member in self._matching.added if not _is_empty(member)):
            end = (member.bit_offset or 0) + (bits_of(member) or 0)
            is_inside = end <= 8 * (self._old.size or 0) and member.bit_offset is not None
            shares = any(overlap(member, old) for old in (*self._matching.reserved, *staying))
            pushes = any(overlap(member, old) for old, _ in self._moved)
            detail = _place(member), _declared(member)
            if member.is_vtable_pointer:
                self._causes.append(None)
                yield Edit(How.BECAME_POLYMORPHIC, None)
            elif is_inside and is_reserved(member) and not pushes:
                continue
            elif (
                not is_inside
                or pushes
                or any(overlap(member, old) for old in self._matching.removed)
            ):
                self._causes.append(None)
                yield Edit(How.MEMBER_ADDED, None, _title(member), *detail)
            elif not shares and (harm := self._harm_in_the_tail(member)):
                yield Edit(How.TAIL_USED, harm, _title(member), *detail)
            elif not shares and bits_of(member):
                is_set = is_sealed(self._old, member, self._audience)
                is_unset = (
                    self._exposure.is_filled_by_clients and not is_set and not self._is_partial
                )
                harm = Severity.WARNING if is_unset else None
                yield Edit(How.PADDING_USED, harm, _title(member), *detail)

    def _harm_in_the_tail(self, member: t.DataMember) -> Harm:
        ends = ((old.bit_offset or 0) + (bits_of(old) or 0) for old in self._old.body.members)
        if (member.bit_offset or 0) < -(-max(ends, default=0) // 8) * 8:
            return None
        return harm_of_filling_the_tail(self._old, self._exposure, self._audience)

    def _bases(self) -> Iterator[Edit]:
        for how, bases in (
            (How.BASE_ADDED, self._matching.added_bases),
            (How.BASE_REMOVED, self._matching.removed_bases),
        ):
            for base in (base for base in bases if not _is_empty(base)):
                self._causes.append(None)
                yield Edit(how, None, tidied(base.name))

    def _realigned(self) -> Iterator[Edit]:
        before, after = _alignment(self._old), _alignment(self._new)
        if after <= max(before, _ALIGNED_MOVES - 1):
            return
        held = [
            (t.element_of(old.type), t.element_of(new.type)) for old, new in self._matching.pairs
        ]
        inner = next(
            (
                o
                for o, n in held
                if isinstance(o, t.RecordType) and _alignment(o) < _alignment(n) == after
            ),
            None,
        )
        because = Subject.of_type(inner.name) if inner else None
        self._causes.append(because)
        harm = harm_of_growth(self._old, self._exposure, self._audience)
        yield Edit(How.REALIGNED, harm, after=f"{after} bytes", because=because)

    def _rearrangement(self) -> How | None:
        pairs = sorted(self._matching.pairs, key=lambda pair: pair[0].bit_offset or 0)
        offsets = [new.bit_offset or 0 for old, new in pairs if not _is_empty(old)]
        if offsets != sorted(offsets):
            return How.REORDERED
        are_known = all(bits_of(old) and bits_of(old) == bits_of(new) for old, new in pairs)
        is_whole = not (self._matching.reserved or self._matching.added)
        return How.REPACKED if are_known and is_whole else None


def _is_empty(member: t.DataMember) -> bool:
    held = t.bare(member.type)
    if not isinstance(held, t.RecordType) or held.size is None or member.bit_offset is None:
        return False
    return all(map(_is_empty, held.body.members))


def _alignment(type_: t.AnyType) -> int:
    """What the source or a wide member demands, beyond the 8 bytes that any struct may need."""
    held = t.element_of(type_)
    demands = [alias.alignment for alias in t.aliases(type_)]
    if isinstance(held, t.RecordType):
        demands.append(_record_alignment(held))
    elif isinstance(held, t.ArrayType) or (isinstance(held, t.ScalarType) and held.nature in _WIDE):
        demands.append(t.size_of(held) or 0)
    return max(demands, default=0)


_WIDE = (t.Nature.FLOAT, t.Nature.SIGNED, t.Nature.UNSIGNED)


@t.per_record
def _record_alignment(record: t.RecordType) -> int:
    inner = (max(member.alignment, _alignment(member.type)) for member in record.body.members)
    return max([record.alignment, *inner])


def _title(member: t.DataMember) -> str:
    return f"the base {tidied(member.name)}" if member.is_base else member.name or "a bit-field"


def _declared(member: t.DataMember) -> str:
    return spelt(member.type) + ("" if member.bit_size is None else f" : {member.bit_size}")


def _place(member: t.DataMember) -> str:
    if member.bit_offset is None:
        return "virtual"
    is_bits = member.bit_size is not None
    return f"bit {member.bit_offset}" if is_bits else f"offset {member.bit_offset // 8}"
