"""Where a call puts each value, by the System V ABI for x86-64 and by AAPCS64.

Small records travel in registers, chosen by what they hold. A C++ class that has to run code when
it is copied or destroyed is passed by address, whatever its size.
"""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from buildcfg.binaries.dwarf import types as t
from buildcfg.binaries.elf.constants import EM_X86_64
from buildcfg.releases.types.leaves import Leaf, leaves_of

_REGISTER, _MOST_IN_REGISTERS, _WIDEST_VECTOR = 8, 16, 64
_FLOAT_REGISTERS = 8
_MOST_IN_A_FLOAT_AGGREGATE = 4


class Carrier(StrEnum):
    INTEGER = "an integer register"
    FLOAT = "a floating-point register"
    X87 = "the x87 stack"
    MEMORY = "memory"
    ADDRESS = "address"


Passing = tuple[Carrier, ...]


class CallObstacle(StrEnum):
    """What keeps a class out of registers. Each value completes "the class has ..."."""

    DESTRUCTOR = "a destructor"
    COPY = "a copy or move constructor"
    NO_COPY = "only deleted copy and move constructors"
    VTABLE = "a vtable"
    UNKNOWN = "a part that is only declared"


class NonTrivial(NamedTuple):
    record: t.RecordType
    obstacle: CallObstacle


def described(passing: Passing) -> str:
    if passing == (Carrier.ADDRESS,):
        return "by address"
    return f"in {' and '.join(passing)}" if passing else "nowhere"


@t.per_record
def why_non_trivial(record: t.RecordType) -> NonTrivial | None:
    """The innermost class at fault."""
    if record.size is None:
        return NonTrivial(record, CallObstacle.UNKNOWN)
    if record.is_passed_by_address is False:
        return None
    parts = (t.element_of(member.type) for member in record.body.members)
    inner = [why for p in parts if isinstance(p, t.RecordType) and (why := why_non_trivial(p))]
    if known := next((why for why in inner if why.obstacle is not CallObstacle.UNKNOWN), None):
        return known
    if obstacle := _own_obstacle(record):
        return NonTrivial(record, obstacle)
    if record.is_passed_by_address:
        return NonTrivial(record, CallObstacle.COPY)
    return next(iter(inner), None)


def _own_obstacle(record: t.RecordType) -> CallObstacle | None:
    members, methods, _ = record.body
    if any(m.is_vtable_pointer or m.bit_offset is None for m in members):
        return CallObstacle.VTABLE
    if any(m.name.startswith("~") and not (m.is_defaulted or m.is_deleted) for m in methods):
        return CallObstacle.DESTRUCTOR
    copies = [method for method in record.constructors if _copies(method, record)]
    if any(not (method.is_defaulted or method.is_deleted) for method in copies):
        return CallObstacle.COPY
    return CallObstacle.NO_COPY if copies and all(method.is_deleted for method in copies) else None


def _copies(constructor: t.Method, record: t.RecordType) -> bool:
    parameters = () if "<" in constructor.name else constructor.signature().parameters
    source = t.bare(parameters[1].type) if len(parameters) == 2 else None
    return (
        isinstance(source, t.PointerType)
        and source.sigil != "*"
        and t.bare(source.target) is record
    )


def passing_of(type_: t.AnyType, machine: int, is_result: bool = False) -> Passing | None:
    """None if the DWARF leaves it open."""
    passing = _passing(t.bare(type_), machine)
    if is_result and passing == (Carrier.ADDRESS,):
        return (Carrier.MEMORY,)
    return (Carrier.MEMORY,) if passing == (Carrier.X87,) and not is_result else passing


def _passing(type_: t.BareType, machine: int) -> Passing | None:
    if isinstance(type_, t.RecordType) and (why := why_non_trivial(type_)):
        return None if why.obstacle is CallObstacle.UNKNOWN else (Carrier.ADDRESS,)
    size = t.size_of(type_)
    if not size:
        return None if size is None else ()
    large = (Carrier.MEMORY,) if machine == EM_X86_64 else (Carrier.ADDRESS,)
    leaves = leaves_of(type_) if size <= _WIDEST_VECTOR else None
    if leaves is None:
        return large if size > _WIDEST_VECTOR else None
    if machine == EM_X86_64:
        return _system_v(leaves, size)
    leaves = list({leaf.bit_offset: leaf for leaf in leaves if _is_float(leaf)}.values()) * all(
        map(_is_float, leaves)
    )
    count = sum(1 + _has_nature(leaf, t.Nature.COMPLEX) for leaf in leaves)
    if 0 < count <= _MOST_IN_A_FLOAT_AGGREGATE and len({leaf.bits for leaf in leaves}) == 1:
        return (Carrier.FLOAT,) * count
    return large if size > _MOST_IN_REGISTERS else (Carrier.INTEGER,) * -(-size // _REGISTER)


def _system_v(leaves: list[Leaf], size: int) -> Passing:
    if len(leaves) == 1 and leaves[0].bits == 8 * size and _is_float(leaves[0]):
        scalar = leaves[0].type
        if isinstance(scalar, t.ScalarType) and is_long_double(scalar):
            return (Carrier.X87,)
        if not _has_nature(leaves[0], t.Nature.COMPLEX):
            return (Carrier.FLOAT,)
    if size > _MOST_IN_REGISTERS:
        return (Carrier.MEMORY,)
    words: dict[int, Carrier] = {}
    for leaf in (leaf for leaf in leaves if leaf.bits):
        unit = min(leaf.bits // (1 + _has_nature(leaf, t.Nature.COMPLEX)), 64)
        if not leaf.is_bit_field and leaf.bit_offset % unit:  # packed
            return (Carrier.MEMORY,)
        last = min(leaf.bit_offset + leaf.bits, 8 * size) - 1
        for word in range(max(leaf.bit_offset, 0) // 64, last // 64 + 1):
            is_float = _is_float(leaf) and words.get(word) is not Carrier.INTEGER
            words[word] = Carrier.FLOAT if is_float else Carrier.INTEGER
    return tuple(words[word] for word in sorted(words))


def is_long_double(scalar: t.ScalarType) -> bool:
    return "long double" in scalar.name or scalar.name in ("__float80", "_Float64x")


def _has_nature(leaf: Leaf, *natures: t.Nature) -> bool:
    return isinstance(leaf.type, t.ScalarType) and leaf.type.nature in natures


def _is_float(leaf: Leaf) -> bool:
    return isinstance(leaf.type, t.ArrayType) or _has_nature(leaf, t.Nature.FLOAT, t.Nature.COMPLEX)


def places_of(types: Iterable[t.AnyType], machine: int) -> list[str] | None:
    """Where each argument starts. A result in memory shifts them all alike, so it is left out."""
    most = {Carrier.INTEGER: 6 if machine == EM_X86_64 else 8, Carrier.FLOAT: _FLOAT_REGISTERS}
    used, stack, places = dict.fromkeys(most, 0), 0, []
    for type_ in types:
        passing, size = passing_of(type_, machine), t.size_of(type_) or 0
        if passing is None:
            return None
        if passing == (Carrier.ADDRESS,):
            passing, size = (Carrier.INTEGER,), t.POINTER_SIZE
        fits = all(c in most and used[c] + passing.count(c) <= most[c] for c in passing)
        if not passing:
            places.append("nowhere")
        elif fits:
            places.append(f"{passing[0].partition(' ')[2]} {used[passing[0]] + 1}")
            used = {carrier: used[carrier] + passing.count(carrier) for carrier in used}
        else:
            places.append(f"stack offset {stack}")
            stack += -(-size // _REGISTER) * _REGISTER
    return places
