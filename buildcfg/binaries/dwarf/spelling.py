"""Types as source code writes them."""

import functools
import re

from buildcfg.binaries.dwarf.types import (
    AliasType,
    AnyType,
    ArrayType,
    FunctionType,
    NamedType,
    PointerType,
    ScalarType,
)
from buildcfg.binaries.names import demangle
from buildcfg.binaries.names.abi_markers import shorten

_LONGEST = 300
_INTEGER_WORDS = re.compile(r"\b(?:(?:unsigned|signed|long|short|int|__int128)\b ?)+")
_NUMBER_SUFFIX = re.compile(r"(?<=\d)(?:[uU]?[lL]{1,2}|[uU])\b")
_DEFAULT_ARGUMENT = re.compile(r", std::(?:__1::)?(?:allocator|less|default_delete|hash|equal_to)<")
_CONST = re.compile(r"\bconst\b")


def spelt(type_: AnyType, inner: str = "") -> str:
    """`inner` is what a declarator has around the name so far."""
    if len(inner) > _LONGEST:
        return "..."
    match type_:
        case AliasType(name="", qualifier=qualifier, target=PointerType() as pointer):
            return spelt(pointer, f" {qualifier}{inner}")
        case AliasType(name="", target=ArrayType() as array):  # its elements have the qualifier too
            return spelt(array, inner)
        case AliasType(name="", qualifier=qualifier, target=target):
            return f"{qualifier} {spelt(target, inner)}"
        case AliasType(name=name) | ScalarType(name=name):
            return tidied(name) + inner
        case PointerType(target=ArrayType() | FunctionType() as target, sigil=sigil):
            return spelt(target, f" ({sigil}{inner.strip()})")
        case PointerType(target=target, sigil=sigil):
            return spelt(target, sigil + inner)
        case ArrayType(element=element, count=count, is_vector=True):
            return f"vector of {count} {spelt(element, inner)}"
        case ArrayType(element=element, count=count):
            return spelt(element, f"{inner}[{'' if count is None else count}]")
        case FunctionType():
            return spelt(type_.result, f"{inner}({_parameters(type_)})")
    assert isinstance(type_, NamedType)
    return (tidied(type_.name) or f"{type_.keyword} {{...}}") + inner


def _parameters(function: FunctionType) -> str:
    listed = ""
    for parameter in function.parameters[function.has_this :]:
        if len(listed) <= _LONGEST:
            listed += f", {spelt(parameter.type)}"
    return (listed + ", ..." * function.is_variadic).removeprefix(", ")


def tidied(name: str) -> str:
    """As people write it: "unsigned long", std::string, and no default allocators."""
    text = shorten(_INTEGER_WORDS.sub(_usual_integer, name))
    while default := _DEFAULT_ARGUMENT.search(text):
        text = text[: default.start()] + text[_closing(text, default.end()) :]
    return text if len(text) <= _LONGEST else text[:_LONGEST] + "..."


def _closing(text: str, start: int) -> int:
    depth = 1
    for position in range(start, len(text)):
        depth += (text[position] == "<") - (text[position] == ">")
        if depth == 0:
            return position + 1
    return len(text)


def source_name(symbol: str) -> str:
    return tidied(demangle(symbol))


@functools.lru_cache(maxsize=1 << 16)
def comparable(name: str) -> str:
    """The same for a type's name from GCC, from clang and from the demangler."""
    if "<" not in name:
        return name
    text = _NUMBER_SUFFIX.sub("", _INTEGER_WORDS.sub(_usual_integer, name))
    # They put const on either side, so only how often it occurs is kept.
    text, consts = _CONST.subn("", text)
    return text.replace(" ", "") + " const" * consts


def _usual_integer(found: re.Match[str]) -> str:
    words = sorted(found[0].split(), key=lambda word: "signed" not in word)
    if "long" in words or "short" in words:
        words = [word for word in words if word != "int"]
    return " ".join(words) + " " * found[0].endswith(" ")
