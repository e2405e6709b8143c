"""Examines one distribution: imports its modules in the model, then tries what they leave out."""

import os
import re
from typing import NamedTuple

from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.examine import reasons
from buildcfg.environments.examine.assessment import Assessment, OwnLoad, in_words
from buildcfg.environments.examine.copies import hidden_diagnosis, hiding
from buildcfg.environments.examine.damage import why_unreadable
from buildcfg.environments.examine.displaced import displaced_libraries
from buildcfg.environments.examine.editables import stale_extensions
from buildcfg.environments.examine.import_blame import blame_failure, root_of
from buildcfg.environments.examine.optional_parts import OptionalParts
from buildcfg.environments.examine.outcomes import EnvironmentOutcomes
from buildcfg.environments.examine.processes import Opening
from buildcfg.environments.examine.reach import Reach
from buildcfg.environments.examine.unmet import unmet_by
from buildcfg.environments.inventory.distributions import Distribution, normalised
from buildcfg.inspector.inputs.modules import Module
from buildcfg.inspector.inputs.source.runs import Halt, ImportFailure, ModuleRun
from buildcfg.inspector.inputs.steps import AbsentModule, Likelihood
from buildcfg.report import InspectedObject, Severity, Wording

_OF_THE_FILES = (reasons.FileDamaged, reasons.OnlyForOtherPlatforms)


class ImportFirst(NamedTuple):
    first: str
    module: str

    def amend(self, wording: Wording) -> Wording:
        return wording.with_first_cures(f"this order works: import {self.first}, {self.module}")


def assess(outcomes: EnvironmentOutcomes, distribution: Distribution) -> Assessment:
    assessment = Assessment(distribution.metadata, why_unchecked=distribution.problem)
    if distribution.problem is None:
        _PackageCheck(outcomes, distribution, assessment).run()
    return assessment


def main_modules(distribution: Distribution, modules: list[str]) -> tuple[str, ...]:
    """Those that users import. The others are its own parts, or were packed by mistake."""
    public = [name for name in modules if not name.rpartition(".")[2].startswith("_")]
    named = [name for name in public if normalised(name) == distribution.key]
    return tuple(named or public or modules)


