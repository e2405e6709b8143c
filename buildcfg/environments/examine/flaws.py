"""What is wrong with an import that gets through."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.examine.blame.copies import hidden_diagnosis, hiding
from buildcfg.environments.examine.blame.displaced import displaced_libraries
from buildcfg.environments.examine.blame.import_blame import blame_failure, root_of
from buildcfg.environments.examine.model import reasons
from buildcfg.environments.examine.model.outcomes import EnvironmentOutcomes
from buildcfg.environments.examine.model.reach import Reach
from buildcfg.environments.inventory.distributions import Distribution
from buildcfg.inspector.inputs.steps import Likelihood
from buildcfg.inspector.loader import Load
from buildcfg.report import Severity, Wording


class ImportFirst(NamedTuple):
    first: str
    module: str

    def amend(self, wording: Wording) -> Wording:
        return wording.with_first_cures(f"this order works: import {self.first}, {self.module}")


def flaws_of(
    outcomes: EnvironmentOutcomes, distribution: Distribution, reach: Reach
) -> Iterator[Diagnosis]:
    yield from _of_loads(outcomes, distribution, reach)
    yield from _hidden_modules(outcomes, distribution, reach)
    yield from _damage_met(outcomes, distribution, reach)
    survey = outcomes.survey
    if survey.python.is_for_windows and survey.environment.conda_packages:
        from buildcfg.environments.examine.blame.conda_gaps import gaps_behind

        loads = (outcomes.attempts[path].load for path in reach.calls if path in outcomes.attempts)
        paths = {file.path for load in loads for file in survey.target.own_files(load)}
        yield from gaps_behind(survey, distribution, sorted(paths))


def _of_loads(
    outcomes: EnvironmentOutcomes, distribution: Distribution, reach: Reach
) -> Iterator[Diagnosis]:
    for library, call in reach.calls.items():
        attempt = outcomes.attempts.get(library)
        if attempt is None or attempt.errors:
            continue
        for fault in (each for each in attempt.faults if each.severity is Severity.WARNING):
            from buildcfg.environments.examine.blame.load_blame import blame_fault

            found = blame_fault(outcomes.survey, fault, attempt.load, distribution)
            # A package that asks for lazy binding knows that some of its calls are open.
            is_meant = (
                isinstance(attempt.load, Load) and attempt.load.lazy and len(fault.objects) == 1
            )
            yield found.with_severity(Severity.NOTE) if is_meant else found
        if library in outcomes.needs_first and call.likelihood is Likelihood.SURE:
            failed, first = outcomes.needs_first[library]
            if any(first in re.findall(r"\w+", line) for line in outcomes.survey.python.hooks):
                continue  # a .pth file imports it
            remark = ImportFirst(first, next(iter(reach.own_runs)).name)
            fault = failed.faults[0].with_severity(Severity.WARNING).with_remark(remark)
            yield Diagnosis(fault, (distribution.metadata,))
        yield from displaced_libraries(outcomes, distribution, attempt)


def _hidden_modules(
    outcomes: EnvironmentOutcomes, distribution: Distribution, reach: Reach
) -> Iterator[Diagnosis]:
    """Its own that no record lists, and strays in the place of the standard library's."""
    unlisted = (run for run in reach.own_runs if run.module.file not in distribution.files)
    named: tuple[str, ...] = ()
    for run in (*unlisted, *reach.strays):
        if not run.name.startswith(named) and (hidden := hiding(outcomes.survey, run.module)):
            named += (f"{run.name}.",)
            yield hidden_diagnosis(hidden, Severity.WARNING)


def _damage_met(
    outcomes: EnvironmentOutcomes, distribution: Distribution, reach: Reach
) -> Iterator[Diagnosis]:
    """On a path that it may not take. Other failures there are usual in sound environments."""
    for failure in reach.failures:
        reason = root_of(failure).reason
        lacks = reason.attempt.load.missing if isinstance(reason, reasons.LoadFails) else ()
        if isinstance(reason, reasons.FileDamaged) or any(lack.stopped_at for lack in lacks):
            for found in blame_failure(outcomes.survey, failure, distribution):
                if found.fault.code == "damaged-package" or found.outsiders:
                    yield found.with_severity(Severity.WARNING)
