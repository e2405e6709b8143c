"""What to inspect."""

from collections.abc import Mapping
from dataclasses import dataclass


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
class Request:
    paths: tuple[str, ...]
    loads: tuple[Dlopen | Import, ...]
    python: str | None
    environment: Mapping[str, str]
    search: tuple[str, ...]
    quick: bool
    ignore: tuple[str, ...]
    sysroot: str | None
    target: str | None
    model: str | None = None
    gpus: tuple[str, ...] = ()
