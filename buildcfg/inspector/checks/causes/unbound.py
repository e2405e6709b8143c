"""One file's symbols that do not bind, and the form in which each is explained."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

from buildcfg.binaries.elf import ElfFile, Symbol
from buildcfg.binaries.elf.constants import STB_LOCAL
from buildcfg.binaries.names import Name, parse
from buildcfg.binaries.python_extensions import is_extension
from buildcfg.inspector.checks.context import Context
from buildcfg.inspector.loader import Load, LoadedObject
from buildcfg.report import Cause


class SymbolDiagnosis(NamedTuple):
    """Symbols with equal diagnoses make one fault."""

    cause: Cause
    culprit: LoadedObject | None = None
    code: str = "undefined-symbol"
    other_paths: tuple[str, ...] = ()  # of files that are involved, but not loaded
    subject: Hashable = None  # as in Fault
    # The files show that no host program would supply the symbol either.
    conclusive: bool = False
    # Loading something first would cure it, as a host program or a package may well do.
    host_may_cure: bool = False


class Nearest(Protocol):
    """What exists in place of a wanted symbol."""

    def describe(self) -> str: ...


class Explained(NamedTuple):
    symbol: Symbol
    diagnosis: SymbolDiagnosis
    nearest: Nearest | None = None


@dataclass
class UnboundSymbols:
    context: Context
    load: Load
    user: LoadedObject
    unexplained: dict[Symbol, None]  # in the file's order
    _relatives: dict[ElfFile, dict[str, list[Name]]] = field(default_factory=dict)

    @cached_property
    def suspects(self) -> list[LoadedObject]:
        """Where the user was meant to find its symbols: what it links, itself, or its host."""
        process = self.context.process
        # --as-needed drops a library none of whose symbols match, so one that was opened counts.
        opened = (load.root for load in process.loads if load.root and not load.failed)
        hosts = (member for member in opened if not is_extension(member.file))
        direct = [*self.user.dependencies, self.user, process.program, *hosts]
        return list(dict.fromkeys(direct))

    @cached_property
    def in_scope(self) -> list[LoadedObject]:
        return list(dict.fromkeys([*self.suspects, *self.user.scope.objects]))

    def exported_with_keyword(self, member: LoadedObject, keyword: str) -> list[Name]:
        """The member's exports with that keyword. One scan serves every unexplained symbol."""
        if member.file not in self._relatives:
            keywords = {parse(symbol.name).keyword for symbol in self.unexplained}
            by_keyword: dict[str, list[Name]] = {}
            for symbol in member.file.symbols.mentioning(keywords):
                if symbol.binding != STB_LOCAL:
                    name = parse(symbol.name)
                    by_keyword.setdefault(name.keyword, []).append(name)
            self._relatives[member.file] = by_keyword
        return self._relatives[member.file].get(keyword, [])
