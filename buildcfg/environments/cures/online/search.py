"""Examines the environment as it would be with each candidate, until one mends the fault."""

import itertools
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from buildcfg.environments.cures.installers import WheelInstaller
from buildcfg.environments.cures.online.candidates import Candidate, Candidates
from buildcfg.environments.cures.online.index import IndexFailure, PackageIndex
from buildcfg.environments.cures.online.overlay import overlaid
from buildcfg.environments.cures.releases import ReleaseChange, ReleaseOptions, ReleaseRemedy
from buildcfg.environments.cures.requirers import Requirers
from buildcfg.environments.cures.specifiers import exactly, release_of
from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.examine.examination import examine
from buildcfg.environments.inventory.distributions import Distribution, normalised
from buildcfg.environments.inventory.environment import Environment
from buildcfg.environments.remedies import Realign, Require
from buildcfg.report import Severity
from buildcfg.report.wording import count

SECONDS = 180  # for all that one run asks of the index
MOST_CANDIDATES = 12  # for one fault


class _Complaint(NamedTuple):
    """A diagnosis, in terms that outlast a change of release."""

    code: str
    culprit: str
    required: str  # the key of a distribution that it lacks, if that is its remedy


class SearchResult(NamedTuple):
    change: ReleaseChange | None
    why_not: str = ""
    rejected: tuple[ReleaseChange, ...] = ()  # options of which no release that was examined helps


class ReleaseSearch:
    def __init__(
        self,
        environment: Environment,
        installer: WheelInstaller,
        requirers: Requirers,
        options: ReleaseOptions,
        scratch: str,
    ) -> None:
        self._environment = environment
        self._requirers = requirers
        self._scratch = scratch
        self._deadline = time.monotonic() + SECONDS
        self._index = PackageIndex(environment, installer, scratch, self._deadline)
        self._candidates = Candidates(environment, self._index, requirers, options)
        self._numbers = itertools.count()

    def has_a_wheel(self, each: Distribution) -> bool | None:
        """Whether this very release has one for this Python. None: the index did not answer."""
        try:
            return self._index.pick(each.key, exactly(release_of(each))) is not None
        except IndexFailure:
            return None

    def find(
        self,
        diagnosis: Diagnosis,
        remedy: ReleaseRemedy,
        options: Sequence[ReleaseChange],
        made: Sequence[ReleaseChange],
    ) -> SearchResult:
        """`made` are the changes that the plan has already."""
        settled: dict[str, SpecifierSet] = {}
        for key, wanted in (move for change in made for move in change.moves.items()):
            settled[key] = settled.get(key, SpecifierSet()) & wanted
        streams = [
            zip(itertools.repeat(o), self._candidates.for_change(o, settled)) for o in options
        ]
        rejected: list[ReleaseChange] = []
        try:
            for option, candidate in itertools.islice(_staggered(streams), MOST_CANDIDATES):
                if not candidate:
                    continue
                pins = {key: exactly(release_of(each)) for key, each in candidate.items()}
                change = option._replace(moves=pins, is_guess=False, is_checked=True)
                if all(change.agrees_with(other) for other in made):
                    if self._mends(diagnosis, remedy, option.user, self._with(made) | candidate):
                        return SearchResult(change)
                    rejected.append(option)
        except (IndexFailure, OSError) as failure:
            return SearchResult(None, str(failure), tuple(rejected))
        why_not = f"{count(len(rejected), 'candidate')} did not mend it"
        # The index has answered, and it has nothing better for any of them.
        return SearchResult(None, why_not if rejected else "none suits", tuple(options))

    def is_mended_by(
        self, diagnosis: Diagnosis, remedy: ReleaseRemedy, made: Sequence[ReleaseChange]
    ) -> bool:
        try:
            return self._mends(diagnosis, remedy, made[0].user, self._with(made))
        except (IndexFailure, OSError):
            return False

    def _with(self, made: Sequence[ReleaseChange]) -> Candidate:
        return {
            key: fetched
            for change in made
            if change.is_checked
            for key, pin in change.moves.items()
            if (version := self._index.pick(key, pin))
            if (fetched := self._index.fetch(key, version))
        }

    def _mends(
        self, diagnosis: Diagnosis, remedy: ReleaseRemedy, user: Distribution, added: Candidate
    ) -> bool:
        environment = self._environment
        concerned = {environment.at(m).key for m in (*diagnosis.culprits, *diagnosis.affected)}
        if isinstance(remedy, Realign):
            concerned.add(environment.at(remedy.provider).key)
        concerned |= {user.key, *added, *(u for key in added for u in self._requirers.of(key))}
        required = normalised(remedy.name) if isinstance(remedy, Require) else ""
        wanted_gone = {
            complaint
            for complaint in _complaints(environment, [diagnosis])
            if complaint.required == required
        } or _complaints(environment, [diagnosis])
        # The same examination of an unchanged copy shows that the fault could be seen there.
        before, _ = self._examined(concerned, {}, user)
        if not wanted_gone & before:
            raise IndexFailure("the fault does not show in a copy of the environment")
        after, errors = self._examined(concerned, added, user)
        is_still_there = any(
            each in wanted_gone or (each.code == diagnosis.fault.code and each not in before)
            for each in after
        )
        return not is_still_there and errors <= before

    def _examined(
        self, keys: set[str], added: Candidate, user: Distribution
    ) -> tuple[set[_Complaint], set[_Complaint]]:
        """The errors and warnings together, and the errors alone."""
        if time.monotonic() > self._deadline:
            raise IndexFailure("the time for it ran out")
        named = self._environment.named
        sites = {each: (named(key) or user).site for key, each in added.items()}
        root = f"{self._scratch}/overlay-{next(self._numbers)}"
        try:
            copy = overlaid(self._environment, root, filter(None, map(named, keys)), sites)
            present = list(filter(None, map(copy.named, sorted(keys))))
            found = examine(copy, present).diagnoses
        finally:
            shutil.rmtree(root, ignore_errors=True)
        alarms = [each for each in found if each.fault.severity is not Severity.NOTE]
        errors = [each for each in found if each.fault.severity is Severity.ERROR]
        return _complaints(copy, alarms), _complaints(copy, errors)


def _complaints(environment: Environment, diagnoses: Iterable[Diagnosis]) -> set[_Complaint]:
    return {
        _Complaint(each.fault.code, environment.at(culprit).key, required)
        for each in diagnoses
        for culprit in each.culprits
        for required in [normalised(r.name) for r in each.remedies if isinstance(r, Require)]
        or [""]
    }


def _staggered(
    streams: Sequence[Iterator[tuple[ReleaseChange, Candidate | None]]],
) -> Iterator[tuple[ReleaseChange, Candidate | None]]:
    """In rounds that each take in one more stream: the first are favoured, and none is starved."""
    for joined in itertools.count(1):
        is_dry = True
        for stream in streams[:joined]:
            for item in itertools.islice(stream, 1):
                is_dry = False
                yield item
        if is_dry and joined >= len(streams):
            return
