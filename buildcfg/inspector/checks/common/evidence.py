"""Lines of evidence that many checks share: how a file was built, and how it came to load."""

from collections.abc import Sequence

from buildcfg.binaries.names.cxx_abi import NEW_STRINGS, OLD_STRINGS
from buildcfg.inspector.checks.common.file_facts import abis_of, compiler_of
from buildcfg.inspector.loader import LoadedObject, SearchRule
from buildcfg.inspector.loader.rules import AnyObject

_LONGEST_CHAIN = 6


def build_of(member: LoadedObject) -> list[str]:
    """One line, such as "built: libcore.so with gcc 4.8.5, libstdc++, old string ABI", or none."""
    abis = abis_of(member.file)
    facts = [compiler] if (compiler := compiler_of(member.file)) else []
    if {OLD_STRINGS, NEW_STRINGS} <= abis:
        facts.append("libstdc++, both string ABIs")
    else:
        facts += sorted(map(str, abis))
    return [f"built: {member.name} with {', '.join(facts)}"] if facts else []


def route_to(member: LoadedObject) -> str:
    """As in "loaded: app -> libeval.so -> /opt/lib/libcore.so (by RUNPATH of libeval.so)"."""
    return route_along(member.chain()) + _reason(member)


def route_along(chain: Sequence[AnyObject]) -> str:
    links = [link.name for link in chain[:-1]]
    if len(links) > _LONGEST_CHAIN:
        links[2:-2] = ["..."]
    return f"loaded: {' -> '.join([*links, chain[-1].path])}"


def _reason(member: LoadedObject) -> str:
    if member.preloaded:
        return " (by LD_PRELOAD)"
    return (
        ""
        if member.place.rule in (SearchRule.ARGUMENT, SearchRule.PATH)
        else f" (by {member.place})"
    )


def short_names(*members: AnyObject) -> list[str]:
    """File names, or whole paths if two of the names are the same."""
    names = [member.name for member in members]
    return names if len(set(names)) == len(set(members)) else [member.path for member in members]


def paths_of(*members: AnyObject) -> tuple[str, ...]:
    """For a fault's `objects`."""
    return tuple(dict.fromkeys(member.path for member in members))
