"""Where buildcfg keeps what it can make again."""

import contextlib
import os

from buildcfg.base.host import ON_WINDOWS

_SECOND = 10**9


def cache_folder(name: str) -> str:
    """XDG's specification says to ignore a path that is relative."""
    top = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(top):
        top = (ON_WINDOWS and os.environ.get("LOCALAPPDATA")) or os.path.expanduser("~/.cache")
    return os.path.join(top, "buildcfg", name)


def is_private(folder: str) -> bool:
    """We trust what is in it, so nobody else may write there. It need not exist yet."""
    if ON_WINDOWS:  # the user's profile is private, and we read no access lists
        return True
    path, user = os.path.normpath(folder), os.geteuid()
    with contextlib.suppress(OSError):
        status = os.stat(path)
        return status.st_uid == user and not status.st_mode & 0o022
    while path != (path := os.path.dirname(path)):
        with contextlib.suppress(OSError):
            # Under sudo, leave no folder of root's in the user's home.
            return os.stat(path).st_uid == 0 or user != 0
    return False


def is_settled(changed: int, since: int) -> bool:
    """Whether any change after the time `since` must alter the ctime `changed`, in nanoseconds.

    A second change within one tick of the file system's clock would leave the same ctime.
    """
    tick = _SECOND // 50 if changed % _SECOND else 2 * _SECOND
    return changed + tick <= since


def trim(folder: str, suffix: str, most_bytes: int, least_bytes: int) -> None:
    """Remove the entries that were used longest ago, and drafts of killed runs among them.

    Each counts as at least `least_bytes`, which bounds their number.
    """
    files = []
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in (each for each in entries if suffix in each.name):
            with contextlib.suppress(OSError):  # another run may be trimming too
                status = entry.stat(follow_symlinks=False)
                files.append((status.st_mtime_ns, max(status.st_size, least_bytes), entry.path))
    for _, size, path in sorted(files, reverse=True):
        most_bytes -= size
        if most_bytes < 0:
            with contextlib.suppress(OSError):
                os.remove(path)
