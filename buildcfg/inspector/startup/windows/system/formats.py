"""printf's formats."""

import re
import struct
from collections.abc import Iterator

from buildcfg.inspector.startup.windows.state import LONGEST_TEXT, WindowsState, signed

_CONVERSION = re.compile(
    r"%([-+ #0]*)(\*|\d{0,4})(?:\.(\*|\d{0,4}))?(hh|ll|I64|I32|[hlLwIzjt])?(.)",
    re.DOTALL | re.ASCII,
)
_BITS = {"hh": 8, "h": 16, **dict.fromkeys(("ll", "I64", "I", "z", "j", "t"), 64)}
_WIDEST = 4096


def formatted(state: WindowsState, address: int, arguments: Iterator[int], is_wide: bool) -> str:
    def number(field: str) -> int:
        return max(
            min(signed(next(arguments)) if field == "*" else int(field or 0), _WIDEST), -_WIDEST
        )

    def convert(found: re.Match[str]) -> str:
        flags, width, precision, size, kind = found.groups()
        if kind == "%":
            return "%"
        columns = number(width)
        flags += "-" if columns < 0 else ""
        digits = -1 if precision is None else number(precision)
        layout = f"%{flags}{abs(columns) or ''}{f'.{digits}' if digits >= 0 else ''}"
        state.spend(abs(columns) + abs(digits) + 50)
        # In Microsoft's wide functions %s is wide too, and a capital means the other width.
        wide = size in ("l", "w") or (size != "h" and kind.islower() == is_wide)
        value, bits = next(arguments), _BITS.get(size, 32)
        if kind in "sS":
            limit = digits if digits >= 0 else LONGEST_TEXT
            return f"{layout}s" % (state.text(value, wide, limit) if value else "(null)")
        if kind in "cC":
            return f"{layout}s" % chr(value & (0xFFFF if wide else 0xFF))
        if kind in "di":
            return f"{layout}d" % signed(value, bits)
        if kind in "uxXo":
            return f"{layout}{kind}" % (value % (1 << bits))
        if kind in "feEgG":
            return f"{layout}{kind}" % struct.unpack("<d", struct.pack("<Q", value))
        if kind != "p":
            state.guess()
        return f"{value:016X}"

    return _CONVERSION.sub(convert, state.text(address, is_wide))
