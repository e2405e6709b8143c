"""What is costly to learn from files alone, kept for later runs under the files' identities.

Installers and `cp -p` set a file's date, but the kernel sets its ctime on every change. So a file
that was replaced or edited has another identity, even with the same size and date.
"""

import os
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from buildcfg.base.host import change_time
from buildcfg.base.image_view import in_image
from buildcfg.base.user_cache import is_settled

Fact = TypeVar("Fact")
FileIdentity = tuple[int, int, int, int, int]  # device, inode, size, mtime and ctime

_WORTH_KEEPING_SECONDS = 0.002  # several times what writing it costs


def identity_at(path: str) -> FileIdentity | None:
    """None if the file has only just changed, or has gone. Ask before reading the file."""
    if in_image():
        return None  # its inode is one that we made up
    try:
        status = os.stat(path)
    except OSError:
        return None
    changed = change_time(path, status)
    if not is_settled(changed, time.time_ns()):
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, changed


def file_fact(
    files: Sequence[FileIdentity | None],
    question: object,
    learn: Callable[[], Fact],
    least_seconds: float = _WORTH_KEEPING_SECONDS,
) -> Fact:
    """What `learn` returns, or returned in an earlier run. See fact_store.py for the types."""
    from buildcfg.base.fact_store import open_store  # a quick inspection asks for no fact

    store = open_store() if all(files) else None
    if store is None:
        return learn()
    key = (tuple(files), question)
    fact: Fact
    try:
        fact = store.find(key)
    except KeyError:
        started = time.thread_time()
        fact = learn()
        if time.thread_time() - started >= least_seconds:
            store.keep(key, fact)
    return fact
