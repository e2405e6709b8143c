"""How a client meets a type. Whether a change hurts depends on who allocates and fills it."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Protocol

from buildcfg.binaries.dwarf.types import AnyType, RecordType
from buildcfg.releases.changes import Changes, Doubt, Harm, Subject, Trail
from buildcfg.releases.interface.audience import Audience


class Hold(Enum):
    VALUE = auto()  # a parameter or a result
    VARIABLE = auto()
    MEMBER = auto()
    POINTER = auto()
    ARRAY = auto()  # a pointer to the first of several


class Giver(Enum):
    CLIENT = auto()
    THIS = auto()  # the client, calling a member function
    LIBRARY = auto()
    LOAN = auto()  # the library, but it may be the client's own object that comes back


class Encounter(NamedTuple):
    route: Trail
    giver: Giver
    hold: Hold
    doubt: Doubt | None = None
    is_writable: bool = False  # the client's memory, which the library may fill in
    array_depth: int = 0  # 1: the next pointer is to an array; 2: the one after it
    holder: RecordType | None = None  # the record of which this is a member
    is_private: bool = False  # and the member is private
    typedef_file: str = ""
    is_held: bool = False  # in an array that is a member

    @property
    def is_from_client(self) -> bool:
        return self.giver in (Giver.CLIENT, Giver.THIS)


class Mismatch(NamedTuple):
    """Two types that differ where they stand, apart from changes inside a record that they name."""

    harm: Harm
    because: Subject | None = None


@dataclass
class Exposure:
    """Every way in which clients meet one record."""

    is_copied: bool = False  # passed or stored by value
    is_indexed: bool = False
    is_accepted: bool = False  # these four are by pointer
    is_this: bool = False
    is_returned: bool = False
    is_lent: bool = False
    is_filled_by_clients: bool = False

    def add(self, reach: Encounter) -> None:
        self.is_copied |= reach.hold in (Hold.VALUE, Hold.VARIABLE)
        self.is_indexed |= reach.hold is Hold.ARRAY
        self.is_filled_by_clients |= reach.is_from_client
        if reach.hold is Hold.POINTER:
            self.is_accepted |= reach.giver is Giver.CLIENT
            self.is_this |= reach.giver is Giver.THIS
            self.is_returned |= reach.giver is Giver.LIBRARY
            self.is_lent |= reach.giver is Giver.LOAN


class Comparer(Protocol):
    audience: Audience
    changes: Changes

    def compare(self, old: AnyType, new: AnyType, reach: Encounter) -> Mismatch | None: ...
