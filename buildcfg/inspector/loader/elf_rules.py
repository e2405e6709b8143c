"""What the loaders of ELF files decide differently. Process holds what they do alike."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, NamedTuple

from buildcfg.binaries.elf import ElfError, ElfFile
from buildcfg.inspector.loader.objects import Binding, Load, LoadedObject, Place, Scope
from buildcfg.inspector.loader.rules import Platform
from buildcfg.inspector.loader.search import Found, Search
from buildcfg.inspector.loader.system import System


class Messages(NamedTuple):
    """The loader's own words, as templates."""

    missing_library: str  # {name}
    undefined_symbol: str  # {name}, {user}, {version}
    at_first_call: str  # what a call that was never bound does; takes {message}, the one above


class ElfRules(ABC):
    """One loader, as it serves one process. A fork of the process takes a shallow copy."""

    messages: ClassVar[Messages]
    platforms: ClassVar[Mapping[int, Platform]]  # by machine
    has_unique_symbols: ClassVar[bool]  # STB_GNU_UNIQUE has one winner in the whole process
    has_deep_bind: ClassVar[bool]

    def __init__(self, system: System, environment: Mapping[str, str]) -> None:
        self.system = system
        self.environment = environment

    @abstractmethod
    def search(self, program: LoadedObject, working_folder: str) -> Search: ...

    @abstractmethod
    def preloads(self) -> list[str]: ...

    @abstractmethod
    def is_own_name(self, name: str) -> bool:
        """Whether the loader answers to that name itself, without a search."""

    @abstractmethod
    def stands_in_for(self, file: ElfFile) -> bool:
        """Whether the loader, having found that file, takes its place."""

    @abstractmethod
    def names_of(self, member: LoadedObject, requested: str, place: Place) -> Iterable[str | None]:
        """Those that it answers to from now on, since a request has led to its file."""

    @abstractmethod
    def dependencies(self, file: ElfFile) -> Iterable[tuple[str, bool]]:
        """Each name, and whether that library must exist."""

    @abstractmethod
    def refusal(self, found: Found, load: Load, startup: Load) -> ElfError | None:
        """Why a file that is sound in itself ends the search for a library."""

    @abstractmethod
    def search_list(self, breadth_first: list[LoadedObject]) -> list[LoadedObject]: ...

    @abstractmethod
    def scope(self, objects: Iterable[LoadedObject], earlier: Scope | None = None) -> Scope: ...

    @abstractmethod
    def initialisation_order(self, search_list: Sequence[LoadedObject]) -> list[LoadedObject]: ...

    @abstractmethod
    def check_mapped(self, load: Load, startup: Load, named: Mapping[str, LoadedObject]) -> None:
        """Record in the load what is wrong before any symbol is looked up."""

    @abstractmethod
    def may_wait(self, load: Load, unresolved: Binding) -> bool:
        """Whether the load goes on without that symbol."""

    @abstractmethod
    def check_bound(self, load: Load, startup: Load, named: Mapping[str, LoadedObject]) -> None:
        """Record in the load what is wrong once its symbols have been looked up."""

    @abstractmethod
    def place_tls(self, load: Load, startup: Load, bindings: Iterable[Binding]) -> None:
        """Record in a dlopen's load whether its references to thread-local data can be served."""
