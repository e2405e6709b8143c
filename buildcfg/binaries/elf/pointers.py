"""What the pointers in a file's data will hold once it is loaded. This survives `strip`."""

import struct
from typing import NamedTuple

from buildcfg.binaries.elf import constants as c
from buildcfg.binaries.elf.file import ElfFile
from buildcfg.binaries.elf.symbols import Symbol

_RELOCATION = struct.Struct("<QIIq")
WORD = 8


class Relocated(NamedTuple):
    symbol_index: int  # 0: the pointer is to this file, at `addend`
    addend: int


def relocations(file: ElfFile) -> dict[int, Relocated]:
    """By the address that each fills in."""
    table = file.read(file.dynamic.get(c.DT_RELA, 0), file.dynamic.get(c.DT_RELASZ, 0))
    entries = _RELOCATION.iter_unpack(table[: len(table) - len(table) % _RELOCATION.size])
    return {at: Relocated(index, addend) for at, _, index, addend in entries}


def words_of(file: ElfFile, relocated: dict[int, Relocated], symbol: Symbol) -> list[Relocated]:
    """A word with no relocation is a number, or an address that DT_RELR will adjust in place."""
    data = file.read(symbol.value, symbol.size)
    stored = struct.unpack_from(f"<{len(data) // WORD}q", data)
    return [
        relocated.get(symbol.value + WORD * position) or Relocated(0, word)
        for position, word in enumerate(stored)
    ]
