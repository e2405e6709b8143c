"""What a mangled name shows about the standard library that it was compiled against.

GCC 5 changed std::string and std::list. To keep both, libstdc++ put the new ones in the inline
namespace std::__cxx11, and tags a function that returns one with [abi:cxx11]. libc++ keeps all
its names in std::__1. Debug mode swaps the containers for those in std::__debug.
"""

import re

from buildcfg.binaries.names.cxx_abi import LIBCXX, NEW_STRINGS, OLD_STRINGS, CxxAbi
from buildcfg.binaries.names.structure import demangle

# Pieces of mangled names that are worth a closer look with `abi_of`.
MARKERS = {
    NEW_STRINGS: ("cxx11",),
    OLD_STRINGS: ("Ss", "SbIw", "St4listI", "stringstream", "St15basic_stringbuf"),
    LIBCXX: ("St3__1", "St6__ndk1", "St4__Cr"),
}

_STANDARD = re.compile(
    r"_Z(?:T[VISTC]|GV|GTt|T[hv](?:n?\d+_)+)?Z?(?:N[rVKRO]*)?"
    r"(?:S[tabsiod]|9__gnu_cxx|10__cxxabiv1)|_Z(?:n[wa]|d[la])"
)
_LIBCXX = re.compile(r"\bstd::__(?:\d|ndk1|Cr)::(?:__fs::)?")
_NEW_STRINGS = re.compile(r"(?<=::)__cxx11::|\[abi:cxx11\]")
_OLD_STRINGS = re.compile(
    r"\bstd::(?:string\b|(?:basic_string|list|basic_[io]?stringstream|basic_stringbuf)<)"
)
_DEBUG = re.compile(r"(?<=std::)__(?:debug|cxx1998)::")
_CHAR_TYPES = re.compile(
    r"\bbasic_(string|string_view|[io]?(?:string)?stream|iostream)"
    r"<char, (?:struct )?std::(?:\w+::)?char_traits<char>"
    r"(?:, (?:class )?std::(?:\w+::)?allocator<char>)?>"
)
_LONGEST_SHOWN = 300


def abi_of(mangled: str) -> CxxAbi | None:
    """None for a name that is the same with each standard library and string ABI."""
    return abi_in(demangle(mangled))


def abi_in(text: str) -> CxxAbi | None:
    if _LIBCXX.search(text):
        return LIBCXX
    if _NEW_STRINGS.search(text):
        return NEW_STRINGS
    return OLD_STRINGS if _OLD_STRINGS.search(text) else None


def is_standard(mangled: str) -> bool:
    """Whether the name belongs to the C++ standard library, operator new included."""
    return _STANDARD.match(mangled) is not None


def uses_debug_mode(text: str) -> bool:
    return _DEBUG.search(text) is not None or "__gnu_debug::" in text


def shorten(text: str) -> str:
    """Spell std::string and the streams as source code does, but keep inline namespaces."""
    return _CHAR_TYPES.sub(r"\1", re.sub(r"(?<=>) (?=>)", "", text))


def readable(mangled: str) -> str:
    """A name for a report."""
    text = shorten(demangle(mangled))
    return text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "..."


def without_string_abi(text: str) -> str:
    return _NEW_STRINGS.sub("", shorten(text))


def without_debug_mode(text: str) -> str:
    return _DEBUG.sub("", without_string_abi(text))


def without_abi(text: str) -> str:
    return _LIBCXX.sub("std::", without_debug_mode(text)).replace("::_V2::", "::")
