"""Symbol tables, and lookups through a list of them. The extension does the walking."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypedDict, Unpack

from buildcfg.base import host
from buildcfg.binaries.elf import _native
from buildcfg.binaries.elf import constants as c
from buildcfg.binaries.elf.header import Data
from buildcfg.binaries.elf.sections import Section
from buildcfg.binaries.elf.versions import HIDDEN, NUMBER_MASK, Version

FUNCTIONS = (c.STT_FUNC, c.STT_GNU_IFUNC)
VARIABLES = (c.STT_OBJECT, c.STT_TLS)
_HIGHEST_ADDRESS = (1 << 64) - 1


class Use:
    """What a relocation wants from a symbol. Bits, as in symbol_table.h."""

    ADDRESS = 1
    CALL = 2  # through the PLT: the only kind that can be bound lazily
    COPY = 4
    DYNAMIC_TLS = 8
    STATIC_TLS = 16
    TLS_DESCRIPTOR = 32
    ANY = 63


class Lookup:
    """How a lookup ended. Bits, as in module.cc."""

    UNRESOLVED = 1
    ABSENT_WEAK = 2
    OWN = 4
    FOREIGN = 8
    UNIQUE = 16  # an STB_GNU_UNIQUE definition, in any file
    BOUND = OWN | FOREIGN | UNIQUE
    ANY = UNRESOLVED | ABSENT_WEAK | BOUND


class Symbol(NamedTuple):
    name: str
    value: int
    size: int
    binding: int
    type: int
    visibility: int
    section: int
    version: str | None
    version_library: str | None  # the library that an undefined symbol's version is needed from
    default_version: bool  # False for name@VERSION, which only old callers get

    @property
    def defined(self) -> bool:
        return self.section != c.SHN_UNDEF


class SymbolFilter(TypedDict, total=False):
    defined: bool  # True unless given
    types: Iterable[int]
    bindings: Iterable[int]
    prefix: str
    containing: str
    between: tuple[int, int]  # the lowest and the highest address


class SymbolTable:
    def __init__(self, handle: "_native.Table", versions: Mapping[int, Version]) -> None:
        self.handle = handle
        self._versions = versions

    def __getitem__(self, index: int) -> Symbol:
        name, value, size, binding, kind, visibility, section, number = _native.symbol(
            self.handle, index
        )
        version, library, *_ = self._versions.get(number & NUMBER_MASK, (None, None))
        default = not number & HIDDEN
        return Symbol(
            name, value, size, binding, kind, visibility, section, version, library, default
        )

    def named(self, name: str) -> list[Symbol]:
        """The definitions of `name`, one for each version. Needs a hash table."""
        symbols = (self[index] for index in self.indices_named(name))
        return [symbol for symbol in symbols if symbol.defined]

    def indices_named(self, name: str) -> list[int]:
        return _native.find(self.handle, host.as_bytes(name))

    def indices(self, **wanted: Unpack[SymbolFilter]) -> list[int]:
        return _native.select(
            self.handle,
            wanted.get("defined", True),
            sum(1 << kind for kind in wanted.get("types", range(16))),
            sum(1 << binding for binding in wanted.get("bindings", range(16))),
            host.as_bytes(wanted.get("prefix", "")),
            host.as_bytes(wanted.get("containing", "")),
            wanted.get("between", (0, _HIGHEST_ADDRESS)),
        )

    def select(self, **wanted: Unpack[SymbolFilter]) -> list[Symbol]:
        return [self[index] for index in self.indices(**wanted)]

    def mentioning(self, words: Iterable[str]) -> list[Symbol]:
        """Definitions named one of `words`, or with one as an identifier in a mangled name."""
        found = _native.mentioning(self.handle, [host.as_bytes(word) for word in words])
        return [self[index] for index in found]


class TableList:
    """Tables in the order that the loader searches them.

    A lookup gives a position in the list, or -1 for the user's own table, and a symbol index.
    """

    def __init__(
        self,
        tables: Iterable[SymbolTable],
        after: "TableList | None" = None,
        is_musls: bool = False,
    ) -> None:
        own = tuple(table.handle for table in tables)
        self._tables: tuple[_native.Table, ...] = after._tables + own if after else own
        self._handle: _native.Scope = (
            _native.open_scope(self._tables, is_musls, after._handle, len(after._tables))
            if after
            else _native.open_scope(self._tables, is_musls)
        )

    def resolve(self, user: SymbolTable, index: int, use: int) -> tuple[int, int] | None:
        return _native.resolve(self._handle, user.handle, index, use)

    def bind(
        self, user: SymbolTable, uses: int, outcomes: int, differing_from: "TableList | None" = None
    ) -> list[tuple[int, int, tuple[int, int] | None]]:
        """Index, use and lookup result for each of the user's references that passes the masks."""
        other = differing_from._handle if differing_from else None
        return _native.bind(self._handle, user.handle, uses, outcomes, other)


def plain_table(data: Data, machine: int, sections: Mapping[str, Section]) -> SymbolTable | None:
    """.symtab, which has no hash table, versions or relocations."""
    symbols, strings = sections.get(".symtab"), sections.get(".strtab")
    if symbols is None or strings is None:
        return None
    none = (0, 0)
    return SymbolTable(
        _native.open_table(data, machine, False, symbols, strings, 0, 0, 0, none, none, []), {}
    )


def use_of_relocation(machine: int, relocation_type: int) -> int:
    return _native.relocation_use(machine, relocation_type)
