"""Runs the checks that bind every symbol and interpret start-up code, on a group of packages."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.examine.assessment import Assessment, in_words
from buildcfg.environments.examine.model.survey import EnvironmentSurvey
from buildcfg.environments.examine.together.contacts import Group, is_untested
from buildcfg.environments.examine.together.pairs import FailTogether, for_a_pair, module_of
from buildcfg.inspector.checks import AnyContext, Stage
from buildcfg.inspector.checks.selection import check_load
from buildcfg.inspector.inputs.steps import Call
from buildcfg.inspector.loader import Load
from buildcfg.report import Fault, Severity

if TYPE_CHECKING:
    from buildcfg.environments.examine.model.target import EitherLoad

# What the loader and the checks of single files find has been found for each package alone.
_DEEP = (Stage.BINDING, Stage.STARTUP)
_MOST_TRIALS = 8


def check_together(survey: EnvironmentSurvey, group: Group) -> tuple[list[Diagnosis], list[str]]:
    """Returns what went unchecked too."""
    context = _new_context(survey)
    found = []
    for each, call, load, fault in _faults(context, group):
        found.append(in_words(_diagnosis(survey, group, each, call, load, fault)))
    return found, context.unchecked


def _new_context(survey: EnvironmentSurvey) -> AnyContext:
    context = survey.new_context(survey.target.new_process())
    check_load(context, context.process.loads[0], _DEEP)
    return context


def _faults(
    context: AnyContext, group: Group
) -> Iterator[tuple[Assessment, Call, "EitherLoad", Fault]]:
    made = set()
    for each in group:
        own = [load.call for load in each.loads if not load.call.trial]
        for call in (*each.preloads, *(own or [load.call for load in each.loads[:_MOST_TRIALS]])):
            if call.library not in made:
                made.add(call.library)
                load = cast("EitherLoad", call.make(context.process))
                stages = [Stage.LOADING] if isinstance(load, Load) and load.tls_overflow else _DEEP
                yield from ((each, call, load, f) for f in check_load(context, load, stages))


def _diagnosis(
    survey: EnvironmentSurvey,
    group: Group,
    victim: Assessment,
    call: Call,
    load: "EitherLoad",
    fault: Fault,
) -> Diagnosis:
    from buildcfg.environments.examine.blame.load_blame import blame_fault

    distribution = survey.environment.at(victim.metadata)
    owners = [each for each in map(survey.owner, fault.objects) if each]
    module = module_of(victim, call)
    earlier = group[: group.index(victim)]
    strangers = {each.metadata for each in owners} - {victim.metadata, *victim.uses}
    first = next((each for each in earlier if each.metadata in strangers), None)
    if first is None and fault.code == "static-tls" and earlier:
        first = earlier[-1]
    # Published wheels are full of duplicates that do no harm.
    is_published = not any(is_untested(survey, each) for each in owners)
    may_clash = first is not None and fault.code in survey.target.clashes
    if fault.severity is Severity.WARNING and is_published and not may_clash:
        fault = fault.with_severity(Severity.NOTE)
    if first is None or fault.severity is Severity.NOTE:
        return blame_fault(survey, fault, load, distribution)._replace(imports=(module,))
    reversed_faults = _faults(_new_context(survey), [victim, first])
    works = not any(each.code == fault.code for *_, each in reversed_faults)
    modules = module_of(first, first.loads[0].call), module
    fault = fault.with_severity(Severity.WARNING).with_remark(FailTogether(*modules, works))
    remedies = () if fault.code == "static-tls" else for_a_pair(survey, victim, first)
    return Diagnosis(fault, (victim.metadata, first.metadata), remedies, imports=modules)
