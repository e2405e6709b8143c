"""Two copies of one thing: a module that hides another, and a file that two distributions own."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.base.paths import below, native, under
from buildcfg.binaries.names.releases import numbers_in
from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.examine.model.changed_files import module_stem
from buildcfg.environments.examine.model.survey import EnvironmentSurvey
from buildcfg.environments.inventory.distributions import Distribution, is_native_code, normalised
from buildcfg.environments.remedies import (
    KeepOne,
    MoveAside,
    Reinstall,
    Remedy,
    SetVariable,
    Uninstall,
)
from buildcfg.inspector.inputs.modules import Module
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import count, listing

_PROJECT_FILES = ("pyproject.toml", "setup.py")
_MOST_LISTED = 20


class Hidden(NamedTuple):
    module: str
    hider: str  # a file or a package's folder
    hider_owner: Distribution | None
    hidden: Distribution | None  # None: the standard library
    is_project: bool
    file: str
    python_path: SetVariable | None = None  # without the folder that the hider lies in

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.hider, self.file)))

    def wording(self) -> Wording:
        module, hider, owner, hidden, is_project, file, python_path = self
        whose = f"{owner} in {owner.site}" if owner else hider
        whose += " (on PYTHONPATH)" if python_path else ""
        cure = "start Python in another folder, or build this one in place: pip install -e ."
        return Wording(
            f"`import {module}` finds {whose}, which hides {hidden or 'the standard library'}",
            [f"imported: {file}", *([f"hidden: {hidden.metadata}"] if hidden else [])],
            workarounds=[cure] if is_project else [],
        )

    def amend(self, wording: Wording) -> Wording:
        own = self.wording()
        return own._replace(evidence=(*own.evidence, f"so: {wording.summary}", *wording.evidence))

    @property
    def culprits(self) -> tuple[str, ...]:
        """None if a stray file hides the standard library."""
        culprit = self.hider_owner or self.hidden
        return (culprit.metadata,) if culprit else ()

    @property
    def remedies(self) -> tuple[Remedy, ...]:
        if self.python_path and self.hider_owner:  # it may be another Python's
            return (self.python_path,)
        if self.hider_owner:
            return (Uninstall(self.hider_owner.metadata),)
        return () if self.is_project else (MoveAside(self.hider),)


def without_python_path(
    survey: EnvironmentSurvey, owner: Distribution | None
) -> SetVariable | None:
    return without_folder(survey, "PYTHONPATH", owner.site) if owner else None


def without_folder(survey: EnvironmentSurvey, variable: str, folder: str) -> SetVariable | None:
    """None if that list of folders does not have it."""
    separator = ";" if survey.python.is_for_windows else ":"
    folders = list(filter(None, survey.environment.variables.get(variable, "").split(separator)))
    kept = [each for each in folders if os.path.abspath(each) != os.path.abspath(folder)]
    return SetVariable(variable, separator.join(kept) or None) if kept != folders else None


def hiding(survey: EnvironmentSurvey, module: Module, fails: bool = False) -> Hidden | None:
    """If `module` is not the file that the environment has installed under its name."""
    if module.file is None or survey.python.is_standard(module.file):  # as with a backport
        return None
    owner, claimant = survey.owner(module.file), survey.claimant(module.name)
    hider = module.folders[0] if module.folders else module.file
    if owner is None and claimant and leftover(survey, module.file):
        return Hidden(module.name, hider, None, claimant, False, module.file)
    for copy in survey.finder.find_all(module.name)[1:]:
        hidden = survey.owner(copy.file) if copy.file else None
        is_standard = survey.python.is_standard(copy.file or "")
        is_outsider = fails and hidden is not owner and without_python_path(survey, owner)
        intrudes = owner is None or is_outsider or _intrudes(survey, owner, hidden)
        if (hidden or is_standard) and intrudes:
            parent = os.path.dirname(hider)
            is_project = any(os.path.exists(f"{parent}/{name}") for name in _PROJECT_FILES)
            return Hidden(
                module.name,
                hider,
                owner,
                hidden,
                is_project and bool(module.folders),
                module.file,
                without_python_path(survey, owner),
            )
    return None


def _intrudes(survey: EnvironmentSurvey, owner: Distribution, hidden: Distribution | None) -> bool:
    """A package of the environment's own is meant to hide the system's, or the user's."""
    if hidden is None:
        return without_python_path(survey, owner) is not None  # as a backport such as enum34
    if hidden is owner or (owner.key, owner.version) == (hidden.key, hidden.version):
        return False
    python = survey.python
    is_managed = python.prefix != python.base_prefix or survey.environment.conda_prefix is not None
    if not (is_managed and hidden.site.startswith(under(python.prefix))):
        return False
    return not owner.site.startswith(under(python.prefix)) or owner.site != hidden.site


