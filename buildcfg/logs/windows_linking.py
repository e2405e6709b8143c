"""Unresolved symbols of a Windows link, from link.exe, lld-link or MinGW, judged by their names.

A decorated name says much. `__imp_` means that the header declared it dllimport, `?` that it was
declared as C++, and `@8` that it is __stdcall. link.exe may also list similar names that it saw.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from buildcfg.binaries.names import readable
from buildcfg.logs.hints import find_hint
from buildcfg.logs.rules import Hit
from buildcfg.logs.scan import KnownError
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import count, listing

_MOST_NAMES = 200
_LONGEST_NAME = 2000
_DLLIMPORT = "__declspec(dllimport) "
_IMPORTED = re.compile(r"_?_imp_")
_CONVENTION = re.compile(r"__(?:cdecl|stdcall|fastcall|vectorcall|thiscall)\b")
_QUALIFIED = re.compile(r"([\w:~<>']+)(?:\(|$)")
_SIMILAR = re.compile(r"could potentially match:?\n+(?:\"(.+)\" \(\S+\)|(\S+))")
_LIBRARY = re.compile(r"(?<![\w.+-])[\w.+-]{1,80}\.(?:lib|a)\b")
_LINK_COMMAND = re.compile(r"link(?:\.exe)?\"? +[/@-]|[/-]out:|(?:g\+\+|gcc)\S* .*-o ", re.I)
_MSVC = re.compile(r"LNK\d|lld-link")
_STATIC_NAME = re.compile(r"static|[-_](?:s|a|mt)\.lib", re.IGNORECASE)


class Reference(NamedTuple):
    text: str  # as the linker prints it, without dllimport
    is_imported: bool

    @staticmethod
    def parse(printed: str) -> "Reference":
        text = printed[:_LONGEST_NAME].removeprefix(_DLLIMPORT)
        if prefix := _IMPORTED.match(text):
            return Reference(readable(text[prefix.end() :]), is_imported=True)
        return Reference(text, printed.startswith(_DLLIMPORT))

    @property
    def is_cxx(self) -> bool:
        return any(sign in self.text for sign in (" ", "(", "::"))

    @property
    def name(self) -> str:
        """Without types, template arguments or the size of the arguments."""
        if not self.is_cxx:
            return self.text.strip("@").partition("@")[0]
        text, removed = self.text, 1
        while removed:
            text, removed = re.subn(r"<[^<>]*>", "\0", text)
        found = _QUALIFIED.search(text.replace("\0", "<>"))
        return found[1] if found else self.text

    @property
    def convention(self) -> str:
        if found := _CONVENTION.search(self.text):
            return found[0]
        if re.search(r"@\d+$", self.text):
            return "__fastcall" if self.text.startswith("@") else "__stdcall"
        return "__cdecl"


class Why(Enum):
    KNOWN_NAME = auto()
    C_DECLARED_AS_CXX = auto()
    CXX_DECLARED_AS_C = auto()
    OTHER_CONVENTION = auto()
    DECLARED_DIFFERENTLY = auto()
    MINGW_LIBRARY = auto()
    STATIC_LIBRARY = auto()
    IMPORTED = auto()
    STDCALL = auto()
    VARIABLE = auto()
    TEMPLATE = auto()
    GLOBAL_FUNCTION = auto()
    NOT_LINKED = auto()


_LINK_IT = (
    "add the source file or .lib that defines it to the link"
    " (Linker > Input > Additional Dependencies, or target_link_libraries)"
)
_EXPORT_IT = (
    "if a DLL defines it, export it with __declspec(dllexport) or a .def file"
    " (CMake: WINDOWS_EXPORT_ALL_SYMBOLS), and link that DLL's import library"
)
_WITHOUT_DLLIMPORT = (
    "for a static library, define the macro that turns dllimport off in its header"
    " (often NAME_STATIC), and recompile"
)
_IMPORT_LIBRARY = "to use the DLL, link its import library, of the same release and machine type"
_SAME_CONVENTION = "declare it with the same calling convention on both sides; check /Gz and /Gd"
# The reason completes "NAME is unresolved: ". {detail} is a similar name, a library or a hint.
_WORDING = {
    Why.C_DECLARED_AS_CXX: (
        "it was declared as C++, and is defined as the C function {detail}",
        'wrap its declaration or #include in extern "C"',
    ),
    Why.CXX_DECLARED_AS_C: (
        "it was declared as C, and is defined with C++ linkage, as {detail}",
        'declare it extern "C" in the file that defines it',
    ),
    Why.OTHER_CONVENTION: (
        "it is defined with another calling convention, as {detail}",
        _SAME_CONVENTION,
    ),
    Why.DECLARED_DIFFERENTLY: (
        "its declaration does not match the definition, {detail}",
        "make the two agree, even in struct or class, const, access and return type; then rebuild",
        "for wchar_t against unsigned short, compile both with the same /Zc:wchar_t",
        "if it is a library's, compile with the headers of the release that you link",
    ),
    Why.MINGW_LIBRARY: (
        "{detail} looks like a MinGW library, whose C++ names and ABI are not MSVC's",
        "rebuild it with MSVC, or build everything with MinGW",
        'or call it only through extern "C" functions in a DLL',
    ),
    Why.STATIC_LIBRARY: (
        "it was declared dllimport, as if in a DLL, but {detail} looks like a static library",
        _WITHOUT_DLLIMPORT,
        _IMPORT_LIBRARY,
    ),
    Why.IMPORTED: (
        "it was declared dllimport, and no import library in the link has it",
        f"{_IMPORT_LIBRARY}: add the .lib to Additional Dependencies or target_link_libraries",
        _WITHOUT_DLLIMPORT,
        "if this project defines it, define its export macro, so that it is dllexport",
    ),
    Why.STDCALL: (
        "nothing in the link defines it with the calling convention {detail}",
        _SAME_CONVENTION,
        _LINK_IT,
    ),
    Why.VARIABLE: (
        "the variable is only declared, or is in a DLL and was declared without dllimport",
        "if it is yours, define it in one source file, or declare it inline",
        "a DLL's data needs __declspec(dllimport) in its users, and dllexport in the DLL:"
        " define the library's macro for that (often NAME_DLL or NAME_USE_DLLS)",
    ),
    Why.TEMPLATE: (
        "that instantiation of the template is probably missing",
        "move the template's definition into its header, or instantiate it explicitly beside it",
        _LINK_IT,
        _EXPORT_IT,
    ),
    Why.GLOBAL_FUNCTION: (
        "nothing in the link defines it with C++ linkage",
        'if it is a C function, wrap its declaration or #include in extern "C"',
        _LINK_IT,
        _EXPORT_IT,
    ),
    Why.NOT_LINKED: (
        "nothing in the link defines it",
        _LINK_IT,
        _EXPORT_IT,
        'if C calls a function written in C++, declare it extern "C" where it is defined',
        "check that the library is of this machine type, and of the headers' release",
    ),
}


class Unresolved(NamedTuple):
    hit: Hit
    references: list[Reference]
    why: Why
    detail: str

    def wording(self) -> Wording:
        first, *others = self.references
        if self.why is Why.KNOWN_NAME:
            reason, *fix = self.detail.split(" | ")
        else:
            reason, *fix = _WORDING[self.why]
            reason = reason.format(detail=self.detail)
        evidence = ["judged from the name alone, not from the files"]
        if others:
            names = listing((other.name for other in others), 8)
            evidence.append(f"also: {count(len(others), 'symbol')} likewise: {names}")
        user = self.hit.values["file"]
        subject = f"{first.name}, which {user} uses," if user else first.name
        return Wording(f"{subject} is unresolved: {reason}", evidence, fix)


def explain_unresolved(error: KnownError) -> Iterator[tuple[Hit, Fault]]:
    first_hits: dict[Reference, Hit] = {}
    for hit in error.hits:
        if len(first_hits) < _MOST_NAMES:
            first_hits.setdefault(Reference.parse(hit.values["symbol"]), hit)
    similar = [Reference.parse(cxx or c) for cxx, c in _SIMILAR.findall("\n".join(error.following))]
    commands = filter(_LINK_COMMAND.search, reversed(error.leading_up.split("\n")[-30:-1]))
    libraries = _LIBRARY.findall(next(commands, ""))
    groups: dict[tuple[Why, str], Unresolved] = {}
    for reference, hit in first_hits.items():
        why, detail = _judge(reference, similar, libraries, is_mingw=not _MSVC.search(hit.line))
        groups.setdefault((why, detail), Unresolved(hit, [], why, detail))
        groups[why, detail].references.append(reference)
    for cause in groups.values():
        symbols = tuple(reference.text for reference in cause.references)
        yield cause.hit, Fault("undefined-symbol", Severity.ERROR, cause, symbols=symbols)


def _judge(
    wanted: Reference, similar: list[Reference], libraries: list[str], is_mingw: bool
) -> tuple[Why, str]:
    for found in similar:
        if found.name.lstrip("_") == wanted.name.lstrip("_") and found.text != wanted.text:
            return _difference(wanted, found), found.text
    # 32-bit C names have one more underscore.
    for name in (wanted.name, wanted.name.removeprefix("_")):
        if hint := find_hint("windows/symbols", name):
            return Why.KNOWN_NAME, hint.text
        if hint := find_hint("windows/system libraries", name):
            cure = f"link {hint.text}.lib (MinGW: -l{hint.text}, after the object files)"
            return Why.KNOWN_NAME, f"Windows' own library {hint.text}.lib is not linked | {cure}"
    archives = [name for name in libraries if name.endswith(".a")]
    if archives and wanted.is_cxx and not is_mingw:
        return Why.MINGW_LIBRARY, archives[0]
    if wanted.is_imported:
        static = next(filter(_STATIC_NAME.search, libraries), None)
        return (Why.STATIC_LIBRARY, static) if static else (Why.IMPORTED, "")
    if wanted.convention in ("__stdcall", "__fastcall", "__vectorcall"):
        return Why.STDCALL, wanted.convention
    if not wanted.is_cxx:
        return Why.NOT_LINKED, ""
    if "(" not in wanted.text:
        return Why.VARIABLE, ""
    if "<" in wanted.name:
        return Why.TEMPLATE, ""
    return (Why.NOT_LINKED if "::" in wanted.name else Why.GLOBAL_FUNCTION), ""


def _difference(wanted: Reference, found: Reference) -> Why:
    if wanted.is_cxx != found.is_cxx:
        return Why.C_DECLARED_AS_CXX if wanted.is_cxx else Why.CXX_DECLARED_AS_C
    is_same = wanted.convention == found.convention
    return Why.DECLARED_DIFFERENTLY if is_same else Why.OTHER_CONVENTION
