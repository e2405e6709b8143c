"""How a name that a Windows file imports differs from one that a DLL exports.

MSVC's names record more than GCC's do: the return type, the access, the calling convention, and
whether each type is a struct or a class. On x86, C names carry the convention too, as in _open@8.
"""

import re
from enum import Enum, auto
from typing import NamedTuple

from buildcfg.binaries.names.differences import Difference, compare
from buildcfg.binaries.names.structure import Name, parse


class Decoration(Enum):
    """The closest relation first."""

    CLASS_KEY = auto()
    CONVENTION = auto()
    WIDE_CHARACTER = auto()  # wchar_t as a type of its own, or as unsigned short
    ACCESS = auto()  # or virtual, or static
    TYPE = auto()  # that a function returns, or that a variable has
    UNDERSCORE = auto()
    LETTER_CASE = auto()
    COMPILER = auto()


class Redecorated(NamedTuple):
    kind: Decoration
    wanted: str = ""  # the part that differs, as each side spells it
    found: str = ""


_C_NAME = re.compile(r"(?P<start>[_@]?)(?P<stem>\w+?)(?P<end>@@?\d+)?")
_ACCESS = re.compile(r"^(?:public|protected|private): (?:virtual |static )?")
_MARKS = {
    Decoration.CLASS_KEY: re.compile(r"\b(?:struct|class|union) "),
    Decoration.CONVENTION: re.compile(
        r"\b__(?:cdecl|stdcall|fastcall|thiscall|vectorcall|regcall)"
    ),
    Decoration.WIDE_CHARACTER: re.compile(r"\b(?:wchar_t|unsigned short)\b"),
    Decoration.ACCESS: _ACCESS,
}


def is_msvc(name: str) -> bool:
    return name.startswith("?")


def keyword_of(mangled: str) -> str:
    """In lower case. Any near miss has it."""
    name = parse(mangled)
    plain = None if name.is_cxx else _C_NAME.fullmatch(mangled)
    return (plain["stem"] if plain else name.keyword).lower()


def compare_decorated(wanted: Name, found: Name) -> Redecorated | Difference | None:
    """None when the two are unrelated."""
    if wanted.is_cxx and found.is_cxx:
        sides = is_msvc(wanted.mangled), is_msvc(found.mangled)
        if sides[0] != sides[1]:
            compilers = ("MSVC", "MinGW") if sides[0] else ("MinGW", "MSVC")
            is_same = wanted.bare_path == found.bare_path
            return Redecorated(Decoration.COMPILER, *compilers) if is_same else None
        return (sides[0] and _compare_msvc(wanted, found)) or compare(wanted, found)
    if not wanted.is_cxx and not found.is_cxx:
        return _compare_c(wanted.mangled, found.mangled) or compare(wanted, found)
    return compare(*(name if name.is_cxx else _undecorated(name) for name in (wanted, found)))


def _undecorated(name: Name) -> Name:
    parts = _C_NAME.fullmatch(name.mangled)
    return parse(parts["stem"]) if parts and parts["end"] else name


def _compare_msvc(wanted: Name, found: Name) -> Redecorated | None:
    for kind, mark in _MARKS.items():
        if mark.sub("", wanted.text) == mark.sub("", found.text):
            pairs = zip(mark.finditer(wanted.text), mark.finditer(found.text), strict=False)
            if pair := next(((a, b) for a, b in pairs if a[0] != b[0]), None):
                return Redecorated(kind, *(_with_subject(kind, match) for match in pair))
    same = ("path", "parameters", "qualifiers", "special")
    if wanted.text != found.text and all(getattr(wanted, f) == getattr(found, f) for f in same):
        return Redecorated(Decoration.TYPE)
    return None


def _with_subject(kind: Decoration, mark: re.Match[str]) -> str:
    """As in "struct graph::Shape"."""
    named = re.match(r"[\w:]*", mark.string[mark.end() :]) if kind is Decoration.CLASS_KEY else None
    return (mark[0] + (named[0] if named else "")).replace(": ", " ").strip()


def _compare_c(wanted: str, found: str) -> Redecorated | None:
    ours, theirs = _C_NAME.fullmatch(wanted), _C_NAME.fullmatch(found)
    if not (ours and theirs) or wanted == found:
        return None
    if ours["stem"] != theirs["stem"]:
        return Redecorated(Decoration.LETTER_CASE) if wanted.lower() == found.lower() else None
    if ours["end"] == theirs["end"] and "@" not in (ours["start"], theirs["start"]):
        return Redecorated(Decoration.UNDERSCORE)
    return Redecorated(Decoration.CONVENTION, _convention(ours), _convention(theirs))


def _convention(name: re.Match[str]) -> str:
    if not name["end"]:
        return "__cdecl or no decoration"
    kind = "__vectorcall" if "@@" in name["end"] else "__fastcall" if name["start"] == "@" else None
    return f"{kind or '__stdcall'} with {name['end'].lstrip('@')} bytes of arguments"
