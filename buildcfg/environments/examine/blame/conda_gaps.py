"""Parts of conda's libraries that are gone, though every import table is satisfied.

A DLL such as MKL's opens its other parts by itself, so only conda's records show what it needs.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.examine.blame.damage import proven_damage
from buildcfg.environments.examine.model.changed_files import OwnedChange
from buildcfg.environments.examine.model.survey import EnvironmentSurvey
from buildcfg.environments.inventory.distributions import CondaPackage, Distribution, is_native_code
from buildcfg.environments.inventory.environment import CondaDependency
from buildcfg.environments.remedies import CondaDependencies
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import listing


class AbsentDependencies(NamedTuple):
    absent: list[CondaDependency]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each.name for each in self.absent))

    def wording(self) -> Wording:
        users = listing(each.user.name for each in self.absent)
        return Wording(
            f"{listing(self.names)} is not installed, though conda's {users} depends on it",
            [f"stated in: {each.user.record}" for each in self.absent[:1]],
        )

    def amend(self, wording: Wording) -> Wording:
        return wording._replace(summary=f"{wording.summary}; {self.wording().summary}")


def absent_dependencies(
    survey: EnvironmentSurvey, start: CondaPackage
) -> AbsentDependencies | None:
    """Not Python's own: pip and the like are often removed on purpose."""
    needs = survey.environment.conda_dependencies(start, but="python")
    absent = [each for each in needs if each.installed is None]
    return AbsentDependencies(absent) if absent else None


def gaps_behind(
    survey: EnvironmentSurvey, user: Distribution, paths: Sequence[str]
) -> Iterator[Diagnosis]:
    """`paths` are the libraries that its import loads."""
    environment = survey.environment
    loaded = dict.fromkeys(filter(None, map(environment.conda_owner, paths)))
    libraries = [p for p in loaded if p.name != "python" and not survey.owner(min(p.files))]
    for package in (each for each in libraries if each is not user.conda):
        for change in [c for c in survey.changed.of(package) if is_native_code(c.path)][:1]:
            found = proven_damage(survey, OwnedChange(package, change), user)
            yield found.with_severity(Severity.WARNING)
        if gaps := absent_dependencies(survey, package):
            paths = tuple(each.user.record for each in gaps.absent[:1])
            fault = Fault("missing-dependency", Severity.WARNING, gaps, paths, keys=gaps.names)
            remedy = CondaDependencies(min(package.files))
            yield Diagnosis(fault, (user.metadata,), (remedy,), outsiders=gaps.names)
