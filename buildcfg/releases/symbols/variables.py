"""Symbols that are still there, but are another kind or size of thing.

A program that uses a library's variable has a copy of it, at the size that it had when the program
was linked. The loader makes the library use that copy too, unless the library binds it locally.
"""

from collections.abc import Iterator

from buildcfg.binaries.dwarf.spelling import source_name
from buildcfg.binaries.elf import FUNCTIONS, ElfFile, Symbol
from buildcfg.binaries.elf import constants as c
from buildcfg.releases.changes import (
    AbiChange,
    AbiTopic,
    Changes,
    Doubt,
    Edit,
    How,
    Subject,
    in_bytes,
)
from buildcfg.releases.interface.audience import Audience
from buildcfg.releases.interface.exports import is_vague
from buildcfg.releases.symbols.binding import Rebinding
from buildcfg.report import Severity

_KINDS = {
    **dict.fromkeys(FUNCTIONS, "a function"),
    c.STT_OBJECT: "a variable",
    c.STT_TLS: "a thread-local variable",
}


def compare_variables(
    audience: Audience, new: ElfFile, rebinding: Rebinding, changes: Changes
) -> None:
    for old, successor in rebinding.kept.items():
        if old.type in FUNCTIONS and successor.type in FUNCTIONS:
            continue
        if old.name.startswith(("_ZTV", "_ZTI", "_ZTS", "_ZTT", "_ZTC", "_ZGV")):
            continue
        subject = Subject(AbiTopic.VARIABLE, old.name)
        edits = list(_edits(audience, old, new, successor, changes.cause_of(subject)))
        standing = audience.of_symbol(old) if edits else None
        if standing and standing.is_public:
            doubt = standing.doubt or (
                None if audience.needs_the_librarys_copy(old) else Doubt.INLINE
            )
            for edit in edits:
                # One linker flag binds every variable locally.
                is_shared = edit.how is How.BOUND_LOCALLY
                about = Subject(AbiTopic.SYMBOLS, edit.how.name) if is_shared else subject
                changes.add(AbiChange(about, source_name(old.name), edits=[edit]), doubt)


def _edits(
    audience: Audience, old: Symbol, file: ElfFile, new: Symbol, cause: Subject | None
) -> Iterator[Edit]:
    def edit(how: How, harm: Severity, before: str = "", after: str = "") -> Edit:
        return Edit(how, harm, source_name(old.name), before, after, symbol=old.name)

    before, after = _KINDS.get(old.type), _KINDS.get(new.type)
    if before and after and before != after:
        yield edit(How.OTHER_KIND, Severity.ERROR, before, after)
        return
    demand = audience.demands.get(old) if audience.demands else None
    is_copied = demand.is_copied if demand else old.type == c.STT_OBJECT
    if old.size and new.size and old.size != new.size and (is_copied or new.size < old.size):
        sizes = in_bytes(old.size), in_bytes(new.size)
        yield edit(How.RESIZED, Severity.ERROR, *sizes)._replace(because=cause)
    if old.type != c.STT_OBJECT or is_vague(old) or not audience.old.file.is_mutable(old.value):
        return
    if not file.is_mutable(new.value):
        yield edit(How.READ_ONLY, Severity.WARNING)
    elif is_copied and _binds_locally(file, new) and old.name in audience.old.looked_up:
        yield edit(How.BOUND_LOCALLY, Severity.ERROR)


def _binds_locally(file: ElfFile, symbol: Symbol) -> bool:
    return file.is_symbolic or symbol.visibility == c.STV_PROTECTED
