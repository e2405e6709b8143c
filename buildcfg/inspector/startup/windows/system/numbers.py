"""Numbers from text, and the functions of math.h that tables and hash maps are set up with."""

import math
import re
import struct
from collections.abc import Callable

from buildcfg.inspector.startup._interpreter import Stop
from buildcfg.inspector.startup.outcome import Reason
from buildcfg.inspector.startup.windows.context import ThreadContext
from buildcfg.inspector.startup.windows.state import WindowsState, signed
from buildcfg.inspector.startup.windows.system.table import model

_LONGEST_NUMBER = 400
_INFINITE, _NAN = 1, 2
_REAL = re.compile(r"\s*[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf(?:inity)?|nan)", re.I | re.A)
_START = re.compile(r"\s*([+-]?)(0[xX](?=[0-9a-fA-F]))?", re.ASCII)
_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"
_OF_ONE = """ceil floor trunc fabs sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin
acos atan sinh cosh tanh erf erfc lgamma"""
_OF_TWO = "pow fmod atan2 hypot copysign"


@model("strtol strtoul strtoll strtoull _strtoi64 _strtoui64")
def _parse_integer(state: WindowsState, address: int, end: int, base: int) -> int:
    text, base = state.text(address, limit=_LONGEST_NUMBER), signed(base)
    start = _START.match(text)
    assert start is not None, "every part of the pattern is optional"
    first = start.end() if base in (0, 16) else start.end(1)
    base = base or (16 if start[2] else 8 if text.startswith("0", first) else 10)
    rest = text[first:].lower()
    digits = rest[: len(rest) - len(rest.lstrip(_DIGITS[:base]))] if 2 <= base <= 36 else ""
    if end:
        state.put(end, "<Q", address + (first + len(digits) if digits else 0))
    value = int(start[1] + digits, base) if digits else 0
    if abs(value) >> 31:
        state.guess()  # it may overflow its type
    return value


@model("atoi atol atoll _atoi64")
def _parse_decimal(state: WindowsState, address: int) -> int:
    return _parse_integer(state, address, 0, 10)


@model("strtod _strtod_l", form="<d")
@model("strtof", form="<f")
def _parse_real(state: WindowsState, address: int, end: int, *, form: str) -> int:
    found = _REAL.match(state.text(address, limit=_LONGEST_NUMBER))
    if end:
        state.put(end, "<Q", address + (found.end() if found else 0))
    return _give(state, lambda: float(found[0]) if found else 0.0, form)


@model("atof")
def _parse_double(state: WindowsState, address: int) -> int:
    return _parse_real(state, address, 0, form="<d")


def _calculate(
    state: WindowsState, *, function: Callable[..., float], count: int, form: str
) -> int:
    operands = [_operand(state, number, form) for number in range(count)]
    return _give(state, lambda: function(*operands), form)


@model("ldexp scalbn")
def _scale(state: WindowsState, _: int, exponent: int) -> int:
    return _give(state, lambda: math.ldexp(_operand(state, 0), signed(exponent)), "<d")


@model("frexp")
def _split(state: WindowsState, _: int, exponent: int) -> int:
    fraction, power = math.frexp(_operand(state, 0))
    state.put(exponent, "<i", power)
    return state.return_float(fraction)


@model("_dclass _ldclass", form="<d")
@model("_fdclass", form="<f")
def _classify(state: WindowsState, *, form: str) -> int:
    value = _operand(state, 0, form)
    return _NAN if math.isnan(value) else _INFINITE if math.isinf(value) else -(value != 0)


@model("_dsign _ldsign", form="<d")
@model("_fdsign", form="<f")
def _is_negative(state: WindowsState, *, form: str) -> int:
    return math.copysign(1, _operand(state, 0, form)) < 0


def _operand(state: WindowsState, number: int, form: str = "<d") -> float:
    vectors = ThreadContext.from_registers(state.machine.registers()).vectors
    return float(struct.unpack_from(form, vectors, 16 * number)[0])


def _give(state: WindowsState, result: Callable[[], float], form: str) -> int:
    try:
        return state.return_float(result(), form)
    except (ValueError, OverflowError):
        place = state.layout.system_address("arithmetic out of range")
        raise Stop(Reason.UNMODELLED, place) from None


for _count, _names in enumerate((_OF_ONE, _OF_TWO), 1):
    for _name in _names.split():
        model(_name, function=getattr(math, _name), count=_count, form="<d")(_calculate)
        model(f"{_name}f", function=getattr(math, _name), count=_count, form="<f")(_calculate)
