"""A symbol's name, taken apart."""

import functools
import re
from dataclasses import dataclass

from buildcfg.base import host
from buildcfg.binaries.names import _demangle

_SPECIAL = re.compile(
    r"(vtable|VTT|construction vtable|typeinfo name|typeinfo|guard variable"
    r"|TLS (?:init|wrapper) function|reference temporary #\d+) for "
    r"|(?:non-virtual|virtual|covariant return) (thunk) to "
)
_BRACKET_OPERATOR = re.compile(r"(?<=operator)(<=>|<<=?|>>=?|->\*?|[<>]=?|\(\)|\[\]) ?|->")
_BRACKET = re.compile(r"[<(\[{]|[>)\]}]")
_PARAMETERS = re.compile(r"\(#*\)((?: const| volatile| &&?)*)$")
_TAG = re.compile(r"\[abi:\w+\]")
_CLASS_DATA = ("vtable", "VTT", "typeinfo", "typeinfo name")


@dataclass(frozen=True)
class Name:
    mangled: str
    text: str  # demangled, or the same as `mangled`
    special: str  # "vtable", "typeinfo", "thunk" and the like; empty for an ordinary name
    path: tuple[str, ...]  # namespaces, classes and the name itself, with template arguments
    parameters: tuple[str, ...] | None  # None: not a C++ function
    qualifiers: str  # "const" and the like, on a member function

    @property
    def is_cxx(self) -> bool:
        return self.text != self.mangled

    @property
    def qualified(self) -> str:
        return "::".join(self.path)

    @functools.cached_property
    def bare_path(self) -> tuple[str, ...]:
        """`path` without template arguments or ABI tags."""
        return tuple(_bare(part) for part in self.path)

    @property
    def owner(self) -> tuple[str, ...]:
        """The bare path of the class or namespace that the symbol belongs to."""
        return self.bare_path if self.special in _CLASS_DATA else self.bare_path[:-1]

    @functools.cached_property
    def keyword(self) -> str:
        """The last identifier of the path. Any similar name has it in its mangled form."""
        for part in reversed(self.bare_path):
            if not re.match(r"operator\b", part):
                return part.lstrip("~")
        return next(iter(re.findall(r"\w+", " ".join(self.parameters or ()))), self.mangled)


@functools.lru_cache(maxsize=1 << 10)
def demangle(mangled: str) -> str:
    """The readable form of a C++ name. Any other name comes back as it is."""
    if mangled.startswith("?"):
        import demangle as microsoft  # slow to import, and only Windows' files have such names

        return microsoft.demangle(mangled)
    if not mangled.startswith("_Z"):
        return mangled
    return _demangle.demangle(host.as_bytes(mangled)) or mangled


@functools.lru_cache(maxsize=1 << 17)
def parse(mangled: str) -> Name:
    text = demangle(mangled)
    if text == mangled:
        return Name(mangled, text, "", (mangled,), None, "")
    return _take_apart_msvc(mangled, text) if mangled[0] == "?" else _take_apart(mangled, text)


def _take_apart_msvc(mangled: str, text: str) -> Name:
    from demangle import signature

    parts = signature(mangled)
    parameters = () if parts.parameters == ("void",) else parts.parameters
    qualifiers = " ".join(word for word in parts.qualifiers if word in ("const", "&", "&&"))
    special = "vtable" if parts.special == "vftable" else parts.special or ""
    return Name(mangled, text, special, _split(parts.qualified_name, "::"), parameters, qualifiers)


def parse_printed(text: str) -> Name:
    """A name as a linker prints it: demangled already, so that `mangled` is unknown and empty."""
    return parse(text) if re.fullmatch(r"[\w.$]+", text) else _take_apart("", text)


def _take_apart(mangled: str, text: str) -> Name:
    special = _SPECIAL.match(text)
    body = text[special.end() :] if special else text
    outline = _outline(body)
    end, parameters, qualifiers = len(body), None, ""
    if call := _PARAMETERS.search(outline):
        end, qualifiers = call.start(), call[1].strip()
        listed = body[end + 1 : call.start(1) - 1]
        parameters = _split(listed, ", ") if listed else ()
    # A function template's name follows its return type.
    head = re.split(r"\boperator\b|\(#*\)[ a-z]*::", outline[:end])[0]
    start = head.rfind(" ") + 1 if call else 0
    kind = special[1] or special[2] if special else ""
    return Name(mangled, text, kind, _split(body[start:end], "::"), parameters, qualifiers)


def _outline(text: str) -> str:
    """The same length as `text`, with all that lies inside brackets blanked out by '#'."""
    text = _BRACKET_OPERATOR.sub(lambda operator: "@" * len(operator[0]), text)
    pieces, depth, position = [], 0, 0
    for bracket in _BRACKET.finditer(text):
        if bracket[0] in "<([{":
            if depth == 0:
                pieces.append(text[position : bracket.end()])
                position = bracket.end()
            depth += 1
        elif depth:
            depth -= 1
            if depth == 0:
                pieces.append("#" * (bracket.start() - position))
                position = bracket.start()
    return "".join(pieces) + text[position:]


def _split(text: str, separator: str) -> tuple[str, ...]:
    parts, start = [], 0
    for piece in _outline(text).split(separator):
        parts.append(text[start : start + len(piece)])
        start += len(piece) + len(separator)
    return tuple(parts)


def _bare(part: str) -> str:
    if "<" not in part and "[" not in part:
        return part
    part = _TAG.sub("", part)
    arguments = _outline(part).find("<")
    return part[:arguments].rstrip() if arguments > 0 else part


def qualified_path(name: str) -> tuple[str, ...]:
    """The namespaces, classes and own name of a type."""
    return _split(name, "::")


def template_arguments(part: str) -> tuple[str, ...]:
    """Those of one part of a path."""
    start = part.find("<")
    is_template = start > 0 and part.endswith(">")
    return tuple(map(str.strip, _split(part[start + 1 : -1], ","))) if is_template else ()


def spellings(mangled: str) -> tuple[str, ...]:
    """As in the file, demangled, and demangled without parameters or template arguments."""
    return mangled, demangle(mangled), "::".join(parse(mangled).bare_path)
