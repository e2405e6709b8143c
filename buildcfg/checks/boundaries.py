"""The calls that cross from one file into another's own code."""

from buildcfg.checks.interposition import is_runtime
from buildcfg.elf import Outcome
from buildcfg.elf.constants import STB_GLOBAL
from buildcfg.loader import LoadedObject
from buildcfg.names import parse

_STANDARD_NAMESPACES = ("std", "__gnu_cxx", "__cxxabiv1")


def crossings(user: LoadedObject) -> dict[LoadedObject, list[str]]:
    """By provider, the names that `user` imports. Inline code that merely merged does not count."""
    names: dict[LoadedObject, dict[str, None]] = {}
    for binding in user.scope.bind(user, Outcome.FOREIGN):
        found = binding.definition
        if not found or is_runtime(found.object) or not found.symbol.defined:
            continue
        if found.symbol.binding == STB_GLOBAL or not binding.wanted.defined:
            names.setdefault(found.object, {})[found.symbol.name] = None
    return {provider: list(imported) for provider, imported in names.items()}


def is_standard(mangled: str) -> bool:
    """Whether the name belongs to the C++ standard library."""
    path = parse(mangled).bare_path
    return path[0] in _STANDARD_NAMESPACES or path[0].startswith("operator")
