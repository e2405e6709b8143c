"""Follows the compound statements of a module or a function: branches, loops and handlers.

Where a test cannot be decided, every branch is followed. What such a branch does becomes less
likely, what it assigns becomes unknown, and its failure stops nothing.
"""

import builtins
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

from buildcfg.inspector.inputs.source import outline as o
from buildcfg.inspector.inputs.source.outline import Statement
from buildcfg.inspector.inputs.source.runs import (
    FATAL,
    Action,
    Edge,
    ImportFailure,
    MayFail,
    ModuleRun,
)
from buildcfg.inspector.inputs.source.values import UNKNOWN, truth_of
from buildcfg.inspector.inputs.steps import Likelihood

_MOST_ITERATIONS = 256  # in one module or call, of loops that are followed item by item
_DEEPEST_DOUBT = 150  # each `elif`, and each early return, is one level
_UNBOUND = object()
_WORD = re.compile(rb"[\w.]+")


class Jump(Enum):
    RETURN = auto()
    BREAK = auto()
    CONTINUE = auto()


class Leaves(Exception):
    def __init__(self, jump: Jump, value: Any = UNKNOWN) -> None:
        self.jump = jump
        self.value = value


class _Trace(NamedTuple):
    """What a block did, before it is known how likely that was."""

    actions: list[Action]
    before: dict[str, Any]  # the earlier values of the names that it bound
    ending: ImportFailure | Leaves | None


