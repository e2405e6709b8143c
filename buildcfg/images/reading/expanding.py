"""Decompressing blobs into nameless temporary files, and checking their digests on the way."""

import contextlib
import hashlib
import os
import tempfile
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, cast

from buildcfg.images.reading.extents import Extent, ExtentReader
from buildcfg.images.reading.limits import BadImage, most_bytes

_CHUNK = 1 << 20
_ZEROS = bytes(_CHUNK)
_ZSTD_FRAMES = (b"\x28\xb5\x2f\xfd", *(bytes([n]) + b"\x2a\x4d\x18" for n in range(0x50, 0x60)))

Decoder = tuple[Callable[[Any], Any], tuple[type[Exception], ...]]  # and what it raises at damage


def decoder_for(blob: Extent) -> Decoder | None:
    """By the first bytes, as Docker decides: the media type is often wrong."""
    start = blob.read(0, 10)
    if start.startswith(b"\x1f\x8b\x08"):
        return _gzip_decoder()
    if start.startswith(_ZSTD_FRAMES):
        import zstandard

        reader = zstandard.ZstdDecompressor().stream_reader
        return lambda source: reader(source, read_across_frames=True), (zstandard.ZstdError,)
    if start.startswith(b"\xfd7zXZ\0"):
        import lzma

        return lzma.open, (lzma.LZMAError,)
    if start.startswith(b"BZh") and start.endswith(b"1AY&SY"):
        import bz2

        return bz2.open, ()
    return None


def _gzip_decoder() -> Decoder:
    try:
        from isal import igzip, isal_zlib  # three times as fast, on the processors that it is for
    except ImportError:
        import gzip

        return gzip.open, (zlib.error,)
    return igzip.open, (cast(type[Exception], isal_zlib.error),)


class Digests:
    """What a run of bytes must hash to. Each is written as "sha256:..."."""

    def __init__(self, *wanted: str | None) -> None:
        self._wanted = [each.partition(":")[::2] for each in wanted if each]
        self._sums = {name: hashlib.new(name) for name, _ in self._wanted}

    def add(self, data: bytes) -> None:
        for each in self._sums.values():
            each.update(data)

    def check(self) -> None:
        for name, value in self._wanted:
            if self._sums[name].hexdigest() != value:
                raise BadImage(f"it is damaged: its digest is not {name}:{value}")


class _WatchedReader(ExtentReader):
    def __init__(self, extent: Extent, watch: Callable[[bytes], None]) -> None:
        super().__init__(extent)
        self._watch = watch

    def read(self, size: int = -1) -> bytes:
        self._watch(data := super().read(size))
        return data


class Expander:
    """Serves several threads. Its files are closed, and so deleted, with `files`."""

    def __init__(self, files: contextlib.ExitStack) -> None:
        self._files = files
        self._lock = threading.Lock()
        self._packed_size = self._written = 0
        self.advance: Callable[[int], None] = lambda size: None  # told of the bytes that are read
        self.is_cancelled = False

    def allow_for(self, packed_size: int) -> None:
        """Sets the limit, by what the user gave us and not by what that has expanded to."""
        self._packed_size = self._packed_size or packed_size

    def expand(self, blob: Extent, digest: str | None, plain_digest: str | None) -> Extent:
        """A blob that is not compressed stays where it is."""
        decoder = decoder_for(blob)
        packed = Digests(digest) if decoder else Digests(digest, plain_digest)

        def watch(data: bytes) -> None:
            if self.is_cancelled:
                raise BadImage("another layer is damaged")
            packed.add(data)
            self.advance(len(data))

        source = _WatchedReader(blob, watch)
        expanded, plain = blob, Digests(plain_digest if decoder else None)
        if decoder:
            expanded = self._store(_decoded(decoder, source), plain, is_limited=True)
        while (digest or plain_digest) and source.read(_CHUNK):
            pass
        packed.check()
        plain.check()
        return expanded

    def spool(self, pipe: IO[bytes]) -> Extent:
        return self._store(iter(lambda: pipe.read(_CHUNK), b""), Digests(), is_limited=False)

    def _store(self, chunks: Iterable[bytes], digests: Digests, *, is_limited: bool) -> Extent:
        with self._lock:
            file = self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        size = 0
        for chunk in chunks:
            self._count(len(chunk), is_limited)
            digests.add(chunk)
            # Zeros stay a hole. A `useradd` can leave gigabytes of them in /var/log/lastlog.
            done = len(chunk) if chunk == _ZEROS else 0
            while done < len(chunk):
                done += os.pwrite(file.fileno(), chunk[done:], size + done)
            size += len(chunk)
        file.truncate(size)
        return Extent(file.fileno(), 0, size)

    def _count(self, size: int, is_limited: bool) -> None:
        with self._lock:
            self._written += size
        most = most_bytes(self._packed_size if is_limited else 1 << 60)
        if self._written > most:
            raise BadImage(f"it expands to more than the limit of {most:,} bytes")


def _decoded(decoder: Decoder, source: ExtentReader) -> Iterator[bytes]:
    decode, problems = decoder
    damage: tuple[type[Exception], ...] = (OSError, *problems)
    try:
        with decode(source) as stream:
            while chunk := stream.read(_CHUNK):
                yield chunk
    except EOFError:
        raise BadImage("it is truncated") from None
    except damage as problem:
        raise BadImage(f"it is damaged: {problem}") from None
