"""How a client meets a type. Whether a change hurts depends on who allocates and fills it."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Protocol

from buildcfg.binaries.dwarf.types import AliasType, AnyType, DataMember, RecordType
from buildcfg.releases.changes import Changes, Doubt, Harm, Subject, TypeRoute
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
    # The library too, but it may be the client's own object that comes back.
    LOAN = auto()
    CALLBACK = auto()
    UNKNOWN = auto()  # no signature names the type


class TypeReach(NamedTuple):
    route: TypeRoute
    giver: Giver
    hold: Hold
    doubt: Doubt | None = None
    is_writable: bool = False  # the client's memory, which the library may fill in
    array_depth: int = 0  # 1: the next pointer is to an array; 2: the one after it
    holder: RecordType | None = None  # these two are the last on the way here
    member: DataMember | None = None
    typedef: AliasType | None = None  # the name by which the signature or the member knows it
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
    is_filled_by_clients: bool = False
    is_accepted: bool = False  # from here on, by pointer
    is_this: bool = False
    is_returned: bool = False
    is_lent: bool = False
    is_called_back: bool = False
    is_written: bool = False  # accepted, and not as const

    def add(self, reach: TypeReach) -> None:
        self.is_copied |= reach.hold in (Hold.VALUE, Hold.VARIABLE)
        self.is_indexed |= reach.hold is Hold.ARRAY
        self.is_filled_by_clients |= reach.is_from_client
        if reach.hold is Hold.POINTER:
            self.is_accepted |= reach.giver is Giver.CLIENT
            self.is_this |= reach.giver is Giver.THIS
            self.is_returned |= reach.giver is Giver.LIBRARY
            self.is_lent |= reach.giver in (Giver.LOAN, Giver.CALLBACK)
            self.is_called_back |= reach.giver is Giver.CALLBACK
            self.is_written |= reach.giver is Giver.CLIENT and reach.is_writable

    @property
    def may_be_the_librarys(self) -> bool:
        """Whether clients can get one without allocating it."""
        is_only_shown = self.is_lent and not self.is_accepted
        return self.is_returned or is_only_shown or (self.is_called_back and not self.is_written)


class Comparer(Protocol):
    audience: Audience
    changes: Changes

    def compare(self, old: AnyType, new: AnyType, reach: TypeReach) -> Mismatch | None: ...
