"""A loaded file has nearly the wanted name, and the difference tells how the builds differ."""

from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.binaries.elf import Symbol
from buildcfg.binaries.names import Name, parse, readable
from buildcfg.binaries.names.differences import Difference, Kind, c_spellings, compare, release_stem
from buildcfg.inspector.checks.causes.name_difference import code_of, describe_difference, essence
from buildcfg.inspector.checks.causes.unbound import Explained, SymbolDiagnosis, UnboundSymbols
from buildcfg.inspector.checks.common.evidence import short_names
from buildcfg.inspector.checks.common.interposition import is_runtime
from buildcfg.inspector.loader import LoadedObject
from buildcfg.report import Wording

_MOST_RELATIVES = 2000  # compared with each wanted name, in each file


class BuildsDiffer(NamedTuple):
    user: LoadedObject
    library: LoadedObject
    difference: Difference
    linked_other_runtime: bool  # compiled against one standard library, and linked with the other

    def wording(self) -> Wording:
        user, library = short_names(self.user, self.library)
        both = f"{user} and {library}"
        if self.library is self.user:
            both, library = f"two parts of {user}", f"the rest of {user}"
            user = f"the caller in {user}"
        wording = describe_difference(self.difference, both, user, library)
        if self.linked_other_runtime:
            relink = f"link {user} with -stdlib={self.difference.wanted}, as it was compiled"
            return wording._replace(fix=[relink, wording.fix[0]])
        return wording


class SimilarName(NamedTuple):
    name: Name
    library: LoadedObject
    difference: Difference

    def describe(self) -> str:
        kind, wanted, found = self.difference
        text = f"{readable(self.name.mangled)} in {self.library.name}"
        if kind in (Kind.PARAMETERS, Kind.CONST) and (wanted or found):
            text += f", with {found or 'nothing'} for {wanted or 'nothing'}"
        return text


def other_build_settings(unbound: UnboundSymbols) -> Iterator[Explained]:
    """The same declaration, compiled with other settings."""
    return _nearest(unbound, unbound.in_scope, Kind.RELEASE)


def changed_declaration(unbound: UnboundSymbols) -> Iterator[Explained]:
    return _nearest(unbound, unbound.suspects, Kind.LINKAGE)


def other_namespace(unbound: UnboundSymbols) -> Iterator[Explained]:
    return _nearest(unbound, unbound.in_scope, Kind.NAMESPACE)


def same_name_other_linkage(unbound: UnboundSymbols) -> Iterator[Explained]:
    """The C library is left out, since it has a function for almost every short word."""
    members = [member for member in unbound.suspects if not is_runtime(member)]
    return _nearest(unbound, members, Kind.NESTED_LINKAGE)


def _nearest(
    unbound: UnboundSymbols, members: list[LoadedObject], furthest: Kind
) -> Iterator[Explained]:
    for symbol in list(unbound.unexplained):
        wanted = parse(symbol.name)
        matches = [
            SimilarName(found, member, difference)
            for member in members
            for found in _relatives(unbound, member, wanted)[:_MOST_RELATIVES]
            if (difference := compare(wanted, found)) and difference.kind <= furthest
            if not _is_coincidence(unbound, member, difference)
        ]
        if matches:
            yield _explain(unbound.user, symbol, min(matches, key=_distance))


def _is_coincidence(unbound: UnboundSymbols, member: LoadedObject, difference: Difference) -> bool:
    """The C library has a function for almost every short word, and so may a plugin's host."""
    if not is_runtime(member):
        return False
    return difference.kind is Kind.FORTRAN or (
        difference.kind is Kind.LINKAGE and unbound.load.hostless
    )


def _distance(match: SimilarName) -> tuple[int, int]:
    kind, wanted, found = match.difference
    return kind, wanted.count(",") + found.count(",")


def _relatives(unbound: UnboundSymbols, member: LoadedObject, wanted: Name) -> list[Name]:
    names = unbound.exported_with_keyword(member, wanted.keyword)
    if wanted.is_cxx:
        return names
    table = member.file.symbols
    spellings = [name for name in sorted(c_spellings(wanted.mangled)) if table.named(name)]
    if (stem := release_stem(wanted.mangled)) and member in unbound.suspects:
        spellings += [symbol.name for symbol in table.select(prefix=f"{stem}_")]
    return [*names, *map(parse, spellings)]


def _explain(user: LoadedObject, symbol: Symbol, match: SimilarName) -> Explained:
    kind, shared = match.difference.kind, essence(match.difference)
    other_runtime = kind is Kind.STANDARD_LIBRARY and match.name.path[0] == "std"
    diagnosis = SymbolDiagnosis(
        BuildsDiffer(user, match.library, shared, other_runtime),
        match.library,
        code_of(shared),
        # Which side has the old string ABI does not make it another fault.
        subject=kind if kind is Kind.STRING_ABI else shared,
        conclusive=kind <= Kind.RELEASE,
    )
    return Explained(symbol, diagnosis, match)
