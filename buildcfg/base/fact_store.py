"""The folder that keeps facts between runs, one file for each. Any trouble with it is only a miss.

Keys and values are plain data: None, numbers, text, bytes, and the built-in containers of those.
A key must have the same `ascii` in every run, so it holds no set.
"""

import contextlib
import functools
import marshal
import os
import sys
import zlib
from _blake2 import blake2b  # hashlib would load OpenSSL, which takes longer than most facts
from typing import Any

from buildcfg.base import _stamps, atomic, host
from buildcfg.base.errors import BuildcfgError
from buildcfg.base.user_cache import cache_folder, is_private, trim

FORMAT = 1
MOST_BYTES = 64 << 20
VARIABLE = "BUILDCFG_FACT_CACHE"
_LEAST_BYTES = 16 << 10
_LARGEST_ENTRY = 8 << 20
_SUFFIX = ".fact"


class FactStore:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._room = 0  # how much may be written before the next trim

    def find(self, key: object) -> Any:
        """Raises KeyError."""
        path, digest = self._place(key)
        with contextlib.suppress(OSError, ValueError, EOFError, TypeError, zlib.error):
            with open(os.open(path, host.READING), "rb") as file:
                # zlib's checksum catches a damaged or truncated file.
                data = zlib.decompress(file.read(_LARGEST_ENTRY))
            if data.startswith(digest):
                with contextlib.suppress(OSError):
                    os.utime(path)  # trimming goes by the last use
                return marshal.loads(data[len(digest) :])
        raise KeyError(path)

    def keep(self, key: object, value: Any) -> None:
        path, digest = self._place(key)
        data = zlib.compress(digest + marshal.dumps(value), 1)
        if len(data) > _LARGEST_ENTRY:
            return
        with contextlib.suppress(OSError):
            os.makedirs(self.folder, mode=0o700, exist_ok=True)
            atomic.write_bytes(path, data)
            self._room -= max(len(data), _LEAST_BYTES)
            if self._room < 0:
                self._room = MOST_BYTES // 16
                trim(self.folder, _SUFFIX, MOST_BYTES - self._room, _LEAST_BYTES)

    def open_log(self) -> int | None:
        """A nameless file to append to. None if nothing can be written here."""
        path = f"{self.folder}/{os.urandom(8).hex()}{_SUFFIX}.log"
        with contextlib.suppress(OSError):
            os.makedirs(self.folder, mode=0o700, exist_ok=True)
            log = os.open(path, os.O_CREAT | os.O_EXCL | os.O_RDWR | os.O_APPEND, 0o600)
            with contextlib.suppress(OSError):  # another run's trim may have done it
                os.remove(path)
            return log
        return None

    def _place(self, key: object) -> tuple[str, bytes]:
        digest = digest_of((FORMAT, _our_version(), key))
        return f"{self.folder}/{digest[:12].hex()}{_SUFFIX}", digest


def digest_of(key: object) -> bytes:
    """Only this is written down, since a key may hold a user's variables."""
    return blake2b(ascii(key).encode(), digest_size=32).digest()


def open_store() -> FactStore | None:
    """None if the cache is switched off, or has no folder that is ours alone."""
    named = os.environ.get(VARIABLE, "")
    if named == "off":
        return None
    if named and not os.path.isabs(named):
        raise BuildcfgError(f"{VARIABLE}={named}: expected off, or the absolute path of a folder")
    return _store_in(named or cache_folder("facts"))


@functools.cache
def _store_in(folder: str) -> FactStore | None:
    return FactStore(folder) if os.path.isabs(folder) and is_private(folder) else None


@functools.cache
def _our_version() -> tuple[str, int]:
    """The state of our own files, since many commits share one version number.

    In an editable install, the extensions lie in another tree than the sources.
    """
    trees = {os.path.dirname(os.path.dirname(file)) for file in (__file__, _stamps.__file__)}
    return sys.version, _stamps.stamp(sorted(trees), [])[0]
