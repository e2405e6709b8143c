"""Whether one scalar can stand where another did."""

from buildcfg.binaries.dwarf import types as t
from buildcfg.releases.changes import Harm
from buildcfg.releases.types.passing import is_long_double
from buildcfg.releases.types.reach import Hold, TypeReach
from buildcfg.report import Severity

Scalar = t.ScalarType | t.PointerType | t.EnumType
_WHOLE = (t.Nature.SIGNED, t.Nature.UNSIGNED, t.Nature.BOOLEAN)
_EXTENDED_TO = 4  # GCC and clang both extend a narrower argument to this many bytes


def scalar_harm(old: Scalar, new: Scalar, reach: TypeReach) -> Harm:
    before, after = t.size_of(old) or 0, t.size_of(new) or 0
    if _is_whole(old) and _is_whole(new):
        if before != after:
            return _harm_of_resizing(before, after, reach)
        return Severity.WARNING if _reads_differently(old, new, reach) else None
    if isinstance(old, t.ScalarType) and isinstance(new, t.ScalarType):
        if t.Nature.OTHER in (old.nature, new.nature):
            return Severity.WARNING if before != after else None
        # Two formats share a size only in long double and __float128, or half and bfloat16.
        formats = {(is_long_double(each), "bf16" in each.name) for each in (old, new)}
        is_told_apart = old.nature is t.Nature.FLOAT and len(formats) > 1
        if (old.nature, before) == (new.nature, after) and not is_told_apart:
            return None
    return Severity.ERROR


def _is_whole(scalar: Scalar) -> bool:
    return not isinstance(scalar, t.ScalarType) or scalar.nature in _WHOLE


def _harm_of_resizing(before: int, after: int, reach: TypeReach) -> Harm:
    """In a register, a value that still fits is read correctly from the low bytes."""
    if reach.hold is not Hold.VALUE or max(before, after) > t.POINTER_SIZE:
        return Severity.ERROR
    is_read_whole = before < after and (not reach.is_from_client or after <= _EXTENDED_TO)
    return Severity.WARNING if is_read_whole else Severity.ERROR


def _reads_differently(old: Scalar, new: Scalar, reach: TypeReach) -> bool:
    if not isinstance(old, t.ScalarType) or not isinstance(new, t.ScalarType):
        return False
    are_bytes = old.size == 1 and reach.hold in (Hold.POINTER, Hold.ARRAY)
    return {old.nature, new.nature} == {t.Nature.SIGNED, t.Nature.UNSIGNED} and not are_bytes
