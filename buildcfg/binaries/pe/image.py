"""A PE file's headers and sections, and the checks that the loader makes on them.

The file's tables point to each other by addresses relative to the start of the loaded image. The
sections say where in the file each such address lies.
"""

import bisect
import os
import struct
from enum import IntEnum
from typing import NamedTuple

from buildcfg.binaries.binary import BinaryError, Data, Defect, other_contents

_DOS_HEADER = struct.Struct("<2s58xI")
_FILE_HEADER = struct.Struct("<4sHH12xHH")
# The optional header, by its magic number: for 32 bits and for 64.
_OPTIONAL_HEADERS = {
    0x10B: struct.Struct("<2xBB12xI8xIII16xII4xHH20xI"),
    0x20B: struct.Struct("<2xBB12xI4xQII16xII4xHH36xI"),
}
_SECTION = struct.Struct("<8sIIII12xI")
_EXECUTABLE_IMAGE, _DLL = 0x2, 0x2000
_APP_CONTAINER = 0x1000
_SECTOR = 512
_LONGEST_NAME = 1 << 16


class PeError(BinaryError):
    pass


class NotPe(PeError):
    pass


class Architecture(IntEnum):
    X86 = 0x14C
    X64 = 0x8664
    ARM = 0x1C4
    ARM64 = 0xAA64

    @property
    def bits(self) -> int:
        return 32 if self in (Architecture.X86, Architecture.ARM) else 64

    def __str__(self) -> str:
        """As Visual Studio names its platforms."""
        return self.name.lower() if self.name.startswith("X") else self.name


class Directory(IntEnum):
    EXPORTS = 0
    IMPORTS = 1
    RESOURCES = 2
    EXCEPTIONS = 3
    RELOCATIONS = 5
    DEBUG = 6
    THREAD_LOCALS = 9
    LOAD_CONFIGURATION = 10
    DELAY_IMPORTS = 13
    DOT_NET = 14


class PeSection(NamedTuple):
    name: str
    address: int
    memory_size: int
    offset: int
    file_size: int
    flags: int

    @property
    def is_code(self) -> bool:
        return bool(self.flags & 0x2000_0000)

    @property
    def is_writable(self) -> bool:
        return bool(self.flags & 0x8000_0000)


def starts_like_pe(path: str | os.PathLike[str]) -> bool:
    with open(path, "rb", buffering=0) as file:
        return file.read(2) == b"MZ"


class PeImage:
    def __init__(self, path: str, data: Data) -> None:
        self.path = path
        self.data = data
        if data[:2] != b"MZ":
            raise _not_pe(path, data[:64])
        _, start = self._header(_DOS_HEADER, 0)
        signature, machine, count, optional_size, self._flags = self._header(_FILE_HEADER, start)
        if signature != b"PE\0\0":
            raise NotPe(path, "is a DOS program, or its PE header is damaged")
        if machine not in tuple(Architecture):
            raise PeError(path, f"is built for machine type {machine:#x}", Defect.OTHER_MACHINE)
        if not self._flags & _EXECUTABLE_IMAGE:
            raise PeError(path, "is corrupt: the linker did not mark it as complete")
        self.machine = Architecture(machine)
        start += _FILE_HEADER.size
        self._read_optional_header(start)
        self._read_sections(start + optional_size, count)

    def _header(self, layout: struct.Struct, offset: int) -> tuple:  # type: ignore[type-arg]
        self._require_length(offset + layout.size)
        return layout.unpack_from(self.data, offset)

    def _require_length(self, length: int, slack: int = 0) -> None:
        if len(self.data) + slack < length:
            reason = f"is truncated: it has {len(self.data):,} bytes and needs {length:,}"
            raise PeError(self.path, reason, Defect.TRUNCATED)

    def _read_optional_header(self, start: int) -> None:
        magic = 0x20B if self.machine.bits == 64 else 0x10B
        layout = _OPTIONAL_HEADERS[magic]
        fields = self._header(layout, start)
        if self.data[start : start + 2] != magic.to_bytes(2, "little"):
            raise PeError(self.path, f"is corrupt: its optional header is not for {self.machine}")
        self.linker_version: tuple[int, int] = fields[:2]
        self.entry_point: int = fields[2]  # 0: it has none
        self.image_base: int = fields[3]
        self._section_alignment: int = fields[4]
        self._file_alignment: int = fields[5]
        self.image_size: int = fields[6]
        self.headers_size: int = fields[7]
        self.is_app_container = bool(fields[9] & _APP_CONTAINER)
        count = min(fields[10], 16)
        self._directories = self._header(struct.Struct(f"<{2 * count}I"), start + layout.size)

    def _read_sections(self, start: int, count: int) -> None:
        end = start + count * _SECTION.size
        self._require_length(end)
        sections: list[PeSection] = []
        for name, size, address, stored, offset, flags in _SECTION.iter_unpack(
            self.data[start:end]
        ):
            size, stored = size or stored, stored if offset else 0
            free = sections[-1].address + sections[-1].memory_size if sections else 0
            if address < free or address + size > self.image_size + self._section_alignment:
                raise PeError(self.path, "is corrupt: its sections overlap, or leave the image")
            if self._file_alignment >= _SECTOR:
                offset -= offset % _SECTOR  # as the loader does
            label = name.rstrip(b"\0").decode("ascii", "replace")
            sections.append(PeSection(label, address, size, offset, stored, flags))
        # The padding of the last section may be left out.
        ends = (section.offset + section.file_size for section in sections if section.file_size)
        self._require_length(max(ends, default=0), slack=_SECTOR - 1)
        self.sections = tuple(sections)
        self._starts = [section.address for section in sections]

    @property
    def is_program(self) -> bool:
        return not self._flags & _DLL

    def directory(self, which: Directory) -> tuple[int, int]:
        """The address and size of a table. Zeros if the file has none."""
        address, size = self._directories[2 * which : 2 * which + 2] or (0, 0)
        return address, size

    def section_at(self, address: int) -> PeSection | None:
        after = bisect.bisect_right(self._starts, address)
        nearest = self.sections[after - 1] if after else None
        if nearest and address - nearest.address < max(nearest.memory_size, nearest.file_size):
            return nearest
        return None

    def span(self, address: int) -> tuple[int, int]:
        """The file offsets of an address and of the end of its section. Equal if it is in none."""
        if section := self.section_at(address):
            start, end = (
                section.offset + address - section.address,
                section.offset + section.file_size,
            )
        else:
            start, end = address, self.headers_size if address >= 0 else address
        return start, max(start, min(end, len(self.data)))

    def offset_of(self, address: int) -> int | None:
        start, end = self.span(address)
        return start if start < end else None

    def read(self, address: int, size: int) -> bytes:
        """The file's bytes at an address: fewer than `size` where the section's contents end."""
        start, end = self.span(address)
        return self.data[start : min(start + size, end)]

    def name_at(self, address: int) -> bytes:
        """Raises ValueError for a name that is outside the file, or has no end."""
        start, limit = self.span(address)
        end = self.data.find(b"\0", start, min(limit, start + _LONGEST_NAME))
        if end < 0 and not 0 < limit - start < _LONGEST_NAME:
            raise ValueError("a name lies outside its sections")
        return self.data[start : limit if end < 0 else end]  # zeros follow a section in memory


def _not_pe(path: str, start: bytes) -> NotPe:
    if not start:
        return NotPe(path, "is empty, not a Windows binary", Defect.EMPTY)
    if other := other_contents(start):
        return NotPe(path, f"is {other[0]}, not a Windows binary", other[1])
    return NotPe(path, "is not a Windows binary")
