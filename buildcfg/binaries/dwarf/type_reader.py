"""Turning DWARF's entries into types. Each unit repeats a type, and all its copies become one."""

import os
import re
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, TypeVar

from buildcfg.base import host
from buildcfg.binaries.dwarf import _reader
from buildcfg.binaries.dwarf import constants as c
from buildcfg.binaries.dwarf import types as t
from buildcfg.binaries.dwarf.sections import UnreadableDwarf
from buildcfg.binaries.names.structure import qualified_path, template_arguments

Attributes = dict[int, Any]
Entry = tuple[int, int, Attributes]
Result = TypeVar("Result")

_KEYWORDS = {
    c.TAG_STRUCTURE: "struct",
    c.TAG_CLASS: "class",
    c.TAG_UNION: "union",
    c.TAG_ENUMERATION: "enum",
}
_SIGILS = {c.TAG_POINTER: "*", c.TAG_REFERENCE: "&", c.TAG_RVALUE_REFERENCE: "&&"}
_QUALIFIERS = {
    c.TAG_CONST: "const",
    c.TAG_VOLATILE: "volatile",
    c.TAG_RESTRICT: "restrict",
    c.TAG_ATOMIC: "_Atomic",
}
_NATURES = {
    c.ATE_BOOLEAN: t.Nature.BOOLEAN,
    c.ATE_COMPLEX_FLOAT: t.Nature.COMPLEX,
    c.ATE_FLOAT: t.Nature.FLOAT,
    **dict.fromkeys((c.ATE_SIGNED, c.ATE_SIGNED_CHAR), t.Nature.SIGNED),
    **dict.fromkeys((c.ATE_UNSIGNED, c.ATE_UNSIGNED_CHAR, c.ATE_UTF), t.Nature.UNSIGNED),
}
_PASSED_BY_ADDRESS = {c.CC_PASS_BY_REFERENCE: True, c.CC_PASS_BY_VALUE: False}
_PARAMETERS = [c.TAG_FORMAL_PARAMETER, c.TAG_UNSPECIFIED_PARAMETERS]
_DECORATION = re.compile(r"^const | const$")
_CLASS_NAME = re.compile(
    r"(?!(?:bool|char\w*|wchar_t|short|int|long|float|double|void|true|false)$)[A-Za-z_][\w:]*(<.*>)?"
)
_LONGEST_CHAIN = 8


