"""Examines one distribution: imports its modules in the model, then tries what they leave out."""

from collections.abc import Iterable

from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.examine.assessment import Assessment, OwnLoad, in_words
from buildcfg.environments.examine.blame.damage import why_unreadable
from buildcfg.environments.examine.blame.editables import stale_extensions
from buildcfg.environments.examine.blame.import_blame import blame_failure, if_hidden, root_of
from buildcfg.environments.examine.blame.unmet import unmet_by
from buildcfg.environments.examine.entry_modules import entry_modules, is_for_an_extra
from buildcfg.environments.examine.flaws import flaws_of
from buildcfg.environments.examine.model import reasons
from buildcfg.environments.examine.model.outcomes import EnvironmentOutcomes
from buildcfg.environments.examine.model.reach import Reach
from buildcfg.environments.examine.model.trials import Trials
from buildcfg.environments.examine.optional_parts import OptionalParts
from buildcfg.environments.inventory.distributions import Distribution, normalised
from buildcfg.environments.remedies import Require
from buildcfg.inspector.inputs.modules import Module
from buildcfg.inspector.inputs.source.runs import Halt, ImportFailure, ModuleRun
from buildcfg.inspector.inputs.steps import AbsentModule, Likelihood
from buildcfg.report import InspectedObject, Severity

_OF_THE_FILES = (reasons.FileDamaged, reasons.OnlyForOtherPlatforms)


def assess(outcomes: EnvironmentOutcomes, distribution: Distribution) -> Assessment:
    assessment = Assessment(distribution.metadata, why_unchecked=distribution.problem)
    if not (distribution.problem or distribution.modules or distribution.files):
        assessment.why_unchecked = "its metadata names no module and no file"
    if assessment.why_unchecked is None:
        _PackageCheck(outcomes, distribution, assessment).run()
    return assessment


class _PackageCheck:
    def __init__(
        self, outcomes: EnvironmentOutcomes, distribution: Distribution, result: Assessment
    ) -> None:
        self._outcomes = outcomes
        self._survey = outcomes.survey
        self._distribution = distribution
        self._result = result
        self._fails = False

    def run(self) -> None:
        outcomes, distribution, result = self._outcomes, self._distribution, self._result
        result.modules, others = entry_modules(self._survey, distribution)
        starts = [run for name in result.modules if (run := self._import(name, is_main=True))]
        reach = Reach(self._survey, distribution, starts)
        for name in others:
            self._import(name, is_main=False)
        trials = Trials(outcomes, distribution, reach)
        if result.modules and not self._fails:
            trials.make()
            parts = OptionalParts(outcomes, distribution, reach, trials).diagnoses()
            self._add(if_hidden(self._survey, each, starts[:1]) for each in parts)
            self._add(flaws_of(outcomes, distribution, reach))
        self._add_unmet(reach)
        if distribution.is_editable:
            result.diagnoses += map(in_words, stale_extensions(distribution, reach))
        result.uses = [each.metadata for each in reach.uses]
        result.touches = [each.metadata for each in reach.touches]
        self._record_loads(reach, trials)
        unreadable = outcomes.unreadable.get(distribution)
        result.why_unchecked = (
            result.why_unchecked or unreadable or why_unreadable(self._survey, distribution)
        )

    def _add(self, diagnoses: Iterable[Diagnosis]) -> None:
        """Each shows in importing this package, unless it names a module of its own."""
        own = self._distribution.metadata
        for each in diagnoses:
            is_stopped = own not in each.culprits and each.fault.severity is not Severity.NOTE
            imports = each.imports or self._result.modules[:1]
            placed = each._replace(affected=(own,) if is_stopped else (), imports=imports)
            self._result.diagnoses.append(in_words(placed))

    def _import(self, name: str, is_main: bool) -> ModuleRun | None:
        outcomes, distribution = self._outcomes, self._distribution
        run = outcomes.importer.follow(name)
        failure = run.failure if run else self._absence(name)
        if failure is None or outcomes.is_out_of_sight(name):
            return run
        reason = root_of(failure).reason
        is_main &= not is_for_an_extra(outcomes, distribution, self._result.modules, reason)
        self._fails |= is_main
        found = blame_failure(self._survey, failure, distribution)
        if not (is_main or isinstance(reason, _OF_THE_FILES)):
            found = [each.with_severity(Severity.NOTE) for each in found]
        self._add(each._replace(imports=(name,)) for each in found)
        return run

    def _absence(self, name: str) -> ImportFailure | None:
        importer, parent_name = self._outcomes.importer, name.rpartition(".")[0]
        absent = AbsentModule(name, Likelihood.SURE, tuple(importer.finder.for_other_pythons(name)))
        parent = importer.follow(parent_name) if parent_name else None
        reason = self._outcomes.why_absent(absent, parent)
        has_a_hook = any(p in self._distribution.files for p in self._survey.python.hooks.values())
        if has_a_hook and isinstance(reason, reasons.NoSuchModule):
            self._result.why_unchecked = f"only its own import hook could find {name}"
            return None
        nothing = ModuleRun(Module(name, None, ()), is_standard=False)
        return ImportFailure(Halt("ModuleNotFoundError", reason), nothing)

    def _add_unmet(self, reach: Reach) -> None:
        """Installing without dependencies is common, so an absent one counts only if it is used."""
        grave = (d for d in self._result.diagnoses if d.fault.severity is not Severity.NOTE)
        wanted = (remedy for each in grave for remedy in each.remedies)
        cured = {(each.user, normalised(each.name)) for each in wanted if isinstance(each, Require)}
        for unmet in unmet_by(self._survey, self._distribution):
            if (unmet.user.metadata, normalised(unmet.name)) not in cured:
                matters = unmet.installed or reach.may_want(unmet.name)
                severity = Severity.WARNING if matters else Severity.NOTE
                self._result.diagnoses.append(in_words(unmet.diagnosis(severity)))

    def _record_loads(self, reach: Reach, trials: Trials) -> None:
        attempts, result = self._outcomes.attempts, self._result
        made = [(call, attempts[path]) for path, call in reach.calls.items() if path in attempts]
        made += ((each.call._replace(likelihood=Likelihood.TRIAL), each) for each in trials.loads)
        for call, (_, load, *_) in made:
            for member in load.objects:
                needed_by = member.needed_by.path if member.needed_by else None
                result.objects.append(InspectedObject(member.path, needed_by, member.found_by))
            if not load.failed:
                result.loads.append(OwnLoad(call, self._survey.target.needs(load)))
        if result.loads:
            process = self._outcomes.process_of(result.modules[0].partition(".")[0])
            own = {each.call.library for each in result.loads}
            result.preloads = [call for call in process.made if call.library not in own]
            result.unchecked += (f"whether some package preloads {p}" for p in process.assumed)
