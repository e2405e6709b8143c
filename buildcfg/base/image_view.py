"""Whether this process sees a container image in place of this machine's files.

images/view.py makes the switch. The floors below it need to know of it only to read buildcfg's own
files, and where they would ask this machine by another way than Python's file functions.
"""

import contextlib
from collections.abc import Iterator

_machines: list[str | None] = [None]


def image_machine() -> str | None:
    """The processor that the image in view is for, as uname spells it."""
    return _machines[-1]


def in_image() -> bool:
    return _machines[-1] is not None


@contextlib.contextmanager
def viewing(machine: str | None) -> Iterator[None]:
    _machines.append(machine)
    try:
        yield
    finally:
        _machines.pop()


def on_this_machine() -> contextlib.AbstractContextManager[None]:
    """For paths that buildcfg chooses. Never give it one that an image could have supplied."""
    return viewing(None)