class TypeReader:
    def __init__(self, reader: "_reader.Reader", path: str) -> None:
        self._reader = reader
        self._path = path
        self._by_id: dict[int, t.AnyType] = {0: t.VOID}
        self._by_identity: dict[Hashable, t.RecordType | t.EnumType] = {}
        self._by_path: dict[tuple[str, ...], t.RecordType | t.EnumType | None] = {}

    def type_at(self, entry_id: int) -> t.AnyType:
        if entry_id not in self._by_id:
            self._by_id[entry_id] = self._read(*_reader.entry(self._reader, entry_id))
        return self._by_id[entry_id]

    def type_in(self, attributes: Attributes) -> t.AnyType:
        return self.type_at(attributes.get(c.AT_TYPE, 0))

    def named(self, path: tuple[str, ...]) -> t.RecordType | t.EnumType | None:
        """None unless it is clear which definition is meant. C lets each file have its own."""
        if path not in self._by_path:
            self._by_path[path] = None
            ids = _reader.types_named(self._reader, list(map(host.as_bytes, path)))
            found = self.definitions(ids)
            if len({(os.path.basename(each.file), each.size) for each in found}) == 1:
                self._by_path[path] = found[0]
        return self._by_path[path]

    def definitions(self, ids: list[int]) -> list[t.RecordType | t.EnumType]:
        """The index knows an unnamed type by its typedef."""
        found = dict.fromkeys(t.bare(self.type_at(each)) for each in ids)
        return [each for each in found if isinstance(each, t.RecordType | t.EnumType)]

    def file_of(self, entry_id: int) -> str:
        parts = _reader.file_of(self._reader, entry_id)
        return os.path.normpath(os.path.join(*parts)) if parts[-1] else ""

    def chain(self, entry_id: int) -> list[Entry]:
        """An entry, then the abstract instance and the declaration that it completes."""
        entries: list[Entry] = []
        while entry_id and len(entries) < _LONGEST_CHAIN:
            entries.append(_reader.entry(self._reader, entry_id))
            attributes = entries[-1][2]
            entry_id = attributes.get(c.AT_ABSTRACT_ORIGIN) or attributes.get(c.AT_SPECIFICATION, 0)
        return entries

    def function(self, chain: list[Entry]) -> t.FunctionType:
        # A concrete instance lists only the parameters that survived optimisation.
        written = next((e for e in chain if c.AT_ABSTRACT_ORIGIN not in e[2]), chain[-1])
        listed = _reader.children(self._reader, written[0], _PARAMETERS)
        if not listed and written is not chain[-1]:
            listed = _reader.children(self._reader, chain[-1][0], _PARAMETERS)
        has_this = bool(listed and listed[0][2].get(c.AT_ARTIFICIAL))
        parameters = tuple(
            t.Parameter(_name(attributes), self.type_in(attributes))
            for position, (_, tag, attributes) in enumerate(listed)
            if tag == c.TAG_FORMAL_PARAMETER and not (position and c.AT_ARTIFICIAL in attributes)
        )
        merged = {key: value for entry in reversed(chain) for key, value in entry[2].items()}
        is_variadic = any(tag == c.TAG_UNSPECIFIED_PARAMETERS for _, tag, _ in listed)
        convention = _number(merged, c.AT_CALLING_CONVENTION, c.CC_NORMAL)
        return t.FunctionType(self.type_in(merged), parameters, has_this, is_variadic, convention)

    def _read(self, entry_id: int, tag: int, attributes: Attributes) -> t.AnyType:
        if tag in _KEYWORDS:
            return self._named_type(entry_id, tag, attributes)
        if tag in _SIGILS:
            return t.PointerType(self.type_in(attributes), _SIGILS[tag])
        if tag in _QUALIFIERS:
            return t.AliasType(self.type_in(attributes), qualifier=_QUALIFIERS[tag])
        if tag in (c.TAG_TYPEDEF, c.TAG_TEMPLATE_ALIAS):
            return self._typedef(entry_id, attributes)
        if tag == c.TAG_ARRAY:
            return self._array(entry_id, attributes)
        if tag == c.TAG_SUBROUTINE:
            return self.function([(entry_id, tag, attributes)])
        if tag == c.TAG_PTR_TO_MEMBER:
            is_function = isinstance(t.bare(self.type_in(attributes)), t.FunctionType)
            size = t.POINTER_SIZE * (1 + is_function)
            return t.ScalarType("pointer to member", size, t.Nature.MEMBER_POINTER)
        if tag == c.TAG_UNSPECIFIED and "nullptr" in _name(attributes):
            return t.AliasType(t.PointerType(t.VOID, "*"), "std::nullptr_t")
        encoding = _number(attributes, c.AT_ENCODING) if tag == c.TAG_BASE else 0
        nature = _NATURES.get(encoding, t.Nature.OTHER)
        return t.ScalarType(_name(attributes), _number(attributes, c.AT_BYTE_SIZE), nature)

    def _typedef(self, entry_id: int, attributes: Attributes) -> t.AliasType:
        target, path = self.type_in(attributes), tuple(_reader.path_of(self._reader, entry_id))
        if isinstance(target, t.NamedType) and not target.name:
            target.path = path
        name, alignment = "::".join(filter(None, path)), _number(attributes, c.AT_ALIGNMENT)
        return t.AliasType(target, name, "", alignment, self._later(self.file_of, entry_id))

    def _array(self, entry_id: int, attributes: Attributes) -> t.AnyType:
        array = self.type_in(attributes)
        for _, _, bounds in reversed(_reader.children(self._reader, entry_id, [c.TAG_SUBRANGE])):
            count, last = bounds.get(c.AT_COUNT), bounds.get(c.AT_UPPER_BOUND)
            if isinstance(last, int):
                count = _signed(last) + 1 - _number(bounds, c.AT_LOWER_BOUND)
            known = max(count, 0) if isinstance(count, int) else None
            array = t.ArrayType(array, known, c.AT_GNU_VECTOR in attributes)
        return array

    def _named_type(self, entry_id: int, tag: int, attributes: Attributes) -> t.AnyType:
        if c.AT_SIGNATURE in attributes:
            return self.type_at(attributes[c.AT_SIGNATURE])
        path = tuple(_reader.path_of(self._reader, entry_id))
        is_declaration = c.AT_DECLARATION in attributes
        if is_declaration and all(path) and (defined := self.named(path)):
            return defined
        # An enumeration that is only declared still has a size.
        is_sized = c.AT_BYTE_SIZE in attributes and (tag == c.TAG_ENUMERATION or not is_declaration)
        size = _number(attributes, c.AT_BYTE_SIZE) if is_sized else None
        file = "" if is_declaration else self.file_of(entry_id)
        line = _number(attributes, c.AT_DECL_LINE)
        identity: tuple[Hashable, ...] = (path, size, os.path.basename(file))
        if not path[-1]:
            parts = _reader.children(self._reader, entry_id, [c.TAG_MEMBER, c.TAG_ENUMERATOR])
            identity += (line, *(_name(part[2]) for part in parts))
        if identity not in self._by_identity:
            common = (_KEYWORDS[tag], path, size, file, line)
            self._by_identity[identity] = (
                t.EnumType(*common, self._enumerators(entry_id, attributes))
                if tag == c.TAG_ENUMERATION
                else t.RecordType(
                    *common,
                    _number(attributes, c.AT_ALIGNMENT),
                    _PASSED_BY_ADDRESS.get(_number(attributes, c.AT_CALLING_CONVENTION)),
                    self._later(self._body, entry_id, tag) if is_sized else t.RecordBody,
                    self._later(self._template_arguments, entry_id, path[-1]),
                )
            )
        return self._by_identity[identity]

    def _later(self, read: Callable[..., Result], *arguments: object) -> Callable[[], Result]:
        return partial(self._naming_the_file, read, arguments)

    def _naming_the_file(
        self, read: Callable[..., Result], arguments: tuple[object, ...]
    ) -> Result:
        try:
            return read(*arguments)
        except ValueError as problem:
            raise UnreadableDwarf(self._path, str(problem)) from None

    def _enumerators(self, entry_id: int, attributes: Attributes) -> dict[str, int]:
        listed = _reader.children(self._reader, entry_id, [c.TAG_ENUMERATOR])
        underlying = t.bare(self.type_in(attributes))
        is_signed = isinstance(underlying, t.ScalarType) and underlying.nature is t.Nature.SIGNED
        bits = 8 * min(_number(attributes, c.AT_BYTE_SIZE) or 8, 8)
        values = {_name(each): _number(each, c.AT_CONST_VALUE) for _, _, each in listed}
        return {name: _signed(v, bits) if is_signed else v for name, v in values.items()}

    def _body(self, entry_id: int, tag: int) -> t.RecordBody:
        default = t.Access.PRIVATE if tag == c.TAG_CLASS else t.Access.PUBLIC
        members, methods = [], []
        wanted = [c.TAG_MEMBER, c.TAG_INHERITANCE, c.TAG_SUBPROGRAM]
        entries = _reader.children(self._reader, entry_id, wanted)
        for entry in entries:
            _, kind, attributes = entry
            access = t.Access(_number(attributes, c.AT_ACCESSIBILITY, default))
            if kind == c.TAG_SUBPROGRAM:
                if c.AT_ARTIFICIAL not in attributes and _name(attributes):
                    methods.append(self._method(entry, access))
            elif c.AT_DECLARATION not in attributes:  # DWARF 4 lists static members so
                members.append(self._member(attributes, access, kind == c.TAG_INHERITANCE))
        files = (self.file_of(entry[0]) for entry in entries)
        return t.RecordBody(tuple(members), tuple(methods), next(filter(None, files), ""))

    def _member(self, attributes: Attributes, access: t.Access, is_base: bool) -> t.DataMember:
        type_, name = self.type_in(attributes), _name(attributes)
        location = attributes.get(c.AT_DATA_MEMBER_LOCATION, 0)
        if not isinstance(location, int):
            location = _operand(location, c.OP_PLUS_UCONST)
        offset = None if location is None or c.AT_VIRTUALITY in attributes else 8 * location
        bit_size = _number(attributes, c.AT_BIT_SIZE) if c.AT_BIT_SIZE in attributes else None
        if c.AT_DATA_BIT_OFFSET in attributes:
            offset = _number(attributes, c.AT_DATA_BIT_OFFSET)
        elif c.AT_BIT_OFFSET in attributes and offset is not None:  # counted from the top bit
            storage = _number(attributes, c.AT_BYTE_SIZE) or t.size_of(type_) or 0
            offset += 8 * storage - _signed(_number(attributes, c.AT_BIT_OFFSET)) - (bit_size or 0)
        is_vtable_pointer = name.startswith("_vptr") and c.AT_ARTIFICIAL in attributes
        if is_vtable_pointer:  # which each compiler names and types in its own way
            name, type_ = "the vtable pointer", t.PointerType(t.VOID, "*")
        elif is_base and isinstance(base := t.bare(type_), t.RecordType):
            name = base.name
        alignment = _number(attributes, c.AT_ALIGNMENT)
        return t.DataMember(
            name, type_, offset, bit_size, access, alignment, is_base, is_vtable_pointer
        )

    def _method(self, entry: Entry, access: t.Access) -> t.Method:
        attributes = entry[2]
        name, virtuality = _name(attributes), _number(attributes, c.AT_VIRTUALITY)
        slot = _operand(attributes.get(c.AT_VTABLE_ELEM_LOCATION), c.OP_CONSTU)
        return t.Method(
            name,
            _name(attributes, c.AT_LINKAGE_NAME) or _name(attributes, c.AT_MIPS_LINKAGE_NAME),
            access,
            is_virtual=bool(virtuality),
            slot=None if name.startswith("~") else slot,
            is_pure=virtuality == c.VIRTUALITY_PURE,
            is_deleted=c.AT_DELETED in attributes,
            is_defaulted=attributes.get(c.AT_DEFAULTED) == c.DEFAULTED_IN_CLASS,
            signature=self._later(self.function, [entry]),
        )

    def _template_arguments(self, entry_id: int, name: str) -> tuple[t.AnyType, ...]:
        if listed := _reader.children(self._reader, entry_id, [c.TAG_TEMPLATE_TYPE]):
            return tuple(self.type_in(attributes) for _, _, attributes in listed)
        return self._spelt_arguments(name)

    def _spelt_arguments(self, name: str) -> tuple[t.AnyType, ...]:
        return tuple(map(self._spelt_argument, template_arguments(name)))

    def _spelt_argument(self, text: str) -> t.AnyType:
        """A template that is only declared has its arguments in its name alone."""
        if text.endswith(("*", "&")):
            return t.PointerType(self._spelt_argument(text[:-1].strip()), "*")
        name = _DECORATION.sub("", text)
        if not _CLASS_NAME.fullmatch(name):
            return t.VOID
        path = qualified_path(name)
        arguments = self._later(self._spelt_arguments, path[-1])
        return self.named(path) or t.RecordType(
            "class", path, None, "", 0, read_arguments=arguments
        )


def _name(attributes: Attributes, attribute: int = c.AT_NAME) -> str:
    value = attributes.get(attribute)
    return value if isinstance(value, str) else ""


def _number(attributes: Attributes, attribute: int, default: int = 0) -> int:
    value = attributes.get(attribute)
    return value if isinstance(value, int) else default


def _signed(value: int, bits: int = 64) -> int:
    return value - (1 << bits) if value >> (bits - 1) == 1 else value


def _operand(expression: object, operation: int) -> int | None:
    """The LEB128 number of an expression that is just that one operation."""
    if not isinstance(expression, bytes) or expression[:1] != bytes([operation]):
        return None
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(expression[1:11]))
