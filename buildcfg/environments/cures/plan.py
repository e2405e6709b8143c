"""One plan for the whole environment, of which each diagnosis gets the part that it needs.

    remedies -> refined -> changes of release that agree -> steps -> merged commands

One cause often shows in several diagnoses, so their commands are shared: whichever of them the
reader starts with, the same commands mend them all.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from typing import NamedTuple

from buildcfg.environments.cures.shell import shell_for
from buildcfg.environments.cures.steps import Treatment, merged
from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.inventory.environment import Environment
from buildcfg.environments.inventory.redistributables import is_redistributable
from buildcfg.environments.remedies import MoveAside, Reinstall, Remedy, SystemLibraries
from buildcfg.report import Severity


class Prescription(NamedTuple):
    commands: tuple[str, ...] = ()  # shell lines, in order
    advice: tuple[str, ...] = ()  # what they do, and what else could be done
    unchecked: tuple[str, ...] = ()  # each completes "not checked: ..."
    is_guess: bool = False


def prescribe(
    environment: Environment, diagnoses: Sequence[Diagnosis], online: bool
) -> list[Prescription]:
    """One for each diagnosis, in order. Only with `online` is the network used."""
    prescriptions = [Prescription()] * len(diagnoses)
    if not any(each.remedies for each in diagnoses):
        return prescriptions
    # A sound environment needs none of these.
    from tempfile import TemporaryDirectory

    from buildcfg.environments.cures.treating import CurePlanner

    with TemporaryDirectory(prefix="buildcfg-") if online else nullcontext() as scratch:
        planner = CurePlanner(environment, diagnoses, scratch)
        for numbers in _groups(diagnoses):
            group = [diagnoses[number] for number in numbers]
            shared = _shared(environment, group, planner.treat(group))
            for number, each in zip(numbers, shared, strict=True):
                prescriptions[number] = each
    return prescriptions


def _groups(diagnoses: Sequence[Diagnosis]) -> Iterable[list[int]]:
    """The errors are planned together, with those warnings that add no risk to their commands."""
    broken = {p for d in diagnoses if d.fault.severity is Severity.ERROR for p in d.culprits}
    groups: dict[Severity, list[int]] = {Severity.ERROR: [], Severity.WARNING: []}
    # The errors come first in their group, and so have the first choice of releases.
    for number in sorted(
        range(len(diagnoses)), key=lambda n: diagnoses[n].fault.severity is not Severity.ERROR
    ):
        each = diagnoses[number]
        severity = each.fault.severity
        is_mild = all(map(_is_mild, each.remedies))
        if severity is Severity.WARNING and (is_mild or broken.intersection(each.culprits)):
            severity = Severity.ERROR
        if each.remedies:
            groups.setdefault(severity, []).append(number)
    return filter(None, groups.values())


def _is_mild(remedy: Remedy) -> bool:
    if isinstance(remedy, MoveAside):  # installing the runtime is of no use while an old one wins
        return is_redistributable(os.path.basename(remedy.path))
    return isinstance(remedy, Reinstall | SystemLibraries)


def _shared(
    environment: Environment, group: Sequence[Diagnosis], treatments: Sequence[Treatment]
) -> list[Prescription]:
    """Each gets the commands for its packages and its kind of fault, and what those rely on."""
    plan = merged(step for treatment in treatments for step in treatment.steps)
    shell = shell_for(environment.python, environment.variables)
    lines = {step.kind: step.line(shell) for step in plan}
    kinds = [{step.kind for step in treatment.steps} for treatment in treatments]
    names = [{environment.at(m).key for m in (*each.culprits, *each.affected)} for each in group]
    prescriptions = []
    for diagnosis, own, its_kinds, its_names in zip(group, treatments, kinds, names, strict=True):
        needed = set(its_kinds)
        for other, theirs, their_names in zip(group, kinds, names, strict=True):
            is_alike = other.fault.code == diagnosis.fault.code
            if its_kinds and (is_alike or its_names & their_names):
                needed |= theirs
        while more := {k for theirs in kinds if theirs & needed for k in theirs} - needed:
            needed |= more
        commands = tuple(line for kind, line in lines.items() if kind in needed)
        prescriptions.append(Prescription(commands, own.advice, own.unchecked, own.is_guess))
    return prescriptions
