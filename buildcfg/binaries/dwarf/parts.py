"""Gathering the files that one program's DWARF is spread over.

dwz moves what several files share into a supplement. -gsplit-dwarf leaves a skeleton of each unit
in the program and the rest in a .dwo file, and dwp packs those into one.
"""

import os
import struct
from collections.abc import Iterator, Sequence

from buildcfg.base import host
from buildcfg.binaries.dwarf import _reader
from buildcfg.binaries.dwarf.sections import NAMES, DebugSections, read_debug_sections
from buildcfg.binaries.elf.debug_files import BUILD_ID_START, by_build_id

_SUPPLEMENT, _MAIN, _SPLIT = range(3)
_INDEX = struct.Struct("<H2xIII")
# What each column of a package's index is, by the index's version.
_COLUMNS = {
    2: {1: "info", 2: "types", 3: "abbrev", 4: "line", 6: "str_offsets"},
    5: {1: "info", 3: "abbrev", 4: "line", 6: "str_offsets", 8: "rnglists"},
}


class MissingPart(Exception):
    """Its argument is the file without which nothing can be read."""


def add_parts(
    reader: "_reader.Reader", path: str, program: str, folders: Sequence[str]
) -> list[str]:
    """`path` has the DWARF of `program`. Returns the .dwo files that are nowhere to be found."""
    sections = read_debug_sections(path)
    if supplement := _supplement(sections, path, folders):
        _add(reader, supplement, _SUPPLEMENT)
    _add(reader, sections, _MAIN)
    skeletons = _reader.skeletons(reader)
    if not skeletons:
        return []

    program = os.path.realpath(program)
    homes = [os.path.dirname(program), os.path.dirname(path), *folders]
    package = _first_file(f"{home}/{os.path.basename(program)}.dwp" for home in homes)
    packed = read_debug_sections(package) if package else {}
    units = dict(_packed_units(packed, "cu_index"))
    for _, unit in _packed_units(packed, "tu_index"):
        _add(reader, unit, _SPLIT, skeletons[0][0])
    absent = []
    for skeleton, split_id, folder, name in skeletons:
        # Beside the program first: a later build may have overwritten the one where it was made.
        places = [f"{home}/{os.path.basename(name)}" for home in homes]
        if split_id in units:
            _add(reader, units[split_id], _SPLIT, skeleton)
        elif found := _first_file(iter([*places, os.path.join(folder, name)])):
            _add(reader, read_debug_sections(found), _SPLIT, skeleton)
        else:
            absent.append(name)
    return absent


def _add(reader: "_reader.Reader", sections: DebugSections, role: int, skeleton: int = 0) -> None:
    _reader.add_file(reader, [sections.get(name, b"") for name in NAMES], role, skeleton)


def _first_file(paths: Iterator[str]) -> str | None:
    return next(filter(os.path.isfile, paths), None)


def _supplement(sections: DebugSections, path: str, folders: Sequence[str]) -> DebugSections | None:
    if ".gnu_debugaltlink" in sections:
        stated, _, wanted = bytes(sections[".gnu_debugaltlink"]).partition(b"\0")
    elif "sup" in sections:
        stated, wanted = _standard_link(sections)
    else:
        return None
    name = host.as_text(stated)
    places = [os.path.join(os.path.dirname(os.path.realpath(path)), name)]
    for folder in folders:
        places += [by_build_id(folder, wanted), f"{folder}/{name.rpartition('/debug/')[2]}"]
    for place in filter(os.path.isfile, places):
        found = read_debug_sections(place)
        build_id = bytes(found.get(".note.gnu.build-id", b"")[BUILD_ID_START:])
        if wanted == (_standard_link(found)[1] if "sup" in found else build_id):
            return found
    raise MissingPart(name)


def _standard_link(sections: DebugSections) -> tuple[bytes, bytes]:
    """After a version and a flag come the file's name, a checksum's length, and the checksum."""
    name, _, rest = bytes(sections["sup"][3:]).partition(b"\0")
    return name, rest[1:]


def _packed_units(package: DebugSections, index: str) -> Iterator[tuple[int, DebugSections]]:
    """Each unit's id, and its share of each section."""
    if not (table := package.get(index)):
        return
    try:
        version, width, count, slots = _INDEX.unpack_from(table)
        layout = f"<{slots}Q{slots}I{width * (2 * count + 1)}I"
        numbers = struct.unpack_from(layout, table, _INDEX.size)
        cells = numbers[2 * slots :]
        for unit_id, row in zip(numbers[:slots], numbers[slots : 2 * slots], strict=True):
            unit = {"str": package["str"]}
            for column in range(width if row else 0):
                if name := _COLUMNS[version].get(cells[column]):
                    start, size = (cells[width * at + column] for at in (row, count + row))
                    unit[name] = package[name][start : start + size]
            if row:
                yield unit_id, unit
    except (struct.error, LookupError):
        raise ValueError("the index of its .dwp file is damaged") from None
