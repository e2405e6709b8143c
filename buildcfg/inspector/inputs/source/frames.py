"""Follows the simple statements of a module, and the functions that it calls as it is imported."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Callable
from typing import Any, Protocol

from buildcfg.inspector.inputs.source import outline as o
from buildcfg.inspector.inputs.source.expressions import Evaluator
from buildcfg.inspector.inputs.source.flow import JUMPS, Flow, Jump, Leaves
from buildcfg.inspector.inputs.source.outline import Mentions, Statement
from buildcfg.inspector.inputs.source.runs import (
    Action,
    Deferred,
    Function,
    Halt,
    ImportFailure,
    ModuleRun,
    OpenedLibrary,
    Outcomes,
    Raises,
)
from buildcfg.inspector.inputs.source.standard_library import KnownCalls
from buildcfg.inspector.inputs.source.values import (
    GAP,
    UNKNOWN,
    StandardName,
    is_known,
    last_name,
    standard_name,
)

_MOST_CALLS_FOLLOWED = 200  # for each module
_DEEPEST_CALL = 12
_HAS_EFFECTS = Mentions.LOADING | Mentions.COMPUTED_IMPORT
_OF_CTYPES = ("CDLL", "PyDLL", "LoadLibrary", *o.DLL_OPENERS)
_ONLY_BIND = (o.DEF, o.FROM, o.IMPORT)
_ON_WINDOWS = (*o.OPENERS, *o.DLL_OPENERS, *o.KERNEL_OPENERS, *o.ADDS_FOLDER)
_ALTERED_SEARCH, _OWN_FOLDER, _CTYPES_FLAGS = 0x8, 0x100, 0x1000  # of LoadLibraryExW
_SET_BY_A_BUILD = re.compile(rb"__[A-Z_]+_SETUP__")
_QUOTED_NAME = re.compile(rb"""["'](\w+)["']""")


class ImportSystem(Protocol):
    standard: KnownCalls
    outcomes: Outcomes
    flags: int  # of dlopen, for extension modules
    is_for_windows: bool

    def import_module(self, name: str, frame: SourceFrame) -> ModuleRun | None: ...

    def import_name(self, provider: ModuleRun, name: str, frame: SourceFrame) -> Any: ...

    def open(self, library: str, flags: int, frame: SourceFrame) -> str | None: ...

    def add_folder(self, folder: str, frame: SourceFrame) -> None: ...

    def assume_folders(self, frame: SourceFrame) -> None: ...

    def holds(self, path: str) -> bool: ...


class SourceFrame(Flow):
    def __init__(
        self,
        system: ImportSystem,
        run: ModuleRun,
        names: dict[str, Any],
        actions: list[Action],
        caller: SourceFrame | None = None,
    ) -> None:
        super().__init__(run, names, actions)
        self.importing: ModuleRun = caller.importing if caller else run  # whose import runs it
        self._system = system
        self._values = Evaluator(run, system.standard, names, self._make_call)
        self._callers: tuple[SourceFrame, ...] = (*caller._callers, caller) if caller else ()
        self._calls_left = _MOST_CALLS_FOLLOWED
        self._function: Function | None = None
        self._enters_managers = False
        self._keeps_flags: bool = bool(caller and caller._keeps_flags)
        # Where libraries are opened, any assignment or function may compute a path.
        opens = _opens_libraries(run) and not run.is_standard
        self._is_thorough: bool = opens or bool(caller and caller._is_thorough)

    def fail(self, stop: Halt | None) -> None:
        if stop:
            raise ImportFailure(stop, self.run, self.line)

    def simple(self, statement: Statement) -> None:
        may_load = statement.topics & Mentions.LOADING and statement.kind not in _ONLY_BIND
        if not (may_load and self._system.is_for_windows and not self.run.is_standard):
            return self._simple(statement)
        understood = len(self.run.followed_lines), len(self.actions)
        try:
            self._simple(statement)
        finally:
            if understood == (len(self.run.followed_lines), len(self.actions)):
                self._system.assume_folders(self)

    def _simple(self, statement: Statement) -> None:
        kind, _, _, _, topics, names, callee, _ = statement
        if kind == o.FROM:
            self._import_from(callee, names)
        elif kind == o.DEF:
            self.bind(names, Function(statement, self.run))
        elif kind == o.CLASS:
            self.bind(names, UNKNOWN)
        elif kind == o.ASSIGN:
            if self._is_thorough or self._may_act(topics, callee):
                self.bind(names, self._values.assigned(statement))
            else:
                self.bind(names, UNKNOWN if self._callers else Deferred(statement, self.run))
        elif kind == o.IMPORT:
            self._import(names)
        elif kind == o.OTHER:
            self._other(statement)
        elif kind == o.RAISE:
            self._raise(statement)
        else:
            is_wanted = kind == o.RETURN and (self._is_thorough or self._may_act(topics, callee))
            raise Leaves(JUMPS[kind], self.value_of(statement) if is_wanted else UNKNOWN)

    def value_of(self, statement: Statement) -> Any:
        if statement.kind == o.FOR:
            loop = self.outline.parse(statement, b"for %s: pass")
            return self._values.value(loop.iter) if isinstance(loop, ast.For) else UNKNOWN
        return self._values.value(self.outline.expression(statement))

    def test(self, clause: Statement) -> Any:
        self._values.walrus.clear()
        value = self.value_of(clause)
        for name in clause.names:
            self.bind(name, self._values.walrus.get(name, UNKNOWN))
        return value

    def within(self, statement: Statement, body: Callable[[], None]) -> None:
        flags = self._system.flags
        if self._may_act(statement.topics, statement.callee):
            entered = self.outline.parse(statement, b"with %s: pass")
            self._enters_managers = True
            for item in entered.items if isinstance(entered, ast.With) else ():
                self._values.value(item.context_expr)
            self._enters_managers = False
        is_changed = self._system.flags != flags
        self.forget(statement.names)
        try:
            body()
        finally:
            if is_changed:
                self._system.flags = flags

    def may_swallow(self, statement: Statement) -> bool:
        first, *rest = (statement.callee or "").split(".")
        manager = self.names.get(first) or self.run.names.get(first)
        if type(manager) is Function and manager.run.outline and not rest:
            start, end, _ = manager.statement.body
            is_generator = manager.statement.topics & Mentions.YIELD
            return not is_generator or b"except" in manager.run.outline.text[start:end]
        is_standard = type(manager) is StandardName or getattr(manager, "is_standard", False)
        return not (is_standard or first == "open")

    def keeping_flags(self, follow: Callable[[], None]) -> None:
        outer, self._keeps_flags = self._keeps_flags, True
        try:
            follow()
        finally:
            self._keeps_flags = outer

    def _import(self, pairs: list[tuple[str, str | None]]) -> None:
        for name, alias in pairs:
            top = name if alias else name.partition(".")[0]
            found = self._system.import_module(name, self)
            if found and top != name:
                found = self._system.import_module(top, self)
            # os.path has no file of its own.
            self.bind(alias or top, found or (standard_name(top) if top == "os.path" else UNKNOWN))

    def _import_from(self, source: str, pairs: list[tuple[str, str | None]]) -> None:
        provider = self._system.import_module(self.run.absolute(source), self)
        for name, alias in pairs:
            if name == "*":
                self.run.stars.append(provider)
                continue
            value = self._system.import_name(provider, name, self) if provider else UNKNOWN
            if provider and provider.is_standard and type(value) is not ModuleRun:
                value = standard_name(f"{provider.name}.{name}")
            self.bind(alias or name, value)

    def _other(self, statement: Statement) -> None:
        _, _, start, end, topics, names, callee, _ = statement
        if topics & Mentions.YIELD and self._function:
            raise Leaves(Jump.RETURN)  # the body of the `with` runs here
        if not (names or callee) and self._is_unbound(name := self.outline.text[start:end]):
            self.fail(Halt("NameError", Raises(name.decode())))  # as in `try: __NUMPY_SETUP__`
        if topics & Mentions.EDITS_VARIABLES:
            for key in _QUOTED_NAME.findall(self.outline.text, start, end):
                self._system.standard.variables[key.decode()] = UNKNOWN
        if self._may_act(topics, callee):
            self._values.value(getattr(self.outline.parse(statement, b"%s"), "value", None))
        self.forget(names)

    def _is_unbound(self, expression: bytes) -> bool:
        """Whether it is one of the names that a build script leaves among the builtins."""
        if not _SET_BY_A_BUILD.fullmatch(expression) or self.run.stars:
            return False
        return expression.decode() not in self.names | self.run.names

    def _raise(self, statement: Statement) -> None:
        text = self.outline.text_of(statement).decode(errors="replace")
        if self.handling and not statement.callee:
            raise self.handling
        stop = Halt(statement.callee or text, Raises(text))
        raise ImportFailure(stop, self.run, self.line, self.handling)

    def _may_act(self, topics: int, callee: str | None) -> bool:
        """Whether a statement may open a library or import a module. Most are never parsed."""
        if self.run.is_standard or not (topics or callee):
            return False
        if topics & _HAS_EFFECTS or (self._is_thorough and callee):
            return True
        first, _, rest = (callee or "").partition(".")
        function = self.names.get(first) or self.run.names.get(first)
        if rest and type(function) is ModuleRun:
            function = function.names.get(rest)
        return type(function) is Function and _may_have_effects(function)

    def _make_call(self, node: ast.Call, function: Any, arguments: list[Any]) -> tuple[Any] | None:
        if type(function) is Function:
            is_wanted = self._is_thorough or _may_have_effects(function)
            return (self._follow(function, node, arguments) if is_wanted else UNKNOWN,)
        name = last_name(node.func)
        if type(function) is StandardName:
            name = function.dotted.rpartition(".")[2]
        first = arguments[0] if arguments else UNKNOWN
        line = self.line + node.lineno - 1
        if self.run.is_standard:
            return None
        if self._system.is_for_windows and name in _ON_WINDOWS:
            return (self._load_on_windows(name, node, arguments, line),)
        if name == o.SETS_FLAGS:
            self._system.flags = self._system.flags if self._keeps_flags else _flags_in([first])
            self.run.followed_lines.add(line)
        elif type(first) is not str or first == GAP:
            return None
        elif name in ("import_module", "__import__") and type(function) is StandardName:
            self._import_computed(first, [*arguments[1:], *self._keywords(node).values()])
        elif name == "find_library" and type(function) is StandardName and is_known(first):
            return (self._find_library(first),)
        # ctypes takes the name as it is. Other loaders may add a prefix, a suffix or a folder.
        elif name in o.OPENERS and ("/" in first or _takes_as_it_is(name, first)):
            flags = _flags_in([*arguments[1:], *self._keywords(node).values()])
            if library := self._system.open(first, flags, self):
                self.run.followed_lines.add(line)
                return (OpenedLibrary(library) if name in _OF_CTYPES else UNKNOWN,)
        else:
            return None
        return (UNKNOWN,)

    def _load_on_windows(self, name: str, node: ast.Call, arguments: list[Any], line: int) -> Any:
        first = arguments[0].replace("\\", "/") if arguments and type(arguments[0]) is str else GAP
        library = None
        if name in o.ADDS_FOLDER and is_known(first) and os.path.isabs(first):
            folder = os.path.normpath(first)
            # Only Python's own function raises, and only its environment's folders are all here.
            if os.path.isdir(folder) or (
                name == "add_dll_directory" and self._system.holds(folder)
            ):
                self._system.add_folder(folder, self)
        elif name in _OF_CTYPES and first != GAP and "winmode" not in self._keywords(node):
            library = self._system.open(first, _CTYPES_FLAGS | _OWN_FOLDER * ("/" in first), self)
            if library is None:
                self._system.assume_folders(self)
        else:
            # With PATH in the search, or a name that we cannot work out, it may be found anywhere.
            self._system.assume_folders(self)
            if name in _OF_CTYPES and first != GAP:
                library = self._system.open(first, _ALTERED_SEARCH, self)
        self.run.followed_lines.add(line)
        return OpenedLibrary(library) if library else UNKNOWN

    def _keywords(self, node: ast.Call) -> dict[str | None, Any]:
        return {keyword.arg: self._values.value(keyword.value) for keyword in node.keywords}

    def _import_computed(self, name: str, others: list[Any]) -> None:
        if name[:1] == ".":
            package = others[0] if others else UNKNOWN
            name = package + name if type(package) is str and name[1:2] != "." else GAP
        elif len(others) > 1 and others[-1] and type(others[-1]) is int:
            return  # __import__ with a level
        if is_known(name) and name:
            self._system.import_module(name, self)

    def _find_library(self, name: str) -> Any:
        found = self._system.outcomes.find_library(self.importing, name)
        if not isinstance(found, Halt):
            return found
        self.run.survived.append(ImportFailure(found, self.run, self.line))
        return None

    def _follow(self, function: Function, node: ast.Call, arguments: list[Any]) -> Any:
        frames = (*self._callers, self)
        outermost, statement, outline = frames[0], function.statement, function.run.outline
        is_generator = statement.topics & Mentions.YIELD
        if (
            outline is None
            or not outermost._calls_left
            or len(frames) > _DEEPEST_CALL
            or any(frame._function is function for frame in frames)
            or (is_generator and not self._enters_managers)
        ):
            return UNKNOWN
        outermost._calls_left -= 1
        header = outline.parse(statement, b"def %s: pass")
        if not isinstance(header, ast.FunctionDef):
            return UNKNOWN
        names = self._parameters(function, header.args, node, arguments)
        frame = SourceFrame(self._system, function.run, names, self.actions, self)
        frame._function, frame.handling = function, self.handling
        try:
            frame.block(outline.body_of(statement))
        except Leaves as left:
            return UNKNOWN if frame.may_have_jumped else left.value
        return UNKNOWN if frame.may_have_jumped or is_generator else None

    def _parameters(
        self, function: Function, wanted: ast.arguments, node: ast.Call, arguments: list[Any]
    ) -> dict[str, Any]:
        positional = [each.arg for each in (*wanted.posonlyargs, *wanted.args)]
        names = {each.arg: UNKNOWN for each in ast.walk(wanted) if isinstance(each, ast.arg)}
        keywords = self._keywords(node)
        if None in keywords or any(isinstance(each, ast.Starred) for each in node.args):
            return names
        defaults = zip(reversed(positional), reversed(wanted.defaults), strict=False)
        names |= {name: given.value for name, given in defaults if isinstance(given, ast.Constant)}
        names |= dict(zip(positional, arguments, strict=False))
        if wanted.vararg:
            names[wanted.vararg.arg] = tuple(arguments[len(positional) :])
        return names | {name: value for name, value in keywords.items() if name and name in names}


def _opens_libraries(run: ModuleRun) -> bool:
    return bool(run.topics & Mentions.LOADING) or run.has_a_loader


def _takes_as_it_is(opener: str, library: str) -> bool:
    """cffi's dlopen also tries find_library."""
    return opener != "load_library" and (opener != "dlopen" or "." in library)


def _may_have_effects(function: Function) -> bool:
    topics = function.statement.topics
    is_wanted = topics & (_HAS_EFFECTS | Mentions.IMPORT) or _opens_libraries(function.run)
    return bool(is_wanted) and not function.run.is_standard


def _flags_in(values: list[object]) -> int:
    return next((value for value in values if type(value) is int), 0)
