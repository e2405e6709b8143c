"""What a link's input defines, including what the linker's own tables do not show."""

import contextlib
import os
import re
from collections.abc import Collection

from buildcfg.base import host
from buildcfg.binaries.elf import ElfError, ElfFile
from buildcfg.binaries.elf import constants as c
from buildcfg.binaries.elf.linkables import DefinedNames, defined_names
from buildcfg.binaries.elf.object_files import ObjectFile, object_files
from buildcfg.binaries.elf.symbols import plain_table

# GCC's table in an LTO object: name, group, kind, then visibility, size and slot.
_LTO_SYMBOL = re.compile(rb"([^\0]*)\0[^\0]*\0(.).{13}", re.DOTALL)
_LTO_DEFINITIONS = (b"\0", b"\1", b"\4")  # plain, weak and common


def names_in(path: str, keywords: Collection[str]) -> DefinedNames:
    defined = defined_names(path, keywords)
    with contextlib.suppress(ElfError, OSError, ValueError):
        if not defined.is_archive:
            names = (name for each in object_files(path) for name in _lto_definitions(each))
            defined.visible.extend(name for name in names if any(k in name for k in keywords))
        elif not defined.visible:
            for each in object_files(path):
                table = plain_table(*each)
                symbols = table.mentioning(keywords) if table else []
                defined.hidden.extend(s.name for s in symbols if s.binding == c.STB_LOCAL)
    return defined


def _lto_definitions(file: ObjectFile) -> list[str]:
    tables = (s for name, s in file.sections.items() if name.startswith(".gnu.lto_.symtab"))
    symbols = (s for at, size in tables for s in _LTO_SYMBOL.findall(file.data[at : at + size]))
    return [host.as_text(name) for name, kind in symbols if kind in _LTO_DEFINITIONS]


def dependencies(paths: Collection[str], folders: Collection[str]) -> list[str]:
    """The libraries that those among `paths` need, which a linker does not take symbols from."""
    found = []
    for path in paths:
        with contextlib.suppress(ElfError, OSError):
            for name in ElfFile(path).needed:
                places = (os.path.join(f, name) for f in (os.path.dirname(path), *folders))
                found += [place for place in places if os.path.isfile(place)][:1]
    linked = set(map(os.path.realpath, paths))
    return [path for path in dict.fromkeys(found) if os.path.realpath(path) not in linked]
