"""An emulated Windows process: its PE files, its thread, and the calls that the loader makes.

The loader calls a module's TLS callbacks, and then its entry point. That sets up the C runtime,
calls the C++ constructors and, in a DLL, ends with DllMain. We stop it when it reaches the
constructors, run each as an initialiser of its own, and let the rest of it be the last one.
"""

from contextlib import suppress

from buildcfg.binaries.pe import Directory
from buildcfg.inspector.startup._interpreter import STACK_TOP, Stop
from buildcfg.inspector.startup.guest import SETUP_STEPS, Guest, Initialiser
from buildcfg.inspector.startup.outcome import Outcome, Reason
from buildcfg.inspector.startup.windows import system
from buildcfg.inspector.startup.windows.context import ThreadContext
from buildcfg.inspector.startup.windows.layout import PeModule, WindowsSpace
from buildcfg.inspector.startup.windows.state import (
    HANDLES_FAULTS,
    PEB,
    PROCESS_ID,
    STATIC_TLS,
    TEB,
    THREAD_ID,
    Transfer,
    WindowsState,
    unsigned,
)
from buildcfg.inspector.startup.windows.system.runtime import CONSTRUCTOR, RESUME
from buildcfg.inspector.startup.windows.unwinding import SEARCHING, frames

_ENTRY, _REST = -1, -2  # positions; the TLS callbacks have lower ones
_PROCESS_ATTACH = 1
_STACK_SIZE = 4 << 20
_MOST_CALLBACKS = 64
_DEEPEST_LOOK, _LONGEST_KEY = 1 << 16, 96
_LARGEST_TLS = 16 << 20
_MODELS = list(system.MODELS.values())
_MODEL_NUMBERS = {name: number for number, name in enumerate(system.MODELS)}
# vcruntime140.dll exports these, with instructions that the interpreter lacks or is slow at.
_REPLACED_IN_FILES = (
    "memchr memcmp memcpy memmove memset strchr strrchr strstr wcschr wcsrchr wcsstr"
)
_HANDLERS_OF_CXX_ALONE = ("__gxx_personality_seh0", "__CxxFrameHandler3", "__CxxFrameHandler4")


