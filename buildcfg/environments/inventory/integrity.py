"""Whether a distribution's files are as its installer left them.

Every size is compared. Hashing a large environment would take longer than importing it, so a file
is hashed only if it was touched after the installer wrote its record, or if two records disagree.
"""

import os
import stat
import sys
from enum import StrEnum
from typing import NamedTuple

from buildcfg.base._stamps import untouched_sizes
from buildcfg.base.host import change_time, is_root
from buildcfg.base.image_view import in_image
from buildcfg.base.paths import below, under
from buildcfg.base.tracing import note_paths
from buildcfg.environments.inventory.digests import has_digest, in_base64
from buildcfg.environments.inventory.distributions import CondaPackage, Distribution, RecordedFile
from buildcfg.environments.inventory.environment import Environment

_CHEAP_TO_HASH = 4 << 20  # bytes
_COPYING_NS = 30 * 10**9  # how long after most of its files a copy may still be writing the last


class ChangeKind(StrEnum):
    MISSING = "missing"
    DANGLING = "dangling"  # a link to nothing
    UNREADABLE = "unreadable"
    DIFFERS = "differs"


class Change(NamedTuple):
    path: str
    kind: ChangeKind
    recorded_size: int | None
    size: int | None  # None: there is no file to measure


class _Touched(NamedTuple):
    time: int  # ns
    path: str
    size: int


def changes(environment: Environment, owner: Distribution | CondaPackage) -> list[Change]:
    """Sorted by path."""
    found, touched = [], []
    disputed = {
        path
        for path, owners in environment.listed_twice.items()
        if owner in owners and _disagree(owners, path)
    }
    written, changed = _times_of_record(owner)
    user = not is_root()
    note_paths(owner.files)
    # Native code would ask this machine.
    paths = list(owner.files)
    sizes = [-1] * len(paths) if in_image() else untouched_sizes(paths, written, changed)
    for (path, recorded), size in zip(owner.files.items(), sizes, strict=True):
        if size >= 0 and recorded.size in (size, None) and path not in disputed:
            continue
        try:
            status = os.stat(path)
        except OSError as problem:
            if not _is_misrecorded(owner, path):
                found.append(Change(path, _kind_of(problem, path), recorded.size, None))
            continue
        size = status.st_size
        if not stat.S_ISREG(status.st_mode):
            if recorded.size or not stat.S_ISDIR(status.st_mode):
                found.append(Change(path, ChangeKind.UNREADABLE, recorded.size, None))
        elif user and status.st_mode & 0o444 != 0o444 and not os.access(path, os.R_OK):
            found.append(Change(path, ChangeKind.UNREADABLE, recorded.size, size))
        elif size != recorded.size and recorded.size is not None:
            if not _is_misrecorded(owner, path):
                found.append(Change(path, ChangeKind.DIFFERS, recorded.size, size))
        elif path in disputed:
            found += _by_digest(path, recorded, size)
        elif status.st_mtime_ns > written:
            touched.append(_Touched(status.st_mtime_ns, path, size))
        # uv and conda link one file into many environments, and each link sets its ctime.
        elif (time := change_time(path, status)) > changed and status.st_nlink == 1:
            touched.append(_Touched(time, path, size))
    for each in _worth_hashing(touched, len(owner.files)):
        if not _is_misrecorded(owner, each.path):
            found += _by_digest(each.path, owner.files[each.path], each.size)
    return sorted(found)


def differs(owner: Distribution | CondaPackage, path: str) -> bool:
    """Whether the file is there with other contents than were recorded, whatever its times say."""
    recorded = owner.files.get(path)
    try:
        if recorded is None or not os.path.isfile(path):
            return False
        if recorded.size not in (None, os.path.getsize(path)):
            return True
        return recorded.digest is not None and has_digest(path, recorded.digest) is False
    except OSError:
        return False


def _disagree(owners: tuple[Distribution, ...], path: str) -> bool:
    records = [each.files[path] for each in owners]
    sizes = {record.size for record in records if record.size is not None}
    digests = {in_base64(record.digest) for record in records if record.digest}
    return len(sizes) > 1 or len(digests) > 1


def _times_of_record(owner: Distribution | CondaPackage) -> tuple[int, int]:
    conda = owner.conda if isinstance(owner, Distribution) else owner
    record = conda.record if conda else f"{getattr(owner, 'metadata', '')}/RECORD"
    try:
        status = os.stat(record)
    except OSError:
        return sys.maxsize, sys.maxsize
    return status.st_mtime_ns, change_time(record, status)


def _worth_hashing(touched: list[_Touched], count: int) -> list[_Touched]:
    """Copying an environment, or changing its owner, touches the files wholesale."""
    if len(touched) * 4 < count or sum(each.size for each in touched) < _CHEAP_TO_HASH:
        return touched
    usual = sorted(touched)[len(touched) // 2].time
    return [each for each in touched if each.time > usual + _COPYING_NS]


def _by_digest(path: str, recorded: RecordedFile, size: int) -> list[Change]:
    try:
        if recorded.digest and has_digest(path, recorded.digest) is False:
            return [Change(path, ChangeKind.DIFFERS, recorded.size, size)]
    except OSError:
        return [Change(path, ChangeKind.UNREADABLE, recorded.size, size)]
    return []


def _kind_of(problem: OSError, path: str) -> ChangeKind:
    if isinstance(problem, PermissionError):
        return ChangeKind.UNREADABLE
    while not os.path.lexists(path):
        path = os.path.dirname(path)
    return ChangeKind.MISSING if os.path.exists(path) else ChangeKind.DANGLING


def _is_misrecorded(owner: Distribution | CondaPackage, path: str) -> bool:
    """`pip install --target` moves scripts and data into the target, without telling RECORD."""
    if isinstance(owner, CondaPackage) or owner.conda or path.startswith(under(owner.site)):
        return False
    top = os.path.dirname(os.path.dirname(owner.site))
    is_script = below(top, path).startswith(("bin/", "Scripts/"))
    return is_script or os.path.lexists(owner.site + path.removeprefix(top))
