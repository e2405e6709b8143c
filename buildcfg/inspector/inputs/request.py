"""What to inspect."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Dlopen:
    """A library opened with RTLD_NOW after start-up. A name without a slash is searched for."""

    library: str
    global_scope: bool = False


@dataclass(frozen=True)
class Import:
    """A Python module, found as the interpreter would find it, and never imported."""

    module: str


@dataclass(frozen=True)
class InspectRequest:
    paths: tuple[str, ...]
    environment: Mapping[str, str]  # of the modelled process, whole
    loads: tuple[Dlopen | Import, ...] = ()
    python: str | None = None
    search: tuple[str, ...] = ()
    quick: bool = False
    ignore: tuple[str, ...] = ()
    sysroot: str | None = None
    target: str | None = None
    model: str | None = None
    gpus: tuple[str, ...] = ()
    # For some of the paths that are folders: their ELF files, so that they need no walk.
    listed: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Files that were tested together. Of a process with no other, only the load is checked.
    tested_together: Set[str] = frozenset()
