"""What a modelled process is made of, and the ways in which a load fails."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from buildcfg.binaries.elf import ElfError, ElfFile, Lookup, Symbol, Use, Version
from buildcfg.binaries.elf.symbols import TableList
from buildcfg.inspector.loader.rules import chain_to


class SearchRule(StrEnum):
    """How the loader came to a file. The values appear in reports."""

    ARGUMENT = "argument"
    INTERPRETER = "interpreter"
    PATH = "path"
    RPATH = "RPATH"
    LIBRARY_PATH = "LD_LIBRARY_PATH"
    RUNPATH = "RUNPATH"
    CACHE = "ld.so.cache"
    PATH_FILE = "musl's path file"
    DEFAULT = "default path"


_OF_THE_SYSTEM = (
    SearchRule.CACHE,
    SearchRule.PATH_FILE,
    SearchRule.DEFAULT,
    SearchRule.INTERPRETER,
)


class Place(NamedTuple):
    rule: SearchRule
    folder: str = ""  # empty for a rule that names no folder
    owner: LoadedObject | None = None  # whose RPATH or RUNPATH it is

    def __str__(self) -> str:
        return f"{self.rule} of {self.owner.name}" if self.owner else str(self.rule)


@dataclass(eq=False, repr=False)
class LoadedObject:
    file: ElfFile
    path: str  # absolute, by the name that the loader used
    origin: str  # what $ORIGIN stands for
    place: Place
    requested: str  # the name asked for
    needed_by: LoadedObject | None  # None for the program and for what dlopen named
    preloaded: bool = False
    # By the names in DT_NEEDED, in that order. A library that did not load is left out.
    providers: dict[str, LoadedObject] = field(default_factory=dict)
    # Where its references are looked up, as of its load.
    scope: Scope = field(init=False)

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def found_by(self) -> str:
        return "LD_PRELOAD" if self.preloaded else str(self.place.rule)

    @property
    def from_system(self) -> bool:
        return self.place.rule in _OF_THE_SYSTEM

    @property
    def is_loader(self) -> bool:
        return self.place.rule is SearchRule.INTERPRETER

    @property
    def dependencies(self) -> list[LoadedObject]:
        return list(dict.fromkeys(self.providers.values()))

    def chain(self) -> list[LoadedObject]:
        return chain_to(self)

    def __repr__(self) -> str:
        return f"<{self.path}>"


class Definition(NamedTuple):
    object: LoadedObject
    symbol: Symbol


class Binding(NamedTuple):
    """One reference, and the definition that it binds to. Symbols are read only when asked for."""

    user: LoadedObject
    symbol_index: int
    use: int
    provider: LoadedObject | None
    provider_index: int

    @property
    def wanted(self) -> Symbol:
        return self.user.file.symbols[self.symbol_index]

    @property
    def definition(self) -> Definition | None:
        if self.provider is None:
            return None
        return Definition(self.provider, self.provider.file.symbols[self.provider_index])


class Scope:
    """Objects in the order that a lookup asks them. Process adds the rule for unique symbols."""

    is_musls = False  # otherwise a lookup follows glibc's rules

    def __init__(self, objects: Iterable[LoadedObject], earlier: Scope | None = None) -> None:
        """If these start with the objects of `earlier`, only the rest are looked at."""
        self.objects: tuple[LoadedObject, ...] = tuple(dict.fromkeys(objects))
        if earlier and self.objects[: len(earlier.objects)] != earlier.objects:
            earlier = None
        rest = self.objects[len(earlier.objects) :] if earlier else self.objects
        first = earlier._tables if earlier else None
        self._tables: TableList = TableList(
            (member.file.symbols for member in rest), first, self.is_musls
        )

    def resolve(self, user: LoadedObject, index: int, use: int) -> Binding:
        return self._binding(user, index, use, self._tables.resolve(user.file.symbols, index, use))

    def bind(
        self,
        user: LoadedObject,
        outcomes: int = Lookup.BOUND,
        uses: int = Use.ANY,
        differing_from: Scope | None = None,
    ) -> list[Binding]:
        other = differing_from._tables if differing_from else None
        results = self._tables.bind(user.file.symbols, uses, outcomes, other)
        return [self._binding(user, *result) for result in results]

    def _binding(
        self, user: LoadedObject, index: int, use: int, found: tuple[int, int] | None
    ) -> Binding:
        if found is None:
            return Binding(user, index, use, None, 0)
        position, provider_index = found
        provider = user if position < 0 else self.objects[position]
        return Binding(user, index, use, provider, provider_index)


class Refusal(NamedTuple):
    """A file that the search met and could not use."""

    place: Place
    problem: ElfError


class MissingLibrary(NamedTuple):
    name: str
    needed_by: LoadedObject | None  # None: dlopen or LD_PRELOAD named it
    searched: tuple[Place, ...]
    passed_over: tuple[Refusal, ...]  # for another machine, or unreadable
    stopped_at: Refusal | None  # a damaged file, which ends the search


class MissingVersion(NamedTuple):
    user: LoadedObject
    provider: LoadedObject
    version: Version


class TlsOverflow(NamedTuple):
    user: LoadedObject  # has the initial-exec reference
    owner: LoadedObject  # has the thread-local data
    room: int
    earlier: tuple[LoadedObject, ...]  # took some of the reserve first


class Objection(Enum):
    """Why a file that has been mapped still fails."""

    ISA_LEVEL = auto()  # its note asks for a newer processor
    RELR_UNMARKED = auto()
    RELR_IGNORED = auto()
    MOVED_SYMBOLS = auto()  # they are no longer in the library that their version names
    VERSIONS_FROM_NOWHERE = auto()  # it needs versions of a library that is not loaded
    UNKNOWN_RELOCATION = auto()
    TEXT_RELOCATIONS = auto()  # in a program, whose code musl does not make writable


class GlibcPart(NamedTuple):
    path: str
    release: tuple[int, ...]  # empty: unknown


class GlibcMix(NamedTuple):
    """A file of one glibc beside the loader, or the libc, of another."""

    stranger: LoadedObject
    release: tuple[int, ...]  # empty: unknown
    partner: GlibcPart
    lacks: tuple[MissingVersion, ...]  # these two are its effects
    symbols: tuple[Binding, ...]
    is_fatal: bool  # False: only some calls fail


@dataclass(eq=False, repr=False)
class Load:
    """Start-up, or one call of dlopen."""

    requested: str
    is_startup: bool = False
    global_scope: bool = False
    lazy: bool = False
    deep_bind: bool = False  # RTLD_DEEPBIND: its own libraries come before the global scope
    # Where a real loader was seen to find its libraries. That overrules our search.
    observed_paths: tuple[str, ...] = ()
    root: LoadedObject | None = None  # None: it did not load
    objects: list[LoadedObject] = field(default_factory=list)  # the new ones, in load order
    search_list: list[LoadedObject] = field(default_factory=list)  # root and all that it needs
    initialisation_order: list[LoadedObject] = field(default_factory=list)

    missing: list[MissingLibrary] = field(default_factory=list)
    # Absent from an image, whose runtime will add them. The load goes on as if it had.
    from_the_host: list[MissingLibrary] = field(default_factory=list)
    ignored_preloads: list[MissingLibrary] = field(default_factory=list)
    missing_versions: list[MissingVersion] = field(default_factory=list)
    unversioned: list[MissingVersion] = field(default_factory=list)  # the provider has none at all
    # False while a library is missing: it might have defined anything.
    bound: bool = False
    unresolved: list[Binding] = field(default_factory=list)
    unresolved_calls: list[Binding] = field(default_factory=list)  # lazy: fatal only when made
    tls_overflow: TlsOverflow | None = None
    refused: dict[LoadedObject, Objection] = field(default_factory=dict)
    glibc_mix: GlibcMix | None = None
    # The root is a library, and its host program is unknown. That may define what is unresolved.
    hostless: bool = False

    @property
    def exporters(self) -> list[LoadedObject]:
        return self.search_list

    @property
    def failed(self) -> bool:
        unresolved = self.unresolved and not self.hostless
        stopped = self.missing or self.missing_versions or unresolved or self.tls_overflow
        return bool(stopped or self.refused or (self.glibc_mix and self.glibc_mix.is_fatal))

    @property
    def has_complaints(self) -> bool:
        """Whether it failed, or has a flaw that the loader lets pass for now."""
        flaws = (self.unresolved, self.unresolved_calls, self.unversioned, self.ignored_preloads)
        return self.failed or any((*flaws, self.from_the_host)) or self.glibc_mix is not None
