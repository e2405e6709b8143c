"""musl's loader, which is its C library too."""

import re
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.elf import ElfError, ElfFile, Use
from buildcfg.binaries.elf import constants as c
from buildcfg.binaries.elf.relocations import relocation_types, symbols_relocated
from buildcfg.binaries.python_extensions import is_extension
from buildcfg.inspector.loader.elf_rules import ElfRules, Messages
from buildcfg.inspector.loader.musl.scope import MuslScope
from buildcfg.inspector.loader.musl.search import MuslSearch
from buildcfg.inspector.loader.musl.system import MuslSystem
from buildcfg.inspector.loader.objects import (
    Binding,
    Load,
    LoadedObject,
    Objection,
    Place,
    Scope,
    SearchRule,
    TlsOverflow,
)
from buildcfg.inspector.loader.order import depth_first
from buildcfg.inspector.loader.rules import Platform
from buildcfg.inspector.loader.search import Found, Search

_OWN_NAME = re.compile(r"lib(c|pthread|rt|m|dl|util|xnet)\.")
_GCOMPAT = "libgcompat.so.0"
# From arch/*/reloc.h, with 0 for R_*_NONE.
_KNOWN_RELOCATIONS = {
    c.EM_X86_64: {0, 1, 2, 5, 6, 7, 8, 16, 17, 18, 36},
    c.EM_AARCH64: {0, 257, *range(1024, 1032)},
}
_ABSOLUTE_ADDRESS = {c.EM_X86_64: 1, c.EM_AARCH64: 257}


def unknown_relocations(file: ElfFile) -> set[int]:
    return relocation_types(file) - _KNOWN_RELOCATIONS[file.machine]


def _first_without_room(
    bindings: Iterable[Binding], at_startup: Sequence[LoadedObject]
) -> TlsOverflow | None:
    """Static TLS holds the data of the start-up objects, and has no reserve at all."""
    for user, _, use, owner, _ in bindings:
        is_late = owner and use == Use.STATIC_TLS and owner not in at_startup
        if owner and is_late and (block := owner.file.segment(c.PT_TLS)) and block.memory_size:
            return TlsOverflow(user, owner, 0, ())
    return None


class MuslRules(ElfRules):
    messages = Messages(
        "Error loading shared library {name}: No such file or directory",
        "Error relocating {user}: {name}: symbol not found",
        "dlopen succeeds, and the first use crashes",
    )
    platforms = MappingProxyType(
        {c.EM_X86_64: Platform.MUSL_X86_64, c.EM_AARCH64: Platform.MUSL_AARCH64}
    )
    has_unique_symbols = has_deep_bind = False
    system: MuslSystem

    def __init__(
        self,
        system: MuslSystem,
        environment: Mapping[str, str],
        is_under_gcompat: bool = False,
        only_stands_in: bool = False,
    ) -> None:
        """`only_stands_in`: the files will meet another system's musl, of an unknown release."""
        super().__init__(system, environment)
        self._is_under_gcompat = is_under_gcompat
        self._only_stands_in = only_stands_in

    def search(self, program: LoadedObject, working_folder: str) -> Search:
        return MuslSearch(self.system, program, self.environment, working_folder)

    def preloads(self) -> list[str]:
        named = re.findall(r"[^\s:]+", self.environment.get("LD_PRELOAD", ""))
        return [_GCOMPAT, *named] if self._is_under_gcompat else named

    def is_own_name(self, name: str) -> bool:
        is_its_path = self.system.files.inside(name) == self.system.interpreter_path
        return is_its_path or _OWN_NAME.match(name) is not None

    def stands_in_for(self, file: ElfFile) -> bool:
        """Any C library, so that the process never has two."""
        return file.offers("__libc_start_main") and file.offers("stdin")

    def names_of(self, member: LoadedObject, requested: str, place: Place) -> Iterable[str | None]:
        """Only its file's name, and only once a search has found it. The soname is never read."""
        by_path = (SearchRule.ARGUMENT, SearchRule.INTERPRETER, SearchRule.PATH)
        return () if place.rule in by_path or member.is_loader else (member.name,)

    def dependencies(self, file: ElfFile) -> Iterable[tuple[str, bool]]:
        return ((name, True) for name in file.needed)

    def refusal(self, found: Found, load: Load, startup: Load) -> ElfError | None:
        """Unlike glibc, it loads a program as a library, and one marked -z nodlopen."""
        has_table = found.file.segment(c.PT_DYNAMIC)
        return None if has_table else ElfError(found.path, "has no dynamic section")

    def search_list(self, breadth_first: list[LoadedObject]) -> list[LoadedObject]:
        return breadth_first

    def scope(self, objects: Iterable[LoadedObject], earlier: Scope | None = None) -> Scope:
        return MuslScope(objects, earlier)

    def initialisation_order(self, search_list: Sequence[LoadedObject]) -> list[LoadedObject]:
        """Depth first from the root, whose first dependencies are the preloads."""
        root = search_list[0]
        preloads = [m for m in search_list if m.preloaded and m.needed_by is root]
        return depth_first(root, [*preloads, *root.providers.values(), *search_list])

    def check_mapped(self, load: Load, startup: Load, named: Mapping[str, LoadedObject]) -> None:
        ignores_packed = self.system.ignores_packed_relocations and not self._only_stands_in
        for member in (member for member in load.objects if not member.is_loader):
            file = member.file
            if unknown_relocations(file):
                load.refused[member] = Objection.UNKNOWN_RELOCATION
            elif c.DT_RELR in file.dynamic and ignores_packed:
                load.refused[member] = Objection.RELR_IGNORED
            elif member is startup.root and not load.hostless and c.DT_TEXTREL in file.dynamic:
                load.refused[member] = Objection.TEXT_RELOCATIONS

    def may_wait(self, load: Load, unresolved: Binding) -> bool:
        """Only dlopen with RTLD_LAZY puts off a lookup, and then of anything in the GOT."""
        file = unresolved.user.file
        if load.is_startup or not load.lazy or file.binds_now:
            return False
        if unresolved.use == Use.ADDRESS:
            in_data = symbols_relocated(file, _ABSOLUTE_ADDRESS[file.machine])
            return unresolved.symbol_index not in in_data
        return unresolved.use == Use.CALL

    def check_bound(self, load: Load, startup: Load, named: Mapping[str, LoadedObject]) -> None:
        if self._only_stands_in:
            later = knowledge("musl")["added"]["by_release"].values()
            names = {name for each in later for name in each}
            load.unresolved = [b for b in load.unresolved if b.wanted.name not in names]
        if load.hostless and load.is_startup and is_extension(load.objects[0].file):
            # An extension always comes by dlopen. Python may start with any library of the system.
            bindings = (b for m in load.objects for b in m.scope.bind(m, uses=Use.STATIC_TLS))
            of_the_system = [member for member in load.objects if member.from_system]
            load.tls_overflow = _first_without_room(bindings, of_the_system)

    def place_tls(self, load: Load, startup: Load, bindings: Iterable[Binding]) -> None:
        load.tls_overflow = _first_without_room(bindings, startup.objects)
