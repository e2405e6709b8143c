import mmap
from typing import NewType

Table = NewType("Table", object)
Scope = NewType("Scope", object)

_Span = tuple[int, int]  # file offset and size
_Found = tuple[int, int]  # position in the scope (-1: the user itself) and symbol index

def map_over(mapping: mmap.mmap, descriptor: int, /) -> None: ...
def survive_truncation() -> None: ...
def open_table(
    data: mmap.mmap | bytes,
    machine: int,
    symbolic: bool,
    symbols: _Span,
    strings: _Span,
    gnu_hash: int,
    sysv_hash: int,
    version_indices: int,
    relocations: _Span,
    call_relocations: _Span,
    versions: list[tuple[bytes, bool]],
    /,
) -> Table: ...
def open_scope(
    tables: tuple[Table, ...], is_musls: bool, earlier: Scope = ..., known: int = ..., /
) -> Scope:
    """If `earlier` is given, it has just the first `known` of the tables."""

def relocation_use(machine: int, relocation_type: int, /) -> int: ...
def symbol(table: Table, index: int, /) -> tuple[str, int, int, int, int, int, int, int]: ...
def find(table: Table, name: bytes, /) -> list[int]: ...
def select(
    table: Table,
    defined: bool,
    types: int,
    bindings: int,
    prefix: bytes,
    part: bytes,
    addresses: tuple[int, int],
    /,
) -> list[int]: ...
def mentioning(table: Table, words: list[bytes], /) -> list[int]: ...
def resolve(scope: Scope, user: Table, index: int, use: int, /) -> _Found | None: ...
def bind(
    scope: Scope, user: Table, uses: int, outcomes: int, differing_from: Scope | None, /
) -> list[tuple[int, int, _Found | None]]: ...
