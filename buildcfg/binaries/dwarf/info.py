"""One file's DWARF: its exported functions and variables, and types by name."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from buildcfg.base import host
from buildcfg.binaries.dwarf import _reader
from buildcfg.binaries.dwarf import constants as c
from buildcfg.binaries.dwarf.parts import add_parts
from buildcfg.binaries.dwarf.sections import UnreadableDwarf
from buildcfg.binaries.dwarf.type_reader import TypeReader
from buildcfg.binaries.dwarf.types import AnyType, EnumType, FunctionType, RecordType, bare
from buildcfg.binaries.elf import FUNCTIONS, Symbol
from buildcfg.binaries.elf.constants import STT_GNU_IFUNC, STT_TLS


class Declared(NamedTuple):
    """A function or a variable."""

    type: AnyType
    file: str  # of its definition
    owner: RecordType | None  # the class of which it is a member
    is_alias: bool  # the definition has another name, at the same address


@contextlib.contextmanager
def reading(path: str) -> Iterator[None]:
    """Types are read as they are used, so damage can show at any time."""
    try:
        yield
    except RecursionError:
        raise UnreadableDwarf(path, "a type holds itself, or nests too deeply") from None
    except ValueError as problem:
        raise UnreadableDwarf(path, str(problem)) from None


class DebugInfo:
    """Raises UnreadableDwarf, or MissingPart. Only `symbols` can be looked up later."""

    def __init__(
        self, path: str, program: str, symbols: Collection[Symbol], folders: Sequence[str]
    ) -> None:
        self.path = path
        self._reader = _reader.open_reader()
        with reading(path):
            self.absent_parts = add_parts(self._reader, path, program, folders)
            names = [host.as_bytes(symbol.name) for symbol in symbols]
            addresses = [symbol.value for symbol in symbols if symbol.type != STT_TLS]
            _reader.build_index(self._reader, names, addresses)
        self._types = TypeReader(self._reader, path)

    def declaration_of(self, symbol: Symbol, has_other_versions: bool = False) -> Declared | None:
        named, address, placed = _reader.find_symbol(
            self._reader, host.as_bytes(symbol.name), symbol.value
        )
        if symbol.type == STT_GNU_IFUNC:  # what lies at its address is the resolver
            found = 0 if address == symbol.value or has_other_versions else named
        elif symbol.type == STT_TLS or (named and address == symbol.value):
            found = named
        elif has_other_versions or address:  # the name may belong to another version
            found = placed
        else:
            found = named or placed
        if not found:
            return None
        with reading(self.path):
            declared = self._declared(found, is_alias=found != named)
        is_function = isinstance(bare(declared.type), FunctionType)
        return declared if is_function == (symbol.type in FUNCTIONS) else None

    def _declared(self, entry_id: int, is_alias: bool) -> Declared:
        types = self._types
        chain = types.chain(entry_id)
        if chain[0][1] == c.TAG_SUBPROGRAM:
            type_: AnyType = types.function(chain)
        else:
            type_ = types.type_in(next((e for e in chain if c.AT_TYPE in e[2]), chain[0])[2])
        scope = _reader.path_of(self._reader, entry_id)[:-1]
        owner = types.named(tuple(scope)) if scope else None
        record = owner if isinstance(owner, RecordType) else None
        return Declared(type_, types.file_of(entry_id), record, is_alias)

    def type_named(self, path: tuple[str, ...]) -> RecordType | EnumType | None:
        with reading(self.path):
            return self._types.named(path)

    def types_in(self, file_names: Iterable[str]) -> list[RecordType | EnumType]:
        """Named records and all enumerations that are defined in files with these base names."""
        with reading(self.path):
            ids = _reader.types_in(self._reader, list(map(host.as_bytes, file_names)))
            return self._types.definitions(ids)
