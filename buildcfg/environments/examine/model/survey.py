"""What every step of an examination knows about the environment."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from buildcfg.base.errors import BuildcfgError
from buildcfg.base.paths import slashed
from buildcfg.environments.examine.model.changed_files import ChangedFiles
from buildcfg.environments.examine.model.linux_target import LinuxTarget
from buildcfg.environments.examine.model.target import TargetSystem
from buildcfg.environments.inventory.distributions import Distribution
from buildcfg.environments.inventory.environment import Environment
from buildcfg.environments.inventory.integrity import Change, ChangeKind
from buildcfg.environments.inventory.requirements import requirements_of
from buildcfg.inspector.checks.context import AnyContext, context_for
from buildcfg.inspector.inputs.modules import Finder
from buildcfg.inspector.inputs.source.runs import ModuleRun
from buildcfg.inspector.installed.surroundings import Surroundings
from buildcfg.inspector.loader import Machine
from buildcfg.inspector.loader.rules import AnyProcess

if TYPE_CHECKING:
    from packaging.requirements import Requirement


class EnvironmentSurvey:
    def __init__(self, environment: Environment, asked: Sequence[str] = ()) -> None:
        self.asked = asked  # the names that the user gave, of which some may be submodules
        self.environment = environment
        self.python = environment.python
        self.changed = ChangedFiles(environment)
        self.finder = Finder(self.python)
        self.target = _target_of(environment)
        self.try_open = self.target.try_open
        self.surroundings = Surroundings(self.target.machine, python=self.python)
        self.files = self.surroundings.machine.files
        current = [each for each in environment.distributions if each not in self.changed.stale]
        self._by_key = {each.key: each for each in reversed(current)}
        # The copy of each name that comes first on sys.path.
        self.visible = [each for each in current if self._by_key[each.key] is each]
        self._by_module = {name: each for each in reversed(current) for name in each.modules}
        self.requirements = functools.cache(self._requirements)
        self.libraries = functools.cache(self.target.libraries)
        self.listing = functools.cache(_listing)
        self.owner = functools.cache(self._owner)
        if reason := self.target.why_not_modelled():
            raise BuildcfgError(f"{self.python.executable} cannot be modelled: it {reason}")
        self.start: AnyProcess = self.target.start

    def new_context(self, process: AnyProcess | None = None) -> AnyContext:
        """By default, for a copy of the interpreter as it starts."""
        return context_for(process or self.start.fork(), self.surroundings)

    @functools.cached_property
    def stripped(self) -> set[str]:
        """The libraries that differ as by `strip`. One alone may as well be of another release."""
        changes = (change for each in self.visible for change in self.changed.of(each))
        paths = {
            each.path for each in changes if ".so" in each.path and self._may_be_stripped(each)
        }
        return paths if len(paths) > 1 else set()

    def _may_be_stripped(self, change: Change) -> bool:
        file = self.files.try_open(change.path) if change.kind is ChangeKind.DIFFERS else None
        return (
            file is not None
            and bool(file.sections)
            and ".debug_info" not in file.sections
            and (change.size != change.recorded_size or ".symtab" not in file.sections)
        )

    def named(self, key: str) -> Distribution | None:
        """By a normalised name."""
        return self._by_key.get(key)

    def claimant(self, module: str) -> Distribution | None:
        """The distribution that a module of that name should come from."""
        while module and module not in self._by_module:
            module = module.rpartition(".")[0]
        return self._by_module.get(module)

    def owner_of_run(self, run: ModuleRun) -> Distribution | None:
        if run.is_standard:
            return None
        claimant, file = self.claimant(run.name), run.module.file
        if file is None or (
            claimant and file in claimant.files and self.changed.is_intact(claimant)
        ):
            return claimant
        return self.owner(file) or claimant

    def _owner(self, path: str) -> Distribution | None:
        """Of several that list the file, the one whose copy is there."""
        changed = self.changed
        owners = [each for each in self.environment.owners(path) if each not in changed.stale]
        return min(owners, key=lambda each: path in changed.overwritten.get(each, ()), default=None)

    def _requirements(self, distribution: Distribution) -> list["Requirement"]:
        return requirements_of(self.environment, distribution)


def _target_of(environment: Environment) -> TargetSystem[Any, Any, Any]:
    if not environment.python.is_for_windows:
        return LinuxTarget(environment, Machine())
    from buildcfg.environments.examine.model.windows_target import WindowsTarget

    return WindowsTarget(environment)


def _listing(distribution: Distribution) -> str:
    """Its files from the site down, in one text that is quick to search."""
    return slashed("\n".join(distribution.files).replace(distribution.site, ""))