class Flow(ABC):
    def __init__(self, run: ModuleRun, names: dict[str, Any], actions: list[Action]) -> None:
        assert run.outline
        self.run = run
        self.outline = run.outline
        self.names = names
        self.actions = actions
        self.handling: ImportFailure | None = None
        self.may_have_jumped: set[Jump] = set()
        self.line = 0
        self._depth = 0
        self._iterations_left = _MOST_ITERATIONS
        self._before: dict[str, Any] | None = None

    @abstractmethod
    def simple(self, statement: Statement) -> None: ...

    @abstractmethod
    def value_of(self, statement: Statement) -> Any: ...

    @abstractmethod
    def test(self, clause: Statement) -> Any:
        """The value of a condition, which may bind names."""

    @abstractmethod
    def within(self, statement: Statement, body: Callable[[], None]) -> None:
        """Enters the managers of a `with`."""

    @abstractmethod
    def may_swallow(self, statement: Statement) -> bool:
        """Whether the manager of a `with` may catch what its body raises."""

    @abstractmethod
    def keeping_flags(self, follow: Callable[[], None]) -> None: ...

    def bind(self, name: str, value: Any) -> None:
        names = self.names
        if self._before is not None and name not in self._before:
            self._before[name] = names.get(name, _UNBOUND)
        if name in names and names is self.run.names:
            self.run.rebound_at[name] = self.line
        names[name] = value

    def forget(self, names: Sequence[str]) -> None:
        for name in names:
            self.bind(name, UNKNOWN)

    def block(self, statements: Sequence[Statement]) -> None:
        at, end = 0, len(statements)
        while at < end:
            statement = statements[at]
            kind, self.line = statement.kind, statement.line
            at += 1
            if kind < o.IF or kind >= o.RETURN:
                self.simple(statement)
                continue
            first = at - 1
            while at < end and statements[at].kind in (o.ELIF, o.ELSE, o.EXCEPT, o.FINALLY):
                at += 1
            self._compound(statements[first:at])
            if self.may_have_jumped and at < end:
                self._after_a_possible_jump(partial(self.block, statements[at:]))
                return

    def _after_a_possible_jump(self, follow: Callable[[], None]) -> None:
        jumps, self.may_have_jumped = self.may_have_jumped, set()
        self._maybe(follow)
        self.may_have_jumped |= jumps

    def _compound(self, clauses: Sequence[Statement]) -> None:
        first = clauses[0]
        match first.kind:
            case o.IF:
                self._branches(clauses)
            case o.TRY:
                self._attempt(clauses)
            case o.WITH if (first.callee or "").endswith("suppress"):
                self._guarded(first.body, [first._replace(body=[])], [])
            case o.WITH if self.may_swallow(first):
                catch_all = first._replace(start=0, end=0, body=[])
                self.within(first, lambda: self._guarded(first.body, [catch_all], []))
            case o.WITH:
                self.within(first, lambda: self.block(first.body))
            case o.FOR:
                self._loop(clauses)
            case _:
                self._any_times(clauses)

    def _trace(self, follow: Callable[[], None]) -> _Trace:
        outer = self.actions, self._before
        self.actions, self._before = [], {}
        ending = None
        self._depth += 1
        try:
            if self._depth > _DEEPEST_DOUBT:
                raise Leaves(Jump.RETURN)  # so that nothing after it is taken for sure
            follow()
        except (ImportFailure, Leaves) as left:
            ending = left
        self._depth -= 1
        trace = _Trace(self.actions, self._before, ending)
        self.actions, self._before = outer
        if self._before is not None:
            self._before |= trace.before | self._before
        return trace

    def _keep(self, trace: _Trace, likelihood: Likelihood) -> None:
        self.actions += (
            action if action.likelihood >= likelihood else action._replace(likelihood=likelihood)
            for action in trace.actions
        )

    def _doubt(self, trace: _Trace) -> None:
        self.forget(list(trace.before))
        if isinstance(trace.ending, Leaves):
            self.may_have_jumped.add(trace.ending.jump)
        elif trace.ending:
            self.run.survived.append(trace.ending)
            self.actions.append(MayFail(trace.ending))

    def _maybe(self, follow: Callable[[], None]) -> None:
        trace = self._trace(follow)
        self._keep(trace, Likelihood.CONDITIONAL)
        self._doubt(trace)

    def _branches(self, clauses: Sequence[Statement]) -> None:
        for done, clause in enumerate(clauses, 1):
            self.line = clause.line
            truth = clause.kind == o.ELSE or truth_of(self.test(clause))
            if truth is None:
                rest = partial(self._branches, clauses[done:])
                self._either(partial(self.block, clause.body), rest)
            elif truth:
                self.block(clause.body)
            if truth is not False:
                return

    def _either(self, first: Callable[[], None], second: Callable[[], None]) -> None:
        # A change of flags under a test that we cannot decide is usually a switch for debugging.
        one = self._trace(lambda: self.keeping_flags(first))
        for name, value in one.before.items():
            self.names[name] = UNKNOWN if value is _UNBOUND else value
        jumps, self.may_have_jumped = self.may_have_jumped, set()
        other = self._trace(lambda: self.keeping_flags(second))
        self.may_have_jumped |= jumps
        self._keep(one, Likelihood.CONDITIONAL)
        self._keep(other, Likelihood.CONDITIONAL)
        if one.actions and other.actions:
            in_first = {action for action in one.actions if type(action) is Edge}
            self.actions += (action for action in other.actions if action in in_first)
        if isinstance(one.ending, ImportFailure) and isinstance(other.ending, ImportFailure):
            raise one.ending
        self._doubt(one)
        self._doubt(other)

    def _loop(self, clauses: Sequence[Statement]) -> None:
        loop = clauses[0]
        items = self.value_of(loop) if loop.topics or self.run.topics & o.Mentions.LOADING else None
        if type(items) is tuple and len(items) <= self._iterations_left and len(loop.names) == 1:
            self._iterations_left -= len(items)
            self._iterate(clauses, items)
            self.may_have_jumped.discard(Jump.BREAK)
        else:
            self._any_times(clauses)

    def _iterate(self, clauses: Sequence[Statement], items: tuple[Any, ...]) -> None:
        loop, *otherwise = clauses
        for done, item in enumerate(items, 1):
            self.bind(loop.names[0], item)
            try:
                self.block(loop.body)
            except Leaves as left:
                if left.jump is Jump.RETURN:
                    raise
                if left.jump is Jump.BREAK:
                    return
            self.may_have_jumped.discard(Jump.CONTINUE)
            if self.may_have_jumped:
                self._after_a_possible_jump(partial(self._iterate, clauses, items[done:]))
                return
        for clause in otherwise:
            self.block(clause.body)

    def _any_times(self, clauses: Sequence[Statement]) -> None:
        self.forget(list(o.names_bound_in(clauses)))
        for clause in clauses:
            self._maybe(partial(self.block, clause.body))
            if clause.kind in (o.FOR, o.WHILE):
                self.may_have_jumped -= {Jump.BREAK, Jump.CONTINUE}

    def _attempt(self, clauses: Sequence[Statement]) -> None:
        handlers = [clause for clause in clauses if clause.kind == o.EXCEPT]
        otherwise = [s for clause in clauses if clause.kind == o.ELSE for s in clause.body]
        self._guarded(clauses[0].body, handlers, otherwise)
        if clauses[-1].kind == o.FINALLY:
            self.block(clauses[-1].body)

    def _guarded(
        self, body: list[Statement], handlers: list[Statement], otherwise: list[Statement]
    ) -> None:
        trace = self._trace(lambda: self.block(body))
        # It may also fail in a way that we cannot see, and then one of these runs.
        survivors = [each for each in handlers if not _ends_the_import(each.body)]
        if isinstance(failure := trace.ending, ImportFailure):
            is_caught = any(self._catches(each, failure.error) for each in handlers)
            if (
                is_caught
                or failure.error == FATAL
                or not survivors
                or all(each.kind in (o.IMPORT, o.FROM) for each in body)
            ):
                self._handle(trace, failure, handlers)
                return
            self._keep(trace, Likelihood.CONDITIONAL)
            self._doubt(trace)
            self.forget(list(o.names_bound_in(survivors)))
            return
        is_optional = any(
            self._catches(each, error) for each in survivors for error in ("ImportError", "OSError")
        )
        self._keep(trace, Likelihood.OPTIONAL if is_optional else Likelihood.SURE)
        if not survivors:
            if trace.ending:
                raise trace.ending
            self.block(otherwise)
            return
        replaced = [name for name, value in trace.before.items() if value is not _UNBOUND]
        self.forget([*replaced, *o.names_bound_in(survivors)])
        if isinstance(trace.ending, Leaves):
            self.may_have_jumped.add(trace.ending.jump)
            return
        if otherwise:
            self._maybe(lambda: self.block(otherwise))
        self.may_have_jumped |= _jumps_in(survivors)

    def _handle(self, trace: _Trace, failure: ImportFailure, handlers: list[Statement]) -> None:
        handler = next((each for each in handlers if self._catches(each, failure.error)), None)
        if handler is None:
            self._keep(trace, Likelihood.SURE)
            raise failure
        outer, self.handling = self.handling, failure
        self.forget(handler.names)
        handled = self._trace(lambda: self.block(handler.body))
        self.handling = outer
        if isinstance(ending := handled.ending, ImportFailure):
            self._keep(trace, Likelihood.SURE)
            self._keep(handled, Likelihood.SURE)
            if failure in ending.chain() or ending.earlier:
                raise ending
            raise ending.after(failure)
        self._keep(trace, Likelihood.OPTIONAL)
        self._keep(handled, Likelihood.SURE)
        self.run.survived.append(failure)
        if ending:
            raise ending

    def _catches(self, handler: Statement, error: str) -> bool:
        if error == FATAL:
            return False
        raised = getattr(builtins, error, None)
        text = self.outline.text_of(handler).partition(b" as ")[0]
        names = [word.decode(errors="replace") for word in _WORD.findall(text)]
        for name in (name for name in names if not name.endswith("suppress")):
            caught = getattr(builtins, name, None)
            if not (isinstance(caught, type) and isinstance(raised, type)):
                return True  # a class of the package's own, which may be related in any way
            if issubclass(raised, caught):
                return True
        return not names


def _ends_the_import(body: Sequence[Statement]) -> bool:
    return bool(body) and (body[-1].kind == o.RAISE or body[-1].callee in ("sys.exit", "exit"))


def _jumps_in(statements: Sequence[Statement]) -> set[Jump]:
    jumps = set()
    for statement in statements:
        if statement.kind in JUMPS:
            jumps.add(JUMPS[statement.kind])
        elif o.IF <= statement.kind < o.RETURN:
            jumps |= _jumps_in(statement.body)
    return jumps


JUMPS = {o.RETURN: Jump.RETURN, o.BREAK: Jump.BREAK, o.CONTINUE: Jump.CONTINUE}
