"""The cache's folder: one compressed file for each command. Any trouble with it is only a miss."""

import contextlib
import hashlib
import json
import os
import stat
import zlib
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from buildcfg.base import atomic
from buildcfg.base.commands import CommandResult
from buildcfg.base.errors import BuildcfgError
from buildcfg.base.user_cache import cache_folder, is_private, is_settled, trim

SCHEMA = 1
MOST_BYTES = 64 << 20
_VARIABLE = "BUILDCFG_PROBE_CACHE"
_LARGEST_OUTPUT = 8 << 20  # a program with a static MKL in it would push everything else out
_SUFFIX = ".probe"
_BLOCK = 4096
_ABSENT = "absent"


class CachedProbe(NamedTuple):
    result: CommandResult
    outputs: Mapping[str, bytes]  # by their names in the scratch folder


class ProbeStore:
    def __init__(self, folder: Path, *, recheck: bool) -> None:
        self._folder = folder
        self._recheck = recheck
        self._stamp = cache(_stamp)  # most commands read the same headers
        self._has_grown = False

    def find(self, key: object) -> CachedProbe | None:
        """The entry, if each file that it depends on is still as it was."""
        path = self._path(key)
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, zlib.error):
            if self._recheck:  # even if the new result cannot be kept, the old one must go
                path.unlink()
            entry = None if self._recheck else self._read(path)
            if entry:
                with contextlib.suppress(OSError):
                    os.utime(path)  # trimming goes by the last use
            return entry
        return None

    def keep(self, key: object, entry: CachedProbe, inputs: Iterable[str], started: int) -> None:
        """`started` is when the command began, in nanoseconds."""
        stamps = {name: _stamp(name, unchanged_since=started) for name in inputs}
        if None in stamps.values() or sum(map(len, entry.outputs.values())) > _LARGEST_OUTPUT:
            return
        path, result = self._path(key), entry.result
        record = {
            "schema": SCHEMA,
            "name": path.name,
            "inputs": stamps,
            "result": [result.status, result.stdout, result.stderr],
            "outputs": {name: len(data) for name, data in entry.outputs.items()},
        }
        data = b"".join([json.dumps(record).encode(), b"\n", *entry.outputs.values()])
        with contextlib.suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._has_grown = True
            atomic.write_bytes(str(path), zlib.compress(data, 1))

    def trim(self) -> None:
        if self._has_grown:
            trim(str(self._folder), _SUFFIX, MOST_BYTES, _BLOCK)

    def _path(self, key: object) -> Path:
        digest = hashlib.sha256(ascii((SCHEMA, _our_version(), key)).encode()).hexdigest()
        return self._folder / f"{digest[:40]}{_SUFFIX}"

    def _read(self, path: Path) -> CachedProbe | None:
        # zlib's checksum catches a damaged or truncated file.
        line, _, data = zlib.decompress(path.read_bytes()).partition(b"\n")
        record = json.loads(line)
        if record["schema"] != SCHEMA or record["name"] != path.name:
            return None
        if any(self._stamp(name) != stamp for name, stamp in record["inputs"].items()):
            return None
        outputs = {}
        for name, size in record["outputs"].items():
            outputs[name], data = data[:size], data[size:]
        return CachedProbe(CommandResult(*record["result"]), outputs)


def open_store(environment: Mapping[str, str], *, recheck: bool) -> ProbeStore | None:
    """None if the cache is switched off, or has no folder that is ours alone."""
    named = environment.get(_VARIABLE, "")
    if named == "off":
        return None
    if named and not os.path.isabs(named):
        raise BuildcfgError(f"{_VARIABLE}={named}: expected off, or the absolute path of a folder")
    folder = Path(named or cache_folder("probes"))
    usable = folder.is_absolute() and is_private(str(folder))
    return ProbeStore(folder, recheck=recheck) if usable else None


def _stamp(path: str, unchanged_since: int | None = None) -> str | None:
    """What identifies a file, or a folder's list of names. None if it changed after that time.

    Installers set a file's date, but the kernel sets its ctime, on every change.
    """
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return _ABSENT
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        return "special"
    if unchanged_since is not None and not is_settled(status.st_ctime_ns, unchanged_since):
        return None
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


@cache
def _our_version() -> str:
    """A digest of the probes' code, since many commits share one version number."""
    digest = hashlib.sha256()
    here = Path(__file__).parent
    for path in sorted([*here.glob("*.py"), *here.parent.glob("*.py")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()
