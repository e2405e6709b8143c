"""Packages that each load alone, and not together.

The loader keeps one library for each name, so a package may get another's copy of a library that
it brought itself. Only pairs that disagree about some name are modelled.
"""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from buildcfg.binaries.elf.constants import RTLD_GLOBAL
from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.examine.assessment import Assessment, OwnLoad, in_words
from buildcfg.environments.examine.model.survey import EnvironmentSurvey
from buildcfg.environments.inventory.redistributables import is_redistributable
from buildcfg.environments.remedies import MoveAside, NewerLibrary, Realign, Remedy, SystemLibraries
from buildcfg.inspector.checks.common.renamed import is_renamed
from buildcfg.inspector.checks.selection import check_load
from buildcfg.inspector.inputs.steps import Call, Likelihood
from buildcfg.report import Fault, Severity, Wording

_MOST_LOADS_TRIED = 3  # of a package, for each name


class FailTogether(NamedTuple):
    first: str  # modules
    second: str
    other_order_works: bool

    def amend(self, wording: Wording) -> Wording:
        first, second, other_order_works = self
        cure = f"this order works: import {second}, {first}"
        if not other_order_works:
            cure = f"neither order works: import {first} and {second} in separate processes"
        summary = f"{second} fails if {first} was imported first: {wording.summary}"
        return wording._replace(summary=summary).with_first_cures(cure)


class _User(NamedTuple):
    assessment: Assessment
    loads: list[OwnLoad]  # that need the name

    @property
    def module(self) -> str:
        return module_of(self.assessment, self.loads[0].call)


def module_of(assessment: Assessment, call: Call) -> str:
    """What a user would import to make that call."""
    is_public = call.trial and call.module and "._" not in call.module
    return call.module if is_public and call.module else assessment.modules[0]


def for_a_pair(
    survey: EnvironmentSurvey, victim: Assessment, first: Assessment
) -> tuple[Remedy, ...]:
    """Another release may do. What is from no index has none, and conda's are not searched."""
    ours, theirs = (survey.environment.at(each.metadata) for each in (victim, first))
    is_a_project = ours.origin is not None and os.path.isdir(ours.origin.location)
    is_stuck = is_a_project or (theirs.origin and (ours.conda or ours.origin))
    return () if is_stuck else (Realign(victim.metadata, first.metadata),)


def conflicts_over_names(
    survey: EnvironmentSurvey, assessments: Sequence[Assessment]
) -> Iterator[Diagnosis]:
    users: dict[str, dict[str, list[_User]]] = {}  # by the name, and then by the file
    for each in assessments:
        by_library: dict[tuple[str, str], list[OwnLoad]] = {}
        for load in _ordinary_loads(each):
            for item in load.libraries.items():
                by_library.setdefault(item, []).append(load)
        for (name, path), loads in by_library.items():
            users.setdefault(name, {}).setdefault(path, []).append(_User(each, loads))
    settled: set[tuple[str, str]] = set()
    for name, by_path in users.items():
        if len(by_path) > 1 and not is_renamed(name) and _differ(survey, list(by_path)):
            for first, second in _pairs(survey, by_path):
                pair = first.assessment.metadata, second.assessment.metadata
                if pair not in settled and (failure := _failure(survey, first, second)):
                    settled.add(pair)
                    yield _diagnosis(survey, name, first, second, *failure)


def _ordinary_loads(assessment: Assessment) -> list[OwnLoad]:
    """Those of the import. A package that loads nothing itself is used through its modules."""
    made = [load for load in assessment.loads if load.call.likelihood is not Likelihood.TRIAL]
    return made or sorted(assessment.loads, key=lambda load: len(load.libraries))


def _differ(survey: EnvironmentSurvey, paths: list[str]) -> bool:
    return len({survey.try_open(path) for path in paths}) > 1


def _pairs(
    survey: EnvironmentSurvey, by_path: dict[str, list[_User]]
) -> Iterator[tuple[_User, _User]]:
    """The first of each pair is one that brought the file, if any did."""
    for path, bringers in by_path.items():
        owner = survey.owner(path)
        first = min(
            bringers, key=lambda user: not owner or user.assessment.metadata != owner.metadata
        )
        others = (users for other, users in by_path.items() if _differ(survey, [path, other]))
        for second in (user for users in others for user in users):
            if second.assessment is not first.assessment:
                yield first, second


def _failure(survey: EnvironmentSurvey, first: _User, second: _User) -> tuple[Call, Fault] | None:
    context, stages = survey.new_context(), survey.target.stages_for_pairs
    for call in (*_before(first), first.loads[0].call, *_before(second)):
        call.make(context.process)
    theirs = {first.loads[0].call.library, *first.loads[0].libraries.values()}
    for call, own in second.loads[:_MOST_LOADS_TRIED]:
        load = call.make(context.process)
        taken = theirs.difference(own.values())
        faults = check_load(context, load, stages) if load.bound else []
        for fault in map(survey.target.weighed, faults):
            is_theirs = not taken.isdisjoint((*fault.objects, *fault.suspects))
            is_fatal = load.failed and fault.severity is Severity.ERROR
            if is_fatal or (not load.failed and is_theirs and fault.severity is not Severity.NOTE):
                return call, fault
    return None


def _before(user: _User) -> Iterator[Call]:
    yield from user.assessment.preloads
    for load in user.assessment.loads:
        if load is user.loads[0] or load.call.trial:
            return
        if load.call.module is None or load.call.flags & RTLD_GLOBAL:
            yield load.call


def _diagnosis(
    survey: EnvironmentSurvey, name: str, first: _User, second: _User, call: Call, fault: Fault
) -> Diagnosis:
    modules = first.module, module_of(second.assessment, call)
    remark = FailTogether(*modules, other_order_works=_failure(survey, second, first) is None)
    taken, victim = first.loads[0].libraries[name], second.assessment.metadata
    remedies = for_a_pair(survey, second.assessment, first.assessment)
    if survey.owner(taken) is None and survey.environment.at(victim).origin is None:
        remedies = (NewerLibrary(victim, taken, fault.keys or fault.symbols),)
    # A newer runtime serves every package, so the one that brought an old one can do without.
    if is_runtime := is_redistributable(name) and survey.owner(taken) is not None:
        has_it = survey.owner(second.loads[0].libraries.get(name, taken)) is None
        remedies = (MoveAside(taken), *([] if has_it else [SystemLibraries(victim, (name,))]))
    fault = fault.with_severity(Severity.WARNING).with_remark(remark)
    found = Diagnosis(
        fault._replace(keys=(*fault.keys, name)), (victim,), remedies, imports=modules
    )
    return in_words(found, taken if is_runtime else None)