class WindowsGuest(Guest[PeModule]):
    layout: WindowsSpace
    state: WindowsState

    def __init__(self, layout: WindowsSpace) -> None:
        super().__init__(layout, "Windows")
        self.state = WindowsState(self.machine, layout)
        self._mapped = 0
        self._make_thread()
        self._install_system()
        self.map_new_images()

    # Called by the emulator.

    def bind(self, image: int, symbol: int, relocation_type: int) -> tuple[int, int, bool]:
        address = self.layout.bind(self.layout.images[image], symbol)
        name = self.layout.system_name(address) or ""
        return self.state.variable(name) if name in system.VARIABLES else address, 0, False

    def call_model(self, model: int, arguments: tuple[int, ...]) -> int:
        function, count, options = _MODELS[model]
        state = self.state
        if count > len(arguments):
            arguments = tuple(map(self.machine.argument, range(count)))
        try:
            return function(state, *arguments[:count], **options)
        except Transfer as transfer:
            if state.callbacks and transfer.context.stack > state.callbacks[-1].stack:
                raise
            return state.return_into(transfer.context)

    def system_call(self, number: int, arguments: tuple[int, ...]) -> int:
        raise Stop(Reason.UNMODELLED, self.layout.system_address("a system call"))

    def cpuid(self, leaf: int, subleaf: int) -> tuple[int, int, int, int]:
        self.state.guess()  # the files may be meant for another machine than this one
        return super().cpuid(leaf, subleaf)

    # Setting up.

    def _make_thread(self) -> None:
        put = self.state.put
        put(TEB + 0x08, "<QQ", STACK_TOP, STACK_TOP - _STACK_SIZE)
        put(TEB + 0x30, "<Q8xQQ8xQQ", TEB, PROCESS_ID, THREAD_ID, STATIC_TLS, PEB)
        put(PEB + 0x10, "<Q8xQ", self.layout.images[0].base, PEB + 0x1000)  # its parameters

    def _install_system(self) -> None:
        for name in (*system.MODELS, *system.NATIVE, *system.CONSTANTS):
            self._replace(self.layout.system_address(name), name)
        for name, contents in system.VARIABLES.items():
            self.state.variable(name, contents)

    def _replace(self, address: int, name: str) -> None:
        if name in system.NATIVE:
            self.machine.replace_natively(address, system.NATIVE[name])
        elif name in system.CONSTANTS:
            self.machine.replace_natively(address, "constant", system.CONSTANTS[name])
        else:
            self.machine.replace_by_model(address, _MODEL_NUMBERS[name])

    def map_new_images(self) -> None:
        new = self.layout.images[self._mapped :]
        self._mapped += len(new)
        for module in new:
            self._map(module)
        self.machine.begin(SETUP_STEPS, 0)
        for module in new:
            with suppress(Stop):  # a damaged file: its initialisers will fail, and be reported
                self._mark_constructors(module)
                self._make_thread_local_block(module)
        self.commit()

    def _map(self, module: PeModule) -> None:
        file = module.loaded.file
        headers = (0, 0, file.headers_size, file.headers_size, False)
        sections = (
            (s.offset, s.address, min(s.file_size, s.memory_size), s.memory_size, s.is_writable)
            for s in file.sections
        )
        self.machine.map_pe_file(
            file.data,
            module.base,
            (headers, *sections),
            file.image_base,
            file.directory(Directory.RELOCATIONS),
            tuple((dll.symbols[0].slot, 8 * len(dll.symbols)) for dll in file.imports),
        )
        for name in _REPLACED_IN_FILES.split() if module.is_runtime else ():
            if (export := file.exports.find(name)) and not export.forwarder:
                self._replace(module.base + export.address, name)

    def _mark_constructors(self, module: PeModule) -> None:
        """Whatever code walks the table then calls us, and not the constructors."""
        marker = self.layout.system_address(CONSTRUCTOR)
        for slot in module.constructor_slots:
            self.machine.make_writable(module.base + slot)
            self.state.put(module.base + slot, "<Q", marker)

    def _tls_fields(self, module: PeModule) -> tuple[int, ...]:
        """The first and last address of its data, of its index and callbacks, and further zeros."""
        address, _ = module.loaded.file.directory(Directory.THREAD_LOCALS)
        return self.state.get(module.base + address, "<4QI") if address else (0, 0, 0, 0, 0)

    def _make_thread_local_block(self, module: PeModule) -> None:
        start, end, index, _, zeros = self._tls_fields(module)
        if index and 0 <= end - start <= _LARGEST_TLS - zeros:
            block = self.machine.allocate(end - start + zeros, 4096)
            self.machine.write(block, self.machine.read(start, end - start))
            self.state.put(STATIC_TLS + 8 * module.number, "<Q", block)
            self.state.put(index, "<I", module.number)

    def initialisers(self, image: PeModule) -> list[Initialiser[PeModule]]:
        file, found = image.loaded.file, []
        with suppress(Stop):
            table = self._tls_fields(image)[3]
            for number in range(_MOST_CALLBACKS if table else 0):
                if not (callback := self.state.word(table + 8 * number)):
                    break
                found.append(Initialiser(image, _REST - 1 - number, callback, is_setup=True))
        # A program's entry point goes on to main, so it is run only where it can be stopped.
        can_stop = image.constructor_slots or "_initterm" in file.imported_names
        if file.entry_point and (can_stop or not file.is_program):
            found.append(Initialiser(image, _ENTRY, image.base + file.entry_point, is_setup=True))
        return found

    def revealed_by(self, initialiser: Initialiser[PeModule]) -> list[Initialiser[PeModule]]:
        module = initialiser.image
        if initialiser.position != _ENTRY or module not in self.state.paused:
            return []
        found = [
            Initialiser(module, *each) for each in enumerate(self.state.paused[module].constructors)
        ]
        rest = Initialiser(module, _REST, self.layout.system_address(RESUME))
        return found if module.loaded.file.is_program else [*found, rest]

    # Running.

    def start(self, initialiser: Initialiser[PeModule], steps: int) -> Outcome:
        module, state = initialiser.image, self.state
        process = self.layout.process
        is_static = not process.hostless and module.loaded in process.loads[0].objects
        state.awaits_constructors = is_entry = initialiser.position == _ENTRY
        outcome = self.call(
            module, initialiser.address, (module.base, _PROCESS_ATTACH, is_static), steps
        )
        is_paused = is_entry and not state.awaits_constructors and module in state.paused
        if (
            is_entry
            and not is_paused
            and module.loaded.file.is_program
            and (outcome.returned or outcome.fatal)
        ):
            place = self.layout.system_address("an unusual entry point")
            return outcome._replace(reason=Reason.UNMODELLED, detail=place)
        has_ended = (is_entry and not is_paused) or initialiser.position == _REST
        if outcome.returned and has_ended and not unsigned(outcome.detail):
            return self._describe(Stop(Reason.REFUSED, 0), outcome.steps)._replace(address=0)
        return outcome

    def _describe(self, stop: Stop, steps: int) -> Outcome:
        reason, address = stop.args
        if reason == Reason.BAD_ACCESS and self.layout.system_name(address):
            stop = Stop(Reason.UNMODELLED, address)
        elif self.state.is_uncaught and reason in (Reason.ABORT, Reason.EXIT, Reason.TRAP):
            stop = Stop(Reason.EXCEPTION, 0)
        elif reason in (Reason.BAD_ACCESS, Reason.TRAP) and self._may_survive_fault():
            self.state.guess()
        return super()._describe(stop, steps)

    def _may_survive_fault(self) -> bool:
        """A __try block or a vectored handler can take a crash, which we do not raise."""
        context = ThreadContext.from_registers(self.machine.registers_at_stop())
        # The interpreter stops with the address that follows a run of instructions.
        context.rip -= 1
        self.machine.extend(SETUP_STEPS)
        try:
            if self.state.word(self.state.variable(HANDLES_FAULTS)):
                return True
            handlers = [f.handler for f in frames(self.state, context) if f.phases & SEARCHING]
            return not all(self._is_for_cxx_alone(handler) for handler in handlers)
        except Stop:
            return True

    def _is_for_cxx_alone(self, handler: int) -> bool:
        """By the import that it jumps through."""
        module = self.layout.image_at(handler)
        opcode, distance = self.state.get(handler, "<2si")
        if module is None or opcode != b"\xff\x25":
            return False
        found = self.layout.definition(module, handler + 6 + distance - module.base)
        return bool(found and found.key in _HANDLERS_OF_CXX_ALONE)

    def texts_in_hand(self, module: PeModule) -> list[bytes]:
        """After a failure: the module's texts that the registers and the stack point to."""
        context = ThreadContext.from_registers(self.machine.registers_at_stop())
        size = min(max(STACK_TOP - context.stack, 0), _DEEPEST_LOOK) // 8
        words = context.general
        with suppress(Stop):
            words += self.state.get(context.stack, f"<{size}Q")
        own = (at for at in dict.fromkeys(words) if module.start <= at < module.end)
        file = module.loaded.file
        offsets = (at - module.base for at in own)
        constants = (at for at in offsets if (s := file.section_at(at)) and not s.is_code)
        return [file.read(at, _LONGEST_KEY).partition(b"\0")[0] for at in constants]

    def _flush_output(self) -> None:
        """Nothing is buffered but by a statically linked runtime, whose stderr is not."""
