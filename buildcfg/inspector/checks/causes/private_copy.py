"""A file holds its own copy of a library, but an earlier file's other release answers for it.

Calls that were inlined, and functions that only one release has, still reach the file's own copy.
So two releases work on the same objects.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.aarch64 import without_distances
from buildcfg.binaries.elf import FUNCTIONS, Lookup
from buildcfg.binaries.elf.constants import EM_AARCH64, STB_GLOBAL
from buildcfg.binaries.names import is_standard, parse, readable
from buildcfg.inspector.checks import Context
from buildcfg.inspector.checks.common.evidence import paths_of, route_to, short_names
from buildcfg.inspector.checks.common.interposition import Displaced
from buildcfg.inspector.checks.common.takeovers import Takeover
from buildcfg.inspector.loader import Load, LoadedObject
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import count, listing

_SYMBOLS = knowledge("symbols")
_MOST_COMPARED = 1000
# The last byte of a call, a jump, or an operand that is relative to the instruction pointer.
_BEFORE_DISTANCE = re.compile(rb"\x0f[\x80-\x8f]|[\xe8\xe9\x05\x0d\x15\x1d\x25\x2d\x35\x3d]")


class CopyTakenOver(NamedTuple):
    winner: LoadedObject
    loser: LoadedObject
    differing: list[Displaced]
    taken: int

    def wording(self) -> Wording:
        winner, loser = short_names(self.winner, self.loser)
        names = [readable(case.winner.symbol.name) for case in self.differing]
        _, (_, got), (_, own) = self.differing[0]
        return Wording(
            f"{loser} has its own {listing(names, most=2)}, but gets another build's from {winner}",
            [
                f"got: {count(self.taken, 'function')} from {winner}, which comes first",
                f"differs: {names[0]} ({count(got.size, 'byte')} there, and {own.size} here)",
                route_to(self.winner),
                route_to(self.loser),
                "effect: if they are two releases, their code meets on the same objects",
            ],
        )


def taken_over(context: Context, load: Load, references: list[Displaced]) -> Iterator[Fault]:
    """`references` are of one file, to strong symbols that it defines and one other file wins."""
    loser, winner = references[0].user, references[0].winner.object
    if _meant_to_meet(winner, loser):
        return
    cases = list(filter(_is_own_function, references))
    differing = list(filter(_differs, cases[:_MOST_COMPARED]))
    is_opened_globally = winner not in (*context.process.loads[0].objects, *load.search_list)
    if differing and (is_opened_globally or _keeps_a_part(loser, differing)):
        cause = CopyTakenOver(winner, loser, differing, len(cases))
        names = tuple(dict.fromkeys(case.winner.symbol.name for case in differing))
        fault = Fault("symbol-collision", Severity.WARNING, cause, paths_of(winner, loser), names)
        yield fault.with_remark(Takeover.between(context, winner, loser))


def _is_own_function(case: Displaced) -> bool:
    own = case.expected.symbol
    if own.type not in FUNCTIONS:
        return False
    is_local_entity = own.name.startswith("_ZZ")
    replaceable = own.name in _SYMBOLS["replaceable"]["names"] or own.name.startswith("PyInit_")
    return not (is_local_entity or replaceable or is_standard(own.name))


def _differs(case: Displaced) -> bool:
    """One build that was linked into both differs only in the distances to what it uses."""
    size = case.winner.symbol.size
    if size != case.expected.symbol.size:
        return True
    ours, theirs = (side.object.file.read(side.symbol.value, size) for side in case[1:])
    if case.user.file.machine == EM_AARCH64:
        return without_distances(ours) != without_distances(theirs)
    changed = (at for at, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b)
    return any(not _BEFORE_DISTANCE.search(ours, max(at - 5, 0), at) for at in changed)


def _meant_to_meet(winner: LoadedObject, loser: LoadedObject) -> bool:
    """Both implement an interface that is a standard."""
    return any(
        winner.file.find(n) and loser.file.find(n) for n in _SYMBOLS["interfaces"]["exports"]
    )


def _keeps_a_part(loser: LoadedObject, differing: list[Displaced]) -> bool:
    """Whether it still calls its own members of those classes, because the winner lacks them."""
    names = (parse(case.winner.symbol.name) for case in differing)
    classes = {name.owner for name in names if name.is_cxx and name.owner}
    kept = (b.wanted for b in loser.scope.bind(loser, Lookup.OWN)) if classes else ()
    return any(
        symbol.binding == STB_GLOBAL
        and symbol.type in FUNCTIONS
        and parse(symbol.name).owner in classes
        for symbol in kept
    )
