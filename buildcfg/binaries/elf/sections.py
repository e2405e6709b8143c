"""Section headers. The loader never reads them, so damage here is never an error."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.base import host
from buildcfg.binaries.elf import constants as c
from buildcfg.binaries.elf.header import Data, Header

_SECTION = struct.Struct("<IIQ8xQQ24x")
_LONGEST_NAME = 256


class Section(NamedTuple):
    offset: int
    size: int


def read_sections(data: Data, header: Header) -> dict[str, Section]:
    """The sections whose contents are in the file, by name."""
    entries = section_entries(data, header)
    return {name: section for name, _, section in entries if sum(section) <= len(data)}


def section_entries(data: Data, header: Header) -> Iterator[tuple[str, int, Section]]:
    """The name and flags of each section that claims to have contents."""
    start = header.sections_offset
    end = start + header.section_count * _SECTION.size
    if header.section_size != _SECTION.size or end > len(data):
        return
    entries = list(_SECTION.iter_unpack(data[start:end]))
    if header.section_names_index >= len(entries):
        return
    names = entries[header.section_names_index][3]
    for name_offset, kind, flags, offset, size in entries:
        if kind != c.SHT_NOBITS and size:
            name = data[names + name_offset : names + name_offset + _LONGEST_NAME]
            yield host.as_text(name.partition(b"\0")[0]), flags, Section(offset, size)
