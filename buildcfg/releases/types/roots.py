"""Where the walk over types starts: at public symbols, and then at the rest of the headers."""

from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.binaries.dwarf import types as t
from buildcfg.binaries.dwarf.info import DebugInfo, Declared
from buildcfg.binaries.dwarf.spelling import source_name
from buildcfg.binaries.elf import FUNCTIONS, Symbol
from buildcfg.binaries.names import parse
from buildcfg.releases.changes import Changes, Doubt, Subject, TypeRoute
from buildcfg.releases.interface.audience import PUBLIC, Audience, is_template
from buildcfg.releases.interface.exports import Exports, is_vague
from buildcfg.releases.interface.vtables import TYPEINFO
from buildcfg.releases.types.walk import TypeWalk


class TypesCompared(NamedTuple):
    judged: set[Subject]  # classes whose whole vtable was compared
    undescribed: list[str]  # public symbols that the DWARF of either side leaves out
    only_declared: list[str]


def compare_types(
    audience: Audience, new: Exports, kept: dict[Symbol, tuple[Exports, Symbol]], changes: Changes
) -> TypesCompared:
    """`kept` has the library and the symbol that each old symbol now binds to."""
    old_debug, new_debug = audience.old.debug, new.debug
    if not old_debug or not new_debug:
        return TypesCompared(set(), [], [])
    walk, undescribed, has_untyped = TypeWalk(audience, new, changes), [], False
    # The best route to a type is from a function that the library's author wrote out of line.
    order = sorted(kept, key=lambda symbol: (is_vague(symbol), symbol.type not in FUNCTIONS))
    for symbol in order:
        standing = audience.of_symbol(symbol)
        if not standing.is_public:
            continue
        name, (home, successor) = parse(symbol.name), kept[symbol]
        is_inline = not is_template(name) and not audience.needs_the_librarys_copy(symbol)
        if symbol.name.startswith(TYPEINFO):  # it may be thrown, or reached by a dynamic_cast
            before, after = old_debug.type_named(name.path), new_debug.type_named(name.path)
            if before and after:
                route = TypeRoute(source_name(symbol.name))
                walk.add_type(before, after, route, standing.doubt)
        elif not name.special:
            was, now = audience.old.declaration_of(symbol), home.declaration_of(successor)
            if was and now and _describe_the_symbol(symbol, was, now):
                walk.add_symbol(
                    symbol.name, was, now, standing.doubt or (Doubt.INLINE if is_inline else None)
                )
                has_untyped = has_untyped or _is_untyped(was.type)
            elif not is_vague(symbol):
                undescribed.append(source_name(symbol.name))
    walk.run()
    if audience.demands is None:
        for before, after, doubt in _unreached(audience, walk, old_debug, new_debug, has_untyped):
            walk.add_type(before, after, TypeRoute(""), doubt)
        walk.run()
    return TypesCompared(walk.finish(), undescribed, list(walk.comparison.only_declared))


def _describe_the_symbol(symbol: Symbol, old: Declared, new: Declared) -> bool:
    """An alias may point at a stub with no parameters, or at the start of a longer array."""
    before, after = t.bare(old.type), t.bare(new.type)
    if not (old.is_alias or new.is_alias):
        return True
    if isinstance(before, t.FunctionType) and isinstance(after, t.FunctionType):
        return not any(
            declared.is_alias and other.parameters and not own.parameters
            for declared, own, other in ((old, before, after), (new, after, before))
        )
    return t.size_of(before) == symbol.size and not isinstance(after, t.ArrayType)


def _is_untyped(type_: t.AnyType) -> bool:
    function = t.bare(type_)
    if not isinstance(function, t.FunctionType):
        return False
    values = (t.bare(each) for each in (function.result, *(p.type for p in function.parameters)))
    return function.is_variadic or any(
        isinstance(value, t.PointerType) and t.bare(value.target) is t.VOID for value in values
    )


def _unreached(
    audience: Audience, walk: TypeWalk, old: DebugInfo, new: DebugInfo, has_untyped: bool
) -> Iterator[tuple[t.RecordType | t.EnumType, t.RecordType | t.EnumType, Doubt | None]]:
    """C passes enumerators as plain integers, and structs through void pointers."""
    files = audience.headers.file_names if audience.headers else walk.public_files()
    by_enumerator = {
        (each.path[:-1], name): each
        for each in new.types_in(files)
        if isinstance(each, t.EnumType)
        for name in each.values
    }
    for type_ in old.types_in(files):
        if type_ in walk.met or "<" in "".join(type_.path) or audience.of_type(type_) != PUBLIC:
            continue
        if audience.is_foreign(type_):
            continue
        successor = new.type_named(type_.path) if type_.name else None
        is_nested = isinstance(old.type_named(type_.path[:-1]), t.RecordType)
        if isinstance(type_, t.EnumType):
            kin = (by_enumerator.get((type_.path[:-1], name)) for name in type_.values)
            successor = successor or next(filter(None, kin), None)
            is_certain = len(type_.values) > 1 and not is_nested
        elif audience.headers and not is_nested:
            is_certain = has_untyped and not type_.body.methods and len(type_.path) == 1
        else:
            continue
        if successor:
            yield type_, successor, None if is_certain else Doubt.UNREACHED
