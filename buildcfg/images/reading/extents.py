"""A run of bytes in an open file: a blob in a tarball, or a file in a layer."""

import io
import os
from typing import Any, NamedTuple


class Extent(NamedTuple):
    descriptor: int
    start: int
    size: int

    def read(self, offset: int, most: int) -> bytes:
        """With no shared position, so that threads and forked workers may read at once."""
        return os.pread(self.descriptor, max(0, min(most, self.size - offset)), self.start + offset)

    def copy_to(self, descriptor: int) -> None:
        done = 0
        while done < self.size:
            sent = os.sendfile(descriptor, self.descriptor, self.start + done, self.size - done)
            if not sent:
                raise OSError("the image changed while it was being read")
            done += sent


class ExtentReader(io.RawIOBase):
    def __init__(self, extent: Extent) -> None:
        self._extent = extent
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._extent.size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        data = self._extent.read(self._position, self._extent.size if size < 0 else size)
        self._position += len(data)
        return data

    def readall(self) -> bytes:
        return self.read()

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
