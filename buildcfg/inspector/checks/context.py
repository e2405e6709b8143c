"""What a check is given besides the load."""

from collections.abc import Callable
from typing import Generic, Self, TypeVar, cast

from buildcfg.binaries.python_extensions import is_extension
from buildcfg.inspector.installed.surroundings import Surroundings
from buildcfg.inspector.loader import LoadedObject, Process
from buildcfg.inspector.loader.rules import AnyObject, AnyProcess

State = TypeVar("State")
AProcess = TypeVar("AProcess", bound=AnyProcess, covariant=True)


class ContextOf(Generic[AProcess]):
    """Lives as long as its process, so a check pays only for what each load adds."""

    def __init__(self, process: AProcess, surroundings: Surroundings) -> None:
        self.process = process
        self.surroundings = surroundings
        self.unchecked: list[str] = []  # each line completes "not checked: "
        self.importers: dict[AnyObject, str] = {}  # the module named, by a library that it opens
        self._states: dict[object, object] = {}

    def state(self, make: Callable[[Self], State]) -> State:
        """What `make` gives for this process: made once, and shared by the checks that ask."""
        if make not in self._states:
            self._states[make] = make(self)
        return cast(State, self._states[make])


AnyContext = ContextOf[AnyProcess]


class Context(ContextOf[Process]):
    """For a process of ELF files."""

    def __init__(self, process: Process, surroundings: Surroundings) -> None:
        super().__init__(process, surroundings)
        # The Python code imported so far may open libraries that we cannot see. It is worked out
        # only when a load fails.
        self.may_have_unseen_loads = False
        # By test: how many of the process's objects it has been put to, and those that passed.
        self._passed: dict[object, tuple[int, list[LoadedObject]]] = {}

    @property
    def is_bare_extension(self) -> bool:
        """Whether the root is a Python extension outside any package that could preload for it."""
        root = self.process.program
        installed = "-packages/" in root.path and not root.path.startswith(self.surroundings.wheels)
        return not installed and is_extension(root.file)

    def members_where(self, test: Callable[[LoadedObject], object]) -> list[LoadedObject]:
        """In load order. Each is tested once, so pass the same function every time.

        Use it in place of a walk over `process.objects`, which makes `run` quadratic.
        """
        objects = self.process.objects  # it only grows: a failed load is gone before it is checked
        tested, passed = self._passed.get(test, (0, []))
        passed += filter(test, objects[tested:])
        self._passed[test] = len(objects), passed
        return passed


def context_for(process: AnyProcess, surroundings: Surroundings) -> AnyContext:
    """One of the kind that the process's checks take."""
    if isinstance(process, Process):
        return Context(process, surroundings)
    return ContextOf(process, surroundings)
