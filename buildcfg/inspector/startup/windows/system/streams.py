"""Output. The standard streams, the debugger and message boxes all go to one text, unbuffered."""

from collections.abc import Iterator

from buildcfg.base import host
from buildcfg.inspector.startup.state import LONGEST_OUTPUT
from buildcfg.inspector.startup.windows.state import WindowsState, encoded, printable, unsigned
from buildcfg.inspector.startup.windows.system.formats import formatted
from buildcfg.inspector.startup.windows.system.table import (
    VARIABLES,
    constant,
    guessed,
    model,
    text_model,
)

_FILE_SIZE = 48  # of msvcrt.dll's FILE, of which MinGW's code indexes an array
_PIPE = 3
_COUNTS_WHAT_IS_CUT = 2  # an option of the UCRT's, for C99's snprintf
_UNLIMITED = (1 << 63) - 1

constant(
    0, "fflush _lock_file _unlock_file setvbuf setbuf _setmode ferror _flushall SetHandleCount"
)
constant(1, "FlushFileBuffers SetConsoleTextAttribute")
constant(_PIPE, "GetFileType")
guessed(0, "_isatty GetConsoleMode SetConsoleMode GetConsoleScreenBufferInfo")
guessed(-1, "_fstat64 _fstat64i32 _lseeki64")
VARIABLES["_iob"] = b""


def _print(state: WindowsState, text: str, is_wide: bool) -> int:
    state.print(host.as_bytes(printable(text[:LONGEST_OUTPUT], is_wide)))
    return len(text)


@model("__iob_func")
def _streams(state: WindowsState) -> int:
    return state.variable("_iob")


@model("__acrt_iob_func")
def _stream(state: WindowsState, number: int) -> int:
    return _streams(state) + _FILE_SIZE * unsigned(number)


@model("_fileno")
def _descriptor(state: WindowsState, stream: int) -> int:
    return (stream - _streams(state)) // _FILE_SIZE


@model("_get_stream_buffer_pointers")
def _buffer_of(state: WindowsState, stream: int, base: int, place: int, count: int) -> int:
    """MSVC's iostreams write straight into a FILE's buffer, unless it is empty, as these are."""
    for offset, result in enumerate((base, place, count)):
        if result:
            state.put(result, "<Q", state.variable("no buffer") + 8 * offset)
    return 0


@model("GetStdHandle _get_osfhandle")
def _standard_handle(state: WindowsState, which: int) -> int:
    return 0x200 + 4 * (which & 15)


@model("_write")
def _write(state: WindowsState, descriptor: int, data: int, size: int) -> int:
    state.print(state.read(data, min(unsigned(size), LONGEST_OUTPUT)))
    return unsigned(size)


@text_model("WriteFile WriteConsoleA", "WriteConsoleW")
def _write_handle(
    state: WindowsState, handle: int, data: int, count: int, written: int, *, is_wide: bool
) -> int:
    _print(state, state.text(data, is_wide, min(unsigned(count), LONGEST_OUTPUT)), is_wide)
    if written:
        state.put(written, "<I", unsigned(count))
    return 1


@model("fwrite")
def _write_items(state: WindowsState, data: int, size: int, count: int) -> int:
    _write(state, 2, data, min(size * count, LONGEST_OUTPUT))
    return count


@text_model("fputs OutputDebugStringA", "fputws OutputDebugStringW")
def _put_text(state: WindowsState, text: int, *, is_wide: bool) -> int:
    return _print(state, state.text(text, is_wide), is_wide)


@text_model("puts perror", "_putws")
def _put_line(state: WindowsState, text: int, *, is_wide: bool) -> int:
    return _print(state, state.text(text, is_wide) + "\n", is_wide)


@text_model("fputc putc putchar", "fputwc putwc putwchar")
def _put_character(state: WindowsState, code: int, *, is_wide: bool) -> int:
    code &= 0xFFFF if is_wide else 0xFF
    _print(state, chr(code), is_wide)
    return code


@text_model("MessageBoxA", "MessageBoxW")
def _message_box(state: WindowsState, window: int, text: int, *, is_wide: bool) -> int:
    _put_line(state, text, is_wide=is_wide)
    return 1


def _text(state: WindowsState, at: int, list_at: int | None, is_wide: bool) -> str:
    """The format is the argument `at`. Its values follow it, or are in a va_list at `list_at`."""
    argument = state.machine.argument
    values: Iterator[int] = (
        state.arguments_from(at + 1)
        if list_at is None
        else state.listed_arguments(argument(list_at))
    )
    return formatted(state, argument(at), values, is_wide)


def _print_formatted(state: WindowsState, *, at: int, list_at: int | None, is_wide: bool) -> int:
    return _print(state, _text(state, at, list_at, is_wide), is_wide)


def _store_formatted(
    state: WindowsState,
    *,
    buffer_at: int,
    is_sized: bool,
    at: int,
    list_at: int | None,
    is_wide: bool,
) -> int:
    argument, text = state.machine.argument, _text(state, at, list_at, is_wide)
    buffer, room = argument(buffer_at), argument(buffer_at + 1) if is_sized else _UNLIMITED
    if not buffer:
        return len(text)
    is_standard = buffer_at == 1 and argument(0) & _COUNTS_WHAT_IS_CUT
    # Microsoft's older functions leave a full buffer without its terminator.
    kept = text[: max(room - 1, 0)] if buffer_at == 1 and (is_standard or at == 4) else text
    state.machine.write(buffer, encoded(f"{kept}\0"[:room], is_wide))
    return len(text) if is_standard or len(text) <= min(room, len(kept)) else -1


@model("_vscprintf")
def _measure(state: WindowsState) -> int:
    return len(_text(state, 0, 1, is_wide=False))


# Each family has a narrow and a wide member, and its arguments in its own places.
for _w, _is_wide in (("", False), ("w", True)):
    for _names, _at, _list_at in (
        (f"{_w}printf", 0, None),
        (f"v{_w}printf", 0, 1),
        (f"f{_w}printf f{_w}printf_s", 1, None),
        (f"vf{_w}printf", 1, 2),
        (f"__stdio_common_vf{_w}printf __stdio_common_vf{_w}printf_s", 2, 4),
    ):
        model(_names, at=_at, list_at=_list_at, is_wide=_is_wide)(_print_formatted)
    for _names, _buffer_at, _is_sized, _at, _list_at in (
        (f"s{_w}printf wsprintf{'W' if _is_wide else 'A'}", 0, False, 1, None),
        (f"vs{_w}printf", 0, False, 1, 2),
        (f"_sn{_w}printf s{_w}printf_s", 0, True, 2, None),
        (f"_vsn{_w}printf vs{_w}printf_s", 0, True, 2, 3),
        (f"__stdio_common_vs{_w}printf __stdio_common_vs{_w}printf_s", 1, True, 3, 5),
        (f"__stdio_common_vsn{_w}printf_s", 1, True, 4, 6),
    ):
        _places = {"buffer_at": _buffer_at, "at": _at, "list_at": _list_at}
        model(_names, is_sized=_is_sized, is_wide=_is_wide, **_places)(_store_formatted)
