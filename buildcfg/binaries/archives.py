"""Static archives in the GNU `ar` format. Nothing here knows what the members are.

After an 8-byte magic, each member has a 60-byte header with its name and size. Two special members
may come first: the index of symbols, named / or /SYM64/, and the list of long names, named //.
A thin archive stores those two, and only the paths of the other members.
"""

import mmap
import os
import struct
from collections.abc import Callable, Iterator

from buildcfg.base import host

_Bytes = mmap.mmap | bytes

_MAGIC, _THIN_MAGIC = b"!<arch>\n", b"!<thin>\n"
_MEMBER_HEADER = struct.Struct("16s32x10s2x")
_INDEX_WORD_SIZES = {b"/": 4, b"/SYM64/": 8}
_LONG_NAMES = b"//"


def is_archive(data: _Bytes) -> bool:
    return data[: len(_MAGIC)] in (_MAGIC, _THIN_MAGIC)


def symbol_index(data: _Bytes) -> list[str]:
    """Every global name that the members define. Raises ValueError for a damaged archive."""
    if len(data) < len(_MAGIC) + _MEMBER_HEADER.size:
        return []
    name, start, size = _member_at(data, len(_MAGIC))
    if name not in _INDEX_WORD_SIZES:
        return []
    # The index holds a count, that many offsets, and then the names.
    index, word = data[start : start + size], _INDEX_WORD_SIZES[name]
    count = int.from_bytes(index[:word], "big")
    return [name for name in host.as_text(index[word * (count + 1) :]).split("\0") if name]


def members(path: str, data: _Bytes, read_file: Callable[[str], _Bytes]) -> Iterator[_Bytes]:
    """The contents of each member. Raises ValueError for a damaged archive."""
    is_thin = data[: len(_MAGIC)] == _THIN_MAGIC
    at, long_names = len(_MAGIC), b""
    while at + _MEMBER_HEADER.size <= len(data):
        name, start, size = _member_at(data, at)
        at = start + size + size % 2
        if name == _LONG_NAMES:
            long_names = data[start : start + size]
        elif name in _INDEX_WORD_SIZES:
            continue
        elif is_thin:
            at = start
            member = long_names[int(name[1:].rstrip(b" /")) :].partition(b"/\n")[0]
            yield read_file(os.path.join(os.path.dirname(path), host.as_text(member)))
        else:
            yield data[start : start + size]


def _member_at(data: _Bytes, at: int) -> tuple[bytes, int, int]:
    """The name in the header at that offset, and the offset and size of what follows it."""
    name, digits = map(bytes.rstrip, _MEMBER_HEADER.unpack_from(data, at))
    if not digits.isdigit():
        raise ValueError(f"the archive is damaged at byte {at}")
    return name, at + _MEMBER_HEADER.size, int(digits)
