"""One library against its successor: bind its symbols again, then compare types and names."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from buildcfg.base.errors import BuildcfgError
from buildcfg.binaries.dwarf.info import reading
from buildcfg.binaries.elf import ElfFile, Symbol, machine_name
from buildcfg.binaries.python_extensions import is_extension
from buildcfg.inspector.checks.common.renamed import is_renamed
from buildcfg.inspector.loader import Machine
from buildcfg.releases.changes import AbiChange, AbiTopic, Changes, Edit, How, Subject
from buildcfg.releases.interface.audience import Audience
from buildcfg.releases.interface.exports import Exports
from buildcfg.releases.libraries import ReleaseFiles, Shipped, family_of
from buildcfg.releases.symbols.binding import Rebinding, rebind
from buildcfg.releases.symbols.classes import compare_classes
from buildcfg.releases.symbols.removals import report_removals
from buildcfg.releases.symbols.variables import compare_variables
from buildcfg.releases.types.roots import TypesCompared, compare_types
from buildcfg.report import Severity
from buildcfg.report.wording import count, listing


class Compared(NamedTuple):
    changes: list[AbiChange]
    unchecked: list[str]
    without_dwarf: tuple[str, ...] = ()  # "old", "new" or both


class DiffSetting(NamedTuple):
    release: ReleaseFiles  # the new one
    old_debug_folders: Sequence[str]
    new_debug_folders: Sequence[str]
    machine: Machine


def compare_library(
    audience: Audience, successor: Shipped | None, setting: DiffSetting
) -> Compared:
    if successor is None:
        return Compared([_library_change(How.LIBRARY_GONE, _harm_of_losing(audience))], [])
    old, new, changes = audience.old, Exports(successor), Changes()
    release, debug_folders = setting.release, (setting.old_debug_folders, setting.new_debug_folders)
    families = {family_of(each.library.name) for each in (old, new)}
    if len(families) > 1 and old.file.soname and old.by_name.keys().isdisjoint(new.by_name):
        raise BuildcfgError(
            f"nothing to compare: {old.library.name} and {successor.name} share no name or symbol"
        )
    if old.file.machine != new.file.machine:
        machines = (machine_name(each.file.machine) for each in (old, new))
        return Compared([_library_change(How.OTHER_MACHINE, Severity.ERROR, "", *machines)], [])
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(Exports.read_debug_info, (old, new), debug_folders))
    rebinding = rebind(old, new, release, setting.machine)
    kept = {symbol: (new, answer) for symbol, answer in rebinding.kept.items()}
    if old.debug and new.debug:
        kept |= _moved(rebinding, setting.new_debug_folders)
    with reading(" or ".join(each.debug.path for each in (old, new) if each.debug)):
        types = compare_types(audience, new, kept, changes)
        compare_classes(audience, new, rebinding, types.judged, changes)
        compare_variables(audience, new.file, rebinding, changes)
        others = [library for library in release.libraries if library.file is not new.file]
        report_removals(audience, new, rebinding, others, changes)
    found = [*_of_the_file(old, new, rebinding), *changes.by_cause()]
    bare = tuple(side for side, each in (("old", old), ("new", new)) if not each.debug)
    return Compared(found, _unchecked(old, new, types), bare)


def _library_change(
    how: How, harm: Severity, part: str = "", before: str = "", after: str = ""
) -> AbiChange:
    return AbiChange(
        Subject(AbiTopic.LIBRARY, how.name), "", edits=[Edit(how, harm, part, before, after)]
    )


def _harm_of_losing(audience: Audience) -> Severity:
    library = audience.old.library
    if audience.demands:
        return Severity.ERROR
    if is_renamed(library.name):  # a wheel's private copy
        return Severity.NOTE
    is_linked = library.file.soname and not is_extension(library.file)
    return Severity.ERROR if is_linked else Severity.WARNING


def _moved(rebinding: Rebinding, folders: Sequence[str]) -> dict[Symbol, tuple[Exports, Symbol]]:
    homes: dict[ElfFile, Exports] = {}
    for file in dict.fromkeys(file for file, _ in rebinding.moved.values()):
        homes[file] = Exports(Shipped(file.path, file, ""))
        homes[file].read_debug_info(folders)
    return {symbol: (homes[file], answer) for symbol, (file, answer) in rebinding.moved.items()}


def _of_the_file(old: Exports, new: Exports, rebinding: Rebinding) -> list[AbiChange]:
    found = [_library_change(How.NEW_DEPENDENCY, Severity.NOTE, name) for name in rebinding.absent]
    if any(symbol.version for symbol in rebinding.kept) and not new.file.defined_versions:
        found.append(_library_change(How.VERSIONS_DROPPED, Severity.WARNING))
    if old.file.soname and old.library.name != new.library.name:
        names = old.library.name, new.library.name
        found.append(_library_change(How.NEW_SONAME, Severity.NOTE, "", *names))
    return found


def _unchecked(old: Exports, new: Exports, types: TypesCompared) -> list[str]:
    name, lines = new.library.name, []
    sides = {"old": old, "new": new}
    for side, exports in sides.items():
        if exports.missing_part:
            lines.append(f"the {side} {name}'s DWARF, without {exports.missing_part}")
        if exports.debug and (absent := exports.debug.absent_parts):
            lines.append(f"the {side} {name}'s DWARF in {listing(absent)}, which cannot be found")
    if names := list(dict.fromkeys(types.undescribed)):
        symbols = count(len(names), "symbol")
        lines.append(f"the types of {symbols} that {name}'s DWARF leaves out: {listing(names)}")
    if types.only_declared:
        lines.append(
            f"the layout of {listing(types.only_declared)}, which {name}'s DWARF only declares "
            "(build with clang's -fstandalone-debug, or GCC's -femit-class-debug-always)"
        )
    return lines
