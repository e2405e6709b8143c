"""Finds a PE file's table of C++ constructors, which no header names.

MSVC's entry point hands the table to `_initterm`, and where that is imported, the call shows it.
With a static runtime, the linker's list of section parts has it, as `.CRT$XC*`, or lld-link has
left those parts in a section of their own. MinGW has a list of its own instead, `__CTOR_LIST__`.
"""

import re
import struct
from collections.abc import Iterator

from buildcfg.binaries.pe import Directory, PeFile, PeSection
from buildcfg.inspector.startup.guest import MOST_INITIALISERS

_MINUS_ONE = b"\xff" * 8
_BETWEEN_MINGWS_LISTS = bytes(8) + _MINUS_ONE  # of constructors, and of destructors
_MOST_CANDIDATES = 2000
_DEBUG_ENTRY = struct.Struct("<12xIII4x")
_SECTION_PARTS = 13  # IMAGE_DEBUG_TYPE_POGO
_PART = re.compile(rb"(.{8})\.CRT\$XC[AZ]\0", re.DOTALL)
_LONGEST_DEBUG_DATA = 1 << 20


def constructor_slots(file: PeFile) -> list[int]:
    """The places of the pointers, in the order in which they are called."""
    if not is_microsofts(file) and (slots := _mingw_list(file)):
        return slots
    if "_initterm" in file.imported_names:
        return []
    return _listed_parts(file) or _own_section(file)


def is_microsofts(file: PeFile) -> bool:
    return b"Rich" in file.data[:1024]  # link.exe's mark, before the PE header


def pointer_at(file: PeFile, slot: int) -> int:
    """Where it points, relative to the image. Negative for a null pointer."""
    return int.from_bytes(file.read(slot, 8), "little") - file.image_base


def points_to_code(file: PeFile, slot: int) -> bool:
    section = file.section_at(pointer_at(file, slot))
    return bool(section and section.is_code)


def _mingw_list(file: PeFile) -> list[int]:
    """-1, the constructors from last to first, and 0."""
    for section in file.sections:
        if section.name in (".text", ".rdata", ".ctors"):
            for end in _list_ends(file, section):
                slots = _run_of_code(file, range(end - 8, section.address - 1, -8))
                if slots and file.read(slots[-1] - 8, 8) == _MINUS_ONE:
                    return slots
    return []


def _list_ends(file: PeFile, section: PeSection) -> Iterator[int]:
    start, end = file.span(section.address)
    for _ in range(_MOST_CANDIDATES):
        if (end := file.data.rfind(_BETWEEN_MINGWS_LISTS, start, end)) < 0:
            return
        yield section.address + end - start


def _run_of_code(file: PeFile, slots: range) -> list[int]:
    run = []
    for slot in slots[:MOST_INITIALISERS]:
        if not points_to_code(file, slot):
            break
        run.append(slot)
    return run


def _listed_parts(file: PeFile) -> list[int]:
    address, size = file.directory(Directory.DEBUG)
    entries = file.read(address, min(size, 32 * _DEBUG_ENTRY.size))
    entries = entries[: len(entries) - len(entries) % _DEBUG_ENTRY.size]
    for kind, size, address in _DEBUG_ENTRY.iter_unpack(entries):
        if kind == _SECTION_PARTS:
            parts = _PART.findall(file.read(address, min(size, _LONGEST_DEBUG_DATA)))
            if len(parts) == 2:
                first, last = (int.from_bytes(part[:4], "little") for part in parts)
                slots = range(first, last, 8)[:MOST_INITIALISERS]
                return [slot for slot in slots if points_to_code(file, slot)]
    return []


def _own_section(file: PeFile) -> list[int]:
    """The parts are sorted by name, so the constructors follow the null pointer of `$XCA`."""
    for section in file.sections:
        if section.name == ".CRT":
            return _run_of_code(
                file, range(section.address + 8, section.address + section.memory_size, 8)
            )
    return []
