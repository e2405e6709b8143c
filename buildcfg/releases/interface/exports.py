"""What one library exports, and what its DWARF says about that."""

from collections.abc import Sequence
from functools import cached_property

from buildcfg.binaries.dwarf.info import DebugInfo, Declared
from buildcfg.binaries.dwarf.parts import MissingPart
from buildcfg.binaries.elf import ElfFile, Lookup, Symbol, Use
from buildcfg.binaries.elf import constants as c
from buildcfg.binaries.elf.debug_files import debug_file
from buildcfg.binaries.elf.symbols import TableList
from buildcfg.binaries.names import Name, parse
from buildcfg.releases.conventions import TOOLCHAIN_SYMBOL
from buildcfg.releases.libraries import Shipped

_FIRST_VERSION = 2  # its number, after those for "local" and "none"


class Exports:
    def __init__(self, library: Shipped) -> None:
        self.library = library
        self.file = library.file
        self.symbols = [s for s in self.file.symbols.select() if _is_export(s, self.file)]
        self.symbols.sort(key=lambda symbol: (symbol.name, symbol.version or ""))
        self.by_name: dict[str, list[Symbol]] = {}
        for symbol in self.symbols:
            self.by_name.setdefault(symbol.name, []).append(symbol)
        self.debug: DebugInfo | None = None
        self.missing_part = ""  # why there is none, though the file has some
        self._declarations: dict[Symbol, Declared | None] = {}

    def read_debug_info(self, folders: Sequence[str]) -> None:
        if path := debug_file(self.file, folders):
            try:
                self.debug = DebugInfo(path, self.library.path, self.symbols, folders)
            except MissingPart as missing:
                self.missing_part = str(missing)

    def declaration_of(self, symbol: Symbol) -> Declared | None:
        if self.debug and symbol not in self._declarations:
            has_others = len(self.by_name[symbol.name]) > 1 or not symbol.default_version
            self._declarations[symbol] = self.debug.declaration_of(symbol, has_others)
        return self._declarations.get(symbol)

    @cached_property
    def looked_up(self) -> set[str]:
        """Its own names that it asks the loader for, so that a program's copy takes their place."""
        table = self.file.symbols
        own = (table[index] for index, _, _ in TableList([table]).bind(table, Use.ANY, Lookup.OWN))
        return {s.name for s in own if s.visibility == c.STV_DEFAULT and not self.file.is_symbolic}

    @cached_property
    def strong_members(self) -> dict[tuple[str, ...], list[Name]]:
        """What each class or namespace defines out of line, by its path."""
        members: dict[tuple[str, ...], dict[str, Name]] = {}
        for symbol in self.symbols:
            if symbol.binding == c.STB_GLOBAL and symbol.name.startswith("_ZN"):
                name = parse(symbol.name)
                members.setdefault(name.owner, {})[name.text] = name
        return {owner: list(names.values()) for owner, names in members.items()}


def _is_export(symbol: Symbol, file: ElfFile) -> bool:
    names_a_version = symbol.section == c.SHN_ABS and symbol.name in file.defined_versions
    is_visible = symbol.visibility in (c.STV_DEFAULT, c.STV_PROTECTED)
    if symbol.binding == c.STB_LOCAL or names_a_version or not is_visible:
        return False
    return not TOOLCHAIN_SYMBOL.fullmatch(symbol.name)


def answer_to(wanted: Symbol, file: ElfFile) -> Symbol | None:
    """What glibc's loader binds a client to, if that client was linked against `wanted`."""
    offered = [symbol for symbol in file.symbols.named(wanted.name) if _is_export(symbol, file)]
    if wanted.version:
        choices = [wanted.version, None]
    else:  # a client from before the library had versions gets the oldest, or else the default
        first = file.versions.get(_FIRST_VERSION)
        defaults = (symbol.version for symbol in offered if symbol.default_version)
        choices = [None, first.name if first else None, *defaults]
    return next((each for choice in choices for each in offered if each.version == choice), None)


def is_vague(symbol: Symbol) -> bool:
    """Inline functions, templates and vtables, of which any file may emit its own copy."""
    return symbol.binding != c.STB_GLOBAL and symbol.name.startswith("_Z")
