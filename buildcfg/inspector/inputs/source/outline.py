"""A source file as a tree of statements. An expression is parsed only if its value is wanted."""

import ast
import errno
import functools
import os
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from buildcfg.inspector.inputs.source import _outline

# As in native/module.cc. BLOCK is `match` or `case`.
ASSIGN, DEF, CLASS, FROM, IMPORT, OTHER, IF, ELIF, ELSE, TRY, EXCEPT = range(11)
FINALLY, WITH, FOR, WHILE, BLOCK, RETURN, RAISE, BREAK, CONTINUE = range(11, 20)

OPENERS = ("CDLL", "PyDLL", "LoadLibrary", "dlopen", "load_library")
SETS_FLAGS = "setdlopenflags"
# These count only in a Python for Windows.
DLL_OPENERS = ("WinDLL", "OleDLL")
KERNEL_OPENERS = ("LoadLibraryA", "LoadLibraryW", "LoadLibraryExA", "LoadLibraryExW")
ADDS_FOLDER = ("add_dll_directory", "AddDllDirectory", "SetDllDirectoryA", "SetDllDirectoryW")


class Statement(NamedTuple):
    kind: int
    line: int
    # Where its expression lies: the test, the value, or a function's name and parameters.
    start: int
    end: int
    topics: int  # of the words that it holds, its body included
    # ASSIGN, DEF, CLASS: the name. IMPORT, FROM: pairs of a name and its alias or None.
    # RETURN and the kinds after it: None. Otherwise the names that it may bind.
    names: Any
    callee: Any  # the dotted name that the expression starts by calling, or None. FROM: the module
    body: Any  # its statements. DEF, CLASS: the start, the end and the first line of their text


class Mentions:
    LOADING = 1
    COMPUTED_IMPORT = 2
    IMPORT = 4
    RAISE = 8
    YIELD = 16
    EDITS_MODULES = 32  # so a module may exist that has no file
    EDITS_NAMES = 64  # so the module may have names that no statement binds
    EDITS_VARIABLES = 128  # of the environment


_WORDS = {
    word.encode(): topic
    for topic, words in {
        Mentions.LOADING: (*OPENERS, SETS_FLAGS, "cdll", "find_library"),
        Mentions.COMPUTED_IMPORT: ("import_module", "__import__"),
        Mentions.IMPORT: ("import",),
        Mentions.RAISE: ("raise",),
        Mentions.YIELD: ("yield",),
        Mentions.EDITS_MODULES: (
            *("sys.modules", "_sys.modules", "sys.path", "_sys.path"),
            *("meta_path", "__path__", "addsitedir"),
        ),
        Mentions.EDITS_NAMES: (
            *("globals", "locals", "vars", "exec", "__dict__", "f_globals", "f_locals"),
            *("global_enum", "_convert_", "_convert"),
        ),
        Mentions.EDITS_VARIABLES: ("environ",),
    }.items()
    for word in words
}
_WINDOWS_WORDS = _WORDS | {
    word.encode(): Mentions.LOADING for word in (*DLL_OPENERS, *KERNEL_OPENERS, *ADDS_FOLDER)
}
_LARGEST_SOURCE = 32 << 20
_LONGEST_EXPRESSION = 4096


class Outline:
    """Raises OSError, or SyntaxError for what Python itself would refuse."""

    def __init__(self, path: str, for_windows: bool = False) -> None:
        self._words = _WINDOWS_WORDS if for_windows else _WORDS
        with open(path, "rb", buffering=0) as file:
            if file.seek(0, os.SEEK_END) > _LARGEST_SOURCE:
                raise OSError(errno.EFBIG, "larger than the limit of 32 MiB", path)
            file.seek(0)
            self.text = file.readall()
        whole = self._outline(0, len(self.text), 1)
        self.statements, self.topics, declared, attributes, self.is_whole = whole
        self.set_by_functions = frozenset(declared)
        # Each `owner.name` that it reads outside any branch or function, with the line.
        self.attributes = attributes

    def _outline(
        self, start: int, end: int, line: int
    ) -> tuple[list[Statement], int, list[str], list[tuple[str, str, int]], bool]:
        try:
            return _outline.outline(self.text, start, end, line, self._words, Statement)
        except ValueError as problem:
            raise SyntaxError(str(problem)) from None

    def text_of(self, statement: Statement) -> bytes:
        return self.text[statement.start : statement.end]

    def body_of(self, definition: Statement) -> list[Statement]:
        return self._outline(*definition.body)[0]

    def parse(self, statement: Statement, template: bytes = b"(%s\n)") -> ast.stmt | None:
        """None if it is too long to matter, or is written for a later Python than ours."""
        text = self.text_of(statement)
        return _parse(template % text) if len(text) < _LONGEST_EXPRESSION else None

    def expression(self, statement: Statement) -> ast.expr | None:
        parsed = self.parse(statement)
        return parsed.value if isinstance(parsed, ast.Expr) else None


@functools.lru_cache(maxsize=4096)
def _parse(text: bytes) -> ast.stmt | None:
    try:
        return parse_quietly(text).body[0]
    except (SyntaxError, IndexError):
        return None


def parse_quietly(text: bytes) -> ast.Module:
    """Raises SyntaxError."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (ValueError, RecursionError, MemoryError) as problem:
        raise SyntaxError(str(problem)) from None


def names_bound_in(statements: Iterable[Statement]) -> Iterator[str]:
    """On any path, and once for each statement that binds it."""
    for kind, _, _, _, _, names, _, body in statements:
        if kind <= CLASS:
            yield names
        elif kind <= IMPORT:
            yield from (alias or name.partition(".")[0] for name, alias in names)
        elif kind < RETURN:
            yield from names
            yield from names_bound_in(body or ())
