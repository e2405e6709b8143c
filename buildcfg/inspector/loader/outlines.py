"""What --tree and --why do alike on every platform."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from buildcfg.binaries.names import parse
from buildcfg.binaries.names.abi_markers import shorten

Member = TypeVar("Member")

_DEEPEST_INDENT = 40


def indented(
    root: Member,
    children: Mapping[Member | None, Sequence[Member | str]],
    describe: Callable[[Member], str],
) -> list[str]:
    """A line for all that lies under `root`. A child that is text is its own line."""
    lines = []
    pending = [(child, 1) for child in reversed(children.get(root, []))]
    while pending:
        node, depth = pending.pop()
        indent = "  " * min(depth, _DEEPEST_INDENT)
        if isinstance(node, str):
            lines.append(indent + node)
            continue
        lines.append(indent + describe(node))
        pending += [(child, depth + 1) for child in reversed(children.get(node, []))]
    return lines


def keyword_of(text: str) -> str:
    """A word that the mangled form of a name holds too."""
    words = text.partition("(")[0].partition("<")[0].replace("::", " ").replace("~", "").split()
    return next((word for word in reversed(words) if not word.startswith("operator")), text)


def answers_to(mangled: str, text: str) -> bool:
    name, text = parse(mangled), shorten(text)
    plain = () if name.special else (shorten(name.qualified), "::".join(name.bare_path))
    return text in (mangled, shorten(name.text)) or any(
        spelling == text or spelling.endswith(f"::{text}") for spelling in plain
    )
