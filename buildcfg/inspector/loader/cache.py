"""/etc/ld.so.cache, where ldconfig lists libraries by soname. The loader never reads ld.so.conf."""

import os
import struct
from typing import NamedTuple

from buildcfg.binaries.elf.constants import EM_AARCH64, EM_X86_64

_MAGIC = b"glibc-ld.so.cache1.1"
_HEADER = struct.Struct("<20xI24x")
_ENTRY = struct.Struct("<iII4xQ")
_OLD_MAGIC = b"ld.so-1.7.0"
_OLD_HEADER = struct.Struct("<12xI")
_OLD_ENTRY = struct.Struct("<iII")
_FLAGS = {EM_X86_64: 0x0303, EM_AARCH64: 0x0A03}
_IN_HWCAPS_FOLDER = 1 << 62
_LONGEST_PATH = 4096


class CacheEntry(NamedTuple):
    path: str
    special: bool  # only for processors with certain features


def read_cache(data: bytes, machine: int) -> dict[str, list[CacheEntry]]:
    """A soname's entries in the file's order. The loader ignores a damaged cache, and so do we."""
    # Before glibc 2.32 a table in an older format came first.
    start = data.find(_MAGIC)
    if start < 0:
        return _read_old_table(data, machine)
    if len(data) < start + _HEADER.size:
        return {}
    data = data[start:]
    end = _HEADER.size + _HEADER.unpack_from(data)[0] * _ENTRY.size
    if end > len(data):
        return {}
    entries: dict[str, list[CacheEntry]] = {}
    for flags, name, path, features in _ENTRY.iter_unpack(data[_HEADER.size : end]):
        # Seen with glibc 2.36: behind the older table, the loader uses no glibc-hwcaps entry.
        if flags == _FLAGS[machine] and not (start and features & _IN_HWCAPS_FOLDER):
            entry = CacheEntry(_string(data, path), bool(features))
            entries.setdefault(_string(data, name), []).append(entry)
    return entries


def _read_old_table(data: bytes, machine: int) -> dict[str, list[CacheEntry]]:
    """What `ldconfig -c old` writes. Its strings are counted from the table's end."""
    if not data.startswith(_OLD_MAGIC) or len(data) < _OLD_HEADER.size:
        return {}
    end = _OLD_HEADER.size + _OLD_HEADER.unpack_from(data)[0] * _OLD_ENTRY.size
    table = data[_OLD_HEADER.size : end] if end <= len(data) else b""
    entries: dict[str, list[CacheEntry]] = {}
    for flags, name, path in _OLD_ENTRY.iter_unpack(table):
        if flags == _FLAGS[machine]:
            entry = CacheEntry(_string(data, end + path), special=False)
            entries.setdefault(_string(data, end + name), []).append(entry)
    return entries


def _string(data: bytes, offset: int) -> str:
    return os.fsdecode(data[offset : max(data.find(b"\0", offset, offset + _LONGEST_PATH), 0)])
