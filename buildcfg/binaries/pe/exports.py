"""What a DLL offers: addresses, indexed by ordinal, and sorted names for some of them."""

import bisect
import contextlib
import struct
from functools import cached_property
from typing import NamedTuple

from buildcfg.base.host import as_bytes, as_text
from buildcfg.binaries.pe.image import Directory, PeImage

_HEADER = struct.Struct("<12xIIIIIII")
_MOST_EXPORTS = 1 << 20  # ordinals have 16 bits, so no linker comes near


class Export(NamedTuple):
    ordinal: int
    address: int
    forwarder: str | None  # "DLL.name" or "DLL.#ordinal", in place of code of its own


class ExportTable:
    """Names are read only when asked for. Raises ValueError for a damaged table."""

    def __init__(self, image: PeImage) -> None:
        self._image = image
        self._start, self._size = image.directory(Directory.EXPORTS)
        header = image.read(self._start, _HEADER.size) if self._start else bytes(_HEADER.size)
        if len(header) < _HEADER.size:
            raise ValueError("its export table lies outside its sections")
        self._own_name, self._base, count, named, addresses, names, indices = _HEADER.unpack(header)
        self._addresses = self._array(addresses, count, "I")
        self._names = self._array(names, named, "I")
        self._indices = self._array(indices, named, "H")
        self._found: dict[str, Export | None] = {}

    def _array(self, address: int, count: int, kind: str) -> memoryview:
        size = count * struct.calcsize(kind)
        data = self._image.read(address, size) if count <= _MOST_EXPORTS else b""
        if len(data) < size:
            raise ValueError("its export table lies outside its sections")
        return memoryview(data).cast(kind)  # type: ignore[call-overload, no-any-return]

    def find(self, key: str | int, hint: int = 0) -> Export | None:
        """As the loader does: a name is tried at its hint, and then by binary search."""
        if isinstance(key, int):
            return self._at(key - self._base)
        if key not in self._found:
            self._found[key] = self._search(as_bytes(key), hint)
        return self._found[key]

    def _search(self, wanted: bytes, hint: int) -> Export | None:
        names = self._names
        if hint >= len(names) or self._name(names[hint]) != wanted:
            hint = bisect.bisect_left(names, wanted, key=self._name)
            if hint == len(names) or self._name(names[hint]) != wanted:
                return None
        return self._at(self._indices[hint])

    def _name(self, address: int) -> bytes:
        try:
            return self._image.name_at(address)
        except ValueError:
            return b""

    def _at(self, index: int) -> Export | None:
        address = self._addresses[index] if 0 <= index < len(self._addresses) else 0
        if not address:
            return None
        is_forwarder = self._start <= address < self._start + self._size
        forwarder = as_text(self._name(address)) if is_forwarder else None
        return Export(self._base + index, address, forwarder)

    @cached_property
    def names(self) -> list[str]:
        """In the table's order. A table whose names overlap is cut short."""
        names, room = [], len(self._image.data)
        with contextlib.suppress(ValueError):
            for name in map(self._image.name_at, self._names):
                if (room := room - len(name)) < 0:
                    break
                names.append(as_text(name))
        return names

    @property
    def library_name(self) -> str:
        """The file's name when it was linked."""
        return self._name(self._own_name).decode(errors="replace") if self._own_name else ""

    @property
    def ordinals(self) -> list[int]:
        return [self._base + index for index, address in enumerate(self._addresses) if address]