class _PackageCheck:
    def __init__(
        self, outcomes: EnvironmentOutcomes, distribution: Distribution, result: Assessment
    ) -> None:
        self._outcomes = outcomes
        self._survey = outcomes.survey
        self._distribution = distribution
        self._result = result
        self._is_hidden = False

    def run(self) -> None:
        survey, distribution, result = self._survey, self._distribution, self._result
        modules = [name for name in distribution.modules if not self._is_plain_library(name)]
        result.modules = main_modules(distribution, modules)
        others = [name for name in modules if name not in result.modules]
        starts = [run for name in result.modules if (run := self._import(name, is_main=True))]
        reach = Reach(survey, distribution, starts)
        for name in others:
            self._import(name, is_main=False)
        parts = OptionalParts(self._outcomes, distribution, reach, next(iter(result.modules), ""))
        if not result.fails:
            for diagnosis, module in parts.diagnoses():
                self._add(diagnosis, module)
            self._add_flaws(reach)
            self._add_damage_met(reach)
        self._add_unmet(reach)
        if distribution.is_editable:
            for diagnosis in stale_extensions(distribution, reach):
                self._add(diagnosis)
        result.uses = [each.metadata for each in reach.uses]
        result.touches = [each.metadata for each in reach.touches]
        self._record_loads(reach, parts.tried)
        unreadable = self._outcomes.unreadable.get(distribution)
        result.why_unchecked = (
            result.why_unchecked or unreadable or why_unreadable(survey, distribution)
        )
        if not (distribution.modules or distribution.files):
            result.why_unchecked = "its metadata names no module and no file"

    def _is_plain_library(self, name: str) -> bool:
        """A file called NAME.so need not be a module."""
        module = self._survey.finder.find(name)
        path = (module and module.file) or ""
        if not path.endswith(f"/{name.rpartition('.')[2]}.so") or self._survey.changed.at(path):
            return False
        file = self._survey.files.try_open(path)
        return file is None or not file.symbols.indices(prefix="Py")

    def _add(self, diagnosis: Diagnosis, *modules: str) -> None:
        is_blamed = self._distribution.metadata in diagnosis.culprits
        is_stopped = (
            bool(modules) and not is_blamed and diagnosis.fault.severity is not Severity.NOTE
        )
        affected = (self._distribution.metadata,) if is_stopped else ()
        self._result.diagnoses.append(
            in_words(diagnosis)._replace(affected=affected, imports=modules)
        )

    def _import(self, name: str, is_main: bool) -> ModuleRun | None:
        importer = self._outcomes.importer
        run = importer.follow(name)
        failure = run.failure if run else self._absence(name)
        hidden = hiding(self._survey, run.module) if run and not failure else None
        if hidden:
            self._is_hidden = True
            self._add(hidden_diagnosis(hidden, Severity.WARNING, self._distribution), name)
        if failure is None:
            return run
        reason = root_of(failure).reason
        is_main = is_main and not self._is_for_an_extra(reason)
        is_fatal = is_main or isinstance(reason, _OF_THE_FILES)
        self._result.fails |= is_main
        for diagnosis in blame_failure(self._survey, failure, self._distribution):
            fault = diagnosis.fault if is_fatal else diagnosis.fault.with_severity(Severity.NOTE)
            self._add(diagnosis._replace(fault=fault), name)
        return run

    def _is_for_an_extra(self, reason: object) -> bool:
        """Whether it needs something that it does not require, and may have been meant to."""
        if not isinstance(reason, reasons.NoSuchModule) or self._survey.claimant(reason.module):
            return False
        if any(each.installed is None for each in unmet_by(self._survey, self._distribution)):
            return False
        # A plugin that came with another package, for a host that the user never asked for.
        distribution, host = self._distribution, normalised(reason.module)
        wanted = (
            normalised(r.name) for d in self._survey.visible for r in self._survey.requirements(d)
        )
        extras = (normalised(re.split(r"[^\w.-]", line)[0]) for line in distribution.requirements)
        if (host in distribution.key.split("-") or host in extras) and distribution.key in wanted:
            return True
        # Or one of several modules that are equally its own.
        runs = map(self._outcomes.importer.follow, self._result.modules)
        return any(run and not run.failure for run in runs)

    def _absence(self, name: str) -> ImportFailure | None:
        importer, parent_name = self._outcomes.importer, name.rpartition(".")[0]
        absent = AbsentModule(name, Likelihood.SURE, tuple(importer.finder.for_other_pythons(name)))
        reason = self._outcomes.why_absent(
            absent, importer.follow(parent_name) if parent_name else None
        )
        hooks = self._survey.python.hooks.values()
        if isinstance(reason, reasons.NoSuchModule) and any(
            p in self._distribution.files for p in hooks
        ):
            self._result.why_unchecked = f"only its own import hook could find {name}"
            return None
        nothing = ModuleRun(Module(name, None, ()), is_standard=False)
        return ImportFailure(Halt("ModuleNotFoundError", reason), nothing)

    def _add_flaws(self, reach: Reach) -> None:
        """What is wrong with the loads that succeed."""
        outcomes, distribution = self._outcomes, self._distribution
        for library, call in reach.calls.items():
            attempt = outcomes.attempts.get(library)
            if attempt is None or attempt.errors:
                continue
            module = call.module or self._result.modules[0]
            if faults := [f for f in attempt.faults if f.severity is Severity.WARNING]:
                from buildcfg.environments.examine.load_blame import blame_fault

                for fault in faults:
                    self._add(blame_fault(self._survey, fault, attempt.load, distribution), module)
            if library in outcomes.needs_first and call.likelihood is Likelihood.SURE:
                failed, first = outcomes.needs_first[library]
                fault = failed.faults[0].with_severity(Severity.WARNING)
                fault = fault.with_remark(ImportFirst(first, module))
                self._add(Diagnosis(fault, (distribution.metadata,)), module)
            for diagnosis in displaced_libraries(outcomes, distribution, attempt):
                self._add(diagnosis, module)
        for run in reach.own_runs:
            is_unlisted = run.module.file not in distribution.files and "." in run.name
            is_unlisted &= not self._is_hidden
            if is_unlisted and (hidden := hiding(self._survey, run.module)):
                self._add(hidden_diagnosis(hidden, Severity.WARNING, distribution), run.name)

    def _add_damage_met(self, reach: Reach) -> None:
        """Other failures on a path that it may not take are there in sound environments too."""
        for failure in reach.failures:
            reason = root_of(failure).reason
            is_unusable = isinstance(reason, reasons.LoadFails) and any(
                lack.stopped_at for lack in reason.attempt.load.missing
            )
            if is_unusable or isinstance(reason, reasons.FileDamaged):
                for found in blame_failure(self._survey, failure, self._distribution):
                    if found.fault.code == "damaged-package" or found.outsiders:
                        fault = found.fault.with_severity(Severity.WARNING)
                        self._add(found._replace(fault=fault), self._result.modules[0])

    def _add_unmet(self, reach: Reach) -> None:
        """Installing without dependencies is common, so an absent one counts only if it is used."""
        grave = (
            each for each in self._result.diagnoses if each.fault.severity is not Severity.NOTE
        )
        cured = {remedy for each in grave for remedy in each.remedies}
        for unmet in unmet_by(self._survey, self._distribution):
            if unmet.remedy not in cured:
                matters = unmet.installed or reach.may_want(self._outcomes, unmet.name)
                self._add(unmet.diagnosis(Severity.WARNING if matters else Severity.NOTE))

    def _record_loads(self, reach: Reach, tried: list[Opening]) -> None:
        outcomes, result = self._outcomes, self._result
        made = [(call, outcomes.attempts.get(library)) for library, call in reach.calls.items()]
        made += ((each.call._replace(likelihood=Likelihood.TRIAL), each) for each in tried)
        for call, attempt in made:
            if attempt is None:
                continue
            load = attempt.load
            for member in load.objects:
                needed_by = member.needed_by.path if member.needed_by else None
                result.objects.append(InspectedObject(member.path, needed_by, member.found_by))
            if not load.failed:
                libraries = {
                    name: os.path.normpath(provider.path)
                    for member in load.search_list
                    for name, provider in member.providers.items()
                }
                result.loads.append(OwnLoad(call, libraries))
        if not result.modules:
            result.loads = []
        if result.loads:
            process = outcomes.process_of(result.modules[0].partition(".")[0])
            own = {each.call.library for each in result.loads}
            result.preloads = [call for call in process.made if call.library not in own]
            result.unchecked += (
                f"whether some package really preloads {p}" for p in process.assumed
            )
