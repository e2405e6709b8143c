"""The functions of a PE file: which use a variable, and whether another file has the same."""

import itertools
import re
import struct
from collections.abc import Iterator, Set
from functools import cached_property

from buildcfg.binaries.pe import Directory
from buildcfg.inspector.startup._interpreter import Emulator
from buildcfg.inspector.startup.code import Code
from buildcfg.inspector.startup.windows.constructors import is_microsofts
from buildcfg.inspector.startup.windows.layout import PeModule

_WHOLE_ADDRESS = 10  # the kind of a base relocation
_MOST_POINTERS = 200_000
_MOST_USERS = 48
_LONGEST_COMPARED, _SHORTEST_COMPARED = 512, 32
_AFTER_OPERAND = 4  # an immediate may follow it, and makes it seem to name an earlier address
_SHORT_JUMP = 128
_LEA = b"\x8d"
_LARGEST_ELEMENT = 64


class PeCode(Code):
    def __init__(self, machine: Emulator, module: PeModule) -> None:
        super().__init__(machine)
        self._module, self._file = module, module.loaded.file

    @cached_property
    def _pointers(self) -> dict[int, int]:
        """What each pointer in the file's data leads to, by its own address."""
        table = self._file.read(*self._file.directory(Directory.RELOCATIONS))
        base = self._module.base
        slots: list[int] = []
        at = 0
        while at + 8 <= len(table) and len(slots) < _MOST_POINTERS:
            page, size = struct.unpack_from("<II", table, at)
            entries = table[at + 8 : at + size]
            words = memoryview(entries[: len(entries) // 2 * 2]).cast("H")
            slots += (page + word % 4096 for word in words if word >> 12 == _WHOLE_ADDRESS)
            at += max(size, 8)
        found, shift = {}, base - self._file.image_base
        for page, group in itertools.groupby(slots, lambda slot: slot // 4096 * 4096):
            data = self._file.read(page, 4096 + 8).ljust(4096 + 8, b"\0")
            for slot in group:
                found[base + slot] = (
                    int.from_bytes(data[slot - page : slot - page + 8], "little") + shift
                )
        return found

    @cached_property
    def _starts(self) -> list[int]:
        """A leaf function is not in the unwinder's table, but something may point to it."""
        base, exports = self._module.base, self._file.exports
        start, size = next(iter(self._file.code_ranges()), (0, 0))
        end = (
            start + min(size, section.memory_size)
            if (section := self._file.section_at(start))
            else start
        )
        table = struct.iter_unpack("<II4x", self._module.function_table)
        offsets = {
            start,
            end,
            self._file.entry_point,
            *(offset for pair in table for offset in pair),
        }
        offsets.update(export.address for key in exports.ordinals if (export := exports.find(key)))
        offsets.update(target - base for target in self._pointers.values())
        return sorted(base + offset for offset in offsets if start <= offset <= end)

    def function_from(self, start: int) -> range:
        return range(start, self.function_at(start + 1).stop or start)

    def variables_of(self, function: range) -> set[int]:
        """Those of the file's own that it names. MinGW names some through a pointer."""
        operands, holds_state = self.operands_of(function), self._module.holds_state
        if is_microsofts(self._file):
            # Any function may read the runtime's, such as its stack cookie, but takes no address.
            base = self._module.base
            operands = [each for each in operands if self._file.read(each[0] - base - 6, 1) == _LEA]
        targets = (at if holds_state(at) else self._pointers.get(at, at) for _, at, _ in operands)
        return set(filter(holds_state, targets))

    def users_of(self, variable: range) -> set[range]:
        aliases = [slot for slot, target in self._pointers.items() if target in variable]
        places = [variable, *(range(slot, slot + 1) for slot in aliases[:_MOST_USERS])]
        return {function for place in places for function in self._naming(place)}

    def start_of(self, address: int, furthest: int) -> int:
        """The nearest address at or before this one that some code names."""
        near = range(address - furthest, address + 1)
        named = [self.operands_of(function)[place][1] for function, place in self.mentions(near)]
        named += self._pointers.values()
        return max((target for target in named if target in near), default=address)

    def _naming(self, targets: range) -> Iterator[range]:
        for function, place in self.mentions(range(targets.start - _AFTER_OPERAND, targets.stop)):
            if self.operands_of(function)[place][1] in targets:
                yield function

    def _callers(self, function: range) -> set[range]:
        """Also those that take its address, or reach it by a jump too short to search for."""
        edges = (function.start - _SHORT_JUMP, function.stop + _SHORT_JUMP)
        near = {
            self.function_at(address) for address in range(*edges, 8) if address not in function
        }
        jumping = (
            each
            for each in near
            if any(target in function for _, target, _ in self.operands_of(each))
        )
        return {*self._naming(function), *jumping}

    def only_start_up_uses(
        self, variable: range, constructors: Set[int], entries: Set[int]
    ) -> bool:
        """Whether nothing but constructors leads to it. `entries` are where other files call in."""
        base = self._module.base
        roots = {*entries, *self._pointers.values(), base + self._file.entry_point} - constructors
        if any(each in variable for each in entries) or self._is_indexed(variable):
            return False
        pending = list(self.users_of(variable))
        seen = set(pending)
        while pending and len(seen) <= _MOST_USERS:
            function = pending.pop()
            if function.start in roots:
                return False
            callers = self._callers(function)
            # MSVC keeps no dead code, but lists the later parts of a function as functions.
            if not callers and is_microsofts(self._file) and function.start not in constructors:
                callers = {self.function_at(function.start)}
            callers -= seen
            seen |= callers
            pending += callers
        return bool(seen) and not pending

    def _is_indexed(self, variable: range) -> bool:
        """MSVC reaches an array's elements by their distance from the start of the image."""
        if not is_microsofts(self._file):
            return False
        start = max(variable.start - self._module.base - _LARGEST_ELEMENT, 0) & ~3
        fields = (struct.pack("<I", start + offset) for offset in range(0, 2 * _LARGEST_ELEMENT, 4))
        spans = [self._file.span(address) for address, _ in self._file.code_ranges()]
        return any(self._file.data.find(field, *span) >= 0 for field in fields for span in spans)

    def shape_of(self, function: range) -> re.Pattern[bytes] | None:
        """Its code, less the distances to other things. None if it is too short to tell by."""
        base = self._module.base
        code = self._file.read(function.start - base, min(len(function), _LONGEST_COMPARED))
        parts = [re.escape(bytes([byte])) for byte in code.rstrip(b"\x90\xcc")]
        for end, target, _ in self.operands_of(function):
            distance = struct.pack("<I", (target - end) % (1 << 32))
            end -= function.start
            if (
                0
                <= (at := code.rfind(distance, max(end - 4 - _AFTER_OPERAND, 0), end))
                <= len(parts) - 4
            ):
                parts[at : at + 4] = [b"."] * 4
        is_telling = len(parts) - parts.count(b".") >= _SHORTEST_COMPARED
        return re.compile(b"".join(parts), re.DOTALL) if is_telling else None

    def has(self, shape: re.Pattern[bytes]) -> bool:
        spans = (self._file.span(start) for start, _ in self._file.code_ranges())
        return any(shape.search(self._file.data, *span) for span in spans)
