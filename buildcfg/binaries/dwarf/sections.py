"""The debug sections of one file, uncompressed."""

import mmap
import struct
import zlib

from buildcfg.base.errors import BuildcfgError
from buildcfg.binaries.elf.header import map_file
from buildcfg.binaries.elf.object_files import section_header
from buildcfg.binaries.elf.sections import section_entries

# In the order in which the extension takes them.
NAMES = (
    *("info", "types", "abbrev", "str", "line_str", "line"),
    *("str_offsets", "addr", "ranges", "rnglists"),
)
_LINKS = (".gnu_debugaltlink", ".note.gnu.build-id", "sup", "cu_index", "tu_index")

_SHF_COMPRESSED = 0x800
_COMPRESSED = struct.Struct("<I4xQ8x")  # the method, and the size
_OLD_COMPRESSED = struct.Struct(">4sQ")  # of a .zdebug section
_ZLIB, _ZSTD = 1, 2
_LARGEST_SECTION = 16 << 30
_MOST_EXPANSION = 1100  # a little more than zlib can reach
_PIECE = 1 << 18

DebugSections = dict[str, memoryview]


class UnreadableDwarf(BuildcfgError):
    def __init__(self, path: str, why: str) -> None:
        super().__init__(f"{path} has damaged debug information: {why}")
        self.why = why


def read_debug_sections(path: str) -> DebugSections:
    """By name, without ".debug_" or ".dwo"."""
    contents = map_file(path)
    header = section_header(contents)
    if header is None:
        raise UnreadableDwarf(path, "it is not an ELF file")
    whole = memoryview(contents)
    pieces: dict[str, list[memoryview]] = {}
    for name, flags, (offset, size) in section_entries(contents, header):
        short = name.removeprefix(".debug_").removeprefix(".zdebug_").removesuffix(".dwo")
        if short not in NAMES and short not in _LINKS:
            continue
        if offset + size > len(whole):
            raise UnreadableDwarf(path, f"{name} lies outside the file")
        data = whole[offset : offset + size]
        try:
            if flags & _SHF_COMPRESSED:
                data = _expanded(data[_COMPRESSED.size :], *_COMPRESSED.unpack_from(data))
            elif name.startswith(".zdebug_"):
                _, size = _OLD_COMPRESSED.unpack_from(data)
                data = _expanded(data[_OLD_COMPRESSED.size :], _ZLIB, size)
        except (ValueError, struct.error, zlib.error, OSError) as problem:
            raise UnreadableDwarf(path, f"{name} cannot be uncompressed ({problem})") from None
        pieces.setdefault(short, []).append(data)
    # A .dwo file has a section for each of its type units.
    return {
        name: each[0] if len(each) == 1 else memoryview(b"".join(each))
        for name, each in pieces.items()
    }


def _expanded(packed: memoryview, method: int, size: int) -> memoryview:
    """Piece by piece, so that a section is never held twice."""
    if size > min(_LARGEST_SECTION, _MOST_EXPANSION * len(packed)):
        raise ValueError(f"it claims {size:,} bytes, which is over the limit")
    if method not in (_ZLIB, _ZSTD):
        raise ValueError(f"method {method} is neither zlib nor zstd")
    target = mmap.mmap(-1, size + 1)
    is_whole = (_inflate if method == _ZLIB else _unzstd)(packed, target)
    if not is_whole or target.tell() != size:
        raise ValueError("it does not have the size that it states")
    return memoryview(target)[:size]


def _inflate(packed: memoryview, target: mmap.mmap) -> bool:
    stream = zlib.decompressobj()
    for start in range(0, len(packed), _PIECE):
        target.write(stream.decompress(packed[start : start + _PIECE]))
    return stream.eof


def _unzstd(packed: memoryview, target: mmap.mmap) -> bool:
    import zstandard

    try:
        with zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True) as stream:
            while piece := stream.read(_PIECE):
                target.write(piece)
    except zstandard.ZstdError as problem:
        raise ValueError(problem) from None
    return True
