"""Why an import stops. Each is the `reason` of a Halt."""

from typing import NamedTuple

from buildcfg.environments.examine.model.changed_files import OwnedChange
from buildcfg.environments.examine.model.processes import LoadAttempt
from buildcfg.inspector.inputs.source.runs import ModuleRun


class LoadFails(NamedTuple):
    attempt: LoadAttempt


class FileDamaged(NamedTuple):
    damage: OwnedChange


class OnlyForOtherPlatforms(NamedTuple):
    module: str
    path: str


class NoSuchModule(NamedTuple):
    module: str
    parent: ModuleRun | None


class NoSuchName(NamedTuple):
    provider: ModuleRun
    name: str
    is_proven: bool = True  # False: no file of the provider has the name, but it could compute it


class NoSuchLibrary(NamedTuple):
    name: str  # as find_library was given it


class DoesNotParse(NamedTuple):
    path: str
    problem: str


class CannotRebuild(NamedTuple):
    path: str  # what the build needs


class NeedsOtherRelease(NamedTuple):
    name: str  # of the distribution
    specifier: str
    what: str  # completes "the package ..."
    effect: str


class NoSuchFunction(NamedTuple):
    library: str  # its path
    name: str
