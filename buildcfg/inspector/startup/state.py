"""The state behind a modelled libc and kernel. Interpreted code never reaches the real ones."""

import struct
from typing import Any, Generic

from buildcfg.base import host
from buildcfg.inspector.startup._interpreter import Emulator
from buildcfg.inspector.startup.outcome import Question, Topic
from buildcfg.inspector.startup.space import AnImage, Space

LONGEST_OUTPUT = 8192
_STEPS_TO_DIE = 5_000_000
_MOST_QUESTIONS = 16
_LONGEST_NAME = 4096


class State(Generic[AnImage]):
    def __init__(self, machine: Emulator, layout: Space[AnImage]) -> None:
        self.machine = machine
        self.layout = layout
        self.ticks = 0  # stands in for clocks and randomness: it never repeats within a run
        # About the function being run.
        self.image = layout.images[0]
        self.output = bytearray()
        self.questions: list[Question] = []
        self.guessed = False
        self._dying = False

    def begin(self, image: AnImage) -> None:
        self.image = image
        self.output.clear()
        self.questions.clear()
        self.guessed = False
        self._dying = False

    def may_be_dying(self) -> None:
        """Allow extra steps, so that a failing initialiser can finish throwing or printing."""
        if not self._dying:
            self._dying = True
            self.machine.extend(_STEPS_TO_DIE)

    def print(self, text: bytes) -> None:
        self.may_be_dying()
        self.output += text[: LONGEST_OUTPUT - len(self.output)]

    def tick(self) -> int:
        self.ticks += 1
        return self.ticks

    def ask(self, topic: Topic, name: str, flags: int = 0) -> None:
        # Once it has printed something it is already failing, so later requests are not the cause.
        if not self.output and len(self.questions) < _MOST_QUESTIONS:
            self.questions.append(Question(topic, name, self.machine.steps(), flags))

    def guess(self) -> None:
        self.guessed |= not self.output

    def get(self, address: int, form: str) -> tuple[Any, ...]:
        return struct.unpack(form, self.machine.read(address, struct.calcsize(form)))

    def put(self, address: int, form: str, *values: int) -> None:
        self.machine.write(address, struct.pack(form, *values))

    def string(self, address: int) -> str:
        return host.as_text(self.machine.read_string(address, _LONGEST_NAME)) if address else ""

    def add(self, data: bytes) -> int:
        address = self.machine.allocate(len(data), 16)
        self.machine.write(address, data)
        return address

    def add_string(self, text: str) -> int:
        return self.add(host.as_bytes(text) + b"\0")
