"""How interpreting one function ended."""

import re
from enum import StrEnum
from typing import NamedTuple


class Reason(StrEnum):
    RETURNED = "returned"
    # The program would die.
    ABORT = "abort"
    EXIT = "exit"
    BAD_ACCESS = "bad memory access"
    BAD_FREE = "invalid free"
    DOUBLE_FREE = "double free"
    TRAP = "trap"
    EXCEPTION = "uncaught exception"  # on Linux, that ends in an abort
    REFUSED = "DllMain that returns FALSE"
    # We cannot tell what the program would do.
    UNKNOWN_INSTRUCTION = "unknown instruction"
    STEP_LIMIT = "step limit"
    MEMORY_LIMIT = "memory limit"
    NESTING_LIMIT = "nesting limit"
    WAITS = "waits for another thread or process"
    UNMODELLED = "not modelled"  # `detail` stands for a function or variable of Windows or the host


DELIBERATE = frozenset({Reason.ABORT, Reason.EXIT, Reason.EXCEPTION, Reason.REFUSED})
FATAL = frozenset(
    {*DELIBERATE, Reason.BAD_ACCESS, Reason.BAD_FREE, Reason.DOUBLE_FREE, Reason.TRAP}
)


class Match(NamedTuple):
    """Two strings that the code compared and found equal."""

    text: str
    # The images that hold them, or whose initialisers allocated them. -1: deep in a large block.
    owners: frozenset[int]
    step: int


class Topic(StrEnum):
    FILE = "the file"
    SYSTEM_CALL = "system call"
    REGISTRY_KEY = "the registry key"
    DLOPEN = "dlopen of"
    LOAD_LIBRARY = "LoadLibrary of"
    DLSYM = "dlsym of"


class Question(NamedTuple):
    """A request to the outside world, which the interpreter answers with a made-up failure."""

    topic: Topic
    name: str
    step: int
    flags: int = 0  # of a dlopen

    @property
    def about(self) -> str:
        return f"{self.topic} {self.name}"


class Outcome(NamedTuple):
    reason: Reason
    steps: int
    questions: tuple[Question, ...] = ()  # those before its first output
    strings: tuple[bytes, ...] = ()  # text that it handled: any of it may be a key
    guessed: bool = False  # it relied on a made-up answer that is no failure, as from a thread
    # Its result, an exit's status, or the address of a bad access or an unknown instruction.
    detail: int = 0
    # The rest is filled in only where the function did not return.
    address: int = 0
    output: str = ""
    matches: tuple[Match, ...] = ()

    @property
    def returned(self) -> bool:
        return self.reason is Reason.RETURNED

    @property
    def fatal(self) -> bool:
        return self.reason in FATAL

    def same_failure(self, other: "Outcome") -> bool:
        """Messages may hold times and addresses, which differ from run to run."""
        ours, theirs = (re.sub(r"0x[0-9a-f]+|\d+", "", o.output) for o in (self, other))
        return (self.reason, self.address, ours) == (other.reason, other.address, theirs)
