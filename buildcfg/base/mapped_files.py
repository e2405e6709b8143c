"""Windows does not delete a file while it is mapped, so scratch folders need care there."""

import atexit
import contextlib
import gc
import mmap
import shutil
import tempfile
import weakref
from collections.abc import Iterator

from buildcfg.base.host import ON_WINDOWS

_mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


def map_on_windows(descriptor: int) -> mmap.mmap:
    _mappings.add(mapping := mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ))
    return mapping


@contextlib.contextmanager
def scratch_folder() -> Iterator[str]:
    """Its files stay readable through their mappings after it is left."""
    with tempfile.TemporaryDirectory(prefix="buildcfg-", ignore_cleanup_errors=ON_WINDOWS) as path:
        if ON_WINDOWS:
            atexit.register(_remove, path)
        yield path


def _remove(folder: str) -> None:
    gc.collect()  # the interpreter of start-up code holds views of them
    for mapping in list(_mappings):
        with contextlib.suppress(BufferError):
            mapping.close()
    shutil.rmtree(folder, ignore_errors=True)
