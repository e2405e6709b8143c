"""What a module's initialisers left in its own variables, as far as it looks like a registry's."""

import re
import struct
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from buildcfg.inspector.startup._interpreter import HEAP_START, THREAD_POINTER, Stop
from buildcfg.inspector.startup.windows.constructors import points_to_code
from buildcfg.inspector.startup.windows.guest import WindowsGuest
from buildcfg.inspector.startup.windows.layout import PeModule

_KEY = re.compile(rb"[A-Za-z_][ -~]{1,95}(?=\0)")
_WIDE_KEY = re.compile(rb"[A-Za-z_]\0(?:[ -~]\0){2,95}(?=\0\0)")
_LARGEST_GAP = 24  # between two written words of one variable
_LARGEST_BLOCK = 512
_MOST_BLOCKS, _MOST_VARIABLES = 48, 64


@dataclass
class Filled:
    """A variable, and what can be reached from it."""

    place: range
    keys: dict[str, None] = field(default_factory=dict)  # in the order found
    has_code: bool = False  # a function, or an object with virtual ones
    has_nodes: bool = False  # a key lies in a container, not in a plain string


def filled_variables(guest: WindowsGuest, module: PeModule, written: Iterable[int]) -> list[Filled]:
    """Those that lead to a key. None at all if there are too many to look at."""
    places = [run for run in _runs(sorted(written)) if module.holds_state(run.start)]
    if len(places) > _MOST_VARIABLES:
        return []
    filled = (_KeySearch(guest, module, place).run() for place in places)
    return [each for each in filled if each.keys]


def _runs(words: list[int]) -> Iterator[range]:
    start = 0
    for index, word in enumerate(words):
        if index + 1 == len(words) or words[index + 1] - word > _LARGEST_GAP:
            yield range(words[start], word + 8)
            start = index + 1


class _KeySearch:
    def __init__(self, guest: WindowsGuest, module: PeModule, place: range) -> None:
        self._machine, self._module = guest.machine, module
        self._found = Filled(place)
        self._seen: set[int] = set()
        self._pending = deque([(place.start, min(len(place), 8 * _LARGEST_BLOCK), 0)])

    def run(self) -> Filled:
        while self._pending:
            address, size, depth = self._pending.popleft()
            with suppress(Stop):
                self._look_at(self._machine.read(address, size), depth)
        return self._found

    def _look_at(self, block: bytes, depth: int) -> None:
        for index, (word,) in enumerate(struct.iter_unpack("<Q", block[: len(block) // 8 * 8])):
            if self._module.start <= word < self._module.end:
                self._follow_in_module(word, depth)
            elif HEAP_START <= word < THREAD_POINTER:
                with suppress(Stop):
                    self._add(word, min(self._machine.block_size(word), _LARGEST_BLOCK), depth)
            elif not (index and any(block[8 * index - 2 : 8 * index])):  # not within a text
                self._note_text(
                    block[8 * index :], is_in_node=depth > 1 or (depth == 1 and index > 0)
                )

    def _follow_in_module(self, address: int, depth: int) -> None:
        module, file = self._module, self._module.loaded.file
        section = file.section_at(address - module.base)
        if section is None or address in self._found.place:
            return
        if section.is_writable:
            self._add(address, 32, depth)  # perhaps a static node of a list
        elif section.is_code or points_to_code(file, address - module.base):
            self._found.has_code = True
        else:
            self._note_text(file.read(address - module.base, 200), is_in_node=depth > 0)

    def _add(self, address: int, size: int, depth: int) -> None:
        if address not in self._seen and len(self._seen) < _MOST_BLOCKS:
            self._seen.add(address)
            self._pending.append((address, size, depth + 1))

    def _note_text(self, data: bytes, is_in_node: bool) -> None:
        if found := _KEY.match(data) or _WIDE_KEY.match(data):
            self._found.keys[found[0].replace(b"\0", b"").decode()] = None
            self._found.has_nodes |= is_in_node
