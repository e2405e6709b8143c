"""What one Windows program or DLL says about itself."""

import contextlib
import os
from functools import cached_property

from buildcfg.base.file_facts import identity_at
from buildcfg.binaries.binary import Data
from buildcfg.binaries.elf.header import map_file
from buildcfg.binaries.pe import resources
from buildcfg.binaries.pe.exports import ExportTable
from buildcfg.binaries.pe.image import Directory, NotPe, PeError, PeImage
from buildcfg.binaries.pe.imports import ImportedDll, ImportReader

_WINES_MARKS = (b"Wine builtin DLL", b"Wine placeholder DLL")  # in place of the DOS program
_IL_ONLY = 1


class PeFile(PeImage):
    """Raises PeError for a file that the loader could not use, and OSError if it is unreadable."""

    def __init__(self, path: str, data: Data | None = None) -> None:
        self.identity = identity_at(path) if data is None else None
        if data is None and os.path.exists(path) and not os.path.isfile(path):
            raise NotPe(path, "is a folder or a device, not a Windows binary")
        super().__init__(path, map_file(path) if data is None else data)
        try:
            self.imports = ImportReader(self).at_load()
            self.exports = ExportTable(self)
        except ValueError as problem:
            raise PeError(path, f"is corrupt: {problem}") from None
        self.needed = tuple(dict.fromkeys(dll.name for dll in self.imports))

    def offers(self, name: str) -> bool:
        return self.exports.find(name) is not None

    def offered(self, prefix: str) -> list[str]:
        return [name for name in self.exports.names if name.startswith(prefix)]

    def wants(self, prefix: str) -> bool:
        return any(name.startswith(prefix) for name in self.imported_names)

    def constant(self, text: bytes) -> int | None:
        # MSVC puts a string that is not const, as Cython's were, among the variables.
        for section in (each for each in self.sections if each.name in (".rdata", ".data")):
            at = self.data.find(text, section.offset, section.offset + section.file_size)
            if at >= 0:
                return section.address + at - section.offset
        return None

    def code_ranges(self) -> list[tuple[int, int]]:
        return [(each.address, each.file_size) for each in self.sections if each.is_code]

    @cached_property
    def imported_names(self) -> frozenset[str]:
        keys = (symbol.key for dll in self.imports for symbol in dll.symbols)
        return frozenset(key for key in keys if isinstance(key, str))

    @cached_property
    def delay_imports(self) -> tuple[ImportedDll, ...]:
        """The loader never reads these, so a damaged table does not stop a load."""
        with contextlib.suppress(ValueError):
            return ImportReader(self).delayed()
        return ()

    @cached_property
    def version(self) -> tuple[int, ...]:
        return resources.file_version(self)

    @cached_property
    def manifest(self) -> bytes:
        return resources.manifest(self)

    @cached_property
    def dependent_load_flags(self) -> int:
        """/DEPENDENTLOADFLAG: where the loader is to look for this file's own imports."""
        offset = 78 if self.machine.bits == 64 else 54
        return self._configured(offset, 2)

    @property
    def is_hybrid(self) -> bool:
        """ARM64EC or ARM64X code, which loads in processes of x64 and of ARM64."""
        return self.machine.bits == 64 and bool(self._configured(200, 8))

    def _configured(self, offset: int, size: int) -> int:
        """A field of the load configuration, which starts with its own size."""
        address, _ = self.directory(Directory.LOAD_CONFIGURATION)
        if not address or int.from_bytes(self.read(address, 4), "little") < offset + size:
            return 0
        return int.from_bytes(self.read(address + offset, size), "little")

    @property
    def is_managed(self) -> bool:
        """A .NET assembly with no machine code. Its machine type binds no process."""
        address, _ = self.directory(Directory.DOT_NET)
        return bool(address and int.from_bytes(self.read(address + 16, 4), "little") & _IL_ONLY)

    @property
    def is_wines(self) -> bool:
        return self.data[64:96].startswith(_WINES_MARKS)
