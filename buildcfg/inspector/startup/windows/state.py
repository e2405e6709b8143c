"""What the models of Windows share. What lasts is in the guest's memory, so it can be undone."""

import struct
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from buildcfg.base import host
from buildcfg.inspector.startup._interpreter import (
    RETURN_TO_HOST,
    STACK_TOP,
    THREAD_POINTER,
    Emulator,
    Stop,
)
from buildcfg.inspector.startup.outcome import Reason, Topic
from buildcfg.inspector.startup.state import State
from buildcfg.inspector.startup.windows.context import RAX, RSP, ThreadContext
from buildcfg.inspector.startup.windows.layout import PeModule, WindowsSpace

PROCESS_ID = THREAD_ID = 1000
TEB = THREAD_POINTER  # the thread's record, which code reaches through gs
PEB, STATIC_TLS, _VARIABLES = TEB + 0x2000, TEB + 0x4000, TEB + 0x10000
LAST_ERROR = TEB + 0x68
HANDLES_FAULTS = "a vectored handler is set"  # one of the variables
LONGEST_TEXT = 1 << 16
_VARIABLE_SIZE = 0x2000
_BYTES_A_STEP = 16
_WIDE_CHUNK = 64


class Callback(NamedTuple):
    """A call that a model has made into the guest."""

    stack: int  # the model's own stack pointer
    above: ThreadContext  # where a walk up the stack goes on, once it has left that call


class Transfer(Exception):
    """Leaves every callback up to the one whose stack holds `context`, and goes on there."""

    def __init__(self, context: ThreadContext) -> None:
        self.context = context


class Paused(NamedTuple):
    """An entry point that has reached its C++ constructors."""

    constructors: Sequence[int]
    context: ThreadContext
    stack: bytes


class WindowsState(State[PeModule]):
    layout: WindowsSpace

    def __init__(self, machine: Emulator, layout: WindowsSpace) -> None:
        super().__init__(machine, layout)
        self.paused: dict[PeModule, Paused] = {}
        self._variables: dict[str, int] = {}
        # About the function being run.
        self.callbacks: list[Callback] = []
        self.awaits_constructors = False  # it is an entry point that has not reached them
        self.thrown: tuple[int, ...] = ()  # the parameters of MSVC's last C++ exception
        self.is_uncaught = False
        self.sleeps = 0

    def begin(self, image: PeModule) -> None:
        super().begin(image)
        self.callbacks.clear()
        self.thrown, self.is_uncaught, self.sleeps = (), False, 0

    # DLLs often print as they start, so output does not show that one is failing already.

    def guess(self) -> None:
        self.guessed = True

    def ask(self, topic: Topic, name: str, flags: int = 0) -> None:
        super().ask(topic, name, flags)
        self.guess()

    # Memory.

    def word(self, address: int) -> int:
        return int.from_bytes(self.machine.read(address, 8), "little")

    def read(self, address: int, size: int) -> bytes:
        self.spend(size)
        return self.machine.read(address, size)

    def spend(self, steps: int) -> None:
        """Python is slow, and a loop around a model must still end soon."""
        self.machine.charge(min(steps, 1 << 40) * _BYTES_A_STEP)

    def text(self, address: int, is_wide: bool = False, limit: int = LONGEST_TEXT) -> str:
        """Narrow text is taken byte for byte, so that lengths and comparisons are exact."""
        limit = min(limit, LONGEST_TEXT)
        if is_wide:
            text = "".join(self._wide_chunks(address, limit))
        else:
            text = self.machine.read_string(address, limit).decode("latin-1")
        self.spend(len(text))
        if len(text) == LONGEST_TEXT:
            raise Stop(Reason.MEMORY_LIMIT, address)
        return text

    def _wide_chunks(self, address: int, limit: int) -> Iterator[str]:
        while limit > 0:
            # Never beyond the page, as the next one may not exist.
            units = min(limit, _WIDE_CHUNK, (-address % 4096) // 2 or 1)
            chunk, end, _ = "".join(map(chr, self.get(address, f"<{units}H"))).partition("\0")
            yield chunk
            address, limit = address + 2 * units, 0 if end else limit - units

    def name(self, address: int, is_wide: bool) -> str:
        return printable(self.text(address, is_wide), is_wide) if address else ""

    def put_text(self, address: int, text: str, is_wide: bool = False) -> None:
        self.machine.write(address, encoded(text + "\0", is_wide))

    def variable(self, name: str, contents: bytes = b"") -> int:
        """Room in a DLL that has no file. `contents` are written on each call."""
        address = self._variables.setdefault(
            name, _VARIABLES + _VARIABLE_SIZE * len(self._variables)
        )
        self.machine.write(address, contents)
        return address

    def fail(self, error: int, result: int = 0) -> int:
        self.put(LAST_ERROR, "<I", error)
        return result

    # Arguments and control.

    def arguments_from(self, number: int) -> Iterator[int]:
        return map(self.machine.argument, count(number))

    def listed_arguments(self, va_list: int) -> Iterator[int]:
        return map(self.word, count(va_list, 8))

    def callers_context(self) -> ThreadContext:
        """As it will be when the modelled function has returned."""
        context = ThreadContext.from_registers(self.machine.registers())
        context.rip = self.word(context.stack)
        context.general[RSP] += 8
        return context

    def call(self, function: int, *arguments: int, above: ThreadContext | None = None) -> int:
        caller = self.callers_context()
        self.callbacks.append(Callback(caller.stack - 8, above or caller))
        try:
            return self.machine.call(function, arguments)
        finally:
            self.callbacks.pop()

    def return_into(self, context: ThreadContext) -> int:
        """For a model to return, in place of a result."""
        context = context.copy()
        context.general[RSP] -= 8
        self.put(context.stack % (1 << 64), "<Q", context.rip % (1 << 64))
        self.machine.set_registers(context.as_registers())
        return context.general[RAX]

    def return_float(self, value: float, form: str = "<d") -> int:
        context = ThreadContext.from_registers(self.machine.registers())
        struct.pack_into(form, context.vectors, 0, value)
        self.machine.set_registers(context.as_registers())
        return 0

    def reach_constructors(self, constructors: Sequence[int]) -> int:
        """Ends the entry point here, so that each constructor can be run, or left out, alone."""
        self.awaits_constructors = False
        if self.callbacks:
            for constructor in constructors:
                self.call(constructor)
            return 0
        context = self.callers_context()
        stack = self.read(context.stack, max(STACK_TOP - context.stack, 0))
        self.paused[self.image] = Paused(constructors, context.copy(), stack)
        # What the runtime asks as it sets itself up says nothing about the file's own code.
        self.guessed = False
        self.questions.clear()
        context.rip = RETURN_TO_HOST
        return self.return_into(context)

    def resume(self) -> int:
        """Goes on after the constructors, which is where DllMain is called."""
        if (paused := self.paused.get(self.image)) is None:
            return 1
        self.machine.write(paused.context.stack, paused.stack)
        return self.return_into(paused.context)


def encoded(text: str, is_wide: bool) -> bytes:
    return (
        text.encode("utf-16-le", "surrogatepass") if is_wide else text.encode("latin-1", "replace")
    )


def printable(text: str, is_wide: bool) -> str:
    """What `WindowsState.text` gave, as people would read it."""
    data = encoded(text, is_wide)
    return data.decode("utf-16-le", "replace") if is_wide else host.as_text(data)


def signed(value: int, bits: int = 32) -> int:
    """An int argument. The rest of its register may hold anything."""
    half = 1 << bits - 1
    return (value + half) % (2 * half) - half


def unsigned(value: int) -> int:
    return value & 0xFFFF_FFFF
