"""The emulated process: its memory, its files, its one thread and its model of libc."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from buildcfg.base import host
from buildcfg.binaries.elf import constants as c
from buildcfg.inspector.startup import libc, processor
from buildcfg.inspector.startup._interpreter import (
    HEAP_START,
    THREAD_LOCAL_ROOM,
    THREAD_POINTER,
    Emulator,
    Stop,
    real_cpuid,
)
from buildcfg.inspector.startup.layout import AddressSpace, ForeignReference, Image
from buildcfg.inspector.startup.libc.state import Destructor, GuestState
from buildcfg.inspector.startup.outcome import FATAL, Match, Outcome, Reason

MEMORY_LIMIT = 256 << 20
_MOST_INITIALISERS = 100_000
_LONGEST_SURVEY = 500_000
_SETUP_STEPS = 100_000


class Initialiser(NamedTuple):
    image: Image
    position: int  # among its file's initialisers
    address: int


class Guest:
    """Writes last only once they are committed; `roll_back` undoes the rest.

    The references in `unshared` go to their files' own definitions, whatever the loader says.
    Code that asks is told of a plain processor, unless `real_processor` is set.
    """

    def __init__(
        self,
        layout: AddressSpace,
        unshared: Iterable[ForeignReference] = (),
        real_processor: bool = False,
    ) -> None:
        self._real_processor = real_processor
        self.asked_processor = False
        self._own_addresses = {(b.user.number, b.reference): b.own_address for b in unshared}
        self.layout = layout
        self.machine = Emulator(self, MEMORY_LIMIT)
        if processor.predates_haswell():
            self.machine.refuse_vex()
        self.state = GuestState(self.machine, layout)
        self.destructors: list[Destructor] = []
        self._mapped = 0
        self._make_thread()
        self._variables = layout.process.variables
        self._arguments = self._make_arguments()
        self.map_new_images()

    # Called by the emulator.

    def bind(self, image: int, symbol: int, relocation_type: int) -> tuple[int, int, bool]:
        address, size, indirect = self.layout.bind(image, symbol, relocation_type)
        return self._own_addresses.get((image, symbol), address), size, indirect

    def call_model(self, model: int, arguments: tuple[int, ...]) -> int:
        return libc.call_model(self.state, model, arguments)

    def system_call(self, number: int, arguments: tuple[int, ...]) -> int:
        return libc.system_call(self.state, number, arguments)

    def cpuid(self, leaf: int, subleaf: int) -> tuple[int, int, int, int]:
        self.asked_processor = True
        return real_cpuid(leaf, subleaf) if self._real_processor else libc.cpuid(leaf)

    # Setting up.

    def _make_thread(self) -> None:
        """Fill in what the kernel and the loader would."""
        state = self.state
        # glibc's thread record starts with two pointers to itself; locks compare its thread id.
        state.put(THREAD_POINTER, "<QQQ", THREAD_POINTER, 0, THREAD_POINTER)
        state.put(THREAD_POINTER + 0x2D0, "<i", libc.PROCESS_ID)

    def _make_arguments(self) -> tuple[int, int, int]:
        """argc, argv and envp."""
        state, process = self.state, self.layout.process
        program = [state.add_string(process.objects[0].path), 0]
        variables = [state.add_string(f"{k}={v}") for k, v in self._variables.items()]
        words = [*program, *variables, 0, 0, 0]  # an empty auxiliary vector follows
        vector = state.add(struct.pack(f"<{len(words)}Q", *words))
        return 1, vector, vector + 8 * len(program)

    def map_new_images(self) -> None:
        new = self.layout.images[self._mapped :]
        self._mapped += len(new)
        for image in new:
            self._map(image)
            libc.replace_functions(self.state, image)
        self.machine.begin(_SETUP_STEPS, 0)
        # Relocating a page may need any of the new files, so all are mapped first.
        for image in new:
            with suppress(Stop):  # a damaged file: its initialisers will fail, and be reported
                self._copy_thread_local_data(image)
                libc.prepare(self.state, image)
        if self._variables is not self.layout.process.variables:
            self._follow_setenv()
        self.commit()

    def _follow_setenv(self) -> None:
        self._variables = self.layout.process.variables
        with suppress(Stop):
            self._arguments = self._make_arguments()
            # The program may have its own copy of libc's variable.
            for image in filter(None, (self.layout.images[0], self.state.libc)):
                if address := image.address_of("__environ"):
                    self.state.put(address, "<Q", self._arguments[2])

    def _map(self, image: Image) -> None:
        file = image.loaded.file
        segments = tuple(
            (s.offset, s.address, s.file_size, s.memory_size, bool(s.flags & c.PF_W))
            for s in file.segments
            if s.type == c.PT_LOAD
        )
        entry = file.dynamic.get
        self.machine.map_file(
            file.data,
            image.base,
            segments,
            (entry(c.DT_RELA, 0), entry(c.DT_RELASZ, 0)),
            (entry(c.DT_JMPREL, 0), entry(c.DT_PLTRELSZ, 0)),
            (entry(c.DT_RELR, 0), entry(c.DT_RELRSZ, 0)),
            c.DT_TEXTREL in file.dynamic or bool(file.flags & c.DF_TEXTREL),
            image.thread_local_block,
        )

    def _copy_thread_local_data(self, image: Image) -> None:
        if segment := image.loaded.file.segment(c.PT_TLS):
            data = self.machine.read(image.base + segment.address, segment.file_size)
            self.machine.write(image.thread_local_block, data)

    def initialisers(self, image: Image) -> list[Initialiser]:
        dynamic = image.loaded.file.dynamic
        addresses = self._array(image, c.DT_PREINIT_ARRAY, c.DT_PREINIT_ARRAYSZ)
        if dynamic.get(c.DT_INIT):
            addresses.append(image.base + dynamic[c.DT_INIT])
        addresses += self._array(image, c.DT_INIT_ARRAY, c.DT_INIT_ARRAYSZ)
        return [Initialiser(image, n, address) for n, address in enumerate(addresses)]

    def finalisers(self, image: Image) -> list[int]:
        return self._array(image, c.DT_FINI_ARRAY, c.DT_FINI_ARRAYSZ)

    def _array(self, image: Image, tag: int, size_tag: int) -> list[int]:
        dynamic = image.loaded.file.dynamic
        count = min(dynamic.get(size_tag, 0) // 8, _MOST_INITIALISERS)
        try:
            return list(self.state.get(image.base + dynamic.get(tag, 0), f"<{count}Q"))
        except Stop:
            return [0]  # calling it fails, as reading the array would

    # Running.

    def initialise(self, initialiser: Initialiser, steps: int) -> Outcome:
        """Run an initialiser, and keep what it did only if it returns."""
        outcome = self.call(initialiser.image, initialiser.address, self._arguments, steps)
        if outcome.returned:
            self.commit()
        else:
            self.roll_back()
        return outcome

    def rehearse(
        self, initialiser: Initialiser, steps: int, after: Iterable[Initialiser] = ()
    ) -> Outcome:
        """Run an initialiser, and keep nothing. If one of `after` fails, that is the outcome."""
        for each in (*after, initialiser):
            outcome = self.call(each.image, each.address, self._arguments, steps)
            steps -= min(outcome.steps, steps)
            if not outcome.returned:
                break
        self.roll_back()
        return outcome

    def call(self, image: Image, function: int, arguments: tuple[int, ...], steps: int) -> Outcome:
        machine, state = self.machine, self.state
        state.begin(image)
        machine.begin(steps, image.number + 1)
        before = machine.steps()
        try:
            machine.call(function, arguments)
        except Stop as stop:
            return self._describe(stop, machine.steps() - before)
        steps = machine.steps() - before
        questions, strings = tuple(state.questions), tuple(machine.strings())
        return Outcome(Reason.RETURNED, steps, questions, strings, state.guessed)

    def _describe(self, stop: Stop, steps: int) -> Outcome:
        reason, address = Reason(stop.args[0]), self.machine.stopped_at()
        matches = tuple(
            Match(host.as_text(text), self._owners(left, right), step)
            for text, left, right, step in (self.machine.matches() if reason in FATAL else ())
        )
        questions, strings = tuple(self.state.questions), tuple(self.machine.strings())
        self.machine.begin(_SETUP_STEPS, 0)
        with suppress(Stop):
            libc.flush_output(self.state)
        output = self.state.output.decode(errors="replace")
        guessed, detail = self.state.guessed, stop.args[1]
        return Outcome(reason, steps, questions, strings, guessed, address, output, matches, detail)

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
        self.destructors += self.state.new_destructors
        self.state.new_destructors.clear()

    def roll_back(self) -> None:
        self.machine.roll_back()
        self.state.header_records.clear()
        self.state.new_destructors.clear()

    def survey(
        self, function: int, within: Image | None, depth: int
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
