from mmap import mmap
from typing import Literal, Protocol

FIRST_IMAGE: int
HEAP_START: int
THREAD_POINTER: int
THREAD_LOCAL_ROOM: int
STACK_TOP: int
RETURN_TO_HOST: int  # the return address of a function that `call` started

Convention = Literal["System V", "Windows", "AAPCS64"]  # the last is aarch64's

class Stop(Exception):
    """The guest cannot go on. The arguments are a value of outcome.Reason and an address."""

def real_cpuid(leaf: int, subleaf: int, /) -> tuple[int, int, int, int]:
    """What this machine's processor answers. Zeros for a leaf that it lacks, or if it is no x86."""

class _Owner(Protocol):
    def bind(self, image: int, symbol: int, relocation_type: int) -> tuple[int, int, bool]:
        """The address and size of a symbol's definition, and whether it is an IFUNC."""
    def call_model(self, model: int, arguments: tuple[int, ...]) -> int: ...
    def system_call(self, number: int, arguments: tuple[int, ...]) -> int: ...
    def cpuid(self, leaf: int, subleaf: int) -> tuple[int, int, int, int]: ...

class Emulator:
    """One thread and its memory. It keeps only a weak reference to its host."""

    def __new__(cls, host: _Owner, convention: Convention, memory_limit: int, /) -> Emulator: ...
    def map_file(
        self,
        data: bytes | mmap,
        base: int,
        segments: tuple[tuple[int, int, int, int, bool], ...],
        rela: tuple[int, int],
        plt_rela: tuple[int, int],
        relr: tuple[int, int],
        relocates_text: bool,
        thread_local_block: int,
        /,
    ) -> None:
        """Add the next image. A segment is offset, address, file size, memory size, writable."""
    def map_pe_file(
        self,
        data: bytes | mmap,
        base: int,
        sections: tuple[tuple[int, int, int, int, bool], ...],
        preferred_base: int,
        base_relocations: tuple[int, int],
        import_slots: tuple[tuple[int, int], ...],
        /,
    ) -> None:
        """The same for Windows. `bind` is then asked for a slot's address in place of a symbol."""
    def make_writable(self, address: int, /) -> None:
        """The page there, for good."""
    def replace_natively(self, address: int, function: str, constant: int = 0, /) -> None:
        """Have a function of native/libc.cc stand in for the code at `address`."""
    def replace_by_model(self, address: int, model: int, /) -> None: ...
    def begin(self, steps: int, owner: int, /) -> None:
        """Allow so many more steps, stamp new heap blocks with `owner`, and forget all text."""
    def extend(self, steps: int, /) -> None: ...
    def call(self, function: int, arguments: tuple[int, ...], /) -> int: ...
    def refuse_vex(self) -> None:
        """Treat AVX and BMI instructions as unknown, in code that has not run yet."""
    def commit(self) -> None: ...
    def roll_back(self) -> None:
        """Undo every write since the last commit."""
    def read(self, address: int, size: int, /) -> bytes: ...
    def read_string(self, address: int, limit: int, /) -> bytes: ...
    def write(self, address: int, data: bytes, /) -> None: ...
    def allocate(self, size: int, alignment: int, /) -> int: ...
    def heap_owner(self, address: int, /) -> int: ...
    def block_size(self, address: int, /) -> int:
        """Stops unless a live heap block starts there."""
    def steps(self) -> int: ...
    def releases(self) -> int:
        """How many heap blocks have been freed."""
    def stopped_at(self) -> int: ...
    def caller(self) -> int:
        """Inside a modelled function: the address that it returns to."""
    def argument(self, number: int, /) -> int:
        """Inside a modelled function: an argument, counted from 0."""
    def charge(self, size: int, /) -> None:
        """Count a model's work on so many bytes against the steps that are left."""
    def registers(self) -> bytes:
        """On x86-64: 16 general registers, rip, and 16 xmm registers."""
    def registers_at_stop(self) -> bytes:
        """The same, as the last call that did not return left them."""
    def set_registers(self, registers: bytes, /) -> None: ...
    def matches(self) -> list[tuple[bytes, int, int, int]]:
        """Strings found equal, the latest first: the text, both addresses and the step."""
    def strings(self) -> list[bytes]:
        """The text that libc has measured or copied since `begin`."""
    def trace(self, on: bool, /) -> list[tuple[int, bool]]:
        """Start or stop tracing. Gives each word of file data used, and if it was written."""
    def survey(
        self, function: int, start: int, end: int, depth: int, limit: int, /
    ) -> tuple[list[int], list[bytes]]:
        """The functions and strings that code refers to, without running it: see survey.h."""
    def mentions(self, start: int, end: int, low: int, high: int, /) -> list[int]:
        """The ends of what may be instructions that name an address from `low` to `high`."""
    def operands(self, start: int, end: int, /) -> list[tuple[int, int, int]]:
        """For each instruction that names an address: its end, the address, and its kind."""
