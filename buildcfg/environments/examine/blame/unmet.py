"""Requirements that the installed distributions do not meet."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.examine.model.survey import EnvironmentSurvey
from buildcfg.environments.inventory.distributions import Distribution, Installer, normalised
from buildcfg.environments.remedies import Require
from buildcfg.report import Fault, Severity, Wording

if TYPE_CHECKING:
    from packaging.requirements import Requirement

_SOLVED = (Installer.CONDA, Installer.SYSTEM)


class Unmet(NamedTuple):
    user: Distribution
    name: str
    specifier: str
    installed: Distribution | None

    @property
    def remedy(self) -> Require:
        return Require(self.user.metadata, self.name, self.specifier)

    def __str__(self) -> str:
        found = f"{self.installed} is installed" if self.installed else "it is not installed"
        return f"{self.user} requires {self.name}{self.specifier}, and {found}"

    def wording(self) -> Wording:
        return Wording(str(self), [f"stated in: {self.user.metadata}"])

    def amend(self, wording: Wording) -> Wording:
        return wording.with_evidence(f"requires: {self}")

    def diagnosis(self, severity: Severity) -> Diagnosis:
        paths = tuple(each.metadata for each in (self.user, self.installed) if each)
        fault = Fault("unmet-requirement", severity, self, paths, keys=(self.name,))
        return Diagnosis(fault, paths[:1], (self.remedy,))


class LeadsWith(NamedTuple):
    """The requirement is the cause, and the fault only its effect."""

    unmet: Unmet

    def amend(self, wording: Wording) -> Wording:
        evidence = (f"so: {wording.summary}", *wording.evidence)
        return wording._replace(summary=str(self.unmet), evidence=evidence)


def unmet_by(survey: EnvironmentSurvey, user: Distribution) -> Iterator[Unmet]:
    for wanted in survey.requirements(user):
        installed = survey.named(normalised(wanted.name))
        # conda and distributions go by their own records, and often leave these out of date.
        is_solved = installed and user.installer in _SOLVED and installed.installer in _SOLVED
        if installed is None or not (is_solved or installed.problem or _admits(wanted, installed)):
            yield Unmet(user, wanted.name, str(wanted.specifier), installed)


def _admits(wanted: "Requirement", installed: Distribution) -> bool:
    try:
        return wanted.specifier.contains(installed.version, prereleases=True)
    except ValueError:  # a version from before PEP 440
        return True
