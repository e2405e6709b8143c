"""What one ELF file says. Nothing here knows about other files."""

from buildcfg.binaries.binary import Defect
from buildcfg.binaries.elf.file import ElfFile
from buildcfg.binaries.elf.header import (
    ElfError,
    ForeignElf,
    NotElf,
    NotLoadable,
    Segment,
    machine_name,
    starts_like_elf,
)
from buildcfg.binaries.elf.symbols import FUNCTIONS, VARIABLES, Lookup, Symbol, SymbolTable, Use
from buildcfg.binaries.elf.versions import Version

__all__ = [
    "FUNCTIONS",
    "VARIABLES",
    "Defect",
    "ElfError",
    "ElfFile",
    "ForeignElf",
    "Lookup",
    "NotElf",
    "NotLoadable",
    "Segment",
    "Symbol",
    "SymbolTable",
    "Use",
    "Version",
    "machine_name",
    "starts_like_elf",
]
