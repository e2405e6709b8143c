"""A call that was meant for one library reaches another's function of the same name."""

from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.elf import FUNCTIONS, VARIABLES, ElfFile
from buildcfg.binaries.elf.constants import STB_GLOBAL
from buildcfg.binaries.names import is_standard, readable
from buildcfg.binaries.python_extensions import is_python_api
from buildcfg.inspector.checks import Check, Context, Stage
from buildcfg.inspector.checks.common.arrivals import Arrival, arrivals_of
from buildcfg.inspector.checks.common.evidence import paths_of, route_to, short_names
from buildcfg.inspector.checks.common.file_facts import per_file
from buildcfg.inspector.checks.common.interposition import Displaced, displaced_in, is_runtime
from buildcfg.inspector.checks.common.renamed import original_name
from buildcfg.inspector.checks.common.runtimes import imports
from buildcfg.inspector.installed.libraries import family
from buildcfg.inspector.loader import Load, LoadedObject
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import count, listing

_REPLACEABLE = frozenset(knowledge("symbols")["replaceable"]["names"])
# Two files with this much in common hold the same code, or implement the same interface.
_RELATED_COUNT, _RELATED_LEAST = 20, 3
_LONGEST_COMPARED = 4096


def _version_them(each: str, member: LoadedObject) -> str:
    if member.scope.is_musls:
        return f"or link one {each} statically into its user, hidden: musl ignores symbol versions"
    return (
        f"or link each {each} with its own symbol versions (-Wl,--default-symver), "
        "and relink their users"
    )


class TwoReleases(NamedTuple):
    winner: LoadedObject
    loser: LoadedObject
    references: list[Displaced]

    def wording(self) -> Wording:
        winner, loser = short_names(self.winner, self.loser)
        users = listing((m.needed_by or m).name for m in (self.winner, self.loser))
        why = "no symbol versions keep the two apart"
        if self.references[0].expected.symbol.version and self.winner.scope.is_musls:
            why = "musl ignores the symbol versions that would keep the two apart"
        return Wording(
            f"{winner} and {loser} are both loaded, and calls meant for the second reach the first",
            [*_evidence(*self), why],
            [
                f"rebuild {users} against one release",
                _version_them("release", self.winner),
            ],
        )


class Collision(NamedTuple):
    winner: LoadedObject
    loser: LoadedObject
    references: list[Displaced]
    order: str | None  # in which the loser keeps its own

    def wording(self) -> Wording:
        winner, loser = short_names(self.winner, self.loser)
        _, (_, got), (_, expected) = self.references[0]
        evidence = _evidence(*self[:3])
        evidence.insert(
            2,
            f"{readable(got.name)} has {count(got.size, 'byte')} in {winner} "
            f"and {expected.size} in {loser}",
        )
        rename = "rename one, or make it static or hidden if nothing outside its file needs it"
        summary = f"{winner} and {loser} define different things under one name"
        fix = [rename, _version_them("library", self.winner)]
        return Wording(summary, evidence, fix, [self.order] if self.order else [])


def _evidence(first: LoadedObject, second: LoadedObject, references: list[Displaced]) -> list[str]:
    winner, loser = short_names(first, second)
    return [
        f"wanted: {listing(map(readable, _names(references)), most=8)} from {loser}",
        f"got: those of {winner}, which comes first in the scope",
        f"affects: {listing(reference.user.name for reference in references)}",
        route_to(first),
        route_to(second),
    ]


def find(context: Context, load: Load) -> Iterator[Fault]:
    pairs: dict[tuple[LoadedObject, LoadedObject], list[Displaced]] = {}
    for displaced in displaced_in(context, load):
        _, winner, expected = displaced
        # Many of glibc's functions are weak, though they are not inline.
        wins_outright = winner.symbol.binding == STB_GLOBAL or is_runtime(winner.object)
        strong = wins_outright and expected.symbol.binding == STB_GLOBAL
        # An extension may bring its own version of what an older Python's API lacks.
        if is_python_api(winner.symbol.name) and not _are_releases_of_one_library(
            winner.object, expected.object
        ):
            continue
        if strong and not (winner.object.preloaded or is_runtime(expected.object)):
            pairs.setdefault((winner.object, expected.object), []).append(displaced)
    for (first, second), cases in pairs.items():
        if _are_releases_of_one_library(first, second):
            if _may_differ(first, second, cases):
                yield _fault(
                    "multiple-versions", Severity.WARNING, TwoReleases(first, second, cases)
                )
        elif is_runtime(first):
            if clashes := [case for case in cases if _only_shares_a_name_with_libc(case)]:
                collision = Collision(first, second, clashes, None)
                yield _fault("symbol-collision", _severity(context, collision), collision)
        elif first.file.is_program or second not in first.dependencies:
            # A library that links the other overrides it on purpose.
            yield from _collision(context, load, cases)


