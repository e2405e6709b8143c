"""The values that expressions have in the model: plain constants, texts with gaps, or unknown."""

import ast
import functools
from typing import Any

UNKNOWN: Any = object()
GAP = "\0"  # stands for the unknown part of a text


class StandardName:
    """Something in the standard library, as "os.path.join", whatever it was imported as."""

    __slots__ = ("dotted",)

    def __init__(self, dotted: str) -> None:
        self.dotted = dotted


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
