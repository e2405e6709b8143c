"""Opening a file, and the checks that the loader makes on its header and segments."""

import mmap
import os
import stat
import struct
from typing import NamedTuple

from buildcfg.base import host
from buildcfg.binaries.binary import BinaryError, Defect, other_contents
from buildcfg.binaries.binary import Data as Data
from buildcfg.binaries.elf import _native
from buildcfg.binaries.elf import constants as c

_HEADER = struct.Struct("<4sBBBB8xHHI8xQQ6xHHHHH")
_SEGMENT = struct.Struct("<IIQQ8xQQQ")
_CLASS_64, _LITTLE_ENDIAN = 2, 1
_LONGEST_TEXT = 4096  # read from a file that is not ELF, to say what it is
_LINUX_ABIS = (0, 3)  # System V and GNU


class ElfError(BinaryError):
    pass


class NotElf(ElfError):
    pass


class ForeignElf(ElfError):
    """For a machine that we do not model. The loader passes over such a file."""


class NotLoadable(ElfError):
    """Sound, but never meant for the loader: an object file, a core dump, debug information."""


class Header(NamedTuple):
    type: int
    machine: int
    segments_offset: int
    segment_count: int
    sections_offset: int
    section_size: int
    section_count: int
    section_names_index: int


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int
    align: int


def starts_like_elf(path: str | os.PathLike[str]) -> bool:
    with open(path, "rb", buffering=0) as file:
        return file.read(len(c.MAGIC)) == c.MAGIC


def map_file(path: str) -> Data:
    # Checked before opening: a FIFO would block, and opening a device can change it.
    mode = os.stat(path).st_mode
    if not stat.S_ISREG(mode):
        kind = "a folder" if stat.S_ISDIR(mode) else "a FIFO, socket or device"
        raise NotElf(path, f"is {kind}, not an ELF file")
    descriptor = os.open(path, host.READING)
    try:
        size = os.fstat(descriptor).st_size
        if size == 0:
            return b""
        if host.ON_WINDOWS:  # which has handles to spare, and lets nobody truncate a mapped file
            from buildcfg.base.mapped_files import map_on_windows

            return map_on_windows(descriptor)
        # mmap.mmap would hold a descriptor for each file, and a scan opens thousands.
        mapping = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ)
        _native.map_over(mapping, descriptor)
        return mapping
    finally:
        os.close(descriptor)


def survive_truncation() -> None:
    """From now on, what is cut from a mapped file reads as zeros. Takes this process's SIGBUS."""
    if not host.ON_WINDOWS:
        _native.survive_truncation()


def read_header(path: str, data: Data) -> Header:
    start = data[: _HEADER.size]
    if not start.startswith(c.MAGIC):
        raise _not_elf(path, data[:_LONGEST_TEXT])
    if len(start) < _HEADER.size:
        reason = f"is truncated: it ends at byte {len(start)}, inside its header"
        raise ElfError(path, reason, Defect.TRUNCATED)
    _, width, order, edition, abi, kind, machine, version, *tables = _HEADER.unpack(start)
    if width != _CLASS_64 or order != _LITTLE_ENDIAN or machine not in (c.EM_X86_64, c.EM_AARCH64):
        machine = int.from_bytes(start[18:20], "little" if order == _LITTLE_ENDIAN else "big")
        bits = "" if width == _CLASS_64 else "32-bit "
        raise ForeignElf(path, f"is built for {bits}{machine_name(machine)}")
    if abi not in _LINUX_ABIS:
        raise NotLoadable(path, f"is built for another operating system (OS ABI {abi})")
    if kind not in (c.ET_EXEC, c.ET_DYN):
        what = {c.ET_REL: "an object file", c.ET_CORE: "a core dump"}.get(kind, f"of type {kind}")
        raise NotLoadable(path, f"is {what}, not a program or a shared library")
    segments_offset, sections_offset, segment_size, segment_count, *sections = tables
    if edition != 1 or version != 1 or segment_size != _SEGMENT.size:
        raise ElfError(path, "is corrupt: its header has an unknown version or entry size")
    return Header(kind, machine, segments_offset, segment_count, sections_offset, *sections)


def read_segments(path: str, data: Data, header: Header) -> tuple[Segment, ...]:
    end = header.segments_offset + header.segment_count * _SEGMENT.size
    _require_length(path, data, end)
    segments = tuple(map(Segment._make, _SEGMENT.iter_unpack(data[header.segments_offset : end])))
    loads = [segment for segment in segments if segment.type == c.PT_LOAD]
    if not loads:
        raise ElfError(path, "is corrupt: it has no loadable segment")
    if any(s.type == c.PT_DYNAMIC and not s.file_size for s in segments) or any(
        s.flags & c.PF_X and not s.file_size and s.memory_size for s in loads
    ):
        raise NotLoadable(path, "holds only debug information")
    for segment in loads:
        if (segment.address - segment.offset) % c.PAGE_SIZE:
            raise ElfError(
                path,
                f"has a misaligned segment: file offset {segment.offset:#x} and address "
                f"{segment.address:#x} disagree within a page",
                Defect.MISALIGNED,
            )
    _require_length(path, data, max(s.offset + s.file_size if s.file_size else 0 for s in loads))
    return segments


def machine_name(machine: int) -> str:
    return c.MACHINE_NAMES.get(machine, f"machine {machine}")


def _require_length(path: str, data: Data, length: int) -> None:
    if len(data) < length:
        reason = f"is truncated: it has {len(data):,} bytes and needs {length:,}"
        raise ElfError(path, reason, Defect.TRUNCATED)


def _not_elf(path: str, start: bytes) -> NotElf:
    if not start:
        return NotElf(path, "is empty, not an ELF file", Defect.EMPTY)
    if other := other_contents(start):
        return NotElf(path, f"is {other[0]}, not an ELF file", other[1])
    from buildcfg.binaries.elf.impostors import link_target, linker_script_inputs

    text = start.decode("ascii", "ignore")
    if (inputs := linker_script_inputs(text)) is not None:
        reason = "is a linker script, not an ELF file"
        return NotElf(path, reason, Defect.LINKER_SCRIPT, next(iter(inputs), ""))
    if target := link_target(text):
        reason = f"is a symbolic link to {target} that was unpacked as a text file"
        return NotElf(path, reason, Defect.LINK_AS_TEXT, target)
    return NotElf(path, "is not an ELF file")
