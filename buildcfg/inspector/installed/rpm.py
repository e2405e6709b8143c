"""Which package lists a file, by rpm's SQLite database. Its older formats are not read.

The database keeps each package's header as a blob: a count, a size, that many index entries, and
then their data. A header lists its files as base names, folders, and a folder's number for each.
"""

import contextlib
import functools
import os
import sqlite3
import struct
from urllib.parse import quote

from buildcfg.base.image_view import in_image

_NAME, _VERSION, _RELEASE = 1000, 1001, 1002
_FOLDER_NUMBERS, _BASE_NAMES, _FOLDERS = 1116, 1117, 1118
_QUERY = "SELECT blob, idx FROM Basenames JOIN Packages USING (hnum) WHERE key = ? ORDER BY hnum"
# A damaged database only costs us the package's name.
_DAMAGE = (OSError, sqlite3.Error, struct.error, LookupError, TypeError, ValueError)
_LARGEST_IN_MEMORY = 1 << 30


class _RpmHeader:
    def __init__(self, blob: bytes) -> None:
        (count,) = struct.unpack_from(">I", blob)
        index, self._data = blob[8 : 8 + 16 * count], blob[8 + 16 * count :]
        self._starts = {tag: start for tag, _, start, _ in struct.iter_unpack(">4I", index)}
        self._counts = {tag: count for tag, _, _, count in struct.iter_unpack(">4I", index)}

    def text(self, tag: int, position: int = 0) -> str:
        return os.fsdecode(self._data[self._starts[tag] :].split(b"\0", position + 1)[position])

    def number(self, tag: int, position: int) -> int:
        return int(struct.unpack_from(">I", self._data, self._starts[tag] + 4 * position)[0])

    def paths(self) -> list[str]:
        if _BASE_NAMES not in self._starts:
            return []
        folders, names = self._texts(_FOLDERS), self._texts(_BASE_NAMES)
        return [folders[self.number(_FOLDER_NUMBERS, i)] + name for i, name in enumerate(names)]

    def _texts(self, tag: int) -> list[str]:
        count = self._counts[tag]
        return list(map(os.fsdecode, self._data[self._starts[tag] :].split(b"\0", count)[:count]))


def rpm_owner(database: str, paths: list[str]) -> tuple[str, str] | None:
    """The name and version of a package that lists any of `paths`, which share a base name."""
    with contextlib.suppress(*_DAMAGE):
        if header := _header_listing(database, paths):
            return header.text(_NAME), f"{header.text(_VERSION)}-{header.text(_RELEASE)}"
    return None


def rpm_files(database: str, path: str) -> list[str]:
    """All that the package lists which lists `path`."""
    with contextlib.suppress(*_DAMAGE):
        if header := _header_listing(database, [path]):
            return header.paths()
    return []


def all_rpm_files(database: str) -> list[str]:
    with contextlib.suppress(*_DAMAGE), _connected(database) as connection:
        headers = (_RpmHeader(blob) for (blob,) in connection.execute("SELECT blob FROM Packages"))
        return [path for header in headers for path in header.paths()]
    return []


def _connected(database: str) -> contextlib.AbstractContextManager[sqlite3.Connection]:
    if in_image():  # SQLite itself would open this machine's file of that name
        return contextlib.nullcontext(_in_memory(database, os.stat(database)))
    # Unless it is called immutable, SQLite locks the database and writes files beside it.
    address = f"file:{quote(os.fsencode(database))}?immutable=1"
    return contextlib.closing(sqlite3.connect(address, uri=True))


@functools.lru_cache(1)
def _in_memory(database: str, state: os.stat_result) -> sqlite3.Connection:
    with open(database, "rb") as file:
        data = bytearray(file.read(_LARGEST_IN_MEMORY))
    data[18:20] = b"\1\1"  # a database in memory cannot have a write-ahead log
    connection = sqlite3.connect(":memory:")
    connection.deserialize(data)
    return connection


def _header_listing(database: str, paths: list[str]) -> _RpmHeader | None:
    with _connected(database) as connection:
        rows = connection.execute(_QUERY, [os.path.basename(paths[0])]).fetchall()
    for blob, position in rows:
        header = _RpmHeader(blob)
        folder = header.text(_FOLDERS, header.number(_FOLDER_NUMBERS, position))
        if folder + header.text(_BASE_NAMES, position) in paths:
            return header
    return None
