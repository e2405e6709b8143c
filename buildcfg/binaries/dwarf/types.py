"""C and C++ types, as the compiler laid them out. Sizes are in bytes unless they say bits."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from functools import cached_property, wraps
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

POINTER_SIZE = 8

More = ParamSpec("More")
Fact = TypeVar("Fact")


class Nature(Enum):
    VOID = auto()
    SIGNED = auto()
    UNSIGNED = auto()
    BOOLEAN = auto()
    FLOAT = auto()
    COMPLEX = auto()
    MEMBER_POINTER = auto()
    OTHER = auto()  # of another language


class Access(IntEnum):
    PUBLIC = 1
    PROTECTED = 2
    PRIVATE = 3


@dataclass(eq=False, slots=True)
class ScalarType:
    name: str
    size: int
    nature: Nature


@dataclass(eq=False, slots=True)
class PointerType:
    target: AnyType
    sigil: str  # *, & or &&


@dataclass(eq=False, slots=True)
class AliasType:
    """A typedef, or with no name, a qualifier."""

    target: AnyType
    name: str = ""
    qualifier: str = ""
    alignment: int = 0
    file: Callable[[], str] = str


@dataclass(eq=False, slots=True)
class ArrayType:
    element: AnyType
    count: int | None  # None: flexible, or known only when the program runs
    is_vector: bool = False


class Parameter(NamedTuple):
    name: str
    type: AnyType


@dataclass(eq=False, slots=True)
class FunctionType:
    result: AnyType
    parameters: tuple[Parameter, ...]  # with `this`
    has_this: bool
    is_variadic: bool
    convention: int  # DW_AT_calling_convention, which only clang states


@dataclass(eq=False)
class NamedType:
    keyword: str  # struct, class, union or enum
    path: tuple[str, ...]  # as Index::path_of gives it; an unnamed type takes its typedef's
    size: int | None  # None: only declared
    file: str
    line: int

    @property
    def name(self) -> str:
        """Empty for a type that has none."""
        return "::".join(filter(None, self.path)) if self.path[-1] else ""


@dataclass(eq=False)
class EnumType(NamedType):
    values: dict[str, int] = field(default_factory=dict)


class DataMember(NamedTuple):
    """A base class is one too, named after its type."""

    name: str
    type: AnyType
    bit_offset: int | None  # None: a virtual base
    bit_size: int | None  # only for a bit-field
    access: Access
    alignment: int = 0  # only if the source states it
    is_base: bool = False
    is_vtable_pointer: bool = False


class Method(NamedTuple):
    name: str
    symbol: str  # empty for clang's constructors and destructors
    access: Access
    is_virtual: bool
    slot: int | None  # compilers give none that can be trusted for a destructor
    is_pure: bool  # only clang says so
    is_deleted: bool
    is_defaulted: bool  # in the class, so not user-provided
    signature: Callable[[], FunctionType]


class RecordBody(NamedTuple):
    members: tuple[DataMember, ...] = ()
    methods: tuple[Method, ...] = ()  # without those that the compiler declared
    file: str = (
        ""  # of its first member. clang puts a template where it is explicitly instantiated.
    )


@dataclass(eq=False)
class RecordType(NamedType):
    """Its contents are read on first use, since a type can lead back to itself."""

    alignment: int = 0  # only if the source states it
    is_passed_by_address: bool | None = None  # only clang says so
    read_body: Callable[[], RecordBody] = RecordBody
    read_arguments: Callable[[], tuple[AnyType, ...]] = tuple
    facts: dict[Hashable, Any] = field(default_factory=dict)  # see per_record

    @cached_property
    def body(self) -> RecordBody:
        return self.read_body()

    @cached_property
    def template_arguments(self) -> tuple[AnyType, ...]:
        """Those that are types."""
        return self.read_arguments()

    @property
    def constructors(self) -> list[Method]:
        own = self.path[-1].partition("<")[0]
        return [method for method in self.body.methods if method.name.partition("<")[0] == own]

    @property
    def bases(self) -> list[tuple[DataMember, RecordType]]:
        found = ((member, bare(member.type)) for member in self.body.members if member.is_base)
        return [(member, base) for member, base in found if isinstance(base, RecordType)]


BareType = ScalarType | PointerType | ArrayType | FunctionType | EnumType | RecordType
AnyType = BareType | AliasType

VOID = ScalarType("void", 0, Nature.VOID)


def per_record(
    learn: Callable[Concatenate[RecordType, More], Fact],
) -> Callable[Concatenate[RecordType, More], Fact]:
    """Keeps each result in the record. A global cache would keep the whole file's DWARF alive."""

    @wraps(learn)
    def known(record: RecordType, /, *more: More.args, **named: More.kwargs) -> Fact:
        key = (learn, *more, *named.items())
        if key not in record.facts:
            record.facts[key] = learn(record, *more, **named)
        fact: Fact = record.facts[key]
        return fact

    return known


def bare(type_: AnyType) -> BareType:
    """Without typedefs and qualifiers."""
    while isinstance(type_, AliasType):
        type_ = type_.target
    return type_


def aliases(type_: AnyType) -> Iterator[AliasType]:
    while isinstance(type_, AliasType):
        yield type_
        type_ = type_.target


def is_const(type_: AnyType) -> bool:
    held = bare(type_)
    is_marked = any(alias.qualifier == "const" for alias in aliases(type_))
    return is_marked or (isinstance(held, ArrayType) and is_const(held.element))


def size_of(type_: AnyType) -> int | None:
    """None if the type is only declared."""
    held = bare(type_)
    if isinstance(held, PointerType):
        return POINTER_SIZE
    if isinstance(held, ArrayType):
        element = size_of(held.element)
        return None if element is None else element * (held.count or 0)
    return None if isinstance(held, FunctionType) else held.size


def element_of(type_: AnyType) -> BareType:
    """What an array of any rank holds, or else the type itself."""
    held = bare(type_)
    while isinstance(held, ArrayType) and not held.is_vector:
        held = bare(held.element)
    return held


def members_inside(holder: DataMember, record: RecordType) -> Iterator[DataMember]:
    for member in record.body.members:
        at = None if member.bit_offset is None else member.bit_offset + (holder.bit_offset or 0)
        yield member._replace(bit_offset=at, access=max(member.access, holder.access))


def flattened(members: Iterable[DataMember]) -> Iterator[DataMember]:
    """The members of an anonymous struct or union count as the holder's own."""
    for member in members:
        held = bare(member.type)
        if not member.name and isinstance(held, RecordType):
            yield from flattened(members_inside(member, held))
        else:
            yield member
