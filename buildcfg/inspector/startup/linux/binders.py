"""Classes that a Python extension binds, read from its machine code.

Binding libraries register types when the module is imported, against a live interpreter, so their
code cannot be interpreted. Instead we find the function that registers a type by the error message
that it holds. At each call of it, the last type_info that the caller mentioned is the bound class.
"""

import re
import struct
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from buildcfg.base import host
from buildcfg.base.file_facts import file_fact
from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.elf import ElfFile
from buildcfg.binaries.elf.strings import constants_of
from buildcfg.inspector.loader import LoadedObject
from buildcfg.inspector.startup._interpreter import Stop
from buildcfg.inspector.startup.code import CALL, JUMP, SECOND_ARGUMENT
from buildcfg.inspector.startup.linux.code import ElfCode
from buildcfg.inspector.startup.linux.timeline import LinuxTimeline


class Binder(NamedTuple):
    """An entry of knowledge/binders.toml, which explains the fields."""

    name: str
    source: str
    registry_prefix: str
    complaint: str
    base_complaint: str
    message: str
    local_types: str
    make_local: str


BINDERS = [Binder(name, **entry) for name, entry in knowledge("binders").items()]

_TYPE_NAMES = re.compile(rb"\0(N[1-9]\w+E|[1-9]\d?[A-Za-z_]\w+)(?=\0)")
_TYPE_NAME = re.compile(rb"\*?(N|St|[1-9])[\w$.]+")


def registry_of(file: ElfFile, binder: Binder) -> str | None:
    address = file.constant(binder.registry_prefix.encode())
    name = None if address is None else file.read(address, 256).partition(b"\0")[0]
    return name.decode(errors="replace") if name else None


class BindingModule:
    """An extension that uses a binder. Types go by their mangled names."""

    def __init__(
        self, timeline: LinuxTimeline, loaded: LoadedObject, binder: Binder, registry: str
    ) -> None:
        self.binder, self.registry, self.loaded = binder, registry, loaded
        self._timeline = timeline

    @cached_property
    def bound(self) -> set[str]:
        return self._types(self.binder.complaint, as_argument=False)

    @cached_property
    def foreign_bases(self) -> set[str]:
        """The classes that its bindings derive from, and that another module must have bound."""
        bases = self._types(self.binder.base_complaint, as_argument=True)
        return bases and bases - self.bound

    @cached_property
    def named(self) -> set[str]:
        """The classes of which it has its own type_info, as a use of a bound class gives it."""
        texts = _TYPE_NAMES.findall(constants_of(self.loaded.file))
        return {
            name for name in map(host.as_text, texts) if not re.match(self.binder.local_types, name)
        }

    def _types(self, complaint: str, as_argument: bool) -> set[str]:
        # A type's name may lie in any file of the scope. Asking for the guest can be costly.
        files = [each.file.identity for each in (self.loaded, *self.loaded.scope.objects)]
        question = ("bound types", complaint, as_argument)
        return file_fact(files, question, lambda: self._read_types(complaint, as_argument), 0)

    def _read_types(self, complaint: str, as_argument: bool) -> set[str]:
        address = self.loaded.file.constant(complaint.encode() + b"\0")
        guest = None if address is None else self._timeline.guest
        image = guest.layout.image_of(self.loaded) if guest else None
        if address is None or guest is None or image is None:
            return set()
        try:
            names = set(_Bindings(guest, image).keys(image.base + address, as_argument))
        except (Stop, struct.error):
            return set()
        return {name for name in names if not re.match(self.binder.local_types, name)}


class _Bindings(ElfCode):
    def keys(self, complaint: int, as_argument: bool) -> Iterator[str]:
        registrars = {function for function, _ in self.mentions(range(complaint, complaint + 1))}
        # gcc moves a path that only throws into a function of its own, reached by a jump.
        for part in list(registrars):
            jumps = self.mentions(part)
            registrars |= {f for f, place in jumps if self.operands_of(f)[place][2] == JUMP}
        entries = {registrar.start for registrar in registrars}
        for entry in entries:
            for caller, place in self.mentions(range(entry, entry + 1)):
                operands = self.operands_of(caller)
                if operands[place][2] != CALL:
                    continue
                if key := self._last_type(operands[:place], entry, as_argument):
                    yield key

    def _last_type(
        self, operands: list[tuple[int, int, int]], entry: int, as_argument: bool
    ) -> str | None:
        for _, target, kind in reversed(operands):
            if target == entry:
                break
            # A base class is passed as an argument; the class itself is stored in the record.
            fits = kind not in (CALL, JUMP) and (as_argument or kind != SECOND_ARGUMENT)
            if fits and (name := self._type_named_by(target)):
                return name
        return None

    def _type_named_by(self, address: int) -> str | None:
        """`address` may be a type_info, or a slot that points to one."""
        state = self._guest.state
        try:
            for candidate in (address, *state.get(address, "<Q")):
                table, name = state.get(candidate, "<QQ")
                if self._is_type_table(table) and _TYPE_NAME.fullmatch(
                    text := state.machine.read_string(name, 4096)
                ):
                    return text.decode()
        except Stop:
            pass
        return None

    def _is_type_table(self, address: int) -> bool:
        """A class's type_info has the virtual table of __class_type_info or one of its kin."""
        state = self._guest.state
        if not state.layout.image_at(address):
            return False
        try:
            (its_type,) = state.get(address - 8, "<Q")
            return "class_type_info" in state.string(state.get(its_type + 8, "<Q")[0])
        except Stop:
            return False
