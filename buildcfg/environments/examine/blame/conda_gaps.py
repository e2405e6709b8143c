"""Parts of conda's libraries that are gone, though every import table is satisfied.

A DLL such as MKL's opens its other parts by itself, so only conda's records show what it needs.
"""

import os
import re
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


def _absent(survey: EnvironmentSurvey, start: CondaPackage) -> list[CondaDependency]:
    """Not through Python, whose pip and the like are often removed on purpose."""
    needs = survey.environment.conda_dependencies(start, but="python")
    return [each for each in needs if each.installed is None]


def absent_with(
    survey: EnvironmentSurvey, start: CondaPackage, dlls: Sequence[str]
) -> AbsentDependencies | None:
    """Those that may have the DLLs: by their names, as libsqlite has sqlite3.dll, or else all."""
    absent, words = _absent(survey, start), list(map(_first_word, dlls))
    alike = [e for e in absent if any(w in e.name or _first_word(e.name) in w for w in words)]
    return AbsentDependencies(alike or absent) if absent else None


def _first_word(name: str) -> str:
    return re.split(r"(?<=..)[^a-z]", name.lower().removeprefix("lib"))[0]


def _removed(survey: EnvironmentSurvey, start: CondaPackage) -> AbsentDependencies | None:
    """One that was never there was left out on purpose, with --no-deps."""
    path = os.path.join(os.path.dirname(start.record), "history")
    history = survey.files.read_bytes(path).decode(errors="replace")
    known = set(re.findall(r"(?m)^[+-].*::(\S+)-[^-\s]+-[^-\s]+\s*$", history))
    absent = [each for each in _absent(survey, start) if each.name in known]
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
        if gaps := _removed(survey, package):
            paths = tuple(each.user.record for each in gaps.absent[:1])
            fault = Fault("missing-dependency", Severity.WARNING, gaps, paths, keys=gaps.names)
            remedy = CondaDependencies(min(package.files))
            yield Diagnosis(fault, (user.metadata,), (remedy,), outsiders=gaps.names)
