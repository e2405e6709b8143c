"""What to compare."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DiffRequest:
    old: str  # these two are each a file, a folder or a wheel
    new: str
    headers: tuple[str, ...] = ()  # of the old release
    used_by: tuple[str, ...] = ()
    debug_folders: tuple[str, ...] = ()
    require_dwarf: bool = False
    ignore: tuple[str, ...] = ()
