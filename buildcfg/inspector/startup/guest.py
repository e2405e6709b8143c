"""The emulated process: its memory, its files and its one thread."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Generic, NamedTuple

from buildcfg.base import host
from buildcfg.inspector.startup import processor
from buildcfg.inspector.startup._interpreter import (
    HEAP_START,
    THREAD_LOCAL_ROOM,
    THREAD_POINTER,
    Emulator,
    Stop,
    real_cpuid,
)
from buildcfg.inspector.startup.outcome import FATAL, Match, Outcome, Reason
from buildcfg.inspector.startup.space import AnImage, Space
from buildcfg.inspector.startup.state import State

if TYPE_CHECKING:
    from buildcfg.inspector.startup._interpreter import Convention

MEMORY_LIMIT = 256 << 20
MOST_INITIALISERS = 100_000
_LONGEST_SURVEY = 500_000
SETUP_STEPS = 100_000


class Initialiser(NamedTuple, Generic[AnImage]):
    image: AnImage
    position: int  # among its file's initialisers
    address: int
    is_setup: bool = False  # a runtime's own work, which the file's other initialisers rely on


class Guest(ABC, Generic[AnImage]):
    """Writes last only once they are committed; `roll_back` undoes the rest.

    Code that asks is told of a plain processor, unless `other_processor` is set. On x86-64, the
    other is this machine's.
    """

    state: State[AnImage]

    def __init__(
        self, layout: Space[AnImage], convention: "Convention", other_processor: bool = False
    ) -> None:
        self._other_processor = other_processor
        self.asked_processor = False
        self.layout = layout
        self.machine = Emulator(self, convention, MEMORY_LIMIT)
        if processor.predates_haswell():
            self.machine.refuse_vex()

    # Called by the emulator.

    @abstractmethod
    def bind(self, image: int, symbol: int, relocation_type: int) -> tuple[int, int, bool]: ...

    @abstractmethod
    def call_model(self, model: int, arguments: tuple[int, ...]) -> int: ...

    @abstractmethod
    def system_call(self, number: int, arguments: tuple[int, ...]) -> int: ...

    def cpuid(self, leaf: int, subleaf: int) -> tuple[int, int, int, int]:
        self.asked_processor = True
        return real_cpuid(leaf, subleaf) if self._other_processor else processor.plain_cpuid(leaf)

    # What differs between systems.

    @abstractmethod
    def initialisers(self, image: AnImage) -> list[Initialiser[AnImage]]: ...

    def revealed_by(self, initialiser: Initialiser[AnImage]) -> list[Initialiser[AnImage]]:
        """Those that come next, and were known only once this one had run."""
        return []

    @abstractmethod
    def start(self, initialiser: Initialiser[AnImage], steps: int) -> Outcome:
        """Call it as the loader would, and neither commit nor roll back."""

    @abstractmethod
    def _flush_output(self) -> None: ...

    # Running.

    def initialise(self, initialiser: Initialiser[AnImage], steps: int) -> Outcome:
        """Run an initialiser, and keep what it did only if it returns."""
        outcome = self.start(initialiser, steps)
        if outcome.returned:
            self.commit()
        else:
            self.roll_back()
        return outcome

    def rehearse(
        self,
        initialiser: Initialiser[AnImage],
        steps: int,
        after: Iterable[Initialiser[AnImage]] = (),
    ) -> Outcome:
        """Run an initialiser, and keep nothing. If one of `after` fails, that is the outcome."""
        for each in (*after, initialiser):
            outcome = self.start(each, steps)
            steps -= min(outcome.steps, steps)
            if not outcome.returned:
                break
        self.roll_back()
        return outcome

    def call(
        self, image: AnImage, function: int, arguments: tuple[int, ...], steps: int
    ) -> Outcome:
        machine, state = self.machine, self.state
        state.begin(image)
        machine.begin(steps, image.number + 1)
        before = machine.steps()
        try:
            result = machine.call(function, arguments)
        except Stop as stop:
            return self._describe(stop, machine.steps() - before)
        steps = machine.steps() - before
        questions, strings = tuple(state.questions), tuple(machine.strings())
        return Outcome(Reason.RETURNED, steps, questions, strings, state.guessed, result)

    def _describe(self, stop: Stop, steps: int) -> Outcome:
        reason, address = Reason(stop.args[0]), self.machine.stopped_at()
        matches = tuple(
            Match(host.as_text(text), self._owners(left, right), step)
            for text, left, right, step in (self.machine.matches() if reason in FATAL else ())
        )
        questions, strings = tuple(self.state.questions), tuple(self.machine.strings())
        self.machine.begin(SETUP_STEPS, 0)
        with suppress(Stop):
            self._flush_output()
        output = self.state.output.decode(errors="replace")
        guessed, detail = self.state.guessed, stop.args[1]
        return Outcome(reason, steps, questions, strings, guessed, detail, address, output, matches)

    def _owners(self, *addresses: int) -> frozenset[int]:
        owners = set()
        for address in addresses:
            if image := self.layout.image_at(address):
                owners.add(image.number)
            elif HEAP_START <= address < THREAD_POINTER - THREAD_LOCAL_ROOM:
                with suppress(Stop):
                    owners.add(self.machine.heap_owner(address) - 1)
        return frozenset(owners)

    def commit(self) -> None:
        self.machine.commit()

    def roll_back(self) -> None:
        self.machine.roll_back()

    def survey(
        self, function: int, within: AnImage | None, depth: int
    ) -> tuple[list[int], list[bytes]]:
        """The functions and the strings that code refers to, found without running it."""
        start, end = (within.start, within.end) if within else (0, HEAP_START)
        try:
            return self.machine.survey(function, start, end, depth, _LONGEST_SURVEY)
        except Stop:
            return [], []

    @contextmanager
    def tracing(self) -> Iterator[dict[int, bool]]:
        """Afterwards holds each word of file data that was used, and whether it was written."""
        uses: dict[int, bool] = {}
        self.machine.trace(True)
        try:
            yield uses
        finally:
            uses.update(self.machine.trace(False))
