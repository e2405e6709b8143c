"""Joining the lines that a Windows console broke.

MSBuild and the console itself cut a line at the window's width, even inside a word, and MSBuild
may indent the rest. PowerShell breaks a program's standard error after a space. Nothing marks a
cut, so the width is inferred: several lines have just that length, and hardly any is longer.
"""

import re
from collections import Counter

_SIGNS_OF_WINDOWS = (":\\", "LNK", "DLL", "WinError")
_USUAL_WIDTHS = (79, 80, 119, 120)
_NARROWEST, _WIDEST = 60, 300
_MOST_PARTS = 100
_MESSAGE = re.compile(r" ?: (?:fatal )?(?:error|warning) [A-Z]+\d+ ?:")
_NEW_LINE = re.compile(
    r"\s*(?:$|\d+(?::\d+)?>|[\w.]*(?:Error|Exception): |File \"|Hint on |>>> |At line:|\+ )"
)
_INDENT = "  "


def unwrap(text: str) -> str:
    """Empty lines follow each joined one, so that the others keep their numbers."""
    if not any(sign in text for sign in _SIGNS_OF_WINDOWS):
        return text
    lines = text.split("\n")
    if not (width := _width(lines)):
        return text
    start, previous = 0, ""
    for number, line in enumerate(lines):
        is_rest = number - start < _MOST_PARTS and _is_cut(previous, line, width)
        if is_rest and not (_MESSAGE.search(line) and _MESSAGE.search(lines[start])):
            lines[start] += _rest(line, is_space_lost=len(previous) < width and previous[-1] != " ")
            lines[number] = ""
        else:
            start = number
        previous = line
    return "\n".join(lines)


def _width(lines: list[str]) -> int:
    """Zero if the lines do not look cut."""
    lengths = Counter(len(line) for line in set(lines) if len(line) >= _NARROWEST)
    for width, count in sorted(lengths.items(), key=lambda item: (-item[1], -item[0]))[:3]:
        longer = sum(others for length, others in lengths.items() if length > width)
        is_likely = width in _USUAL_WIDTHS or count > 2 or (count == 2 and not longer)
        if width <= _WIDEST and longer * 2 <= count and is_likely:
            return width
    broken_at_spaces = [len(line) for line in lines if line.endswith(" ")]
    longest = max(lengths, default=0)
    return longest if longest <= _WIDEST and max(broken_at_spaces, default=0) >= _NARROWEST else 0


def _is_cut(line: str, following: str, width: int) -> bool:
    if not _NARROWEST // 2 <= len(line) <= width:
        return False
    if line.endswith("proj]") or _NEW_LINE.match(following):
        return False
    # Whoever pasted the log may have dropped a space from the end of a full line.
    if len(line) >= width - 1:
        return True
    would_not_fit = len(line) + len(following.split(maxsplit=1)[0]) >= width - 1
    return line.endswith(" ") and would_not_fit and not _MESSAGE.search(following)


def _rest(line: str, is_space_lost: bool) -> str:
    """MSBuild's indentation is odd (7 or 9), so an even one ends with a space of the text."""
    if line.startswith(_INDENT):
        indentation = len(line) - len(line.lstrip(" "))
        line = " " * (indentation in (8, 10)) + line.lstrip(" ")
    return " " + line if is_space_lost else line
