"""Demangling, and how two symbol names differ. Nothing here knows about ELF."""

from buildcfg.names.dialects import Dialect, dialect_of, is_standard, readable
from buildcfg.names.structure import Name, demangle, parse, parse_printed

__all__ = [
    "Dialect",
    "Name",
    "demangle",
    "dialect_of",
    "is_standard",
    "parse",
    "parse_printed",
    "readable",
]
