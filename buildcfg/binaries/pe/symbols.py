"""The COFF symbol table, which MinGW leaves in a file until it is stripped. MSVC writes none."""

import struct

from buildcfg.base import host
from buildcfg.binaries.pe.image import PeImage

_SYMBOL = struct.Struct("<8sIhHBB")
_EXTERNAL, _STATIC = 2, 3
_MOST_SYMBOLS = 200_000
_LONGEST_NAME = 4096


def defined_symbols(image: PeImage) -> dict[str, int]:
    """Addresses by name. Empty if the table is absent, damaged or very large."""
    data = image.data
    (header,) = struct.unpack_from("<I", data, 60)
    start, count = struct.unpack_from("<II", data, header + 12)
    strings = start + count * _SYMBOL.size
    if not start or count > _MOST_SYMBOLS or strings > len(data):
        return {}
    found, skipped, room = {}, 0, 2 * len(data)
    for name, offset, section, _, kind, extra in _SYMBOL.iter_unpack(data[start:strings]):
        if skipped:  # further records of the symbol before
            skipped -= 1
            continue
        skipped = extra
        if kind not in (_EXTERNAL, _STATIC) or not 0 < section <= len(image.sections):
            continue
        if name.startswith(b"\0\0\0\0"):
            at = strings + int.from_bytes(name[4:], "little")
            name = data[at : max(data.find(b"\0", at, at + _LONGEST_NAME), at)]
        if (room := room - len(name)) < 0:
            return {}
        if name and not name.startswith(b"."):  # not a section's
            found[host.as_text(name.rstrip(b"\0"))] = image.sections[section - 1].address + offset
    return found
