"""The checks that bind every symbol and interpret start-up code, where they can find something.

They cost as much as the import itself. The libraries of one published wheel, or of one conda
solution, have been run together by their makers. So the checks are kept for code that was built
here or changed, and for packages whose libraries touch those of others.
"""

import os
from collections.abc import Iterator, Sequence

from buildcfg.binaries.elf import ElfFile
from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.examine.assessment import Assessment, in_words
from buildcfg.environments.examine.pairs import FailTogether, module_of
from buildcfg.environments.examine.survey import EnvironmentSurvey
from buildcfg.environments.inventory.distributions import Distribution, Installer
from buildcfg.environments.remedies import Realign
from buildcfg.inspector.checks import Context, Stage
from buildcfg.inspector.checks.selection import check_load
from buildcfg.inspector.inputs.steps import Call
from buildcfg.inspector.loader import Load
from buildcfg.report import Fault, Severity

Group = list[Assessment]
# What the loader and the checks of single files find has been found for each package alone.
_DEEP = (Stage.BINDING, Stage.STARTUP)
_MOST_TRIALS = 8


def is_untested(survey: EnvironmentSurvey, distribution: Distribution) -> bool:
    """Whether it was built on this machine, or changed since."""
    is_changed = any(".so" in os.path.basename(c.path) for c in survey.changed.of(distribution))
    is_by_hand = distribution.installer is Installer.PIP and not distribution.tags
    return distribution.is_built_here or is_by_hand or is_changed


def groups_to_check(
    survey: EnvironmentSurvey, assessments: Sequence[Assessment], named: set[str]
) -> list[Group]:
    """Those of one group are checked in one process. `named` ones are checked in any case."""
    native = [each for each in assessments if each.loads]
    chosen, shared = set(), dict[object, list[Assessment]]()
    for each in native:
        distribution = survey.environment.at(each.metadata)
        untested = is_untested(survey, distribution)
        borrowed = _borrowed(survey, distribution, each, untested)
        if untested or borrowed or each.metadata in named:
            chosen.add(each.metadata)
        contacts = [*borrowed, *(["untested"] if untested else [])]
        for contact in contacts:
            shared.setdefault(contact, []).append(each)
    groups = {each.metadata: [each] for each in native if each.metadata in chosen}
    for members in shared.values():
        joined = {id(a): a for member in members for a in groups[member.metadata]}
        merged = [each for each in native if id(each) in joined]
        groups |= {each.metadata: merged for each in merged}
    return list({id(group): group for group in groups.values()}.values())


def _borrowed(
    survey: EnvironmentSurvey, distribution: Distribution, assessment: Assessment, untested: bool
) -> set[str]:
    """The C++ libraries that it takes from other packages, or from the system."""
    if distribution.installer in (Installer.CONDA, Installer.SYSTEM):
        return set()
    paths = {p for load in assessment.loads if not load.call.trial for p in load.libraries.values()}
    others = {path for path in paths if survey.owner(path) not in (distribution, None)}
    return {path for path in others if _is_cxx(survey.files.try_open(path))}


def _is_cxx(file: ElfFile | None) -> bool:
    return file is not None and any(
        name.startswith(("libstdc++", "libc++")) for name in file.needed
    )


def check_together(survey: EnvironmentSurvey, group: Group) -> tuple[list[Diagnosis], list[str]]:
    """Returns what went unchecked too."""
    context = _new_context(survey)
    found = []
    for each, call, load, fault in _faults(context, group):
        found.append(in_words(_diagnosis(survey, group, each, call, load, fault)))
    return found, context.unchecked


def _new_context(survey: EnvironmentSurvey) -> Context:
    context = Context(survey.new_process(), survey.surroundings)
    check_load(context, context.process.loads[0], _DEEP)
    return context


def _faults(context: Context, group: Group) -> Iterator[tuple[Assessment, Call, Load, Fault]]:
    made = set()
    for each in group:
        own = [load.call for load in each.loads if not load.call.trial]
        for call in (*each.preloads, *(own or [load.call for load in each.loads[:_MOST_TRIALS]])):
            if call.library not in made:
                made.add(call.library)
                load = call.make(context.process)
                stages = [Stage.LOADING] if load.tls_overflow else _DEEP
                yield from ((each, call, load, f) for f in check_load(context, load, stages))


def _diagnosis(
    survey: EnvironmentSurvey,
    group: Group,
    victim: Assessment,
    call: Call,
    load: Load,
    fault: Fault,
) -> Diagnosis:
    from buildcfg.environments.examine.load_blame import blame_fault

    distribution = survey.environment.at(victim.metadata)
    owners = [each for each in map(survey.owner, fault.objects) if each]
    # Published wheels are full of duplicates that do no harm.
    is_doubted = fault.severity is Severity.WARNING and fault.code != "duplicate-registration"
    if is_doubted and not any(is_untested(survey, each) for each in owners):
        fault = fault.with_severity(Severity.NOTE)
    module = module_of(victim, call)
    earlier = group[: group.index(victim)]
    strangers = {each.metadata for each in owners} - {victim.metadata, *victim.uses}
    first = next((each for each in earlier if each.metadata in strangers), None)
    if first is None and fault.code == "static-tls" and earlier:
        first = earlier[-1]
    if first is None or fault.severity is Severity.NOTE:
        return blame_fault(survey, fault, load, distribution)._replace(imports=(module,))
    reversed_faults = _faults(_new_context(survey), [victim, first])
    works = not any(each.code == fault.code for *_, each in reversed_faults)
    modules = module_of(first, first.loads[0].call), module
    fault = fault.with_severity(Severity.WARNING).with_remark(FailTogether(*modules, works))
    remedies = (Realign(victim.metadata, first.metadata),)
    return Diagnosis(fault, (victim.metadata, first.metadata), remedies, imports=modules)
