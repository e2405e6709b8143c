"""Finding a file's DWARF: in the file, by build ID, or by its .gnu_debuglink."""

import os
import struct
import zlib
from collections.abc import Sequence

from buildcfg.base import host
from buildcfg.binaries.elf.file import ElfFile
from buildcfg.binaries.elf.header import map_file

BUILD_ID_START = 16  # in its note, after three words and "GNU\0"
_LONGEST_RECORD = 4096


def debug_file(file: ElfFile, debug_folders: Sequence[str]) -> str | None:
    if ".debug_info" in file.sections or ".zdebug_info" in file.sections:
        return file.path
    build_id = file.section_data(".note.gnu.build-id", _LONGEST_RECORD)[BUILD_ID_START:]
    for folder in debug_folders if build_id else ():
        if os.path.isfile(path := by_build_id(folder, build_id)):
            return path

    link = file.section_data(".gnu_debuglink", _LONGEST_RECORD)
    name = host.as_text(link.partition(b"\0")[0])
    home = os.path.dirname(os.path.realpath(file.path)) if name else ""
    folders = [home, f"{home}/.debug", *debug_folders, *(top + home for top in debug_folders)]
    for folder in folders if name else ():
        path = os.path.join(folder, os.path.basename(name))
        # The checksum keeps out debug information left over from an earlier build.
        usable = os.path.isfile(path) and os.access(path, os.R_OK)
        if usable and struct.pack("<I", zlib.crc32(map_file(path))) == link[-4:]:
            return path
    return None


def by_build_id(folder: str, build_id: bytes) -> str:
    return f"{folder}/.build-id/{build_id[:1].hex()}/{build_id[1:].hex()}.debug"
