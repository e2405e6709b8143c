"""A file's machine code, read by function without running it."""

import bisect
import struct
from collections.abc import Iterator
from functools import cached_property

from buildcfg.binaries.elf import constants as c
from buildcfg.inspector.startup.linux.guest import LinuxGuest
from buildcfg.inspector.startup.linux.layout import Image

CALL, JUMP, RSI = -2, -3, 6  # kinds of operand, as in native/survey.h
_SORTED_TABLE = b"\x01\x1b\x03\x3b"  # the one .eh_frame_hdr encoding that linkers write
_LONGEST_FUNCTION = 4 << 20


class Code:
    def __init__(self, guest: LinuxGuest, image: Image) -> None:
        self._guest, self._image = guest, image
        self._operands: dict[range, list[tuple[int, int, int]]] = {}

    @cached_property
    def _starts(self) -> list[int]:
        """Of functions, and then the end of the last. They are in the unwinder's table."""
        file = self._image.loaded.file
        segment = file.segment(c.PT_GNU_EH_FRAME)
        table = file.read(segment.address, segment.file_size) if segment else b""
        if segment is None or not table.startswith(_SORTED_TABLE):
            return []
        starts = [segment.address + start for start, _ in struct.iter_unpack("<ii", table[12:])]
        if starts and (code := file.segment_at(starts[-1])):
            starts.append(min(code.address + code.file_size, starts[-1] + _LONGEST_FUNCTION))
        return [self._image.base + start for start in starts]

    def function_at(self, address: int) -> range:
        after = bisect.bisect_left(self._starts, address)
        if not 0 < after < len(self._starts):
            return range(0)
        start, end = self._starts[after - 1 : after + 1]
        return range(start, min(end, start + _LONGEST_FUNCTION))

    def operands_of(self, function: range) -> list[tuple[int, int, int]]:
        if function not in self._operands:
            self._operands[function] = self._guest.machine.operands(function.start, function.stop)
        return self._operands[function]

    def mentions(self, targets: range) -> Iterator[tuple[range, int]]:
        """Each function that names one of `targets`, and the place among its operands."""
        if not self._starts:
            return
        code = (self._starts[0], self._starts[-1])
        for end in self._guest.machine.mentions(*code, targets.start, targets.stop):
            function = self.function_at(end)
            operands = self.operands_of(function)
            place = bisect.bisect_left(operands, (end,))
            if place < len(operands) and operands[place][0] == end:
                yield function, place
