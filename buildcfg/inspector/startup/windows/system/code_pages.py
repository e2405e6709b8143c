"""Converting and classifying text, as a statically linked C runtime does when it starts."""

from buildcfg.inspector.startup.windows.state import WindowsState, encoded, signed, unsigned
from buildcfg.inspector.startup.windows.system.runtime import CLASSES
from buildcfg.inspector.startup.windows.system.table import constant, guessed, model

_UTF8, _WESTERN = 65001, 1252
_TOO_SMALL = 122
_TO_LOWER, _TO_UPPER = 0x100, 0x200

constant(1, "IsValidCodePage AreFileApisANSI")
constant(0, "IsDBCSLeadByteEx IsDBCSLeadByte")
guessed(_WESTERN, "GetACP GetOEMCP GetConsoleCP GetConsoleOutputCP")
guessed(0, "FormatMessageA FormatMessageW")


def _source(state: WindowsState, address: int, count: int, is_wide: bool) -> bytes:
    """A negative count means up to the terminator, and that too."""
    if signed(count) < 0:
        return encoded(state.text(address, is_wide) + "\0", is_wide)
    return state.read(address, signed(count) * (1 + is_wide))


def _deliver(state: WindowsState, data: bytes, buffer: int, room: int, unit: int) -> int:
    if unsigned(room):
        if len(data) > unsigned(room) * unit:
            return state.fail(_TOO_SMALL)
        state.machine.write(buffer, data)
    return len(data) // unit


def _codec(page: int) -> str:
    return "utf-8" if unsigned(page) == _UTF8 else "latin-1"


@model("MultiByteToWideChar")
def _widen(
    state: WindowsState, page: int, flags: int, text: int, count: int, buffer: int, room: int
) -> int:
    decoded = _source(state, text, count, is_wide=False).decode(_codec(page), "replace")
    return _deliver(state, encoded(decoded, is_wide=True), buffer, room, 2)


@model("WideCharToMultiByte")
def _narrow(
    state: WindowsState, page: int, flags: int, text: int, count: int, buffer: int, room: int
) -> int:
    decoded = _source(state, text, count, is_wide=True).decode("utf-16-le", "replace")
    return _deliver(state, decoded.encode(_codec(page), "replace"), buffer, room, 1)


@model("LCMapStringW LCMapStringEx")
def _map(
    state: WindowsState, locale: int, flags: int, text: int, count: int, buffer: int, room: int
) -> int:
    data = _source(state, text, count, is_wide=True)
    if not (data.isascii() and flags & (_TO_LOWER | _TO_UPPER)):
        state.guess()
    return _deliver(state, data.lower() if flags & _TO_LOWER else data.upper(), buffer, room, 2)


@model("GetStringTypeW")
def _classify(state: WindowsState, kind: int, text: int, count: int, result: int) -> int:
    units = memoryview(_source(state, text, count, is_wide=True)).cast("H")
    state.put(result, f"<{len(units)}H", *(CLASSES[unit] if unit < 128 else 0 for unit in units))
    return 1


@model("GetCPInfo")
def _describe(state: WindowsState, page: int, record: int) -> int:
    state.put(record, "<IB15x", 1, ord("?"))
    return 1


@model("mbstowcs", is_wide=False)
@model("wcstombs", is_wide=True)
def _convert(state: WindowsState, buffer: int, text: int, room: int, *, is_wide: bool) -> int:
    source = state.text(text, is_wide)
    if not buffer:
        return len(source)
    state.machine.write(buffer, encoded(f"{source}\0"[:room], not is_wide))
    return min(len(source), room)
