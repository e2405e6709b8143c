"""diff's pipeline: two releases -> pairs of libraries -> changes -> faults."""

import contextlib
import gc
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from buildcfg.base.errors import BuildcfgError
from buildcfg.binaries.names import parse
from buildcfg.inspector.loader import Machine
from buildcfg.releases.breaks import Break, faults_for
from buildcfg.releases.comparison import DiffSetting, compare_library
from buildcfg.releases.interface.audience import Audience
from buildcfg.releases.interface.clients import demands_on
from buildcfg.releases.interface.exports import Exports
from buildcfg.releases.interface.headers import PublicHeaders, given_headers, shipped_headers
from buildcfg.releases.libraries import ReleaseFiles, Shipped, open_release, successors
from buildcfg.releases.request import DiffRequest
from buildcfg.report.collector import Collector
from buildcfg.report.wording import listing

Track = Callable[[Sequence[Any]], Iterable[Any]]  # of libraries
_WORTH_COLLECTING = 1 << 20


def find_breaks(request: DiffRequest, track: Track = iter) -> Collector:
    collector, machine = Collector(request.ignore), Machine()
    for folder in request.debug_folders:
        if not os.path.isdir(folder):
            raise BuildcfgError(f"--debug-dir {folder}: no such folder")
    with contextlib.ExitStack() as stack:
        old, new, *users = releases = [
            stack.enter_context(open_release(path, machine.files, with_programs=position >= 2))
            for position, path in enumerate((request.old, request.new, *request.used_by))
        ]
        collector.aliases = {k: v for release in releases for k, v in release.aliases.items()}
        collector.unchecked += (line for release in releases for line in release.passed_over)
        clients = [client for user in users for client in user.libraries]
        headers = given_headers(request.headers) if request.headers else shipped_headers(old.top)
        setting = DiffSetting(
            new, _debug_folders(old, request), _debug_folders(new, request), machine
        )

        breaks: list[Break] = []
        without_dwarf: dict[tuple[str, ...], list[str]] = {}
        passed_over = []
        for library, successor in track(list(successors(old, new).items())):
            audience = _audience_of(library, headers, clients)
            if isinstance(audience, str):
                passed_over.append(audience)
                continue
            for each in filter(None, (library, successor)):
                collector.add_object(each.path, None, "argument")
            changes, unchecked, bare = compare_library(audience, successor, setting)
            without_dwarf.setdefault(bare, []).append(library.name)
            breaks += (Break(change, library, successor, audience.demands) for change in changes)
            collector.unchecked += unchecked
            # Types refer to each other, and hold the debug sections. A collection is slow, though.
            if audience.old.debug and os.path.getsize(audience.old.debug.path) > _WORTH_COLLECTING:
                del audience
                gc.collect()
        collector.add_faults(faults_for(breaks))
    if not collector.objects:
        raise BuildcfgError(f"nothing to compare: {listing(passed_over, most=3)}")
    types_left = [_types_left(*each) for each in without_dwarf.items() if each[0]]
    if request.require_dwarf and types_left:
        collector.undone.append(f"--require-dwarf: nothing shows {types_left[0]}")
    collector.unchecked[:0] = types_left
    if renamed := [each.new_soname for each in breaks if each.new_soname]:
        line = f"old clients with {listing(renamed)}, since they do not load a new soname"
        collector.unchecked.insert(0, line)
    collector.unchecked += () if clients else passed_over
    collector.unchecked.append("what functions do, and the macros and inline code in the headers")
    return collector


def _types_left(sides: tuple[str, ...], libraries: list[str]) -> str:
    which = "neither release has" if len(sides) == 2 else f"the {sides[0]} release has no"
    return (
        f"struct layouts, enumerators, return types and C parameters in {listing(libraries)}: "
        f"{which} debug information (build with -g, or see --debug-dir)"
    )


def _audience_of(
    library: Shipped, headers: PublicHeaders | None, clients: list[Shipped]
) -> Audience | str:
    """Or else, why it has none."""
    exports = Exports(library)
    if not exports.symbols:
        return f"{library.name} exports nothing"
    demands = demands_on(library.file, clients) if clients else None
    if demands == {}:
        return f"no file of --used-by takes a symbol from {library.name}"
    if headers and not any(headers.declares(parse(symbol.name)) for symbol in exports.symbols):
        if headers.is_given and not clients:
            return f"the headers declare none of the names that {library.name} exports"
        headers = None
    return Audience(exports, headers, demands)


def _debug_folders(release: ReleaseFiles, request: DiffRequest) -> list[str]:
    """An unpacked package has its own /usr/lib/debug. A build ID or a checksum says what fits."""
    folders = [*request.debug_folders, *release.folders]
    for home in map(Path, release.folders):
        for top in home.parents:
            debug = top / "usr/lib/debug"
            folders += map(str, (debug, top / "lib/debug", debug / home.relative_to(top)))
    return list(filter(os.path.isdir, dict.fromkeys(folders)))
