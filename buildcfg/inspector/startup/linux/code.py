"""The functions of an ELF file."""

import struct
from functools import cached_property

from buildcfg.binaries.elf import constants as c
from buildcfg.inspector.startup.code import LONGEST_FUNCTION, Code
from buildcfg.inspector.startup.linux.guest import LinuxGuest
from buildcfg.inspector.startup.linux.layout import Image

_SORTED_TABLE = b"\x01\x1b\x03\x3b"  # the one .eh_frame_hdr encoding that linkers write


class ElfCode(Code):
    def __init__(self, guest: LinuxGuest, image: Image) -> None:
        super().__init__(guest.machine)
        self._guest, self._image = guest, image

    @cached_property
    def _starts(self) -> list[int]:
        """Of functions, and then the end of the last. They are in the unwinder's table."""
        file = self._image.loaded.file
        segment = file.segment(c.PT_GNU_EH_FRAME)
        table = file.read(segment.address, segment.file_size) if segment else b""
        if segment is None or not table.startswith(_SORTED_TABLE):
            return []
        starts = [segment.address + start for start, _ in struct.iter_unpack("<ii", table[12:])]
        if starts and (code := file.segment_at(starts[-1])):
            starts.append(min(code.address + code.file_size, starts[-1] + LONGEST_FUNCTION))
        return [self._image.base + start for start in starts]
