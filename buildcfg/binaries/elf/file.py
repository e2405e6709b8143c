"""What one program or shared library says about itself."""

import struct
from functools import cached_property

from buildcfg.base import host
from buildcfg.base.file_facts import identity_at
from buildcfg.binaries.elf import _native
from buildcfg.binaries.elf import constants as c
from buildcfg.binaries.elf.header import (
    Data,
    ElfError,
    Segment,
    map_file,
    read_header,
    read_segments,
)
from buildcfg.binaries.elf.sections import Section, read_sections
from buildcfg.binaries.elf.symbols import Symbol, SymbolTable, plain_table
from buildcfg.binaries.elf.versions import read_versions

_DYNAMIC_ENTRY = struct.Struct("<qQ")
_RELOCATION_SIZE = 24
_MOST_DYNAMIC_ENTRIES = 1 << 16
_LONGEST_STRING = 1 << 20


class ElfFile:
    """Read as the loader reads it: through segments and the dynamic table, not sections.

    Raises ElfError for a file that the loader could not use, and OSError for one it cannot open.
    """

    def __init__(self, path: str, data: Data | None = None) -> None:
        self.path = path
        self.identity = identity_at(path) if data is None else None
        self.data = map_file(path) if data is None else data
        self.header = read_header(path, self.data)
        self.machine = self.header.machine
        self.segments = read_segments(path, self.data, self.header)
        try:
            self._read_dynamic_table()
        except ValueError as problem:
            raise ElfError(path, f"is corrupt: {problem}") from None
        except struct.error:
            raise ElfError(path, "is corrupt: its versions lie outside the file") from None

    def _read_dynamic_table(self) -> None:
        entries = self._dynamic_entries()
        self.dynamic = dict(entries)
        self._strings = (self._table(c.DT_STRTAB), self.dynamic.get(c.DT_STRSZ, 0))
        self.needed = tuple(self._string(at) for tag, at in entries if tag == c.DT_NEEDED)
        # A filter hands its symbols over to these libraries; True marks those that must exist.
        self.filtees = tuple(
            (self._string(at), tag == c.DT_FILTER)
            for tag, at in entries
            if tag in (c.DT_FILTER, c.DT_AUXILIARY)
        )
        self.soname = self._optional_string(c.DT_SONAME)
        self.rpath = self._optional_string(c.DT_RPATH)
        self.runpath = self._optional_string(c.DT_RUNPATH)
        self.flags = self.dynamic.get(c.DT_FLAGS, 0)
        self.flags_1 = self.dynamic.get(c.DT_FLAGS_1, 0)
        self.versions = read_versions(
            self.data, self._table(c.DT_VERDEF), self._table(c.DT_VERNEED), self._string
        )
        self.version_needs = tuple(v for v in self.versions.values() if v.library is not None)
        self.defined_versions = frozenset(
            v.name for v in self.versions.values() if v.library is None
        )
        self.symbols = self._read_symbols()

    def _dynamic_entries(self) -> list[tuple[int, int]]:
        segment = self.segment(c.PT_DYNAMIC)
        if segment is None:
            return []
        count = min(segment.file_size // _DYNAMIC_ENTRY.size, _MOST_DYNAMIC_ENTRIES)
        table = self.read(segment.address, count * _DYNAMIC_ENTRY.size)
        if not table or len(table) != count * _DYNAMIC_ENTRY.size:
            raise ValueError("its dynamic table lies outside its segments")
        entries = []
        for tag, value in _DYNAMIC_ENTRY.iter_unpack(table):
            if tag == c.DT_NULL:
                break
            entries.append((tag, value))
        return entries

    def _read_symbols(self) -> SymbolTable:
        if self.segment(c.PT_DYNAMIC) and not self._table(c.DT_SYMTAB):
            raise ValueError("it has no dynamic symbol table")
        versions = [(b"", False)] * (max(self.versions, default=-1) + 1)
        for number, version in self.versions.items():
            versions[number] = (host.as_bytes(version.name), version.exact)
        # The leading relocations are relative ones, which name no symbol.
        size = self.dynamic.get(c.DT_RELASZ, 0)
        relative = min(self.dynamic.get(c.DT_RELACOUNT, 0) * _RELOCATION_SIZE, size)
        calls = self.dynamic.get(c.DT_PLTRELSZ, 0)
        handle = _native.open_table(
            self.data,
            self.machine,
            self.is_symbolic,
            (self._table(c.DT_SYMTAB), 0),
            self._strings,
            self._table(c.DT_GNU_HASH),
            0 if c.DT_GNU_HASH in self.dynamic else self._table(c.DT_HASH),
            self._table(c.DT_VERSYM) if self.versions else 0,
            (self._table(c.DT_RELA) + relative, size - relative) if size else (0, 0),
            (self._table(c.DT_JMPREL), calls) if calls else (0, 0),
            versions,
        )
        return SymbolTable(handle, self.versions)

    def _table(self, tag: int) -> int:
        """The file offset of the table that a dynamic entry points to, or 0 without the entry."""
        if tag not in self.dynamic:
            return 0
        offset = self.offset_of(self.dynamic[tag])
        if offset is None:
            raise ValueError(f"its dynamic entry {tag:#x} points outside its segments")
        return offset

    def _string(self, offset: int) -> str:
        table, size = self._strings
        start = min(table + offset, len(self.data))
        end = self.data.find(b"\0", start, start + _LONGEST_STRING)
        if offset >= size or end < 0:
            raise ValueError("a name lies outside its string table")
        return host.as_text(self.data[start:end])

    def _optional_string(self, tag: int) -> str | None:
        return self._string(self.dynamic[tag]) if tag in self.dynamic else None

    def segment(self, kind: int) -> Segment | None:
        return next((segment for segment in self.segments if segment.type == kind), None)

    def segment_at(self, address: int) -> Segment | None:
        for segment in self.segments:
            if segment.type == c.PT_LOAD and 0 <= address - segment.address < segment.memory_size:
                return segment
        return None

    def offset_of(self, address: int) -> int | None:
        segment = self.segment_at(address)
        if segment is None or address - segment.address >= segment.file_size:
            return None
        return segment.offset + address - segment.address

    def read(self, address: int, size: int) -> bytes:
        """The file's bytes at an address: fewer than `size` where the segment's contents end."""
        segment = self.segment_at(address)
        if segment is None:
            return b""
        start = segment.offset + address - segment.address
        return self.data[start : min(start + size, segment.offset + segment.file_size)]

    def symbol(self, index: int) -> Symbol:
        return self.symbols[index]

    def find(self, name: str) -> Symbol | None:
        """The exported definition of `name`; of several versions, the default."""
        return max(self.symbols.named(name), key=lambda s: s.default_version, default=None)

    def offers(self, name: str) -> bool:
        return self.find(name) is not None

    def offered(self, prefix: str) -> list[str]:
        return [symbol.name for symbol in self.symbols.select(prefix=prefix)]

    def wants(self, prefix: str) -> bool:
        return bool(self.symbols.indices(defined=False, prefix=prefix))

    def constant(self, text: bytes) -> int | None:
        offset, size = self.sections.get(".rodata", (0, len(self.data)))
        at = self.data.find(text, offset, offset + size)
        loads = (segment for segment in self.segments if segment.type == c.PT_LOAD)
        return next(
            (s.address + at - s.offset for s in loads if 0 <= at - s.offset < s.file_size), None
        )

    def code_ranges(self) -> list[tuple[int, int]]:
        loads = (segment for segment in self.segments if segment.type == c.PT_LOAD)
        return [(each.address, each.file_size) for each in loads if each.flags & c.PF_X]

    def exports(self, wanted: Symbol) -> bool:
        """Whether the file has another file's undefined symbol, in a version that would do."""
        return any(
            wanted.version in (None, found.version) or found.version is None
            for found in self.symbols.named(wanted.name)
            if found.binding != c.STB_LOCAL and (found.default_version or wanted.version)
        )

    @property
    def mutable_ranges(self) -> list[tuple[int, int]]:
        """First and last address of each part that stays writable once the loader has finished."""
        relro = self.segment(c.PT_GNU_RELRO)
        ranges = []
        for segment in self.segments:
            start, end = segment.address, segment.address + segment.memory_size
            if relro and relro.address <= start < relro.address + relro.memory_size:
                start = relro.address + relro.memory_size
            if segment.type == c.PT_LOAD and segment.flags & c.PF_W and start < end:
                ranges.append((start, end - 1))
        return ranges

    def is_mutable(self, address: int) -> bool:
        return any(first <= address <= last for first, last in self.mutable_ranges)

    @cached_property
    def interpreter(self) -> str | None:
        segment = self.segment(c.PT_INTERP)
        if segment is None:
            return None
        path = self.data[segment.offset : segment.offset + min(segment.file_size, c.PAGE_SIZE)]
        return host.as_text(path.partition(b"\0")[0])

    @property
    def is_program(self) -> bool:
        # libc.so.6 has an interpreter too, but only a program has a slot for the debugger.
        marked = self.header.type == c.ET_EXEC or self.flags_1 & c.DF_1_PIE
        return bool(marked or (self.interpreter and c.DT_DEBUG in self.dynamic))

    @property
    def search_path(self) -> str:
        """Its RUNPATH or, only if it has none, its RPATH."""
        return (self.rpath or "") if self.runpath is None else self.runpath

    @property
    def is_symbolic(self) -> bool:
        """Linked with -Bsymbolic: its own definitions come before all others."""
        return bool(c.DT_SYMBOLIC in self.dynamic or self.flags & c.DF_SYMBOLIC)

    @property
    def binds_now(self) -> bool:
        asked = self.flags & c.DF_BIND_NOW or self.flags_1 & c.DF_1_NOW
        return bool(asked or c.DT_BIND_NOW in self.dynamic)

    @cached_property
    def sections(self) -> dict[str, Section]:
        return read_sections(self.data, self.header)

    def section_data(self, name: str, most: int) -> bytes:
        offset, size = self.sections.get(name, (0, 0))
        return self.data[offset : offset + min(size, most)]

    @cached_property
    def all_symbols(self) -> SymbolTable | None:
        """.symtab, which also has what is hidden or local. None once stripped."""
        return plain_table(self.data, self.machine, self.sections)
