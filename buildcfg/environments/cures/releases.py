"""The changes of release that could mend a fault, the smallest first.

pip looks only at the packages that it is given, and breaks the others' requirements with a warning.
So each change carries the bounds that the others set, and one that cannot meet them is dropped.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from buildcfg.environments.cures.companions import companions_of
from buildcfg.environments.cures.requirers import Requirers
from buildcfg.environments.cures.sources import may_be_on_an_index
from buildcfg.environments.cures.specifiers import (
    admits,
    admitted_landmarks,
    beyond,
    exactly,
    lower_bound,
    only_series,
    release_of,
    series,
)
from buildcfg.environments.inventory.distributions import Distribution, Installer, normalised
from buildcfg.environments.inventory.environment import Environment
from buildcfg.environments.remedies import OtherRelease, Realign, Require
from buildcfg.inspector.checks.causes.other_numpy import NeedsNewerNumpy
from buildcfg.report import Fault

ReleaseRemedy = Require | Realign | OtherRelease
_NEAR = 3  # minor releases: a lower bound that is further back says nothing about the build


class ReleaseChange(NamedTuple):
    user: Distribution  # a distribution that is not installed yet goes beside this one
    moves: Mapping[str, SpecifierSet]  # by key; the first leads, and the others follow from it
    held: tuple[str, ...] = ()  # keys of those that must stay as they are
    is_guess: bool = False  # no metadata says that it mends the fault
    is_checked: bool = False  # these very releases were examined, and they need nothing else
    is_resolved: bool = False  # the installer finds a fit by metadata, even if the held ones move

    def beside(self, made: Sequence["ReleaseChange"]) -> "ReleaseChange | None":
        """As part of a plan that makes those changes too. None: they contradict it."""
        moved = {key for other in made for key in other.moves}
        free = self._replace(held=tuple(key for key in self.held if key not in moved))
        change = free if self.is_resolved else self
        return change if all(change.agrees_with(other) for other in made) else None

    def agrees_with(self, other: "ReleaseChange") -> bool:
        if self.moves.keys() & set(other.held) or other.moves.keys() & set(self.held):
            return False
        shared = self.moves.keys() & other.moves.keys()
        return all(admitted_landmarks(self.moves[key] & other.moves[key]) for key in shared)


class ReleaseOptions:
    def __init__(self, environment: Environment, requirers: Requirers) -> None:
        self._environment = environment
        self._requirers = requirers

    def for_remedy(self, remedy: ReleaseRemedy, fault: Fault) -> list[ReleaseChange]:
        return [change for idea in self._ideas(remedy, fault) if (change := self.completed(idea))]

    def _ideas(self, remedy: ReleaseRemedy, fault: Fault) -> Iterator[ReleaseChange]:
        """Changes that take no account of the other packages yet."""
        at = self._environment.at
        match remedy:
            case Require(user, name, specifier):
                yield from self._to_meet(at(user), normalised(name), SpecifierSet(specifier))
            case Realign(user, provider) if isinstance(fault.cause, NeedsNewerNumpy):
                each, found = at(provider), release_of(at(provider))
                later = beyond(found, newer=True) & _same_major(found)
                yield ReleaseChange(at(user), {each.key: later}, (at(user).key,))
                yield _away(at(user), at(user), newer=False, held=at(provider))
            case Realign(user, provider):
                yield from self._to_realign(at(user), at(provider))
            case OtherRelease(metadata, newer):
                each = at(metadata)
                first = lower_bound(self._requirers.with_wheels(each.key))
                if newer and first and release_of(each) < first:
                    yield ReleaseChange(each, {each.key: series(first)})
                yield _away(each, each, newer=newer)

    def completed(self, idea: ReleaseChange) -> ReleaseChange | None:
        """With its companions, and within the others' bounds. None: it cannot be done."""
        moves = dict(idea.moves)
        for key, specifiers in idea.moves.items():
            for held in filter(None, map(self._environment.named, idea.held)):
                if companions_of(held.key) == companions_of(key):  # the rest follow what stays
                    key, specifiers = held.key, exactly(release_of(held))
            for other, wanted in self._companions_for(key, specifiers):
                if other.key in moves or other.key in idea.held:
                    continue
                if not wanted or not admits(wanted, release_of(other)):
                    moves[other.key] = wanted
        for key in moves:
            moves[key] &= self._requirers.bounds_on(key, apart_from=moves)
            if not self.may_move(key):
                return None
            if not admitted_landmarks(moves[key] & self._requirers.with_wheels(key)):
                return None
        return idea._replace(moves=moves)

    def _to_meet(
        self, user: Distribution, key: str, wanted: SpecifierSet
    ) -> Iterator[ReleaseChange]:
        provider = self._environment.named(key)
        if provider is None:
            yield ReleaseChange(user, {key: wanted})
            return
        companions = companions_of(key)
        if companions and user.key in companions.members[companions.members.index(key) + 1 :]:
            yield from self._following(user, provider, user)
        if (oldest := lower_bound(wanted)) and oldest > release_of(provider):
            # The installer would take the newest, whose ABI the other packages may not have.
            yield ReleaseChange(user, {key: wanted & _same_major(oldest)})
        yield ReleaseChange(user, {key: wanted})
        is_too_new = all(each < release_of(provider) for each in admitted_landmarks(wanted))
        # Only a declared requirement tells the installer which release of the user fits.
        declared = self._requirers.of(key).get(user.key, SpecifierSet())
        moved = {user.key: beyond(release_of(user), newer=is_too_new)}
        is_guess = admits(declared, release_of(provider))
        yield ReleaseChange(user, moved, (key,), is_guess=is_guess, is_resolved=not is_guess)
        in_the_way = [
            other
            for name, bounds in self._requirers.kept_by(key).items()
            if not admitted_landmarks(bounds & wanted) and (other := self._environment.named(name))
        ]
        if in_the_way and user not in in_the_way:
            others = {o.key: beyond(release_of(o), newer=not is_too_new) for o in in_the_way}
            yield ReleaseChange(user, {key: wanted, **others})

    def _to_realign(self, user: Distribution, provider: Distribution) -> Iterator[ReleaseChange]:
        ours, theirs = companions_of(user.key), companions_of(provider.key)
        if ours and ours == theirs:
            first, second = sorted((user, provider), key=lambda d: ours.members.index(d.key))
            yield from self._following(user, first, second)
            yield from self._following(user, second, first)
        elif ours and theirs and ours.numbering and ours.numbering == theirs.numbering:
            older, newer = sorted((user, provider), key=release_of)
            yield from _in_step(user, older, newer)
            yield from _in_step(user, newer, older)
        declared = self._requirers.of(provider.key).get(user.key)
        found = release_of(provider)
        if declared is None:
            # A stranger's library was taken for the user's own, and it lacks something.
            yield _away(user, provider, newer=True, held=user)
        elif (oldest := lower_bound(declared)) and _is_shortly_before(oldest, found):
            yield ReleaseChange(user, {provider.key: series(oldest)}, is_guess=True)
        yield _away(user, user, newer=True, held=provider)
        yield _away(user, provider, newer=False, held=user)
        if declared is not None:
            yield _away(user, provider, newer=True, held=user)
        yield _away(user, user, newer=False, held=provider)
        if found.micro:
            earlier = series(found) & beyond(found, newer=False)
            yield ReleaseChange(user, {provider.key: earlier}, (user.key,), is_guess=True)

    def _following(
        self, user: Distribution, leader: Distribution, follower: Distribution
    ) -> Iterator[ReleaseChange]:
        companions = companions_of(leader.key)
        if not companions:
            return
        led, found = release_of(leader), release_of(follower)
        wanted = companions.counterpart(leader.key, led, follower.key)
        if wanted and admits(wanted, found) and companions.index_of(led):
            wanted = exactly(Version(f"{found.public}+{led.local}"))  # the same kind of build
        if wanted and not admits(wanted, found):
            yield ReleaseChange(user, {follower.key: wanted}, (leader.key,))

    def _companions_for(
        self, key: str, specifiers: SpecifierSet
    ) -> Iterator[tuple[Distribution, SpecifierSet]]:
        """With an empty specifier for one whose release the installer must choose."""
        if not (companions := companions_of(key)):
            return
        target = only_series(specifiers)
        is_one_release = len(set(admitted_landmarks(specifiers))) == 1
        for member in companions.members:
            if member != key and (other := self._environment.named(member)):
                if target and companions.is_exact and not is_one_release:
                    yield other, series(target)
                else:
                    wanted = target and companions.counterpart(key, target, member)
                    yield other, wanted or SpecifierSet()

    def may_move(self, key: str) -> bool:
        found = self._environment.named(key)
        if found is None or found.conda:
            return True
        if found.installer is Installer.SYSTEM:  # only a virtual environment may hide it
            return self._environment.python.prefix != self._environment.python.base_prefix
        return may_be_on_an_index(found)


def _away(
    user: Distribution, moved: Distribution, *, newer: bool, held: Distribution | None = None
) -> ReleaseChange:
    """An older release comes from an earlier series: within one, builds seldom differ."""
    found = release_of(moved)
    wanted = beyond(found, newer=True) if newer else SpecifierSet(f"<{found.major}.{found.minor}")
    return ReleaseChange(user, {moved.key: wanted}, (held.key,) if held else (), is_guess=True)


def _same_major(version: Version) -> SpecifierSet:
    return SpecifierSet(f"<{version.major + 1}")


def _is_shortly_before(first: Version, second: Version) -> bool:
    return first.major == second.major and 0 < second.minor - first.minor <= _NEAR


def _in_step(user: Distribution, moved: Distribution, to: Distribution) -> Iterator[ReleaseChange]:
    if not admits(wanted := series(release_of(to)), release_of(moved)):
        yield ReleaseChange(user, {moved.key: wanted}, (to.key,), is_guess=True)
