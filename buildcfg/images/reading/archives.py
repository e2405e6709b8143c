"""The tarball or folder that holds an image's blobs."""

import contextlib
import os
import stat
import sys
from typing import Protocol

from buildcfg.base import host
from buildcfg.images.reading.expanding import Expander
from buildcfg.images.reading.extents import Extent
from buildcfg.images.reading.limits import BadImage
from buildcfg.images.reading.tar import entries_of
from buildcfg.images.reading.tree import FileTree


class BlobStore(Protocol):
    def blob(self, name: str) -> Extent | None:
        """None if it has no such file."""


class _Tarball:
    def __init__(self, archive: Extent) -> None:
        self._tree = FileTree()  # `docker save` writes a repeated layer as a link
        self._tree.apply(entries_of(archive), 1)

    def blob(self, name: str) -> Extent | None:
        try:
            inode = self._tree.find(name)[1]
        except OSError:
            return None
        return inode.entry.contents if inode.kind == stat.S_IFREG else None


class _LayoutFolder:
    def __init__(self, folder: str, files: contextlib.ExitStack) -> None:
        self._top = os.path.join(os.path.realpath(folder), "")
        self._files = files
        self._opened: dict[str, Extent] = {}

    def blob(self, name: str) -> Extent | None:
        path = os.path.realpath(self._top + name) if name.isprintable() else self._top
        if not path.startswith(self._top):
            raise BadImage(f"{name} leads out of its folder")
        if path not in self._opened and os.path.isfile(path):
            self._opened[path] = _whole_file(path, self._files)
        return self._opened.get(path)


def open_archive(path: str, expander: Expander, files: contextlib.ExitStack) -> BlobStore | Extent:
    """A folder, or the bytes of a tarball for `read_tarball`. "-" is the standard input."""
    if path == "-":
        return expander.spool(sys.stdin.buffer)
    mode = os.stat(path).st_mode
    if stat.S_ISDIR(mode):
        return _LayoutFolder(path, files)
    if stat.S_ISFIFO(mode):
        with open(path, "rb") as pipe:
            return expander.spool(pipe)
    if not stat.S_ISREG(mode):
        raise BadImage("it is neither a tarball nor a folder")
    return _whole_file(path, files)


def read_tarball(tarball: Extent, expander: Expander) -> BlobStore:
    expander.allow_for(tarball.size)
    return _Tarball(expander.expand(tarball, None, None))


def _whole_file(path: str, files: contextlib.ExitStack) -> Extent:
    descriptor = os.open(path, host.READING)
    files.callback(os.close, descriptor)
    return Extent(descriptor, 0, os.fstat(descriptor).st_size)
