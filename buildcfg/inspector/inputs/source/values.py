"""The values that expressions have in the model: plain constants, texts with gaps, or unknown."""

import ast
import functools
import re
from typing import Any

UNKNOWN: Any = object()
GAP = "\0"  # stands for the unknown part of a text
_RELEASE = re.compile(r"(\d{1,9}(?:\.\d{1,9}){1,3})(\+[\w.]+)?")


class StandardName:
    """Something in the standard library, as "os.path.join", whatever it was imported as."""

    __slots__ = ("dotted",)

    def __init__(self, dotted: str) -> None:
        self.dotted = dotted


class ParsedVersion(tuple[int, ...]):
    """A release without letters in it. It compares as packaging's Version does."""

    @staticmethod
    def of(text: object) -> Any:
        parts = _RELEASE.fullmatch(text) if isinstance(text, str) else None
        if parts is None:
            return UNKNOWN
        numbers = [*map(int, parts[1].split(".")), 0, 0]
        return ParsedVersion((*numbers[:4], int(bool(parts[2]))))

    def attribute(self, name: str) -> Any:
        base = ".".join(map(str, self[:4]))
        parts = {"major": self[0], "minor": self[1], "micro": self[2], "base_version": base}
        return parts.get(name, UNKNOWN)


standard_name = functools.cache(StandardName)


def is_known(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(is_known, value))
    if isinstance(value, str):
        return GAP not in value
    return value is None or isinstance(value, int | float)


def truth_of(value: object) -> bool | None:
    if isinstance(value, tuple) or is_known(value):
        return bool(value)
    return True if isinstance(value, str) and value.strip(GAP) else None


def as_text(value: object) -> str:
    return value if isinstance(value, str) else GAP


def last_name(node: ast.expr) -> str:
    """`CDLL` for `ctypes.CDLL`."""
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")
