"""What one Windows program or DLL says, after Microsoft's "PE Format".

docs/benchmarks.md says why this is not pefile or LIEF.
"""

from buildcfg.binaries.pe.exports import Export
from buildcfg.binaries.pe.file import PeFile
from buildcfg.binaries.pe.image import (
    Architecture,
    Directory,
    NotPe,
    PeError,
    PeSection,
    starts_like_pe,
)
from buildcfg.binaries.pe.imports import Imported, ImportedDll

__all__ = [
    "Architecture",
    "Directory",
    "Export",
    "Imported",
    "ImportedDll",
    "NotPe",
    "PeError",
    "PeFile",
    "PeSection",
    "starts_like_pe",
]
