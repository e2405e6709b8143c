"""DWARF shows that two files lay out a type differently, and they pass it to each other."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from buildcfg.base.file_facts import file_fact, identity_at
from buildcfg.binaries.elf import ElfFile
from buildcfg.binaries.elf.debug_files import debug_file
from buildcfg.binaries.names import readable
from buildcfg.binaries.python_extensions import is_python_api
from buildcfg.inspector.checks import Check, Context, Stage
from buildcfg.inspector.checks.common.boundaries import crossings
from buildcfg.inspector.checks.common.evidence import build_of, paths_of, route_to, short_names
from buildcfg.inspector.checks.common.file_facts import per_file
from buildcfg.inspector.checks.common.interposition import is_runtime
from buildcfg.inspector.loader import Load, LoadedObject
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import listing

if TYPE_CHECKING:
    from buildcfg.binaries.dwarf.info import DebugInfo
    from buildcfg.binaries.dwarf.layouts import TypeLayout

_SHOWN = 4
_LARGEST_DEBUG_FILE = 256 << 20  # its sections may have to be uncompressed in memory


class DifferentLayouts(NamedTuple):
    user: LoadedObject
    provider: LoadedObject
    types: dict[str, tuple[TypeLayout, TypeLayout]]  # the user's layout, and the provider's

    def wording(self) -> Wording:
        user, provider, types = self
        caller, library = short_names(user, provider)
        evidence = [
            f"{name}: {line}"
            for name, pair in list(types.items())[:_SHOWN]
            for line in _describe(*pair, caller, library)[:_SHOWN]
        ]
        evidence += [route_to(provider), *build_of(user), *build_of(provider)]
        evidence.append("effect: all names bind, and each side uses its own offsets")
        cure = (
            "build both from the same headers, with the same macros (NDEBUG and "
            "_GLIBCXX_USE_CXX11_ABI are the usual ones)"
        )
        summary = f"{caller} and {library} lay out {listing(types)} differently"
        return Wording(summary, evidence, [cure])


def find(context: Context, load: Load) -> Iterator[Fault]:
    folders = [*context.surroundings.search, context.process.machine.files.inside("/usr/lib/debug")]
    for user in load.objects:
        ours = None if is_runtime(user) else debug_file(user.file, folders)
        if not ours and any(member.place.owner for member in user.dependencies):
            context.unchecked.append("the layouts of types in files without debug information")
        for provider, names in crossings(user).items() if ours else ():
            # An extension's file name already says which Python's types it was built for.
            symbols = [name for name in names if not is_python_api(name)]
            theirs = debug_file(provider.file, folders) if symbols else None
            if ours and theirs:
                yield from _compare(context, {user: ours, provider: theirs}, symbols, folders)


@per_file
def _opened(_: ElfFile) -> dict[str, DebugInfo]:
    return {}


def _compare(
    context: Context, paths: dict[LoadedObject, str], symbols: list[str], folders: list[str]
) -> Iterator[Fault]:
    user, provider = paths
    files = [identity_at(path) for path in paths.values()]
    between = f"layouts between {user.name} and {provider.name}"
    if max(map(os.path.getsize, paths.values())) > _LARGEST_DEBUG_FILE:
        context.unchecked.append(f"{between}: their DWARF is over the size limit")
        return
    rows, problem = file_fact(
        files, ("layouts", symbols), lambda: _read_differences(paths, symbols, folders)
    )
    if problem is not None:
        context.unchecked.append(f"{between}: their DWARF could not be read ({problem})")
    if rows:
        from buildcfg.binaries.dwarf.layouts import TypeLayout

        differing = {name: (TypeLayout(*ours), TypeLayout(*theirs)) for name, ours, theirs in rows}
        cause, both = DifferentLayouts(user, provider, differing), paths_of(user, provider)
        yield Fault("layout-mismatch", Severity.WARNING, cause, both, keys=tuple(differing))


def _read_differences(
    paths: dict[LoadedObject, str], symbols: list[str], folders: list[str]
) -> tuple[list[tuple[str, Any, Any]], str | None]:
    """Each differing type with its two layouts, and any failure."""
    from buildcfg.binaries.dwarf.info import DebugInfo
    from buildcfg.binaries.dwarf.layouts import shared_layouts
    from buildcfg.binaries.dwarf.parts import MissingPart
    from buildcfg.binaries.dwarf.sections import UnreadableDwarf

    def opened(member: LoadedObject) -> DebugInfo:
        known, path = _opened(member.file), paths[member]
        if path not in known:
            known[path] = DebugInfo(path, member.path, member.file.symbols.select(), folders)
        return known[path]

    user, provider = paths
    crossing = filter(None, map(provider.file.find, symbols))
    try:
        layouts = list(shared_layouts(opened(user), opened(provider), crossing))
    except UnreadableDwarf as problem:
        return [], problem.why
    except MissingPart as absent:
        return [], f"{absent} is missing"
    return [(name, tuple(a), tuple(b)) for name, a, b in layouts if _differ(a, b)], None


def _differ(ours: TypeLayout, theirs: TypeLayout) -> bool:
    """A member that was only renamed, or that fits in padding, changes nothing."""
    return bool(
        ours.size != theirs.size
        or _moved(ours.members, theirs.members)
        or _moved(ours.virtual_slots, theirs.virtual_slots)
    )


def _moved(
    ours: Iterable[tuple[str, int]], theirs: Iterable[tuple[str, int]]
) -> list[tuple[str, int, int]]:
    """The names that both sides have, with their two different positions."""
    other = dict(theirs)
    positions = dict(ours).items()
    return [(name, at, other[name]) for name, at in positions if name and other.get(name, at) != at]


def _describe(ours: TypeLayout, theirs: TypeLayout, user: str, library: str) -> list[str]:
    lines = []
    if ours.size != theirs.size:
        lines.append(f"{ours.size:,} bytes in {user}, {theirs.size:,} in {library}")
    lines += [
        f"{name} is at offset {our_offset} in {user}, {their_offset} in {library}"
        for name, our_offset, their_offset in _moved(ours.members, theirs.members)
    ]
    for one, other, side in ((ours, theirs, user), (theirs, ours, library)):
        shared = dict(other.members)
        if lines and (extra := [name for name, _ in one.members if name not in shared]):
            lines.insert(1, f"only {side} has {listing(extra)}")
    lines += [
        f"{readable(name)} is virtual function {our_slot} in {user}, {their_slot} in {library}"
        for name, our_slot, their_slot in _moved(ours.virtual_slots, theirs.virtual_slots)
    ]
    return lines


CHECK = Check(find, ("layout-mismatch",), Stage.BINDING, rank=30)
