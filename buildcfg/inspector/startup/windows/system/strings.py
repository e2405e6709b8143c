"""string.h and wchar.h. The busiest are native, and show which keys compare equal."""

from functools import cmp_to_key

from buildcfg.inspector.startup._interpreter import Stop
from buildcfg.inspector.startup.outcome import Reason
from buildcfg.inspector.startup.windows.state import LONGEST_TEXT, WindowsState, encoded, signed
from buildcfg.inspector.startup.windows.system.table import model, native, text_model

_TRUNCATE = (1 << 64) - 1
_WAS_TRUNCATED = 80

for _name in ("memcmp", "memset", "strncmp"):
    native(_name, _name)
native("memmove", "memmove memcpy RtlMoveMemory RtlCopyMemory")
native("strlen", "strlen lstrlenA")
native("strcmp", "strcmp strcoll lstrcmpA")


def _unit(is_wide: bool) -> int:
    return 2 if is_wide else 1


@model("wcslen lstrlenW")
def _wide_length(state: WindowsState, text: int) -> int:
    return len(state.text(text, is_wide=True))


@text_model("strnlen __strncnt", "wcsnlen __wcsncnt")
def _length(state: WindowsState, text: int, limit: int, *, is_wide: bool) -> int:
    return len(state.text(text, is_wide, limit))


@model("wcscmp lstrcmpW", is_wide=True, folds=False, is_limited=False)
@model("wcsncmp", is_wide=True, folds=False, is_limited=True)
@model("_wcsicmp lstrcmpiW", is_wide=True, folds=True, is_limited=False)
@model("_wcsnicmp", is_wide=True, folds=True, is_limited=True)
@model("_stricmp _strcmpi lstrcmpiA", is_wide=False, folds=True, is_limited=False)
@model("_strnicmp", is_wide=False, folds=True, is_limited=True)
def _compare(
    state: WindowsState,
    one: int,
    other: int,
    limit: int,
    *,
    is_wide: bool,
    folds: bool,
    is_limited: bool,
) -> int:
    left, right = (
        state.text(at, is_wide, limit if is_limited else LONGEST_TEXT) for at in (one, other)
    )
    if folds:
        left, right = left.lower(), right.lower()
    return (left > right) - (left < right)


@text_model("strcpy lstrcpyA", "wcscpy lstrcpyW")
def _copy(state: WindowsState, target: int, source: int, *, is_wide: bool) -> int:
    state.put_text(target, state.text(source, is_wide), is_wide)
    return target


@text_model("strncpy", "wcsncpy")
def _copy_padded(state: WindowsState, target: int, source: int, size: int, *, is_wide: bool) -> int:
    if size > LONGEST_TEXT:
        raise Stop(Reason.MEMORY_LIMIT, target)
    state.spend(size // 16)
    state.machine.write(
        target, encoded(state.text(source, is_wide, size).ljust(size, "\0"), is_wide)
    )
    return target


@text_model("strcat lstrcatA", "wcscat lstrcatW")
def _append(state: WindowsState, target: int, source: int, *, is_wide: bool) -> int:
    return _append_some(state, target, source, LONGEST_TEXT, is_wide=is_wide)


@text_model("strncat", "wcsncat")
def _append_some(
    state: WindowsState, target: int, source: int, limit: int, *, is_wide: bool
) -> int:
    state.put_text(
        target, state.text(target, is_wide) + state.text(source, is_wide, limit), is_wide
    )
    return target


def _put_checked(state: WindowsState, target: int, room: int, text: str, is_wide: bool) -> int:
    if len(text) >= room:
        state.guess()  # the program may have its own handler of invalid parameters
        raise Stop(Reason.ABORT, 0)
    state.put_text(target, text, is_wide)
    return 0


@text_model("strcpy_s", "wcscpy_s")
def _copy_checked(
    state: WindowsState, target: int, room: int, source: int, *, is_wide: bool
) -> int:
    return _put_checked(state, target, room, state.text(source, is_wide), is_wide)


@text_model("strcat_s", "wcscat_s")
def _append_checked(
    state: WindowsState, target: int, room: int, source: int, *, is_wide: bool
) -> int:
    text = state.text(target, is_wide) + state.text(source, is_wide)
    return _put_checked(state, target, room, text, is_wide)


@text_model("strncpy_s", "wcsncpy_s")
def _copy_some_checked(
    state: WindowsState, target: int, room: int, source: int, limit: int, *, is_wide: bool
) -> int:
    text = state.text(source, is_wide, limit)
    kept = text[: max(room - 1, 0)] if limit == _TRUNCATE else text
    return _put_checked(state, target, room, kept, is_wide) or _WAS_TRUNCATED * (kept != text)


@model("memcpy_s memmove_s")
def _move_checked(state: WindowsState, target: int, room: int, source: int, size: int) -> int:
    state.machine.write(target, state.read(source, min(size, room)))
    return 0


@text_model("_strdup", "_wcsdup")
def _duplicate(state: WindowsState, text: int, *, is_wide: bool) -> int:
    return text and state.add(encoded(state.text(text, is_wide) + "\0", is_wide))


def _place(start: int, index: int, is_wide: bool) -> int:
    return 0 if index < 0 else start + index * _unit(is_wide)


def _character(code: int, is_wide: bool) -> str:
    return chr(code & (0xFFFF if is_wide else 0xFF))


@text_model("strchr", "wcschr")
def _find_first(state: WindowsState, text: int, code: int, *, is_wide: bool) -> int:
    return _place(text, f"{state.text(text, is_wide)}\0".find(_character(code, is_wide)), is_wide)


@text_model("strrchr", "wcsrchr")
def _find_last(state: WindowsState, text: int, code: int, *, is_wide: bool) -> int:
    return _place(text, f"{state.text(text, is_wide)}\0".rfind(_character(code, is_wide)), is_wide)


@text_model("strstr", "wcsstr")
def _find_text(state: WindowsState, text: int, part: int, *, is_wide: bool) -> int:
    return _place(text, state.text(text, is_wide).find(state.text(part, is_wide)), is_wide)


@model("memchr")
def _find_byte(state: WindowsState, start: int, code: int, size: int) -> int:
    end = start + size
    while start < end:
        chunk = state.read(start, min(end - start, 256 - start % 256))
        if code & 0xFF in chunk:
            return start + chunk.index(code & 0xFF)
        start += len(chunk)
    return 0


@model("strspn", inside=True)
@model("strcspn", inside=False)
def _span(state: WindowsState, text: int, characters: int, *, inside: bool) -> int:
    whole, members = state.text(text), set(state.text(characters))
    return next((n for n, each in enumerate(whole) if (each in members) != inside), len(whole))


@model("strpbrk")
def _find_any(state: WindowsState, text: int, characters: int) -> int:
    place = text + _span(state, text, characters, inside=False)
    return place if state.text(place, limit=1) else 0


@model("strerror")
def _describe_error(state: WindowsState, number: int) -> int:
    return state.variable("error text", b"error %d\0" % signed(number))


@model("qsort")
def _sort(state: WindowsState, start: int, count: int, size: int, compare: int) -> int:
    def compared(one: int, other: int) -> int:
        state.spend(100)
        return signed(state.call(compare, one, other))

    state.spend(count * (size + 100))
    order = list(range(start, start + count * size, max(size, 1)))
    order.sort(key=cmp_to_key(compared))
    state.machine.write(start, b"".join(state.machine.read(place, size) for place in order))
    return 0
