"""What a file takes from other DLLs. Each import names one DLL, and a name or an ordinal in it."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.base.host import as_text
from buildcfg.binaries.pe.image import Directory, PeImage

MOST_DLLS = 4096
MOST_IMPORTS = 1 << 20

_DESCRIPTOR = struct.Struct("<I8xII")
_DELAY_DESCRIPTOR = struct.Struct("<II4xII12x")
_HOLDS_RELATIVE_ADDRESSES = 1  # Visual C++ 6 wrote whole ones


class Imported(NamedTuple):
    key: str | int  # a name, or an ordinal
    slot: int = 0  # where the loader writes its address
    hint: int = 0  # the name's place in the DLL's table, when the file was linked

    def __str__(self) -> str:
        return self.key if isinstance(self.key, str) else f"#{self.key}"


class ImportedDll(NamedTuple):
    name: str
    symbols: tuple[Imported, ...]


class ImportReader:
    """Raises ValueError for a damaged table."""

    def __init__(self, image: PeImage) -> None:
        self._image = image
        self._word = struct.Struct("<Q" if image.machine.bits == 64 else "<I")
        # Entries of a sound file do not share their bytes, so this bounds what a damaged one costs.
        self._bytes_left = 2 * len(image.data)
        self._imports_left = MOST_IMPORTS

    def at_load(self) -> tuple[ImportedDll, ...]:
        dlls = []
        for names, dll, slots in self._descriptors(Directory.IMPORTS, _DESCRIPTOR):
            if not (dll and slots):
                break
            dlls.append(self._dll(dll, names or slots, slots))
        # The loader skips a DLL from which nothing is taken.
        return tuple(dll for dll in dlls if dll.symbols)

    def delayed(self) -> tuple[ImportedDll, ...]:
        dlls = []
        for flags, dll, slots, names in self._descriptors(
            Directory.DELAY_IMPORTS, _DELAY_DESCRIPTOR
        ):
            if not dll:
                break
            base = 0 if flags & _HOLDS_RELATIVE_ADDRESSES else self._image.image_base
            dlls.append(self._dll(dll - base, names - base, slots - base, base))
        return tuple(dlls)

    def _descriptors(self, which: Directory, layout: struct.Struct) -> Iterator[tuple[int, ...]]:
        address, _ = self._image.directory(which)
        if address and self._image.section_at(address) is None:
            raise ValueError("its import table lies outside its sections")
        for index in range(MOST_DLLS + 1 if address else 0):
            entry = self._image.read(address + index * layout.size, layout.size)
            yield layout.unpack(entry.ljust(layout.size, b"\0"))
        if address:
            raise ValueError(f"it imports more than {MOST_DLLS:,} DLLs")

    def _dll(self, name: int, names: int, slots: int, base: int = 0) -> ImportedDll:
        image, word = self._image, self._word
        if image.section_at(names) is None:
            raise ValueError("a list of its imports lies outside its sections")
        start, end = image.span(names)
        by_ordinal = 1 << 8 * word.size - 1
        symbols = []
        for offset in range(start, end - word.size + 1, word.size):
            (entry,) = word.unpack_from(image.data, offset)
            if not entry:
                break
            slot = slots + offset - start
            if entry & by_ordinal:
                symbols.append(Imported(entry & 0xFFFF, slot))
            else:
                hint = int.from_bytes(image.read(entry - base, 2), "little")
                symbols.append(Imported(self._name(entry - base + 2), slot, hint))
            self._imports_left -= 1
            if self._imports_left < 0:
                raise ValueError(f"it has more than {MOST_IMPORTS:,} imports")
        return ImportedDll(self._name(name), tuple(symbols))

    def _name(self, address: int) -> str:
        name = self._image.name_at(address)
        self._bytes_left -= len(name)
        if self._bytes_left < 0:
            raise ValueError("the names of its imports overlap")
        return as_text(name)
