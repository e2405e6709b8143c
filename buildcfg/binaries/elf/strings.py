"""The string constants that a file holds."""

from buildcfg.binaries.elf.file import ElfFile

_LARGEST_CONSTANTS = 64 << 20


def constants_of(file: ElfFile) -> bytes:
    return file.section_data(".rodata", _LARGEST_CONSTANTS)