def _collision(context: Context, load: Load, cases: list[Displaced]) -> Iterator[Fault]:
    first, second = cases[0].winner.object, cases[0].expected.object
    clashes = [case for case in cases if _is_other_code(case)]
    if clashes and not _are_related(first.file, second.file):
        order = Arrival.before(*arrivals_of(context, second, first))
        collision = Collision(first, second, clashes, order)
        yield _fault("symbol-collision", _severity(context, collision), collision)
    elif own := [case for case in cases if case.user is second]:
        from buildcfg.inspector.checks.causes.private_copy import taken_over

        yield from taken_over(context, load, own)


def _are_releases_of_one_library(one: LoadedObject, other: LoadedObject) -> bool:
    same_family = family(one.file.soname or one.name) == family(other.file.soname or other.name)
    return same_family and not one.file.is_program


def _may_differ(one: LoadedObject, other: LoadedObject, cases: list[Displaced]) -> bool:
    """Wheels rename their copies, as in libgfortran-040039e1.so.5, without changing the release."""
    shorter, longer = sorted(f"{original_name(member)}." for member in (one, other))
    if not longer.startswith(shorter):
        return True
    # Builds of one soname can stand in for each other, unless each answers a part of the calls.
    if all(one.file.symbols.named(name) for name in _exports(other.file)):
        return False
    return any(not case.expected.symbol.version and _is_other_code(case) for case in cases)


def _only_shares_a_name_with_libc(case: Displaced) -> bool:
    """Most libraries that define libc's names wrap them, or bring the same for other systems."""
    words, file = knowledge("symbols")["plain_words"], case.expected.object.file
    if case.winner.symbol.name not in words["names"] or imports(file, "dlsym"):
        return False
    return not any(map(file.find, words["companions"])) and _is_other_code(case)


def _is_other_code(case: Displaced) -> bool:
    winner, expected = case.winner.symbol, case.expected.symbol
    # GCC exports the lambdas of inline functions as strong symbols.
    if winner.name in _REPLACEABLE or is_standard(winner.name) or winner.name.startswith("_ZZ"):
        return False
    if (winner.type in FUNCTIONS) != (expected.type in FUNCTIONS):
        return bool(winner.size and expected.size)
    if expected.type not in FUNCTIONS or winner.size != expected.size:
        return expected.type in FUNCTIONS
    # One source file that was linked into both differs only in the distances to what it uses.
    size = min(winner.size, _LONGEST_COMPARED)
    ours, theirs = (side.object.file.read(side.symbol.value, size) for side in case[1:])
    return sum(a != b for a, b in zip(ours, theirs, strict=False)) > size / 2


@per_file
def _exports(file: ElfFile) -> frozenset[str]:
    return frozenset(
        s.name for s in file.symbols.select(types=FUNCTIONS + VARIABLES, bindings=[STB_GLOBAL])
    )


def _are_related(one: ElfFile, other: ElfFile) -> bool:
    smaller, larger = sorted((one, other), key=lambda file: len(file.symbols.indices()))
    names = _exports(smaller)
    shared = sum(bool(larger.symbols.named(name)) for name in names)
    return shared >= min(_RELATED_COUNT, max(_RELATED_LEAST, len(names) / 2), max(len(names), 2))


def _names(references: list[Displaced]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(reference.winner.symbol.name for reference in references))


def _involved(cause: TwoReleases | Collision) -> list[LoadedObject]:
    return [cause.winner, cause.loser, *(reference.user for reference in cause.references)]


def _severity(context: Context, collision: Collision) -> Severity:
    """A collision between the distribution's own libraries is not the user's to mend."""
    folders = tuple(f"{folder}/" for folder in context.process.system.default_folders)
    in_system = all(m.needed_by and m.path.startswith(folders) for m in _involved(collision))
    return Severity.NOTE if in_system else Severity.WARNING


def _fault(code: str, severity: Severity, cause: TwoReleases | Collision) -> Fault:
    return Fault(code, severity, cause, paths_of(*_involved(cause)), _names(cause.references))


CHECK = Check(find, ("multiple-versions", "symbol-collision"), Stage.BINDING, rank=40)
