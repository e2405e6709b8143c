"""What is known of a module once its import has been followed, and how an import fails."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from buildcfg.inspector.inputs.modules import Module
from buildcfg.inspector.inputs.source.outline import Mentions, Outline, Statement, names_bound_in
from buildcfg.inspector.inputs.source.values import UNKNOWN
from buildcfg.inspector.inputs.steps import AbsentModule, Call, Likelihood


class ModuleRun:
    """Each module is followed once, as Python runs it once."""

    def __init__(self, module: Module, is_standard: bool) -> None:
        self.module = module
        self.name = module.name
        self.top = module.name.partition(".")[0]
        self.is_standard = is_standard
        self.outline: Outline | None = None  # None: it has no source that we can read
        self.names: dict[str, Any] = {}
        self.rebound_at: dict[str, int] = {}  # the last line that gave each name another value
        self.stars: list[ModuleRun | None] = []  # what it takes every name of; None: not found
        # Each is as likely as it would be if the module itself were sure to be imported.
        self.actions: list[Action] = []
        self.followed_lines: set[int] = set()  # those whose calls of dlopen we understood
        self.has_a_loader = False  # it has imported a module whose only job is to open a library
        self.is_finished = False
        self.failure: ImportFailure | None = None
        self.survived: list[ImportFailure] = []  # caught, or on a path that it may not take

    @property
    def topics(self) -> int:
        return self.outline.topics if self.outline else 0

    def absolute(self, name: str) -> str:
        """The module that an import in this one means."""
        if name[:1] != ".":
            return name
        module, rest = self.module, name.lstrip(".")
        levels = len(name) - len(rest) - bool(module.folders)
        package = module.name.rsplit(".", levels)[0] if levels else module.name
        return f"{package}.{rest}" if rest else package

    def may_have(self, name: str) -> bool:
        """False only if its source shows that it has no such name, so far or at the end."""
        pending, seen = [self], {self}
        for run in pending:
            if run._may_bind(name) or None in run.stars:
                return True
            new = [star for star in run.stars if star and star not in seen]
            seen.update(new)
            pending += new
        return False

    def _may_bind(self, name: str) -> bool:
        outline = self.outline
        if outline is None:
            return self.module.file is not None or not self.module.folders
        if name in self.names or name in outline.set_by_functions or name.startswith("__"):
            return True
        if "__getattr__" in self.names or self.topics & (
            Mentions.EDITS_NAMES | Mentions.EDITS_MODULES
        ):
            return True
        if f'"{name}"'.encode() in outline.text or f"'{name}'".encode() in outline.text:
            return True
        return self.is_finished and name in names_bound_in(outline.statements)

    def __repr__(self) -> str:
        return f"<{self.name}>"


class Edge(NamedTuple):
    """An import of another module."""

    target: ModuleRun
    likelihood: Likelihood = Likelihood.SURE


class MayFail(NamedTuple):
    """A failure on a path that may not be taken."""

    failure: ImportFailure
    likelihood: Likelihood = Likelihood.CONDITIONAL


Action = Edge | Call | AbsentModule | MayFail


class Function:
    __slots__ = ("run", "statement")

    def __init__(self, statement: Statement, run: ModuleRun) -> None:
        self.statement = statement
        self.run = run


class Deferred:
    """An assignment, whose value is worked out if something asks for it. Few are."""

    __slots__ = ("run", "settled", "statement")

    def __init__(self, statement: Statement, run: ModuleRun) -> None:
        self.statement = statement
        self.run = run
        self.settled: tuple[Any] | None = None


class OpenedLibrary:
    """What ctypes returns. Its attributes are the library's symbols."""

    __slots__ = ("library",)

    def __init__(self, library: str) -> None:
        self.library = library


class Halt(NamedTuple):
    error: str  # the exception's class; FATAL if the process dies
    reason: object  # a record of whoever decided it


FATAL = "<signal>"


class Raises(NamedTuple):
    """The reason for a Halt that the source itself decides on."""

    statement: str


class ImportFailure(Exception):
    """Travels through the model as the real exception would through the import."""

    def __init__(
        self, stop: Halt, run: ModuleRun, line: int = 0, earlier: ImportFailure | None = None
    ) -> None:
        self.error, self.reason = stop
        self.run = run
        self.line = line
        self.earlier = earlier  # which was being handled, or had just been

    def after(self, earlier: ImportFailure) -> ImportFailure:
        return ImportFailure(Halt(self.error, self.reason), self.run, self.line, earlier)

    def chain(self) -> Iterator[ImportFailure]:
        failure: ImportFailure | None = self
        while failure:
            yield failure
            failure = failure.earlier


class Outcomes:
    """Decides what the source alone does not. These answers let every import go on."""

    def open(self, run: ModuleRun, call: Call) -> Halt | None:
        return None

    def imported(self, run: ModuleRun, other: ModuleRun) -> None:
        """Told when a module has imported one of another top-level package."""

    def read(self, run: ModuleRun, problem: Exception | None) -> Halt | None:
        """Asked of any module but an extension, before its source is followed."""
        return None

    def absent(self, run: ModuleRun, module: AbsentModule, parent: ModuleRun | None) -> Halt | None:
        return None

    def lacks(self, run: ModuleRun, provider: ModuleRun, name: str) -> Halt | None:
        """For `from provider import name`, where the name is neither bound yet nor a module."""
        return None

    def finish(self, run: ModuleRun) -> tuple[Halt, int] | None:
        """Asked when a module's source has been followed to its end. Gives a line too."""
        return None

    def find_library(self, run: ModuleRun, name: str) -> Any:
        """A soname, a Halt that says why there is none, or UNKNOWN."""
        return UNKNOWN


def walk(start: ModuleRun) -> Iterator[tuple[ModuleRun, Action, Likelihood]]:
    """All that importing it does, in order. A module comes again if a surer import reaches it."""
    seen = {start: Likelihood.SURE}
    pending = [(start, iter(start.actions), Likelihood.SURE)]
    while pending:
        run, actions, base = pending[-1]
        for action in actions:
            likelihood = base if base > action.likelihood else action.likelihood
            if type(action) is not Edge:
                yield run, action, likelihood
            elif likelihood < seen.get(action.target, Likelihood.TRIAL):
                seen[action.target] = likelihood
                yield run, action, likelihood
                pending.append((action.target, iter(action.target.actions), likelihood))
                break
        else:
            pending.pop()
