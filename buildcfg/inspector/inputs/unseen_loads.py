"""Whether importing some modules may open a library in a way that we could not follow."""

import ast
import contextlib
from collections import defaultdict
from collections.abc import Mapping, Set

from buildcfg.inspector.inputs.source.outline import OPENERS, SETS_FLAGS, Outline, parse_quietly
from buildcfg.inspector.inputs.source.values import last_name

_AT_IMPORT, _UNSEEN = "<import>", "<unseen>"


def may_open_more(followed_lines: Mapping[str, Set[int]]) -> bool:
    """Takes each source's path, with the lines of the calls that were followed.

    Functions are linked by their bare names, which finds too many callers rather than too few.
    """
    uses: defaultdict[str, set[str]] = defaultdict(set)
    for path, lines in followed_lines.items():
        with contextlib.suppress(SyntaxError, OSError):
            _add_uses(parse_quietly(Outline(path).text), lines, uses)
    reached, pending = {_AT_IMPORT}, [_AT_IMPORT]
    while pending and _UNSEEN not in reached:
        new = uses[pending.pop()] - reached
        reached |= new
        pending += new
    return _UNSEEN in reached


def _add_uses(tree: ast.Module, followed: Set[int], uses: defaultdict[str, set[str]]) -> None:
    pending: list[tuple[ast.AST, str]] = [(tree, _AT_IMPORT)]
    while pending:
        node, user = pending.pop()
        match node:
            case ast.ClassDef(name=name, body=body):
                uses[name].update(m.name for m in body if isinstance(m, ast.FunctionDef))
            case ast.FunctionDef(name=name):
                user = name
            case ast.alias(name=name, asname=str(other)):
                uses[other].add(name)
            case ast.Call(func=function, lineno=line):
                name = last_name(function)
                opens = name in (*OPENERS, SETS_FLAGS) and line not in followed
                uses[user].add(_UNSEEN if opens else name)
        pending += ((child, user) for child in ast.iter_child_nodes(node))
