"""Object files, alone or as the members of a static archive."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.binaries import archives
from buildcfg.binaries.elf import constants as c
from buildcfg.binaries.elf.header import Data, Header, map_file
from buildcfg.binaries.elf.sections import Section, read_sections

_LITTLE_ENDIAN_64_BIT = c.MAGIC + b"\2\1"
_SECTION_FIELDS = struct.Struct("<16xHH20xQ10xHHH")


class ObjectFile(NamedTuple):
    data: Data
    machine: int
    sections: dict[str, Section]


def object_files(path: str) -> Iterator[ObjectFile]:
    """Nothing for any other file. Raises ValueError for a damaged archive."""
    data = map_file(path)
    contents = archives.members(path, data, map_file) if archives.is_archive(data) else [data]
    yield from filter(None, map(read_object_file, contents))


def read_object_file(data: Data) -> ObjectFile | None:
    header = section_header(data)
    if header is None or header.type != c.ET_REL:
        return None
    return ObjectFile(data, header.machine, read_sections(data, header))


def section_header(data: Data) -> Header | None:
    """Enough of the header to find the sections, of a file that need not be loadable."""
    if data[:6] != _LITTLE_ENDIAN_64_BIT or len(data) < _SECTION_FIELDS.size:
        return None
    kind, machine, *tables = _SECTION_FIELDS.unpack_from(data)
    return Header(kind, machine, 0, 0, *tables)
