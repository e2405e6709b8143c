"""Where each PE file lies in the interpreter's address space, and what its imports lead to."""

import bisect
import re
import struct
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.pe import Directory, ImportedDll
from buildcfg.inspector.loader.windows import BoundImport, Dll, WindowsProcess
from buildcfg.inspector.startup._interpreter import FIRST_IMAGE, THREAD_POINTER
from buildcfg.inspector.startup.space import MappedFile, Space, TooLarge
from buildcfg.inspector.startup.windows.constructors import constructor_slots, pointer_at

MOST_MODULES = 4096
# Nothing is mapped here. Each address stands for one function of a DLL that has no file.
SYSTEM_START, _SYSTEM_STRIDE = THREAD_POINTER + (1 << 40), 0x100

_GRANULE = 1 << 16
_FUNCTION = struct.Struct("<III")
_RUNTIME = re.compile(knowledge("libraries")["windows_startup_runtimes"]["pattern"])


class FunctionEntry(NamedTuple):
    """One of the table that the unwinder searches. A leaf function may have none."""

    address: int  # of the entry itself
    start: int  # these three are relative to the module
    end: int
    unwind_codes: int


@dataclass(eq=False)
class PeModule(MappedFile):
    loaded: Dll

    @cached_property
    def is_runtime(self) -> bool:
        return bool(_RUNTIME.match(self.loaded.name))

    @cached_property
    def code_size(self) -> int:
        return sum(section.file_size for section in self.loaded.file.sections if section.is_code)

    @cached_property
    def constructor_slots(self) -> list[int]:
        return constructor_slots(self.loaded.file)

    @property
    def constructors(self) -> list[int]:
        return [self.base + pointer_at(self.loaded.file, slot) for slot in self.constructor_slots]

    @cached_property
    def _imports(self) -> list[ImportedDll]:
        return sorted(self.loaded.file.imports, key=lambda dll: dll.symbols[0].slot)

    def import_at(self, slot: int) -> tuple[ImportedDll, int] | None:
        """The DLL that a slot is filled from, and the place among its symbols."""
        after = bisect.bisect_right(self._imports, slot, key=lambda dll: dll.symbols[0].slot)
        dll = self._imports[after - 1] if after else None
        if dll is None or (index := (slot - dll.symbols[0].slot) // 8) >= len(dll.symbols):
            return None
        return dll, index

    def holds_state(self, address: int) -> bool:
        section = self.loaded.file.section_at(address - self.base)
        return bool(section and section.is_writable and not self.import_at(address - self.base))

    @cached_property
    def function_table(self) -> bytes:
        table = self.loaded.file.read(*self.loaded.file.directory(Directory.EXCEPTIONS))
        return table[: len(table) - len(table) % _FUNCTION.size]

    def function_at(self, address: int) -> FunctionEntry | None:
        table, offset = self.function_table, address - self.base
        places = range(0, len(table), _FUNCTION.size)
        after = bisect.bisect_right(
            places, offset, key=lambda at: _FUNCTION.unpack_from(table, at)[0]
        )
        if not after:
            return None
        at = places[after - 1]
        start, end, codes = _FUNCTION.unpack_from(table, at)
        table_address = self.base + self.loaded.file.directory(Directory.EXCEPTIONS)[0]
        return FunctionEntry(table_address + at, start, end, codes) if offset < end else None


class WindowsSpace(Space[PeModule]):
    def __init__(self, process: WindowsProcess) -> None:
        super().__init__()
        self.process = process
        self._next_base = FIRST_IMAGE
        self._system_names: list[str] = []
        self._system_addresses: dict[str, int] = {}
        self._bound: dict[tuple[int, int], int] = {}

    def add(self, loaded: Dll) -> None:
        """Modules lie close together, as MinGW's 32-bit references to imported data require."""
        file = loaded.file
        size = -(-file.image_size // _GRANULE) * _GRANULE + _GRANULE
        is_fixed = file.is_program and not file.directory(Directory.RELOCATIONS)[1]
        base = file.image_base if is_fixed else self._next_base
        if len(self.images) >= MOST_MODULES or (is_fixed and base + size > FIRST_IMAGE):
            raise TooLarge(loaded.path)
        self._next_base += size
        self._insert(PeModule(len(self.images), loaded, base, base, base + file.image_size))

    def bind(self, module: PeModule, slot: int) -> int:
        if (module.number, slot) not in self._bound:
            self._bound[module.number, slot] = self.address_of(self.definition(module, slot))
        return self._bound[module.number, slot]

    def definition(self, module: PeModule, slot: int) -> BoundImport | None:
        if found := module.import_at(slot):
            dll, index = found
            return self.process.resolve(module.loaded, dll.name, dll.symbols[index])
        return None

    def address_of(self, found: BoundImport | None) -> int:
        if found is None:
            return self.system_address("an import that is not bound")
        provider, key, export = found
        if export and isinstance(provider, Dll) and (module := self.image_of(provider)):
            return module.base + export.address
        return self.system_address(key if isinstance(key, str) else f"#{key} of {provider.name}")

    def system_address(self, name: str) -> int:
        """Windows' DLLs forward to each other, so a name means the same in any of them."""
        if name not in self._system_addresses:
            self._system_addresses[name] = SYSTEM_START + len(self._system_names) * _SYSTEM_STRIDE
            self._system_names.append(name)
        return self._system_addresses[name]

    def system_name(self, address: int) -> str | None:
        number = (address - SYSTEM_START) // _SYSTEM_STRIDE
        return self._system_names[number] if 0 <= number < len(self._system_names) else None

    def describe(self, address: int) -> str:
        return self.system_name(address) or super().describe(address)
