"""What each of the old symbols binds to, once the new release is in its place."""

from typing import NamedTuple

from buildcfg.binaries.elf import ElfFile, Symbol
from buildcfg.binaries.elf.constants import DT_VERSYM
from buildcfg.inspector.loader import Machine, Process
from buildcfg.releases.conventions import ALWAYS_LOADED
from buildcfg.releases.interface.exports import Exports, answer_to
from buildcfg.releases.libraries import ReleaseFiles, family_of


class Rebinding(NamedTuple):
    kept: dict[Symbol, Symbol]  # in the new library itself
    moved: dict[Symbol, tuple[ElfFile, Symbol]]  # to a library that it loads
    lost: list[Symbol]
    absent: list[str]  # libraries that only the new release needs, and that are not here


def rebind(old: Exports, new: Exports, release: ReleaseFiles, machine: Machine) -> Rebinding:
    rebinding = Rebinding({}, {}, [], [])
    # The loader checks a client's versions first, unless the library has none at all.
    takes_any = not new.file.defined_versions and DT_VERSYM in new.file.dynamic
    unanswered = []
    for symbol in old.symbols:
        if symbol.version and symbol.version not in new.file.defined_versions and not takes_any:
            rebinding.lost.append(symbol)
        elif answer := answer_to(symbol, new.file):
            rebinding.kept[symbol] = answer
        else:
            unanswered.append(symbol)
    if not unanswered and set(new.file.needed) <= set(old.file.needed):
        return rebinding

    process = Process(new.library.path, {"LD_LIBRARY_PATH": ":".join(release.folders)}, machine)
    missing = (each.name for each in process.loads[0].missing)
    known = set(map(family_of, old.file.needed))
    rebinding.absent.extend(
        n for n in missing if n in new.file.needed and family_of(n) not in known
    )
    loaded = [member.file for member in process.objects if member.file is not new.file]
    loaded += (each.file for each in release.libraries if each.name in ALWAYS_LOADED)
    for symbol in unanswered:
        answers = ((file, answer) for file in loaded if (answer := answer_to(symbol, file)))
        if home := next(answers, None):
            rebinding.moved[symbol] = home
        else:
            rebinding.lost.append(symbol)
    return rebinding
