"""A client has the old number of each enumerator compiled into it."""

from collections.abc import Iterator
from itertools import takewhile

from buildcfg.binaries.dwarf.types import EnumType
from buildcfg.releases.changes import Edit, How, in_bytes
from buildcfg.releases.conventions import RELEASE_NUMBER, SENTINEL
from buildcfg.report import Severity


def enum_edits(old: EnumType, new: EnumType) -> Iterator[Edit]:
    if old.size != new.size:  # whatever holds one says how much that hurts
        yield Edit(How.ENUM_RESIZED, None, "", in_bytes(old.size), in_bytes(new.size))
    if not old.values or not new.values:
        return
    mask = (1 << 8 * min(old.size or 8, new.size or 8, 8)) - 1
    fresh = {name: value for name, value in new.values.items() if name not in old.values}
    renamed = {value & mask for value in fresh.values()}
    still_meant = {
        value & mask for name, value in old.values.items() if new.values.get(name) == value
    }
    counts, new_counts = ({*takewhile(SENTINEL.search, reversed(e.values))} for e in (old, new))
    moved = set()
    for name, value in old.values.items():
        is_count = name in counts
        if name not in new.values:
            if value & mask not in renamed and value & mask not in still_meant and not is_count:
                yield Edit(How.ENUMERATOR_REMOVED, Severity.WARNING, name, str(value))
        elif (new.values[name] ^ value) & mask:
            numbers = str(value), str(new.values[name])
            if (is_count and name in new_counts) or RELEASE_NUMBER.search(name):
                yield Edit(How.COUNT_GREW, Severity.NOTE, name, *numbers)
            else:
                moved.add(value)
                yield Edit(How.RENUMBERED, Severity.ERROR, name, *numbers)
    for name, value in fresh.items():
        if value in moved:
            yield Edit(How.ENUMERATOR_ADDED, None, name, after=str(value))
