"""Whether this process sees a container image in place of this machine's files.

images/view.py makes the switch. The floors below it need to know of it only to read buildcfg's own
files, and where they would ask this machine by another way than Python's file functions.
"""

import contextlib
from _thread import get_ident  # threading would slow every start
from collections.abc import Iterator

_machines: list[str] = []
_threads_outside: list[int] = []  # so that one thread's import lets no other out of the image


def image_machine() -> str | None:
    """The processor that the image in view is for, as uname spells it."""
    return _machines[-1] if in_image() else None


def in_image() -> bool:
    return bool(_machines) and get_ident() not in _threads_outside


@contextlib.contextmanager
def viewing(machine: str) -> Iterator[None]:
    _machines.append(machine)
    try:
        yield
    finally:
        _machines.pop()


@contextlib.contextmanager
def on_this_machine() -> Iterator[None]:
    """For paths that buildcfg chooses. Never give it one that an image could have supplied."""
    _threads_outside.append(get_ident())
    try:
        yield
    finally:
        _threads_outside.remove(get_ident())
