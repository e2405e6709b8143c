"""Judges the parts that importing a distribution leaves out, or can do without.

That one fails is usually no fault, since packages ship back ends for whatever a user might have.
It is one if the part does not fit a package that is installed, or if little else loads.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.base.paths import below
from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.examine.blame.import_blame import blame_failure, other_platform, root_of
from buildcfg.environments.examine.model import reasons
from buildcfg.environments.examine.model.foreign_files import for_other_platforms
from buildcfg.environments.examine.model.outcomes import EnvironmentOutcomes
from buildcfg.environments.examine.model.processes import LoadAttempt
from buildcfg.environments.examine.model.reach import Reach
from buildcfg.environments.examine.model.trials import Trials
from buildcfg.environments.inventory.distributions import Distribution, is_native_code
from buildcfg.environments.remedies import NewerLibrary, Reinstall, SystemLibraries
from buildcfg.inspector.inputs.source.outline import Mentions
from buildcfg.inspector.inputs.source.runs import Raises
from buildcfg.inspector.inputs.steps import Call
from buildcfg.report import Severity, Wording

# Why a module of Python may fail that says something of the environment, and not only of an extra.
_MISFITS = (reasons.NoSuchLibrary, reasons.LoadFails, reasons.NoSuchName, reasons.NeedsOtherRelease)


class OnlyInPart(NamedTuple):
    module: str

    def amend(self, wording: Wording) -> Wording:
        return wording._replace(summary=f"`import {self.module}` fails: {wording.summary}")


def _in_part(diagnosis: Diagnosis, module: str) -> Diagnosis:
    fault = diagnosis.fault.with_remark(OnlyInPart(module))
    return diagnosis._replace(fault=fault, imports=(module,))


class OptionalParts:
    def __init__(
        self,
        outcomes: EnvironmentOutcomes,
        distribution: Distribution,
        reach: Reach,
        trials: Trials,
    ) -> None:
        self._survey = outcomes.survey
        self._distribution = distribution
        self._reach = reach
        self._trials = trials
        # A library of the system's that it opens if it can says nothing of its own code.
        own = (path for path in reach.calls if os.sep in path and path in outcomes.attempts)
        reached = [outcomes.attempts[path] for path in own]
        self._attempts = [*reached, *trials.loads]
        self._failed = [attempt for attempt in self._attempts if attempt.errors]
        # The import itself loads none of its code, as with Pillow and PyQt.
        self._is_a_front = all(attempt.errors for attempt in reached)
        self._has_little_left = self._is_a_front and len(self._failed) * 2 > len(self._attempts)

    def diagnoses(self) -> Iterator[Diagnosis]:
        for attempt in self._failed:
            yield from self._of_a_failed_load(attempt)
        for attempt in (each for each in self._trials.loads if not each.errors):
            yield from self._of_a_mismatch(attempt)
        yield from self._of_failed_imports()
        if not self._attempts:
            yield from self._of_libraries_sought()
            yield from self._of_other_platforms()

    def _of_a_failed_load(self, attempt: LoadAttempt) -> Iterator[Diagnosis]:
        from buildcfg.environments.examine.blame.load_blame import blame_attempt

        call = attempt.call
        for found in blame_attempt(self._survey, attempt, attempt.errors, self._distribution):
            if self._is_the_package_itself(call):
                yield found
                continue
            found = found.with_severity(self._severity(found, attempt))
            is_left_out = call.library not in self._reach.calls
            yield _in_part(found, call.module) if call.module and is_left_out else found

    def _is_the_package_itself(self, call: Call) -> bool:
        """As cv2.cv2, which its package imports by a computed name and puts in its own place."""
        top, _, last = (call.module or "").rpartition(".")
        is_computed = bool(self._reach.topics & Mentions.COMPUTED_IMPORT)
        return bool(top) and top == last and is_computed and call.library not in self._reach.calls

    def _severity(self, found: Diagnosis, attempt: LoadAttempt) -> Severity:
        call, code, remedy = attempt.call, found.fault.code, next(iter(found.remedies), None)
        is_guarded = call.library in self._reach.calls
        is_as_shipped = isinstance(remedy, Reinstall) and not self._distribution.is_built_here
        is_of_the_files = code == "damaged-package" or (is_as_shipped and call.module is not None)
        if is_of_the_files and self._has_little_left and not is_guarded:
            return Severity.ERROR
        if code == "damaged-package":
            return Severity.WARNING
        if code == "missing-library" and call.module is None and not self._is_nearest(attempt):
            return Severity.NOTE
        lacks_a_back_end = code == "missing-library" and not is_guarded
        if is_as_shipped or isinstance(remedy, SystemLibraries | NewerLibrary):
            return Severity.WARNING if self._has_little_left else Severity.NOTE
        if lacks_a_back_end and not self._has_little_left:
            return Severity.NOTE
        is_public = call.module is not None and "._" not in call.module and not is_guarded
        return Severity.ERROR if self._is_a_front and is_public else Severity.WARNING

    def _is_nearest(self, attempt: LoadAttempt) -> bool:
        """Of builds for several releases of a library, mend the one nearest to loading."""
        return attempt is min(self._failed, key=lambda each: len(each.load.missing))

    def _of_a_mismatch(self, attempt: LoadAttempt) -> Iterator[Diagnosis]:
        """Of a part that loads, only a mismatch matters, or a runtime that may be absent."""
        for fault in attempt.faults:
            is_a_lack = fault.code == "missing-library" and self._is_a_front
            module = attempt.call.module
            if is_a_lack or (module and fault.code == "header-library-mismatch"):
                from buildcfg.environments.examine.blame.load_blame import blame_fault

                found = blame_fault(self._survey, fault, attempt.load, self._distribution)
                yield found._replace(imports=(module,) if module else ())

    def _of_failed_imports(self) -> Iterator[Diagnosis]:
        survey, distribution, trials = self._survey, self._distribution, self._trials
        are_most = len(trials.failed_extensions) * 2 > len(trials.loads)
        for module, failure in trials.failed_extensions.items() if are_most else ():
            yield from (_in_part(d, module) for d in blame_failure(survey, failure, distribution))
        for module, failure in trials.failed_modules.items():
            root = root_of(failure)
            if isinstance(root.reason, _MISFITS) and survey.owner_of_run(root.run) is distribution:
                for found in blame_failure(survey, failure, distribution):
                    yield _in_part(found.with_severity(Severity.WARNING), module)

    def _of_libraries_sought(self) -> Iterator[Diagnosis]:
        """A binding that complains of a library that it cannot find is seldom of use without it."""
        for module, failures in self._trials.doubted_modules.items():
            for failure in (each for each in failures if isinstance(each.reason, Raises)):
                reason = root_of(failure).reason
                call = reason.attempt.call if isinstance(reason, reasons.LoadFails) else None
                if isinstance(reason, reasons.NoSuchLibrary) or (
                    call and is_native_code(call.library)
                ):
                    for found in blame_failure(self._survey, failure, self._distribution):
                        yield found.with_severity(Severity.WARNING)._replace(imports=(module,))

    def _of_other_platforms(self) -> Iterator[Diagnosis]:
        """Only if none suits: beside those for this interpreter, others are there by design."""
        survey, distribution = self._survey, self._distribution
        foreign = for_other_platforms(survey.libraries(distribution), survey.python)
        if not foreign or any(tag.endswith("-any") for tag in distribution.tags):
            return
        found = other_platform(survey, distribution, list(foreign.values()))
        survived = (failure for run in self._reach.own_runs for failure in run.survived)
        is_guarded = any(type(each.reason) is reasons.OnlyForOtherPlatforms for each in survived)
        if is_guarded or all(f"{stem}.py" in distribution.files for stem in foreign):
            yield found.with_severity(Severity.WARNING)
            return
        modules = (below(distribution.site, stem).replace("/", ".") for stem in foreign)
        module = min(modules, key=lambda name: "._" in name)
        found = found._replace(imports=(module,))
        yield found.with_severity(Severity.WARNING) if "._" in module else found
