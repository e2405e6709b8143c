"""Which of the old release's symbols and types a client can depend on.

A library exports more than its headers declare, and its DWARF describes types that no client sees.
"""

import os
from collections.abc import Mapping
from typing import NamedTuple

from buildcfg.binaries.dwarf.types import (
    DataMember,
    EnumType,
    NamedType,
    RecordType,
    flattened,
    per_record,
)
from buildcfg.binaries.elf import Symbol
from buildcfg.binaries.names import Name, is_standard, parse
from buildcfg.binaries.python_extensions import is_extension
from buildcfg.releases import conventions as known
from buildcfg.releases.changes import Doubt
from buildcfg.releases.interface.clients import Demand
from buildcfg.releases.interface.exports import Exports, is_vague
from buildcfg.releases.interface.extern_templates import ExternTemplates
from buildcfg.releases.interface.headers import PublicHeaders
from buildcfg.releases.interface.vtables import TYPEINFO, VTABLE, ClassData


class Standing(NamedTuple):
    is_public: bool
    doubt: Doubt | None = None  # with one, a break is a warning; or it says why it is not public


PUBLIC, PRIVATE = Standing(True), Standing(False)
UNDECLARED = Standing(False, Doubt.NOT_DECLARED)


class Audience:
    def __init__(
        self, old: Exports, headers: PublicHeaders | None, demands: Mapping[Symbol, Demand] | None
    ) -> None:
        self.old = old
        self.classes = ClassData(old)
        self.headers = headers
        self.demands = demands  # None: any client
        self._is_runtime = old.library.name.startswith(known.RUNTIMES)
        self._is_module = is_extension(old.file)
        self._extern = ExternTemplates(headers, old)
        self._standings: dict[Symbol | tuple[NamedType, str], Standing] = {}

    def of_symbol(self, symbol: Symbol) -> Standing:
        if symbol not in self._standings:
            self._standings[symbol] = self._of_symbol(symbol)
        return self._standings[symbol]

    def _of_symbol(self, symbol: Symbol) -> Standing:
        if self.demands is not None:
            demand = self.demands.get(symbol)
            if demand and demand.is_optional:
                return Standing(True, Doubt.WEAK_REFERENCE)
            return Standing(demand is not None)
        is_borrowed = is_standard(symbol.name) or known.RUNTIME_SYMBOL.fullmatch(symbol.name)
        if is_borrowed and not self._is_runtime:
            return PRIVATE
        if known.PRIVATE_VERSION.search(symbol.version or "") or self._is_internal(symbol):
            return PRIVATE
        if self._is_module and not symbol.name.startswith("PyInit_"):
            return Standing(True, Doubt.PYTHON_MODULE)
        name = parse(symbol.name)
        # The headers no longer show what is kept only for older clients.
        if self.headers and symbol.default_version and not self.headers.declares(name):
            may_be = not self.headers.is_given or self.headers.may_paste(name)
            return Standing(may_be and not is_vague(symbol), Doubt.NOT_DECLARED)
        is_nested = self.headers and self.headers.is_in_a_private_class(name)
        return Standing(True, Doubt.PRIVATE_CLASS) if is_nested else PUBLIC

    def _is_internal(self, symbol: Symbol) -> bool:
        """A member of a class that only the library's sources define, or a copy from the system."""
        declared = self.old.declaration_of(symbol)
        if declared and is_vague(symbol) and self.is_system_file(declared.file):
            return not self._is_runtime
        owner = declared.owner if declared else self._class_of(parse(symbol.name))
        return owner is not None and self.of_type(owner) == PRIVATE

    def _class_of(self, name: Name) -> NamedType | None:
        """For a vtable or a typeinfo."""
        is_class_data = name.is_cxx and name.owner == name.bare_path
        return self.old.debug.type_named(name.path) if is_class_data and self.old.debug else None

    def needs_the_librarys_copy(self, symbol: Symbol) -> bool:
        """False where every client that uses the symbol has emitted it too."""
        if self.demands is not None:
            return True
        if not is_vague(symbol):
            return not self._completes_an_abstract_class(symbol)
        name = parse(symbol.name)
        if name.special in ("vtable", "typeinfo", "VTT") and not is_template(name):
            return self.classes.has_key_function(symbol.name[4:])
        if not is_template(name) or name.special == "typeinfo name":
            return False
        if self._extern.covers(name) is not False:
            return True
        # A header declares the template, and only a source file has its body.
        declared = self.old.declaration_of(symbol)
        is_out_of_line = declared and known.SOURCE_FILE.search(declared.file)
        is_declared = self.headers or "<" in "".join(name.path[:-1])
        return bool(is_out_of_line and is_declared)

    def _completes_an_abstract_class(self, symbol: Symbol) -> bool:
        """GCC emits a constructor for a whole object even then, and clang does not."""
        name = parse(symbol.name)
        own = name.bare_path[-1]
        if name.owner[-1:] != (own,) or f"{len(own)}{own}C1" not in symbol.name:
            return False
        mangled = self.classes.mangled_name("::".join(name.path[:-1]))
        return mangled is not None and self.classes.is_abstract(mangled)

    def doubt_about_loss(self, symbol: Symbol) -> Doubt | None:
        is_guess = (
            self.demands is None
            and is_vague(symbol)
            and self._extern.covers(parse(symbol.name)) is None
        )
        return self.of_symbol(symbol).doubt or (Doubt.EXTERN_TEMPLATE if is_guess else None)

    def may_meet(self, class_data: Symbol) -> bool:
        """Whether the named clients may get an object of that class, for all that symbols show."""
        if self.demands is None or is_standard(class_data.name):
            return False
        own = parse(class_data.name).bare_path[-1]
        # A function's name does not show what it returns.
        return self.old.debug is None or any(own in symbol.name for symbol in self.demands)

    def clients_derive(self, mangled: str) -> bool | None:
        """Or have a copy of the class's vtable. None if that is unknown."""
        if self.demands is None or not self.classes.has_key_function(mangled):
            return None
        return any(
            symbol.name == TYPEINFO + mangled
            or (symbol.name == VTABLE + mangled and demand.is_copied)
            for symbol, demand in self.demands.items()
        )

    def of_type(self, type_: NamedType, typedef_file: str = "") -> Standing:
        """For one that clients only point to. `typedef_file` has the name by which they do."""
        key = (type_, typedef_file)
        if key not in self._standings:
            self._standings[key] = self._of_type(type_, typedef_file)
        return self._standings[key]

    def _of_type(self, type_: NamedType, typedef_file: str) -> Standing:
        own, headers = type_.path[-1].partition("<")[0], self.headers
        path = home_of(type_)
        is_in_source = bool(known.SOURCE_FILE.search(path)) or not all(type_.path[:-1])
        if self.is_system_file(path) or (headers and headers.includes(path)):
            return PUBLIC
        if headers and headers.only_declares(own):
            return PRIVATE
        # An amalgamation repeats its header in a source file.
        if headers and len(type_.path) == 1 and headers.defines(own):
            return PUBLIC
        if is_in_source:
            return PRIVATE
        word = next(iter(type_.values), own) if isinstance(type_, EnumType) else own
        if headers and headers.has_type(word, path):
            return PUBLIC
        if headers:
            return PRIVATE if headers.is_given else Standing(True, Doubt.PRIVATE_HEADER)
        file = os.path.basename(path)
        has_public_name = known.HEADER_FILE.search(typedef_file)
        is_named_elsewhere = has_public_name and os.path.basename(typedef_file) != file
        if is_named_elsewhere or not file or known.PRIVATE_HEADER.search(file):
            return Standing(True, Doubt.PRIVATE_HEADER)
        return PUBLIC

    def hides(self, record: RecordType, member: DataMember) -> bool:
        """The library may compile a longer definition than the one that it installs."""
        return self.headers is not None and member.name in _uninstalled(record, self.headers)

    def is_system_file(self, path: str) -> bool:
        is_own = self.headers and os.path.basename(path) in self.headers.file_names
        return bool(known.SYSTEM_HEADER.search(path)) and not is_own

    def is_foreign(self, type_: NamedType) -> bool:
        """Of the standard library or the system, which keep their own layouts compatible."""
        return type_.path[0] in known.STANDARD_NAMESPACES or self.is_system_file(type_.file)

    def is_final(self, class_name: str) -> bool:
        return bool(self.headers and self.headers.is_final(class_name.partition("<")[0]))


@per_record
def _uninstalled(record: RecordType, headers: PublicHeaders) -> set[str]:
    is_defined = len(record.path) == 1 and headers.defines(record.name)
    if not is_defined and os.path.basename(record.file) not in headers.file_names:
        return set()
    members = flattened(record.body.members)
    names = {each.name for each in members if each.name.isidentifier() and not each.is_base}
    unknown = {name for name in names if not headers.has_member(name)}
    # With so many unknown, a name in some other header is more likely chance than a macro's.
    if is_defined and 2 * len(unknown) > len(names):
        return {name for name in names if not headers.mentions(record.name, name)}
    return unknown


def home_of(type_: NamedType) -> str:
    """The file that has its definition."""
    if isinstance(type_, RecordType) and "<" in type_.name and known.SOURCE_FILE.search(type_.file):
        return type_.body.file or type_.file
    return type_.file


def is_template(name: Name) -> bool:
    return any("<" in part.removeprefix("operator<").lstrip("<=") for part in name.path)
