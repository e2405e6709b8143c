"""The commands for changes of release that agree with each other."""

import re
from collections.abc import Iterator, Sequence

from packaging.specifiers import SpecifierSet

from buildcfg.environments.cures.companions import companions_of
from buildcfg.environments.cures.installers import NO_INSTALLER, Installers
from buildcfg.environments.cures.reinstalling import Reinstaller
from buildcfg.environments.cures.releases import ReleaseChange
from buildcfg.environments.cures.requirers import Requirers
from buildcfg.environments.cures.specifiers import release_of, simplified
from buildcfg.environments.cures.steps import CureStep, Treatment, Turn
from buildcfg.environments.inventory.distributions import (
    CondaPackage,
    Distribution,
    Installer,
    normalised,
)
from buildcfg.environments.inventory.environment import Environment
from buildcfg.report.wording import listing


class Mover:
    def __init__(
        self,
        environment: Environment,
        installers: Installers,
        reinstaller: Reinstaller,
        requirers: Requirers,
        changes: Sequence[ReleaseChange],
    ) -> None:
        """`changes` are all that the plan makes."""
        self._environment = environment
        self._installers = installers
        self._reinstaller = reinstaller
        self._requirers = requirers
        self._are_checked = all(change.is_checked for change in changes)
        self.wanted: dict[str, SpecifierSet] = {}
        for change in changes:
            for key, specifiers in change.moves.items():
                self.wanted[key] = self.wanted.get(key, SpecifierSet()) & specifiers

    def treatment(self, change: ReleaseChange) -> Treatment:
        steps: list[CureStep] = []
        for key in change.moves:
            if package := self._conda_source(change.user, key):
                steps.append(self._with_conda(change, key, package))
            elif found := list(self._with_wheels(change, key)):
                steps += found
            else:
                return NO_INSTALLER
        summary = self.summary(change)
        if change.is_checked:
            return Treatment(tuple(steps), (f"{summary}; its binaries were checked against yours",))
        if not change.is_guess:
            return Treatment(tuple(steps), (summary,))
        unchecked = f"whether {self._moves(change)} mends {change.user.name}"
        return Treatment(
            tuple(steps), (f"{summary}; this is a guess",), (unchecked,), is_guess=True
        )

    def summary(self, change: ReleaseChange) -> str:
        held = [str(self._environment.named(key)) for key in change.held]
        return f"install {self._moves(change)}" + (f", and keep {listing(held)}" if held else "")

    def _moves(self, change: ReleaseChange) -> str:
        return listing(self._named(key, wanted) for key, wanted in change.moves.items())

    def _named(self, key: str, specifiers: SpecifierSet) -> str:
        found = self._environment.named(key)
        is_plain = found and normalised(found.name) == key
        return (found.name if found and is_plain else key) + simplified(specifiers)

    def _conda_source(self, user: Distribution, key: str) -> CondaPackage | None:
        """The package whose channel it comes from. Only `depends` vouches for a name there."""
        if found := self._environment.named(key):
            return found.conda if self._environment.conda_prefix else None
        depends = [normalised(d.split()[0]) for d in user.conda.depends] if user.conda else []
        return user.conda if key in depends else None

    def _with_conda(self, change: ReleaseChange, key: str, source: CondaPackage) -> CureStep:
        if self._environment.named(key):
            name = source.name
        else:
            name = next(n for d in source.depends if normalised(n := d.split()[0]) == key)
        bounds = re.sub(r"==([^,]*\.\*)", r"\1", simplified(self.wanted[key]))
        operands = [f"{name} {bounds}" if bounds[:1].isdigit() else name + bounds]
        for held in map(self._environment.named, change.held):
            if held and held.conda:
                operands.append(f"{held.conda.name}=={held.conda.version}")
        return CureStep(Turn.CONDA, self._installers.conda_install(source), tuple(operands))

    def _with_wheels(self, change: ReleaseChange, key: str) -> Iterator[CureStep]:
        found = self._environment.named(key)
        if not (installer := self._installers.for_wheels(found or change.user, may_hide=True)):
            return
        flags = [] if self._are_checked else self._indexes()
        operands = [self._named(key, self.wanted[key])]
        if self._are_checked or installer.fills_a_target:
            flags.append("--no-deps")
        else:
            flags += () if installer.is_uv else ("--prefer-binary",)
            operands += self._kept(change)
        if found and found.installer in (Installer.PIP, Installer.UV):
            yield from self._reinstaller.making_room(found, installer)
        yield CureStep(Turn.RELEASES, installer.install(*flags), tuple(operands))

    def _kept(self, change: ReleaseChange) -> Iterator[str]:
        """What is met already, and that the installer would feel free to change."""
        for held in filter(None, map(self._environment.named, change.held)):
            yield f"{held.name}=={release_of(held)}"
        for moved in change.moves:
            for key in self._requirers.needs_of(moved):
                bounds = self._requirers.bounds_on(key, apart_from=self.wanted)
                has_ceiling = any(each.operator not in (">", ">=", "!=") for each in bounds)
                is_free = key not in self.wanted and key not in change.held
                if has_ceiling and is_free and self._environment.named(key):
                    yield self._named(key, bounds)

    def _indexes(self) -> list[str]:
        """A build such as +cpu is replaced by another of its kind, and so are its companions."""
        for companions in filter(None, map(companions_of, self.wanted)):
            if index := companions.index_in(self._environment):
                return ["--extra-index-url", index]
        return []
