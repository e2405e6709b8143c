"""Hands each remedy to whatever can carry it out."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from packaging.specifiers import SpecifierSet

from buildcfg.base.paths import under
from buildcfg.environments.cures.installers import Installers
from buildcfg.environments.cures.libraries import LibraryCures
from buildcfg.environments.cures.moving import Mover
from buildcfg.environments.cures.refining import instead_of_a_newer_library, is_known_name, refined
from buildcfg.environments.cures.reinstalling import Reinstaller
from buildcfg.environments.cures.releases import ReleaseChange, ReleaseOptions, ReleaseRemedy
from buildcfg.environments.cures.removing import moving_aside, uninstall
from buildcfg.environments.cures.requirers import Requirers
from buildcfg.environments.cures.sources import may_predate, was_compiled_here
from buildcfg.environments.cures.specifiers import admits, release_of
from buildcfg.environments.cures.steps import CureStep, Treatment, Turn, combined, only_advice
from buildcfg.environments.cures.system_packages import SystemManager
from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.inventory.distributions import Distribution
from buildcfg.environments.inventory.environment import Environment
from buildcfg.environments.remedies import (
    CondaDependencies,
    MoveAside,
    NewerLibrary,
    OtherRelease,
    Realign,
    Reinstall,
    ReinstallOwner,
    Remedy,
    Require,
    SetVariable,
    SystemLibraries,
    Uninstall,
)
from buildcfg.report import Severity
from buildcfg.report.wording import listing

if TYPE_CHECKING:
    from buildcfg.environments.cures.online.search import ReleaseSearch


class _Choice(NamedTuple):
    change: ReleaseChange | None
    alternative: ReleaseChange | None = None
    remarks: Treatment = Treatment()


class CurePlanner:
    def __init__(
        self, environment: Environment, diagnoses: Sequence[Diagnosis], scratch: str | None
    ) -> None:
        """`scratch` is a folder for downloads. With none, the index is not asked."""
        self._environment = environment
        errors = [each for each in diagnoses if each.fault.severity is Severity.ERROR]
        damaged = {environment.at(culprit).key for each in errors for culprit in each.culprits}
        self._installers = Installers(environment, damaged)
        self._requirers = Requirers(environment)
        system = SystemManager(environment.variables, for_windows=environment.python.is_for_windows)
        self._libraries = LibraryCures(environment, self._installers, system)
        self._reinstaller = Reinstaller(environment, self._installers, system, self._requirers)
        self._options = ReleaseOptions(environment, self._requirers)
        self._search: ReleaseSearch | None = None
        culprits = [environment.at(culprit) for each in diagnoses for culprit in each.culprits]
        if scratch and culprits and (installer := self._installers.for_wheels(culprits[0])):
            from buildcfg.environments.cures.online import search

            self._search = search.ReleaseSearch(
                environment, installer, self._requirers, self._options, scratch
            )

    def treat(self, group: Sequence[Diagnosis]) -> list[Treatment]:
        """One for each diagnosis. No two of them undo each other."""
        tasks = [
            (diagnosis, remedy)
            for diagnosis in group
            for given in diagnosis.remedies
            for remedy in self._refined(diagnosis, given)
        ]
        tasks = [(diagnosis, _outermost(remedy, tasks)) for diagnosis, remedy in tasks]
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

    def _refined(self, diagnosis: Diagnosis, remedy: Remedy) -> list[Remedy]:
        if isinstance(remedy, Realign) and len(diagnosis.imports) > 1:
            return [remedy]  # each works alone, so the same build would come out again
        if isinstance(remedy, NewerLibrary) and not self._libraries.update(remedy):
            remedy = instead_of_a_newer_library(self._environment, remedy)
        if self._search and isinstance(remedy, Reinstall):
            each = self._environment.at(remedy.metadata)
            if not each.conda and may_predate(each, self._environment.python):
                if has_a_wheel := self._search.has_a_wheel(each):
                    self._reinstaller.have_wheels.add(each)
                elif has_a_wheel is not None:
                    remedy = OtherRelease(remedy.metadata, newer=True)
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
        user = environment.at(remedy[0])
        is_absent = isinstance(remedy, Require) and not environment.named(remedy.name)
        for change in () if is_absent else made:
            if not admits(change.moves.get(user.key, SpecifierSet()), release_of(user)):
                # The release that has this fault goes anyway.
                search = self._search if change.is_checked else None
                if search and not search.is_mended_by(diagnosis, remedy, made):
                    change = change._replace(is_checked=False, is_guess=True)
                return _Choice(change)
        possible = self._options.for_remedy(remedy, diagnosis.fault)
        options = [option for each in possible if (option := each.beside(made))]
        if not options:
            advice = f"no release suits the others: give {user.name} an environment of its own"
            if user.origin:
                advice = f"{user.name} is from no index, so no other release of it is known"
            return _Choice(None, remarks=only_advice(advice))
        remarks = Treatment()
        if any(each and each.conda for each in map(environment.named, options[0].moves)):
            if self._search:
                remarks = Treatment(unchecked=("the binaries of conda's other releases",))
        elif self._search and diagnosis.fault.severity is not Severity.NOTE:
            found, why_not, rejected = self._search.find(diagnosis, remedy, options, made)
            if found:
                return _Choice(found)
            remarks = Treatment(
                advice=(f"`--online` found no release to recommend: {why_not}",),
                unchecked=(f"other releases for {user.name}: {why_not}",),
            )
            # A guess that was tried and failed is no cure.
            options = [o for o in options if not (o.is_guess and o in rejected)]
        elif options[0].is_guess and not (self._search or environment.python.is_for_windows):
            remarks = only_advice("`--online` tries the releases on your index")
        if not options:
            return _Choice(None, remarks=remarks)
        others = (each for each in options if each.moves.keys() != options[0].moves.keys())
        return _Choice(options[0], next(others, None), remarks)

    def _uninstall(self, each: Distribution) -> Treatment:
        cure = uninstall(self._environment, self._installers, each)
        is_only_copy = sum(d.key == each.key for d in self._environment.distributions) == 1
        if is_only_copy and (users := self._requirers.of(each.key)):
            warning = f"installing {listing(users)} again would bring {each.name} back"
            return combined([cure, only_advice(warning)])
        return cure

    def _carry_out(self, remedy: Remedy) -> Treatment:
        at, shell = self._environment.at, self._installers.shell
        match remedy:
            case Reinstall(metadata, compiler_flag):
                return self._reinstaller.distribution(at(metadata), compiler_flag)
            case ReinstallOwner(path):
                return self._reinstaller.owner_of(path)
            case CondaDependencies(path) if package := self._environment.conda_owner(path):
                return self._libraries.dependencies_of(package) or Treatment()
            case Uninstall(metadata):
                return self._uninstall(at(metadata))
            case SystemLibraries(user, names):
                cures = [self._libraries.install(at(user), name, names) for name in names]
                if was_compiled_here(at(user)) and not all(cure.steps for cure in cures):
                    # The system has moved on to another release of the library.
                    cures.append(self._reinstaller.distribution(at(user)))
                return combined(cures)
            case NewerLibrary():
                return self._libraries.update(remedy) or Treatment()
            case MoveAside(path):
                return Treatment((moving_aside(shell, path),), (f"move {path} out of the way",))
            case SetVariable(name, value) if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                line = shell.setting(name, value)
                advice = f"change {name} in this shell, and in the file that sets it"
                return Treatment((CureStep(Turn.VARIABLES, line),), (advice,))
        return Treatment()


def _outermost(remedy: Remedy, tasks: Sequence[tuple[Diagnosis, Remedy]]) -> Remedy:
    """A file goes with the folder that it is in."""
    if not isinstance(remedy, MoveAside):
        return remedy
    moved = [other for _, other in tasks if isinstance(other, MoveAside)]
    return min(other for other in moved if under(remedy.path).startswith(under(other.path)))
