"""The entries of a tar archive, each with the place of its contents. Nothing is extracted.

Python's tarfile takes longer to read a header than tar takes to write the file.
"""

import stat
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

from buildcfg.base.host import as_text
from buildcfg.images.reading.extents import Extent
from buildcfg.images.reading.limits import LARGEST_HEADER, LONGEST_NAME, BadImage

HARD_LINK = 0  # in place of one of stat's types

_BLOCK = 512
_HEADER = struct.Struct("100s8s8s8s12s12s8sc100s6s82x155s")
_END = bytes(_BLOCK)
_TYPES = {
    **dict.fromkeys((b"0", b"\0", b"7", b"S"), stat.S_IFREG),
    b"1": HARD_LINK,
    b"2": stat.S_IFLNK,
    b"3": stat.S_IFCHR,
    b"4": stat.S_IFBLK,
    b"5": stat.S_IFDIR,
    b"6": stat.S_IFIFO,
}
_LONG_TEXTS = {b"L": b"path", b"K": b"linkpath"}  # GNU's, with the names that PAX has for them
_ABOUT_OTHERS = (*_LONG_TEXTS, b"x", b"g", b"V")
_MORE_HOLES_IN_HEADER, _MORE_HOLES_IN_BLOCK = 482, 504


@dataclass(slots=True, eq=False)
class TarEntry:
    name: str
    kind: int  # such as stat.S_IFREG
    mode: int
    owner: int
    group: int
    time: int
    target: str  # of a link
    contents: Extent
    is_sparse: bool = False  # `contents` then lacks the holes, and is of no use


def entries_of(archive: Extent) -> Iterator[TarEntry]:
    """Like Go's reader, which Docker uses, it needs no end mark and no padding of the last file."""
    position = 0
    records: dict[bytes, bytes] = {}
    while position < archive.size:
        header = archive.read(position, _BLOCK)
        if header == _END:
            return
        if len(header) < _BLOCK:
            raise BadImage("it is truncated" if position else "it is not a tar archive")
        try:
            entry, kind, start = _entry(archive, position, header, records)
            if start + entry.contents.size > archive.size:
                raise BadImage(f"it is truncated, in {entry.name}")
            if kind in _ABOUT_OTHERS:
                records |= _records(kind, entry.contents)
            else:
                records = {}
                yield entry
        except (ValueError, KeyError, IndexError):
            damage = f"it is damaged: no tar header is at byte {position:,}"
            raise BadImage(damage if position else "it is not a tar archive") from None
        position = start + -(-entry.contents.size // _BLOCK) * _BLOCK


def _entry(
    archive: Extent, position: int, header: bytes, records: dict[bytes, bytes]
) -> tuple[TarEntry, bytes, int]:
    """With its type as tar spells it, and where in the archive its contents start."""
    name, mode, owner, group, size, time, total, kind, target, magic, folder = _HEADER.unpack_from(
        header
    )
    if _number(total) != _checksum(header):
        raise ValueError
    name, target, length = name.partition(b"\0")[0], target.partition(b"\0")[0], _number(size)
    if magic == b"ustar\0" and folder[0]:
        name = folder.partition(b"\0")[0] + b"/" + name
    owner, group, is_sparse = _number(owner), _number(group), kind == b"S"
    if records and kind not in _ABOUT_OTHERS:
        name = records.get(b"GNU.sparse.name") or records.get(b"path") or name
        target = records.get(b"linkpath") or target
        length = int(records.get(b"size") or length)
        owner, group = int(records.get(b"uid") or owner), int(records.get(b"gid") or group)
        is_sparse = is_sparse or b"GNU.sparse.major" in records or b"GNU.sparse.size" in records
        if max(len(name), len(target)) > LONGEST_NAME:
            raise BadImage(f"a name in it is longer than the limit of {LONGEST_NAME:,} bytes")
    start = position + _BLOCK
    has_more_holes = kind == b"S" and header[_MORE_HOLES_IN_HEADER]
    while has_more_holes:
        has_more_holes = archive.read(start, _BLOCK)[_MORE_HOLES_IN_BLOCK]
        start += _BLOCK
    if length < 0:
        raise ValueError
    file_type = stat.S_IFREG if kind in _ABOUT_OTHERS else _TYPES[kind]
    if kind == b"\0" and name.endswith(b"/"):
        file_type = stat.S_IFDIR
    contents = Extent(
        archive.descriptor, archive.start + start, length * (file_type == stat.S_IFREG)
    )
    entry = TarEntry(
        as_text(name),
        file_type,
        _number(mode) & 0o7777,
        owner,
        group,
        _number(time),
        as_text(target) if target else "",
        contents,
        is_sparse,
    )
    return entry, kind, start


def _number(field: bytes) -> int:
    if field[0] < 0x80:
        return int(field.strip(b" \0") or b"0", 8)
    return int.from_bytes(field[1:], signed=field[0] == 0xFF)  # too large for octal, or negative


def _checksum(header: bytes) -> int:
    """The sum of its bytes, with spaces in place of the sum. Adler-32 adds short runs exactly."""
    runs = zlib.adler32(header[:148], 0), zlib.adler32(header[156:334], 0)
    last = zlib.adler32(header[334:], 0)
    return (runs[0] & 0xFFFF) + (runs[1] & 0xFFFF) + (last & 0xFFFF) + 8 * ord(" ")


def _records(kind: bytes, contents: Extent) -> dict[bytes, bytes]:
    """What an entry says about the next one."""
    if contents.size > LARGEST_HEADER:
        raise BadImage(f"a header in it is larger than the limit of {LARGEST_HEADER >> 20} MiB")
    data = contents.read(0, contents.size)
    if kind in _LONG_TEXTS:
        return {_LONG_TEXTS[kind]: data.partition(b"\0")[0]}
    records, start = {}, 0
    while kind == b"x" and start < len(data):  # each is "LENGTH KEY=VALUE\n"
        space = data.index(b" ", start)
        end = start + int(data[start:space])
        if not space < end <= len(data):
            raise ValueError
        key, _, value = data[space + 1 : end - 1].partition(b"=")
        if key in (b"path", b"linkpath", b"size", b"uid", b"gid") or key.startswith(b"GNU.sparse."):
            records[key] = value
        start = end
    return records
