"""A loaded file has nearly the wanted name, and the difference tells how the builds differ."""

from collections.abc import Iterator

from buildcfg.checks.causes.case import Case, Diagnosis, Explained
from buildcfg.checks.describe import short_names
from buildcfg.checks.interposition import is_runtime
from buildcfg.elf import Symbol
from buildcfg.loader import LoadedObject
from buildcfg.names import Name, parse, readable
from buildcfg.names.differences import Difference, Kind, c_spellings, compare, release_stem

_MOST_RELATIVES = 2000  # compared with each wanted name, in each file


def twin(case: Case) -> Iterator[Explained]:
    """The same declaration, compiled with other settings."""
    return _nearest(case, case.in_scope, Kind.RELEASE)


def changed_declaration(case: Case) -> Iterator[Explained]:
    return _nearest(case, case.suspects, Kind.LINKAGE)


def distant_relative(case: Case) -> Iterator[Explained]:
    return _nearest(case, case.in_scope, Kind.NAMESPACE)


def namesake(case: Case) -> Iterator[Explained]:
    """The C library has a function for every short word, so it is left out."""
    return _nearest(case, [m for m in case.suspects if not is_runtime(m)], Kind.NESTED_LINKAGE)


def _nearest(case: Case, members: list[LoadedObject], furthest: Kind) -> Iterator[Explained]:
    for symbol in list(case.open):
        wanted = parse(symbol.name)
        matches = [
            (difference, member, found)
            for member in members
            for found in _relatives(case, member, wanted)[:_MOST_RELATIVES]
            if (difference := compare(wanted, found)) and difference.kind <= furthest
        ]
        if matches:
            difference, member, found = min(matches, key=lambda match: _distance(match[0]))
            yield _explain(case, symbol, difference, member, found)


def _distance(difference: Difference) -> tuple[int, int]:
    return difference.kind, difference.wanted.count(",") + difference.found.count(",")


def _relatives(case: Case, member: LoadedObject, wanted: Name) -> list[Name]:
    names = case.exported_with_keyword(member, wanted.keyword)
    if wanted.is_cxx:
        return names
    table = member.file.symbols
    spellings = [name for name in sorted(c_spellings(wanted.mangled)) if table.named(name)]
    if (stem := release_stem(wanted.mangled)) and member in case.suspects:
        spellings += [symbol.name for symbol in table.select(prefix=f"{stem}_")]
    return [*names, *map(parse, spellings)]


def _explain(
    case: Case, symbol: Symbol, difference: Difference, member: LoadedObject, found: Name
) -> Explained:
    user, library = short_names(case.user, member)
    both = f"{user} and {library}"
    if member is case.user:
        both, user, library = f"two parts of {user}", f"the caller in {user}", f"the rest of {user}"
    code, summary, fix = _describe(difference, both, user, library)
    if difference.kind is Kind.STANDARD_LIBRARY and found.path[0] == "std":
        fix = [f"link {user} with -stdlib={difference.wanted}, as it was compiled", *fix[:1]]
    diagnosis = Diagnosis(
        summary, tuple(fix), member, code=code, conclusive=difference.kind <= Kind.RELEASE
    )
    line = f"found: {readable(found.mangled)} in {member.name}"
    if difference.kind in (Kind.PARAMETERS, Kind.CONST) and any(difference[1:]):
        line += f", with {difference.found or 'nothing'} for {difference.wanted or 'nothing'}"
    return Explained(symbol, diagnosis, line)


def _describe(
    difference: Difference, both: str, user: str, library: str
) -> tuple[str, str, list[str]]:
    """The code, the summary and the cures."""
    kind, wanted, found = difference
    rebuild = [
        f"rebuild {user} with the headers of this {library}",
        f"or install the release of {library} that {user} was built for",
    ]
    match kind:
        case Kind.STRING_ABI:
            flag = "-D_GLIBCXX_USE_CXX11_ABI"
            old, new = (user, library) if wanted == "0" else (library, user)
            return (
                "cxx11-abi-mismatch",
                f"{both} disagree about std::string",
                [
                    f"rebuild {old} with {flag}=1, using GCC 5 or later",
                    f"if you cannot, rebuild {new} with {flag}=0",
                ],
            )
        case Kind.DEBUG_MODE:
            debug, plain = (user, library) if wanted == "on" else (library, user)
            return (
                "stdlib-mismatch",
                f"{debug} was compiled with _GLIBCXX_DEBUG and {plain} without it",
                [
                    f"rebuild {debug} without -D_GLIBCXX_DEBUG; -D_GLIBCXX_ASSERTIONS mixes well",
                    f"or rebuild {plain} with it",
                ],
            )
        case Kind.STANDARD_LIBRARY:
            return (
                "stdlib-mismatch",
                f"{user} was compiled against {wanted} and {library} against {found}",
                [
                    f"rebuild {user} with clang++ -stdlib={found}",
                    f"or {library} with -stdlib={wanted}",
                ],
            )
        case Kind.ABI_TAG:
            summary = (
                f"{both} disagree about an ABI tag: {wanted or 'none'} against {found or 'none'}"
            )
        case Kind.RELEASE | Kind.NAMESPACE:
            summary = (
                f"{user} was built for another release of {library}: its names have "
                f"{wanted or 'nothing'} where the library's have {found or 'nothing'}"
            )
        case Kind.CONST | Kind.PARAMETERS:
            summary = f"{user} was built for other declarations than {library} has"
        case Kind.INTEGER_WIDTH:
            summary = (
                f"{user} uses names for {wanted}-bit integers, "
                f"and {library} has those for {found}-bit ones"
            )
            model = "ILP64" if wanted == "64" else "LP64"
            rebuild = [
                f"link {user} with an {model} BLAS that spells its names so",
                f"or rebuild it for {found}-bit integers; renaming alone gives wrong results",
            ]
        case Kind.FORTRAN:
            summary = f"{both} spell a name differently: a prefix, an underscore or letter case"
            rebuild = [
                f"rebuild {user} with that spelling; for Fortran, match -fno-underscoring and "
                "-fsecond-underscore, or use bind(C)",
                rebuild[1],
            ]
        case Kind.LINKAGE | Kind.NESTED_LINKAGE:
            summary = f"{user} asks for a {wanted} name, and {library} defines it as {found}"
            side = user if wanted == "C++" else library
            rebuild = [f'declare it extern "C" in {side}, around the #include if it is a C header']
        case Kind.INSTANTIATION:
            summary = f"{library} has the template that {user} uses, but not that instantiation"
            rebuild = [
                f"add an explicit instantiation for those arguments to {library}",
                "or move the template's definition into its header",
            ]
    return "undefined-symbol", summary, rebuild
