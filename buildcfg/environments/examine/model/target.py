"""What an examination must ask of the system that the environment is for."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from buildcfg.binaries.binary import Binary, BinaryError
from buildcfg.environments.inventory.distributions import Distribution
from buildcfg.environments.inventory.environment import Environment
from buildcfg.inspector.checks import Stage
from buildcfg.inspector.installed.loaders import rules_for
from buildcfg.inspector.loader import Load, Machine
from buildcfg.inspector.loader.rules import AnyProcess
from buildcfg.report import Fault

if TYPE_CHECKING:
    from buildcfg.inspector.loader.windows import DllLoad

    EitherLoad = Load | DllLoad

AProcess = TypeVar("AProcess")
ALoad = TypeVar("ALoad")
AFile = TypeVar("AFile")


class TargetSystem(ABC, Generic[AProcess, ALoad, AFile]):
    stages: tuple[Stage, ...]  # of the checks that are cheap enough for every load
    stages_for_pairs: tuple[Stage, ...]  # of those that tell two copies of a library apart
    clashes: tuple[str, ...]  # the codes of faults that do harm between two published wheels
    flags_of_ctypes: int  # for a library that is named by its path
    flags_to_preload: int  # with which a package opens one for its extensions to use

    def __init__(self, environment: Environment, machine: Machine) -> None:
        self.environment = environment
        self.machine = machine
        self._rules = rules_for(environment.python, machine)

    def new_process(self) -> AnyProcess:
        return self._rules.start(self.environment.python.program, self.environment.variables)

    def try_open(self, path: str) -> Binary | None:
        try:
            return self._rules.open(path)
        except (BinaryError, OSError):
            return None

    @cached_property
    def start(self) -> AProcess:
        """The interpreter as it starts. Fork it, and leave it as it is."""
        return cast(AProcess, self.new_process())

    @property
    @abstractmethod
    def description(self) -> str:
        """As in "x86_64, glibc 2.36"."""

    @abstractmethod
    def why_not_modelled(self) -> str | None:
        """Completes "the interpreter ..."."""

    @abstractmethod
    def libraries(self, distribution: Distribution) -> list[str]:
        """Its extension modules and shared libraries, for any platform."""

    @abstractmethod
    def find_library(self, name: str) -> Any:
        """What ctypes' function of that name returns, which may be UNKNOWN."""

    @abstractmethod
    def needs(self, load: ALoad) -> dict[str, str]:
        """The paths of all that it needs, by the names that it asks for."""

    @abstractmethod
    def own_files(self, load: ALoad) -> list[Binary]:
        """The root and what it needs, less the system's."""

    @abstractmethod
    def leaves_something(self, load: ALoad) -> bool:
        """Whether a later load can use what it brought. Most extensions bring only themselves."""

    @abstractmethod
    def is_global(self, load: ALoad) -> bool:
        """Whether its symbols serve later loads that do not name it."""

    @abstractmethod
    def off_the_path(self, load: ALoad, faults: list[Fault]) -> list[str]:
        """The libraries that it lacks, and that are installed elsewhere."""

    @abstractmethod
    def is_cxx(self, file: AFile) -> bool: ...

    @abstractmethod
    def shared_state(self, file: AFile) -> Iterator[Hashable]:
        """What it has in common with every other file that yields the same."""

    def weighed(self, fault: Fault) -> Fault:
        """As grave as it is for someone who only installed the files."""
        return fault

    def static_tls(self, file: AFile) -> int:
        """How much it takes of a reserve that all libraries share."""
        return 0
