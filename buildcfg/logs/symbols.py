"""What a symbol's name alone suggests, when the files are not at hand."""

import re
from typing import NamedTuple

from buildcfg.logs.rules import hint
from buildcfg.names import Dialect, Name
from buildcfg.names.dialects import dialect_in, shorten, uses_debug_mode

_ABI = "-D_GLIBCXX_USE_CXX11_ABI"
_ELSE = "otherwise, link the library that defines it, after the files that use it"


class Guess(NamedTuple):
    code: str
    reason: str  # completes "NAME is undefined: "
    fix: tuple[str, ...]


def guess(name: Name, at_link_time: bool) -> Guess | None:
    if (
        name.parameters is not None
        and name.qualified.isidentifier()
        and hint("symbols", name.path[0])
    ):
        fix = ('wrap its declaration or #include in extern "C"', hint("symbols", name.path[0]))
        return Guess("undefined-symbol", "a C function was declared as C++", fix)
    if known := hint("symbols", shorten(name.text)):
        place = "in the link" if at_link_time else "that is loaded"
        return Guess("undefined-symbol", f"nothing {place} defines it", (known,))
    if name.special in ("vtable", "VTT"):
        cure = "define the class's first non-inline virtual function, or link the file that does"
        return Guess("undefined-symbol", "the class's key function is missing", (cure,))
    if name.special == "typeinfo":
        fix = (
            "compile with -fno-rtti too, if the library was",
            "or define its first virtual function",
        )
        return Guess(
            "undefined-symbol", "the class was built without RTTI, or has no key function", fix
        )
    if uses_debug_mode(name.text):
        fix = ("rebuild the caller without -D_GLIBCXX_DEBUG", _ELSE)
        return Guess("stdlib-mismatch", "the library was probably built without debug mode", fix)
    if by_dialect := _by_dialect(dialect_in(name.text)):
        return by_dialect
    if release := re.search(r"\b(lts_\d+|v\d+(?:_\d+)*)::", name.text):
        fix = ("compile with the headers of the library that you link", _ELSE)
        return Guess("undefined-symbol", f"the headers are those of release {release[1]}", fix)
    if "<" in name.qualified:
        cure = (
            "move the template's definition into its header, or instantiate it explicitly beside it"
        )
        return Guess(
            "undefined-symbol", "that instantiation of the template is missing", (cure, _ELSE)
        )
    if name.is_cxx and name.path[0] in ("at", "c10", "torch", "caffe2") and not at_link_time:
        cure = "rebuild or reinstall it for the torch that is installed, with pip's --no-cache-dir"
        return Guess("undefined-symbol", "the file was built for another release of torch", (cure,))
    return None


def _by_dialect(dialect: Dialect | None) -> Guess | None:
    if dialect is Dialect.LIBCXX:
        fix = ("compile both with the same -stdlib=", _ELSE)
        return Guess(
            "stdlib-mismatch", "the caller uses libc++, and the library probably does not", fix
        )
    if dialect is None:
        return None
    ours, theirs = ("1", "0") if dialect is Dialect.NEW_STRINGS else ("0", "1")
    return Guess(
        "cxx11-abi-mismatch",
        "the library was probably built with the other std::string ABI",
        (f"rebuild the library with {_ABI}={ours}, or the caller with {_ABI}={theirs}", _ELSE),
    )
