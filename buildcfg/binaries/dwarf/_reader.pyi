from typing import Any, NewType

from _typeshed import ReadableBuffer

Reader = NewType("Reader", object)

# Its id, its tag, and its attributes by number. An id is never 0, which stands for "none".
_Entry = tuple[int, int, dict[int, Any]]

# Every function raises ValueError for damaged DWARF.
def open_reader() -> Reader: ...
def add_file(reader: Reader, sections: list[ReadableBuffer], role: int, skeleton: int, /) -> None:
    """`sections` and `role` are as in units.h."""

def skeletons(reader: Reader, /) -> list[tuple[int, int, str, str]]:
    """For each unit that was split off: its id, its .dwo's id, its folder and its .dwo's name."""

def build_index(reader: Reader, symbols: list[bytes], addresses: list[int], /) -> None:
    """Once, after the last file. Only these symbols and addresses can be found."""

def find_symbol(reader: Reader, name: bytes, address: int, /) -> tuple[int, int, int]:
    """The definition with that name, its address if that is known, and the one at `address`."""

def entry(reader: Reader, id: int, /) -> _Entry: ...
def children(reader: Reader, id: int, tags: list[int], /) -> list[_Entry]:
    """Those in a pack of parameters count as the entry's own."""

def path_of(reader: Reader, id: int, /) -> list[str]: ...
def file_of(reader: Reader, id: int, /) -> tuple[str, str, str]:
    """The parts of a path to join. All are empty if it is unknown."""

def types_named(reader: Reader, path: list[bytes], /) -> list[int]: ...
def types_in(reader: Reader, file_names: list[bytes], /) -> list[int]: ...
