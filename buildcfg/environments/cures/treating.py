"""Hands each remedy to whatever can carry it out."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from buildcfg.environments.cures.installers import Installers
from buildcfg.environments.cures.libraries import LibraryCures
from buildcfg.environments.cures.moving import Mover
from buildcfg.environments.cures.refining import instead_of_a_newer_library, is_known_name, refined
from buildcfg.environments.cures.reinstalling import Reinstaller
from buildcfg.environments.cures.releases import ReleaseChange, ReleaseOptions, ReleaseRemedy
from buildcfg.environments.cures.removing import moving_aside, uninstall
from buildcfg.environments.cures.requirers import Requirers
from buildcfg.environments.cures.shell import quoted
from buildcfg.environments.cures.sources import was_compiled_here
from buildcfg.environments.cures.specifiers import admits, release_of
from buildcfg.environments.cures.steps import CureStep, Treatment, Turn, combined, only_advice
from buildcfg.environments.cures.system_packages import SystemManager
from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.inventory.environment import Environment
from buildcfg.environments.remedies import (
    MoveAside,
    NewerLibrary,
    Reinstall,
    ReinstallOwner,
    Remedy,
    Require,
    SetVariable,
    SystemLibraries,
    Uninstall,
)
from buildcfg.report import Severity


class _Choice(NamedTuple):
    change: ReleaseChange | None
    alternative: ReleaseChange | None = None
    remarks: Treatment = Treatment()


class CurePlanner:
    def __init__(
        self, environment: Environment, diagnoses: Sequence[Diagnosis], online: bool
    ) -> None:
        self._environment = environment
        errors = [each for each in diagnoses if each.fault.severity is Severity.ERROR]
        damaged = {environment.at(culprit).key for each in errors for culprit in each.culprits}
        self._installers = Installers(environment, damaged)
        self._requirers = Requirers(environment)
        system = SystemManager(environment)
        self._libraries = LibraryCures(environment, self._installers, system)
        self._reinstaller = Reinstaller(environment, self._installers, system, self._requirers)
        self._options = ReleaseOptions(environment, self._requirers)

    def treat(self, group: Sequence[Diagnosis]) -> list[Treatment]:
        """One for each diagnosis. No two of them undo each other."""
        tasks = [
            (diagnosis, remedy)
            for diagnosis in group
            for given in diagnosis.remedies
            for remedy in self._refined(given)
        ]
        done = self._change_releases(tasks)
        # What removes or replaces a distribution also stands for any later wish to reinstall it.
        replaced = {place: treatment for treatment, places in done.values() for place in places}
        treatments = {number: treatment for number, (treatment, _) in done.items()}
        for number, (_, remedy) in sorted(
            enumerate(tasks), key=lambda task: not isinstance(task[1][1], Uninstall)
        ):
            if isinstance(remedy, Uninstall | Reinstall):
                each = self._environment.at(remedy.metadata)
                if (place := (each.key, each.site)) not in replaced:
                    replaced[place] = self._carry_out(remedy)
                treatments[number] = replaced[place]
            elif number not in treatments:
                treatments[number] = self._carry_out(remedy)
        return [
            combined(treatments[n] for n, task in enumerate(tasks) if task[0] is diagnosis)
            for diagnosis in group
        ]

    def _refined(self, remedy: Remedy) -> list[Remedy]:
        if isinstance(remedy, NewerLibrary) and not self._libraries.update(remedy):
            remedy = instead_of_a_newer_library(self._environment, remedy)
        return refined(self._environment, self._requirers, remedy)

    def _change_releases(
        self, tasks: Sequence[tuple[Diagnosis, Remedy]]
    ) -> dict[int, tuple[Treatment, list[tuple[str, str]]]]:
        """By the task's number: its treatment, and the names and folders of what that replaces."""
        choices: dict[int, _Choice] = {}
        changes: list[ReleaseChange] = []
        for number, (diagnosis, remedy) in enumerate(tasks):
            if isinstance(remedy, ReleaseRemedy):
                choices[number] = choice = self._choose(diagnosis, remedy, changes)
                changes += filter(None, [choice.change])
        mover = Mover(
            self._environment, self._installers, self._reinstaller, self._requirers, changes
        )
        done = {}
        for number, (change, alternative, remarks) in choices.items():
            parts = [mover.treatment(change), remarks] if change else [remarks]
            if alternative:
                parts.append(only_advice(f"or {mover.summary(alternative)}"))
            places = [
                (each.key, each.site)
                for key, wanted in (change.moves.items() if change else ())
                if (each := self._environment.named(key)) and not admits(wanted, release_of(each))
            ]
            done[number] = combined(parts), places
        return done

    def _choose(
        self, diagnosis: Diagnosis, remedy: ReleaseRemedy, made: Sequence[ReleaseChange]
    ) -> _Choice:
        environment, requirers = self._environment, self._requirers
        if isinstance(remedy, Require) and not is_known_name(environment, requirers, remedy):
            advice = f"install the package that has the module {remedy.name}; its name may differ"
            return _Choice(None, remarks=only_advice(advice))
        options = [
            option
            for option in self._options.for_remedy(remedy)
            if all(option.agrees_with(other) for other in made)
        ]
        if not options:
            name = environment.at(remedy[0]).name
            advice = f"no release suits the other packages: give {name} an environment of its own"
            return _Choice(None, remarks=only_advice(advice))
        first, *others = options
        hint = ("`--online` tries the releases on your index",) if first.is_guess else ()
        return _Choice(first, others[0] if others else None, Treatment(advice=hint))

    def _carry_out(self, remedy: Remedy) -> Treatment:
        at = self._environment.at
        match remedy:
            case Reinstall(metadata):
                return self._reinstaller.distribution(at(metadata))
            case ReinstallOwner(path):
                return self._reinstaller.owner_of(path)
            case Uninstall(metadata):
                return uninstall(self._environment, self._installers, at(metadata))
            case SystemLibraries(user, names):
                cures = [self._libraries.install(at(user), name, names) for name in names]
                if was_compiled_here(at(user)) and not all(cure.steps for cure in cures):
                    # The system has moved on to another release of the library.
                    cures.append(self._reinstaller.distribution(at(user)))
                return combined(cures)
            case NewerLibrary():
                return self._libraries.update(remedy) or Treatment()
            case MoveAside(path):
                return Treatment((moving_aside(path),), (f"move {path} out of the way",))
            case SetVariable(name, value) if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                line = f"unset {name}" if value is None else f"export {name}={quoted(value)}"
                advice = f"change {name} in this shell, and in the file that sets it"
                return Treatment((CureStep(Turn.VARIABLES, line),), (advice,))
        return Treatment()
