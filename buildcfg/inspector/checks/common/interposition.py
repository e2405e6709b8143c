"""Interposition: a reference binds to another file than the one it was linked against.

A file expects its own definition, or that of a library it names. The loader takes the first in the
whole scope. That is mostly by design, so each check decides which of these cases matter.
"""

import re
from typing import NamedTuple

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.elf import Lookup, Use
from buildcfg.inspector.checks.context import Context
from buildcfg.inspector.loader import Definition, Load, LoadedObject

_RUNTIME = re.compile(knowledge("libraries")["language_runtimes"]["pattern"])


class Displaced(NamedTuple):
    user: LoadedObject
    winner: Definition
    expected: Definition


def is_runtime(member: LoadedObject) -> bool:
    """The C and C++ runtimes, which overlap each other and are replaced on purpose."""
    return member.is_loader or _RUNTIME.match(member.file.soname or member.name) is not None


def are_connected(one: LoadedObject, other: LoadedObject) -> bool:
    """One links the other, or is the program that the other runs in."""
    linked = one in other.dependencies or other in one.dependencies
    return linked or one.file.is_program or other.file.is_program


def displaced_in(context: Context, load: Load) -> list[Displaced]:
    latest = context.state(_latest)
    if load not in latest:
        latest.clear()
        latest[load] = [found for user in load.objects for found in _displaced(context, user)]
    return latest[load]


def _latest(_: Context) -> dict[Load, list[Displaced]]:
    return {}


def _displaced(context: Context, user: LoadedObject) -> list[Displaced]:
    if is_runtime(user):
        return []
    own = context.process.rules.scope([user, *user.dependencies])
    uses = Use.ANY & ~Use.COPY
    plain = user.scope.bind(user, Lookup.OWN | Lookup.FOREIGN, uses, differing_from=own)
    unique = user.scope.bind(user, Lookup.UNIQUE, uses)
    found = []
    for binding in (*plain, *map(context.process.settle, unique)):
        expected = own.resolve(*binding[:3])
        if binding.provider is expected.provider:
            continue
        # A program's PLT entry only stands for a function that is defined elsewhere.
        winner, intended = binding.definition, expected.definition
        if winner and intended and winner.symbol.defined:
            found.append(Displaced(user, winner, intended))
    return found
