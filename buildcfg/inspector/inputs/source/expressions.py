"""What an expression evaluates to, where that is plain without running it."""

import ast
import operator
import os
import re
from collections.abc import Callable
from typing import Any

from buildcfg.inspector.inputs.source.outline import Statement
from buildcfg.inspector.inputs.source.runs import Deferred, ModuleRun
from buildcfg.inspector.inputs.source.standard_library import KnownCalls, folder_of
from buildcfg.inspector.inputs.source.values import (
    GAP,
    UNKNOWN,
    ParsedVersion,
    StandardName,
    as_text,
    is_known,
    last_name,
    standard_name,
    truth_of,
)

_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.eq,
    ast.IsNot: operator.ne,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
_BUILTINS = {"str", "hasattr", "sorted", "list", "tuple", "len", "bool", "__import__"}
_VERSION_PARSERS = {"Version", "parse", "parse_version", "LooseVersion", "NumpyVersion"}
_LONGEST_VALUE = 4096
_MOST_NAMES_FOLLOWED = 16

# Makes a call that does more than compute. It takes the node, the function and the values of the
# positional arguments, and gives the result in a tuple, or None for any other call.
Effects = Callable[[ast.Call, Any, list[Any]], tuple[Any] | None]


class Evaluator:
    """For one module, or for one call of a function in it."""

    def __init__(
        self,
        run: ModuleRun,
        standard: KnownCalls,
        names: dict[str, Any],
        effects: Effects | None = None,
    ) -> None:
        self._run = run
        self._standard = standard
        self._names = names
        self._effects = effects
        self._as_of: int | None = None  # the line of the deferred assignment being worked out
        self._depth = 0
        self.walrus: dict[str, Any] = {}  # what := has bound, until the frame takes it

    def value(self, node: ast.expr | None) -> Any:
        try:
            value = self._value(node) if node else UNKNOWN
        except (TypeError, IndexError, ValueError):  # the source would fail too, or we misread it
            return UNKNOWN
        return UNKNOWN if isinstance(value, str | tuple) and len(value) > _LONGEST_VALUE else value

    def quiet_value(self, node: ast.expr) -> Any:
        """Of an operand that may not be evaluated at all."""
        effects, self._effects = self._effects, None
        value = self.value(node)
        self._effects = effects
        return value

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name):
                return self.named(name)
            case ast.Attribute(value=owner, attr=name):
                return self._attribute(self.value(owner), name)
            case ast.Call():
                return self._call(node)
            case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items):
                if any(isinstance(item, ast.Starred) for item in items):
                    return UNKNOWN
                return tuple(UNKNOWN if type(v) is tuple else v for v in map(self.value, items))
            case ast.JoinedStr(values=parts):
                return "".join(as_text(self.value(part)) for part in parts)
            case ast.FormattedValue(value=inner, format_spec=None, conversion=-1):
                value = self.value(inner)
                return str(value) if type(value) is int else value
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                truth = truth_of(self.value(test))
                return UNKNOWN if truth is None else self.value(body if truth else otherwise)
            case ast.NamedExpr(target=ast.Name(id=name), value=inner):
                value = self.value(inner)
                self.walrus[name] = value if self._effects else UNKNOWN
                return value
            case ast.BinOp():
                return self._combination(node)
            case ast.Subscript():
                return self._item(node)
        return self._condition(node)

    def named(self, name: str) -> Any:
        if name == "TYPE_CHECKING":
            return False
        if name in self._names and self._names is not self._run.names:
            return self._settled(self._names[name])
        if name not in self._run.names:
            return standard_name(name) if name in _BUILTINS else UNKNOWN
        if self._as_of is not None and self._run.rebound_at.get(name, 0) >= self._as_of:
            return UNKNOWN
        return self._global(self._run, name)

    def _global(self, run: ModuleRun, name: str) -> Any:
        if run.outline and name in run.outline.set_by_functions:
            return UNKNOWN
        value = self._settled(run.names.get(name, UNKNOWN))
        # None, False and the like are often a default that a star import replaces.
        return UNKNOWN if run.stars and truth_of(value) is False else value

    def _settled(self, value: Any) -> Any:
        if type(value) is StandardName:
            return self._standard.constants.get(value.dotted, value)
        if type(value) is not Deferred:
            return value
        outline = value.run.outline
        if outline is None or self._depth >= _MOST_NAMES_FOLLOWED:
            return UNKNOWN
        later = Evaluator(value.run, self._standard, value.run.names)
        later._as_of, later._depth = value.statement.line, self._depth + 1
        if value.settled is None:
            value.settled = (UNKNOWN,)  # until then, so that a cycle ends
            value.settled = (later.assigned(value.statement),)
        result, is_foreign = value.settled[0], value.run is not self._run
        if value.statement.names in outline.set_by_functions:
            return UNKNOWN
        # Other modules may set a module's switch before they read it, though not a CONSTANT.
        is_literal = isinstance(outline.expression(value.statement), ast.Constant)
        is_switch = is_literal and not (isinstance(result, str) or value.statement.names.isupper())
        return UNKNOWN if is_foreign and is_switch else result

    def assigned(self, statement: Statement) -> Any:
        """The value that an assignment gives its name. A list is known only if nothing edits it."""
        outline = self._run.outline
        assert outline
        node = outline.expression(statement)
        value = self.value(node)
        if type(value) is tuple and not isinstance(node, ast.Tuple | ast.Subscript):
            name = statement.names.encode()
            edits = (b".a", b".e", b".i", b".r", b".p", b".c", b".u", b".d")  # append and its kin
            is_assigned = re.search(re.escape(name) + rb"\[.*\] *=[^=]", outline.text)
            if not value or is_assigned or any(name + edit in outline.text for edit in edits):
                return UNKNOWN
        return value

    def _attribute(self, owner: Any, name: str) -> Any:
        if name == "TYPE_CHECKING":
            return False
        if type(owner) is ModuleRun:
            if not owner.is_standard:
                value = self._global(owner, name)
                is_computed = name == "__version__" and not is_known(value)
                return self._standard.version_of(owner) if is_computed else value
            owner = standard_name(owner.name)
        if type(owner) is StandardName:
            return self._settled(standard_name(f"{owner.dotted}.{name}"))
        if type(owner) is ParsedVersion:
            return owner.attribute(name)
        if owner is self._standard.constants["sys.version_info"]:
            return self._standard.constants.get(f"sys.version_info.{name}", UNKNOWN)
        return folder_of(owner) if name == "parent" else UNKNOWN

    def _item(self, node: ast.Subscript) -> Any:
        items = self.value(node.value)
        if not (type(items) is tuple or (type(items) is str and is_known(items))):
            return UNKNOWN
        if isinstance(part := node.slice, ast.Slice):
            bounds = [self.value(b) if b else None for b in (part.lower, part.upper, part.step)]
            return items[slice(*bounds)]
        return items[self.value(node.slice)]

    def _combination(self, node: ast.BinOp) -> Any:
        left, right = self.value(node.left), self.value(node.right)
        match node.op:
            case ast.BitOr():
                # An unknown side is usually the flags in force. What is added matters more.
                flags = [side for side in (left, right) if type(side) is int]
                return flags[0] | flags[-1]
            case ast.Add() if type(left) is type(right) is tuple:
                return left + right
            case ast.Add() | ast.Div() if as_text(left) + as_text(right) != GAP * 2:
                left, right = as_text(left), as_text(right)
                return left + right if isinstance(node.op, ast.Add) else os.path.join(left, right)
            case ast.Mod() if type(left) is str and left.count("%") == left.count("%s"):
                return left % tuple(map(as_text, right if type(right) is tuple else [right]))
        return UNKNOWN

    def _call(self, node: ast.Call) -> Any:
        owner, name = UNKNOWN, ""
        if isinstance(node.func, ast.Attribute):
            owner, name = self.value(node.func.value), node.func.attr
        function = self._attribute(owner, name) if name else self.value(node.func)
        arguments = list(map(self.value, node.args))
        if len(arguments) == 1 and last_name(node.func) in _VERSION_PARSERS:
            return ParsedVersion.of(arguments[0])
        if self._effects and (result := self._effects(node, function, arguments)) is not None:
            return result[0]
        if node.keywords or any(isinstance(argument, ast.Starred) for argument in node.args):
            return UNKNOWN
        if type(function) is StandardName:
            return self._standard.call(function.dotted, arguments)
        return self._standard.method(owner, name, arguments) if type(owner) is str else UNKNOWN

    def _condition(self, node: ast.expr) -> Any:
        match node:
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                truth = truth_of(self.value(operand))
                return UNKNOWN if truth is None else not truth
            case ast.BoolOp():
                return self._first_deciding(node)
            case ast.Compare(left=left, ops=[relation], comparators=[right]):
                one, other = self.value(left), self.value(right)
                if other is standard_name("os.environ") and type(one) is str and is_known(one):
                    value = self._standard.variables.get(one)
                    other = UNKNOWN if value is UNKNOWN else () if value is None else (one,)
                is_mixed = (type(one) is ParsedVersion) != (type(other) is ParsedVersion)
                if is_known((one, other)) and not is_mixed:
                    return _COMPARISONS[type(relation)](one, other)
        return UNKNOWN

    def _first_deciding(self, node: ast.BoolOp) -> Any:
        """The first operand that decides is the value, as in `getenv("X") or "libx.so"`."""
        deciding, is_sure = isinstance(node.op, ast.Or), True
        for operand in node.values:
            value = self.value(operand) if is_sure else self.quiet_value(operand)
            truth = truth_of(value)
            if truth is deciding:
                return value if is_sure else UNKNOWN if deciding else False
            is_sure &= truth is not None
        return value if is_sure else UNKNOWN
