"""A file's version and its manifest, from its resources: a tree by type, name and language."""

import re
import struct

from buildcfg.binaries.pe.image import Directory, PeImage

_VERSION, _MANIFEST = 16, 24
_IS_FOLDER = 1 << 31
_LARGEST_RESOURCE = 1 << 16
_FIXED_FILE_INFO = re.compile(rb"\xbd\x04\xef\xfe.{4}(.{8})", re.DOTALL)


def file_version(image: PeImage) -> tuple[int, ...]:
    """Four numbers, or none."""
    found = _FIXED_FILE_INFO.search(_first_of(image, _VERSION))
    if found is None:
        return ()
    minor, major, revision, build = struct.unpack("<4H", found[1])
    return major, minor, build, revision


def manifest(image: PeImage) -> bytes:
    return _first_of(image, _MANIFEST)


def _first_of(image: PeImage, kind: int) -> bytes:
    root, _ = image.directory(Directory.RESOURCES)
    place = dict(_entries(image, root)).get(kind) if root else None
    for _ in ("name", "language"):
        if place is None or not place & _IS_FOLDER:
            return b""
        place = next((below for _, below in _entries(image, root + place - _IS_FOLDER)), None)
    leaf = b"" if place is None else image.read(root + place, 8)
    if len(leaf) < 8:
        return b""
    address, size = struct.unpack("<II", leaf)
    return image.read(address, min(size, _LARGEST_RESOURCE))


def _entries(image: PeImage, folder: int) -> list[tuple[int, int]]:
    named, numbered = struct.unpack("<HH", image.read(folder + 12, 4).ljust(4, b"\0"))
    table = image.read(folder + 16, 8 * (named + numbered))
    return list(struct.iter_unpack("<II", table[: len(table) // 8 * 8]))
