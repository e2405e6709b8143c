"""The steps of an examination: each package alone, then the files, then packages together."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from buildcfg.base.resources import usable_cpus
from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.examine import merging
from buildcfg.environments.examine.assessment import Assessment, in_words
from buildcfg.environments.examine.batches import batches_of
from buildcfg.environments.examine.blame.copies import find_twins, stale_records
from buildcfg.environments.examine.blame.damage import deleted_dlls, unproven_damage
from buildcfg.environments.examine.blame.import_blame import of_python_itself
from buildcfg.environments.examine.blame.whole_environment import of_the_whole
from buildcfg.environments.examine.model.outcomes import EnvironmentOutcomes
from buildcfg.environments.examine.model.processes import LoadAttempt
from buildcfg.environments.examine.model.survey import EnvironmentSurvey
from buildcfg.environments.examine.package import assess
from buildcfg.environments.examine.together.contacts import Group, groups_to_check
from buildcfg.environments.examine.together.pairs import conflicts_over_names
from buildcfg.environments.examine.workers import in_workers
from buildcfg.environments.inventory.distributions import Distribution
from buildcfg.environments.inventory.environment import Environment
from buildcfg.inspector.checks import Stage
from buildcfg.inspector.checks.selection import check_load
from buildcfg.inspector.inputs.steps import Call
from buildcfg.report import InspectedObject, Severity

# Told how many steps are done, and how many are known so far.
Progress = Callable[[int, int], None]


@dataclass
class Examination:
    distributions: list[Distribution]  # those that get a verdict
    platform: str
    diagnoses: list[Diagnosis] = field(default_factory=list)  # the gravest first
    why_unchecked: dict[str, str] = field(default_factory=dict)  # by metadata folder
    modules: dict[str, tuple[str, ...]] = field(default_factory=dict)  # likewise
    unchecked: list[str] = field(default_factory=list)
    objects: list[InspectedObject] = field(default_factory=list)


def examine(
    environment: Environment,
    distributions: Sequence[Distribution] = (),
    progress: Progress = lambda done, total: None,
    asked: Sequence[str] = (),
) -> Examination:
    """Without `distributions`, all are examined. Those `asked` for by name get every check."""
    survey = EnvironmentSurvey(environment, asked)
    keys = {each.key for each in distributions}
    chosen = [each for each in survey.visible if each.key in keys or not keys]
    if survey.start.loads[0].failed and survey.python.is_for_windows:
        return _of_a_dead_python(survey, chosen)
    outcomes = EnvironmentOutcomes(survey)
    assessments = _assess_all(outcomes, chosen, progress)
    if keys:  # what they import can break them too
        used = {metadata for each in assessments for metadata in each.uses}
        more = [each for each in survey.visible if each.metadata in used and each.key not in keys]
        assessments += _assess_all(outcomes, more, progress)
    examined = [environment.at(each.metadata) for each in assessments]
    result = Examination(chosen, survey.target.description)
    found = [diagnosis for each in assessments for diagnosis in each.diagnoses]
    found += conflicts_over_names(survey, assessments)
    named = {each.metadata for each in chosen if asked}
    for diagnoses, unchecked in _check_groups(survey, groups_to_check(survey, assessments, named)):
        found += diagnoses
        result.unchecked += unchecked
    found = merging.merged(found)
    found += _of_the_files(survey, examined, found, assessments)
    if not keys:
        found += of_the_whole(survey)
        found += deleted_dlls(survey, {name for each in found for name in each.outsiders})
    twins = [each for each in find_twins(survey) if not set(each.owners).isdisjoint(examined)]
    found = merging.with_twins(survey, found, twins)
    found = [merging.with_dependants(each, assessments) for each in found]
    result.diagnoses = sorted(found, key=merging.order)
    for each in assessments:
        if each.why_unchecked:
            result.why_unchecked[each.metadata] = each.why_unchecked
        result.modules[each.metadata] = each.to_confirm()
        result.unchecked += each.unchecked
        result.objects += each.objects
    return result


def _of_a_dead_python(survey: EnvironmentSurvey, chosen: list[Distribution]) -> Examination:
    """One for Linux has answered us, so it starts."""
    from buildcfg.environments.examine.blame.load_blame import blame_attempt

    load = survey.target.start.loads[0]
    faults = check_load(survey.new_context(), load, [Stage.LOADING])
    attempt = LoadAttempt(Call(survey.python.program), load, faults)
    affected = tuple(each.metadata for each in chosen)
    found = [
        in_words(of_python_itself(each)._replace(affected=affected))
        for each in blame_attempt(survey, attempt, attempt.errors, chosen[0])
    ]
    unchecked = ["the packages themselves, since this Python cannot start"]
    return Examination(chosen, survey.target.description, found, unchecked=unchecked)


def _assess_all(
    outcomes: EnvironmentOutcomes, distributions: list[Distribution], progress: Progress
) -> list[Assessment]:
    done: dict[str, Assessment] = {}
    common, batches = batches_of(outcomes.survey, distributions, usable_cpus())
    job = partial(assess, outcomes)
    for assessment in chain(map(job, common), in_workers(batches, job)):
        done[assessment.metadata] = assessment
        progress(len(done), len(distributions))
    return [done[each.metadata] for each in distributions]


def _check_groups(
    survey: EnvironmentSurvey, groups: list[Group]
) -> list[tuple[list[Diagnosis], list[str]]]:
    if not groups:
        return []
    from buildcfg.environments.examine.together.start_up import check_together

    def check(number: int) -> tuple[int, tuple[list[Diagnosis], list[str]]]:
        return number, check_together(survey, groups[number])

    workers = min(usable_cpus(), len(groups))
    done = dict(in_workers([range(first, len(groups), workers) for first in range(workers)], check))
    return [done[number] for number in range(len(groups))]


def _of_the_files(
    survey: EnvironmentSurvey,
    examined: list[Distribution],
    found: list[Diagnosis],
    assessments: list[Assessment],
) -> Iterable[Diagnosis]:
    """What the records show, and no import has."""
    grave = (each for each in found if each.fault.severity is not Severity.NOTE)
    known = {c for each in grave if each.fault.code == "damaged-package" for c in each.culprits}
    known |= {each.metadata for each in assessments if each.why_unchecked}
    yield from unproven_damage(survey, [each for each in examined if each.metadata not in known])
    folders = {each.metadata for each in examined}
    yield from (each for each in stale_records(survey) if each.culprits[0] in folders)
