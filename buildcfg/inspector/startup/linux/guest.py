"""An emulated Linux process: its ELF files, its thread and its model of libc."""

import struct
from collections.abc import Iterable
from contextlib import suppress

from buildcfg.binaries.elf import constants as c
from buildcfg.inspector.loader.libc import Libc
from buildcfg.inspector.startup import processor
from buildcfg.inspector.startup._interpreter import (
    THREAD_POINTER,
    Stop,
)
from buildcfg.inspector.startup.guest import MOST_INITIALISERS, SETUP_STEPS, Guest, Initialiser
from buildcfg.inspector.startup.linux import libc
from buildcfg.inspector.startup.linux.layout import AddressSpace, ForeignReference, Image
from buildcfg.inspector.startup.linux.libc.state import Destructor, GuestState
from buildcfg.inspector.startup.outcome import Outcome


class LinuxGuest(Guest[Image]):
    """The references in `unshared` go to their files' own definitions, whatever the loader says."""

    layout: AddressSpace
    state: GuestState

    def __init__(
        self,
        layout: AddressSpace,
        unshared: Iterable[ForeignReference] = (),
        other_processor: bool = False,
    ) -> None:
        super().__init__(layout, "AAPCS64" if layout.is_aarch64 else "System V", other_processor)
        self._own_addresses = {(b.user.number, b.reference): b.own_address for b in unshared}
        self.state = GuestState(self.machine, layout)
        if layout.is_aarch64:
            self.state.auxiliary_values |= processor.aarch64_capabilities(other_processor)
        self.destructors: list[Destructor] = []
        self._mapped = 0
        if not layout.is_aarch64:
            self._make_x86_thread()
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
        if not self.layout.is_aarch64:
            return super().cpuid(leaf, subleaf)
        self.state.guess()
        return processor.plain_aarch64_register(leaf), 0, 0, 0

    # Setting up.

    def _make_x86_thread(self) -> None:
        """Fill in what the kernel and the loader would."""
        state = self.state
        # glibc's thread record starts with two pointers to itself; locks compare its thread id.
        state.put(THREAD_POINTER, "<QQQ", THREAD_POINTER, 0, THREAD_POINTER)
        state.put(THREAD_POINTER + 0x2D0, "<i", libc.PROCESS_ID)

    def _name_aarch64_thread(self, image: Image) -> None:
        """The record lies below the thread pointer, and only libc knows how far."""
        function = (
            image.address_of("pthread_self") if image.is_runtime and not image.is_musl else None
        )
        if function and (record := self.machine.call(function, ())):
            self.state.put(record + 0xD0, "<i", libc.PROCESS_ID)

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
        self.machine.begin(SETUP_STEPS, 0)
        # Relocating a page may need any of the new files, so all are mapped first.
        for image in new:
            with suppress(Stop):  # a damaged file: its initialisers will fail, and be reported
                self._copy_thread_local_data(image)
                libc.prepare(self.state, image, self._arguments[2])
                if self.layout.is_aarch64:
                    self._name_aarch64_thread(image)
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

    def initialisers(self, image: Image) -> list[Initialiser[Image]]:
        dynamic = image.loaded.file.dynamic
        addresses = self._array(image, c.DT_PREINIT_ARRAY, c.DT_PREINIT_ARRAYSZ)
        if self.layout.process.libc is Libc.MUSL:
            addresses.clear()  # it never runs those
        if dynamic.get(c.DT_INIT):
            addresses.append(image.base + dynamic[c.DT_INIT])
        addresses += self._array(image, c.DT_INIT_ARRAY, c.DT_INIT_ARRAYSZ)
        return [Initialiser(image, n, address) for n, address in enumerate(addresses)]

    def finalisers(self, image: Image) -> list[int]:
        return self._array(image, c.DT_FINI_ARRAY, c.DT_FINI_ARRAYSZ)

    def _array(self, image: Image, tag: int, size_tag: int) -> list[int]:
        dynamic = image.loaded.file.dynamic
        count = min(dynamic.get(size_tag, 0) // 8, MOST_INITIALISERS)
        try:
            return list(self.state.get(image.base + dynamic.get(tag, 0), f"<{count}Q"))
        except Stop:
            return [0]  # calling it fails, as reading the array would

    # Running.

    def start(self, initialiser: Initialiser[Image], steps: int) -> Outcome:
        return self.call(initialiser.image, initialiser.address, self._arguments, steps)

    def _flush_output(self) -> None:
        libc.flush_output(self.state)

    def commit(self) -> None:
        super().commit()
        self.destructors += self.state.new_destructors
        self.state.new_destructors.clear()

    def roll_back(self) -> None:
        super().roll_back()
        self.state.header_records.clear()
        self.state.new_destructors.clear()
