"""Small pieces of English that findings share."""

import os
from collections.abc import Iterable

ASK_THE_DOCTOR = "to find the package at fault, and the command that mends it: buildcfg doctor"


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def listing(words: Iterable[str], most: int = 4) -> str:
    """Join words as in "a, b and c", or "a, b and 7 more"; repeats are dropped."""
    shown = list(dict.fromkeys(words))
    if len(shown) > most:
        shown[most - 1 :] = [f"{len(shown) - most + 1} more"]
    if len(shown) < 2:
        return "".join(shown)
    return f"{', '.join(shown[:-1])} and {shown[-1]}"


def shown_path(path: str) -> str:
    """Relative to the working folder, if it lies there: CI tools look for files by that name."""
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def printable(text: str) -> str:
    """Escape control characters, so that a name in a file cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