def leftover(survey: EnvironmentSurvey, path: str) -> str | None:
    """The path, if no distribution lists it and it takes the place of a module that one does."""
    if not os.path.isabs(path) or survey.owner(path):
        return None
    stem = module_stem(path)
    suffixes = (*survey.python.suffixes, ".py", native("/__init__.py"))
    others = (stem + suffix for suffix in suffixes if stem + suffix != path)
    return path if any(survey.owner(each) and os.path.exists(each) for each in others) else None


def hidden_diagnosis(hidden: Hidden, severity: Severity) -> Diagnosis:
    fault = Fault("shadowed-package", severity, hidden, hidden.paths, keys=(hidden.module,))
    return Diagnosis(fault, hidden.culprits, hidden.remedies)


class TwoRecords(NamedTuple):
    live: Distribution
    stale: Distribution

    def wording(self) -> Wording:
        return Wording(
            f"{self.live} is installed, and a record of {self.stale.version} was left beside it",
            [
                f"left over: {self.stale.metadata}",
                "effect: installers and importlib.metadata may take either for the real one",
            ],
        )


def stale_records(survey: EnvironmentSurvey) -> Iterator[Diagnosis]:
    for stale, live in survey.changed.stale.items():
        is_harmless = stale.version == live.version or not (stale.files and live.files)
        severity = Severity.NOTE if is_harmless else Severity.WARNING
        paths = (stale.metadata, live.metadata)
        fault = Fault("shared-files", severity, TwoRecords(live, stale), paths, keys=(live.name,))
        yield Diagnosis(fault, (live.metadata,), (Reinstall(live.metadata),))


class Twins(NamedTuple):
    owners: tuple[Distribution, ...]  # the one to keep comes first
    paths: list[str]

    def wording(self) -> Wording:
        site = under(self.owners[0].site)
        first, *others = (path.removeprefix(site) for path in self.paths)
        more = f" and {count(len(others), 'more file')}" if others else ""
        return Wording(
            f"{listing(map(str, self.owners))} each install their own {first}{more}",
            [
                "effect: the last one installed overwrites the files of the others, and "
                "uninstalling any of them removes those files"
            ],
        )

    def amend(self, wording: Wording) -> Wording:
        return wording.with_evidence(f"shared: {self.wording().summary}")

    @property
    def remedy(self) -> KeepOne:
        return KeepOne(self.owners[0].metadata, tuple(each.metadata for each in self.owners[1:]))

    def diagnosis(self) -> Diagnosis:
        paths, names = tuple(self.paths[:_MOST_LISTED]), tuple(each.name for each in self.owners)
        fault = Fault("shared-files", Severity.WARNING, self, paths, keys=names)
        return Diagnosis(fault, tuple(each.metadata for each in self.owners), (self.remedy,))


def find_twins(survey: EnvironmentSurvey) -> list[Twins]:
    """Distributions whose code has overwritten each other's."""
    groups: dict[tuple[Distribution, ...], set[str]] = {}
    for loser, paths in survey.changed.overwritten.items():
        for path in paths:
            owners = survey.environment.listed_twice[path]
            owners = tuple(each for each in owners if each not in survey.changed.stale)
            if len(owners) > 1 and _is_own_code(loser, path):
                groups.setdefault(owners, set()).add(path)
    twins = []
    for owners, shared in groups.items():
        ranked = sorted(owners, key=lambda each: _claim(survey, each), reverse=True)
        twins.append(
            Twins(tuple(ranked), sorted(shared, key=lambda p: (not is_native_code(p), len(p), p)))
        )
    return twins


def _claim(survey: EnvironmentSurvey, twin: Distribution) -> tuple[object, ...]:
    """The one to keep is the one that more depends on, then the later release, then the larger."""
    wanted = (normalised(r.name) for each in survey.visible for r in survey.requirements(each))
    release = numbers_in(twin.version)
    size = sum(file.size or 0 for file in twin.files.values())
    return twin.key in wanted, len(twin.modules), release, size


def _is_own_code(distribution: Distribution, path: str) -> bool:
    """Not a stray tests/, nor the __init__.py that each part of a namespace brings."""
    inside = below(distribution.site, path)
    name = below(distribution.site, module_stem(path)).replace("/", ".")
    is_provided = any(f"{name}.".startswith(f"{module}.") for module in distribution.modules)
    is_small = (distribution.files[path].size or 0) < 512 and inside.endswith("/__init__.py")
    return is_provided and not is_small and (path.endswith(".py") or is_native_code(path))
