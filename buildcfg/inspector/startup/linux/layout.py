"""Where each ELF file lies in the interpreter's address space, and what binds to what."""

import bisect
import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.elf import FUNCTIONS, VARIABLES, Symbol
from buildcfg.binaries.elf import constants as c
from buildcfg.inspector.loader import LoadedObject, Process
from buildcfg.inspector.loader.libc import is_musl
from buildcfg.inspector.startup._interpreter import (
    FIRST_IMAGE,
    HEAP_START,
    THREAD_LOCAL_ROOM,
    THREAD_POINTER,
)
from buildcfg.inspector.startup.space import MappedFile, Space, TooLarge

_ALIGNMENT = 1 << 30
_JUMP_SLOTS = {c.EM_X86_64: 7, c.EM_AARCH64: 1026}
_AARCH64_CONTROL_BLOCK = 16
_LONGEST_FUNCTION = 1 << 20
_RUNTIME = re.compile(knowledge("libraries")["startup_runtimes"]["pattern"])


@dataclass(eq=False)
class Image(MappedFile):
    loaded: LoadedObject
    thread_local_block: int  # 0: it has no thread-local data

    @cached_property
    def is_runtime(self) -> bool:
        return self.is_musl or bool(_RUNTIME.match(self.loaded.file.soname or ""))

    @cached_property
    def is_musl(self) -> bool:
        return is_musl(self.loaded.file)

    @cached_property
    def code_size(self) -> int:
        segments = self.loaded.file.segments
        return sum(s.file_size for s in segments if s.type == c.PT_LOAD and s.flags & c.PF_X)

    def address_of(self, name: str) -> int | None:
        symbol = self.loaded.file.find(name)
        return None if symbol is None else self.base + symbol.value

    def variable_at(self, address: int) -> Symbol | None:
        """The variable that covers an address, if the file still names it."""
        offset = address - self.base
        after = bisect.bisect_right(self._variables, offset, key=lambda symbol: symbol.value)
        nearest = self._variables[after - 1] if after else None
        return nearest if nearest and offset < nearest.value + nearest.size else None

    def function_at(self, address: int) -> Symbol | None:
        offset = address - self.base
        file = self.loaded.file
        near = (max(offset - _LONGEST_FUNCTION, 0), offset)
        functions = (file.all_symbols or file.symbols).select(types=FUNCTIONS, between=near)
        return next((symbol for symbol in functions if offset < symbol.value + symbol.size), None)

    @cached_property
    def _variables(self) -> list[Symbol]:
        file = self.loaded.file
        table = file.all_symbols or file.symbols
        sized = (symbol for symbol in table.select(types=[c.STT_OBJECT]) if symbol.size)
        return sorted(sized, key=lambda symbol: symbol.value)


class ForeignReference(NamedTuple):
    """A reference of `user`'s that leads into another file."""

    user: Image
    reference: int  # in the user's symbol table
    definer: Image
    symbol: Symbol
    called: bool  # bound because code called it; other references are bound by the page

    @property
    def address(self) -> int:
        return self.definer.base + self.symbol.value

    @property
    def own_symbol(self) -> Symbol:
        return self.user.loaded.file.symbol(self.reference)

    @property
    def own_address(self) -> int:
        return self.user.base + self.own_symbol.value

    @property
    def passes_over_own_copy(self) -> bool:
        return self.own_symbol.defined

    @property
    def merges_variables(self) -> bool:
        """Both files define the variable, and neither as an inline one that is meant to merge."""
        plain = self.symbol.type == c.STT_OBJECT and self.symbol.binding == c.STB_GLOBAL
        return plain and not self.definer.is_runtime and self.passes_over_own_copy


class AddressSpace(Space[Image]):
    def __init__(self, process: Process) -> None:
        super().__init__()
        self.process = process
        self.machine = process.system.machine
        self.is_aarch64 = self.machine == c.EM_AARCH64
        self.global_scope = process.global_scope  # at the time of the load being interpreted
        # Of those that interpreted code has needed so far.
        self.foreign_bindings: list[ForeignReference] = []
        self._addresses: dict[tuple[int, int, int], tuple[int, int, bool]] = {}
        self._next_base = FIRST_IMAGE
        self._thread_local_edge = THREAD_POINTER + _AARCH64_CONTROL_BLOCK * self.is_aarch64

    def add(self, loaded: LoadedObject) -> None:
        file = loaded.file
        segments = [segment for segment in file.segments if segment.type == c.PT_LOAD]
        start = min((segment.address for segment in segments), default=0)
        end = max((segment.address + segment.memory_size for segment in segments), default=0)
        base = 0 if file.header.type == c.ET_EXEC else self._next_base
        if base + end >= HEAP_START:
            raise TooLarge(loaded.path)
        self._next_base = max(self._next_base, (base + end) // _ALIGNMENT * _ALIGNMENT + _ALIGNMENT)
        block = self._place_thread_local_block(loaded)
        self._insert(Image(len(self.images), loaded, base, base + start, base + end, block))

    def _place_thread_local_block(self, loaded: LoadedObject) -> int:
        """Blocks go away from the thread pointer. A program's code expects to come first."""
        segment = loaded.file.segment(c.PT_TLS)
        if segment is None:
            return 0
        if self.is_aarch64:
            block = self._thread_local_edge
            block += (segment.address - block) % max(segment.align, 1)
            edge = block + segment.memory_size
        else:
            block = self._thread_local_edge - segment.memory_size
            edge = block = block - (block - segment.address) % max(segment.align, 1)
        if abs(edge - THREAD_POINTER) > THREAD_LOCAL_ROOM:
            raise TooLarge(loaded.path)
        self._thread_local_edge = edge
        return block

    def bind(self, number: int, index: int, relocation_type: int) -> tuple[int, int, bool]:
        key = (number, index, relocation_type)
        if key not in self._addresses:
            self._addresses[key] = self._look_up(self.images[number], index, relocation_type)
        return self._addresses[key]

    def _look_up(self, user: Image, index: int, relocation_type: int) -> tuple[int, int, bool]:
        definition = self.process.resolve(user.loaded, index, relocation_type) if index else None
        definer = definition and self.image_of(definition.object)
        if definition is None or definer is None:
            return 0, 0, False
        symbol = definition.symbol
        called = relocation_type == _JUMP_SLOTS[self.machine]
        if definer is not user and not (definer.is_runtime and symbol.type not in VARIABLES):
            self.foreign_bindings.append(ForeignReference(user, index, definer, symbol, called))
        base = definer.thread_local_block if symbol.type == c.STT_TLS else definer.base
        address = symbol.value + (0 if symbol.section == c.SHN_ABS else base)
        return address, symbol.size, symbol.type == c.STT_GNU_IFUNC
