"""Sets of releases whose metadata suits the environment, those nearest to the installed first."""

from collections.abc import Iterator, Mapping

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from buildcfg.environments.cures.online.index import PackageIndex
from buildcfg.environments.cures.releases import ReleaseChange, ReleaseOptions
from buildcfg.environments.cures.requirers import Requirers
from buildcfg.environments.cures.specifiers import admits, exactly, only_series, release_of, series
from buildcfg.environments.inventory.distributions import Distribution, normalised
from buildcfg.environments.inventory.environment import Environment
from buildcfg.environments.inventory.requirements import requirements_of

Candidate = dict[str, Distribution]  # unpacked, by key
_NEAREST = 5  # series; then the newest is tried, since what is mended usually stays mended
_MOST_PACKAGES = 12  # in one candidate


class Candidates:
    def __init__(
        self,
        environment: Environment,
        index: PackageIndex,
        requirers: Requirers,
        options: ReleaseOptions,
    ) -> None:
        self._environment = environment
        self._index = index
        self._requirers = requirers
        self._options = options

    def for_change(
        self, change: ReleaseChange, settled: Mapping[str, SpecifierSet]
    ) -> Iterator[Candidate | None]:
        """None for each release that does not suit. `settled` is what the plan wants already."""
        moves = {key: s & settled.get(key, SpecifierSet()) for key, s in change.moves.items()}
        lead = next(iter(moves))
        for version in self._releases(lead, moves[lead]):
            # Companions that were left to the installer now have a release to follow.
            wanted = {key: s for key, s in moves.items() if self._must_move(key, s)}
            pinned = self._options.completed(
                change._replace(moves=wanted | {lead: exactly(version)})
            )
            yield pinned and self._resolved(pinned)

    def _must_move(self, key: str, wanted: SpecifierSet) -> bool:
        found = self._environment.named(key)
        return not found or not admits(wanted, release_of(found))

    def _releases(self, key: str, wanted: SpecifierSet) -> Iterator[Version]:
        """The last release of each series, or each release if only one series will do."""
        is_one_series = only_series(wanted) is not None
        for _ in range(_NEAREST):
            if not (version := self._nearest(key, wanted)):
                return
            yield version
            taken = version.public if is_one_series else f"{version.major}.{version.minor}.*"
            wanted &= f"!={taken}"
        if newest := self._index.pick(key, wanted):
            yield newest

    def _nearest(self, key: str, wanted: SpecifierSet) -> Version | None:
        if found := self._environment.named(key):
            later = wanted & f">{release_of(found).public}"
            if first := self._index.pick(key, later, oldest=True):
                return self._index.pick(key, later & series(first))
            if admits(wanted, release_of(found)):
                wanted &= f"!={release_of(found)}"
        return self._index.pick(key, wanted)

    def _resolved(self, change: ReleaseChange) -> Candidate | None:
        """With whatever else those releases require. It never goes back on a choice."""
        chosen: Candidate = {}
        pending = dict(change.moves)
        while pending:
            wanted = pending.pop(key := next(iter(pending)))
            if key in chosen:
                if not admits(wanted, release_of(chosen[key])):
                    return None
            elif self._must_move(key, wanted):
                if key in change.held or len(chosen) == _MOST_PACKAGES:
                    return None
                bounds = self._requirers.bounds_on(key, apart_from={*change.moves, *chosen})
                version = self._may_fetch(key) and self._nearest(key, wanted & bounds)
                if not version or not self._is_same_kind_of_build(key, version):
                    return None
                if not (fetched := self._index.fetch(key, version)):
                    return None
                chosen[key] = fetched
                for name, specifiers in self._needs_of(fetched):
                    pending[name] = pending.get(name, SpecifierSet()) & specifiers
        return chosen if self._keeps_requirements(chosen) else None

    def _may_fetch(self, key: str) -> bool:
        found = self._environment.named(key)
        return self._options.may_move(key) and not (found and found.conda)

    def _is_same_kind_of_build(self, key: str, version: Version) -> bool:
        """Whoever installed +cpu does not want gigabytes of CUDA in its place."""
        found = self._environment.named(key)
        return not found or not release_of(found).local or version.local is not None

    def _needs_of(self, each: Distribution) -> Iterator[tuple[str, SpecifierSet]]:
        """Without those that the installed release does without as well."""
        for wanted in requirements_of(self._environment, each):
            key = normalised(wanted.name)
            if self._environment.named(key) or each.key not in self._requirers.of(key):
                yield key, wanted.specifier

    def _keeps_requirements(self, chosen: Candidate) -> bool:
        return all(
            admits(self._requirers.bounds_on(key, apart_from=chosen), release_of(each))
            and all(
                admits(wanted, release_of(chosen[name]))
                for name, wanted in self._needs_of(each)
                if name in chosen
            )
            for key, each in chosen.items()
        )
