"""A file's machine code, read by function without running it."""

import bisect
from abc import ABC, abstractmethod
from collections.abc import Iterator

from buildcfg.inspector.startup._interpreter import Emulator

CALL, JUMP, SECOND_ARGUMENT = 1, 2, 3  # kinds of operand, as in native/survey.h
LONGEST_FUNCTION = 4 << 20


class Code(ABC):
    def __init__(self, machine: Emulator) -> None:
        self._machine = machine
        self._operands: dict[range, list[tuple[int, int, int]]] = {}

    @property
    @abstractmethod
    def _starts(self) -> list[int]:
        """Of functions, and then the end of the last."""

    def function_at(self, address: int) -> range:
        after = bisect.bisect_left(self._starts, address)
        if not 0 < after < len(self._starts):
            return range(0)
        start, end = self._starts[after - 1 : after + 1]
        return range(start, min(end, start + LONGEST_FUNCTION))

    def operands_of(self, function: range) -> list[tuple[int, int, int]]:
        if function not in self._operands:
            self._operands[function] = self._machine.operands(function.start, function.stop)
        return self._operands[function]

    def mentions(self, targets: range) -> Iterator[tuple[range, int]]:
        """Each function that names one of `targets`, and the place among its operands."""
        if not self._starts:
            return
        code = (self._starts[0], self._starts[-1])
        for end in self._machine.mentions(*code, targets.start, targets.stop):
            function = self.function_at(end)
            operands = self.operands_of(function)
            place = bisect.bisect_left(operands, (end,))
            if place < len(operands) and operands[place][0] == end:
                yield function, place
