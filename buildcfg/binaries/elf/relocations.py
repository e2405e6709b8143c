"""The kinds of relocation in a file. Only a loader that lacks some kinds needs to ask."""

from buildcfg.binaries.elf import constants as c
from buildcfg.binaries.elf.file import ElfFile

_ENTRY_SIZE = 24
_WORDS, _TYPE, _SYMBOL = 6, 2, 3  # an entry as 32-bit words


def _tables(file: ElfFile) -> list[memoryview]:
    tags = ((c.DT_RELA, c.DT_RELASZ), (c.DT_JMPREL, c.DT_PLTRELSZ))
    tables = (file.read(file.dynamic.get(at, 0), file.dynamic.get(size, 0)) for at, size in tags)
    return [memoryview(t)[: len(t) - len(t) % _ENTRY_SIZE].cast("I") for t in tables if t]


def relocation_types(file: ElfFile) -> set[int]:
    return {kind for table in _tables(file) for kind in set(table[_TYPE::_WORDS])}


def symbols_relocated(file: ElfFile, kind: int) -> set[int]:
    """The indices of the symbols that a relocation of that type names."""
    return {
        symbol
        for table in _tables(file)
        for each, symbol in zip(table[_TYPE::_WORDS], table[_SYMBOL::_WORDS], strict=True)
        if each == kind
    }
