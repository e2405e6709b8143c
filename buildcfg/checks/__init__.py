"""Process -> Findings. Each kind of fault is a module here with `check(context, load)`."""

import importlib

from buildcfg.checks.context import Context
from buildcfg.loader import Load
from buildcfg.report import Finding

# What the loader itself would refuse.
_LOADER_CHECKS: tuple[str, ...] = (
    "libraries",
    "versions",
    "undefined",
    "static_tls",
)

# What goes wrong although everything loads. These see only loads that the loader accepts.
_DEEP_CHECKS: tuple[str, ...] = (
    "duplicate_registration",
    "duplicate_static_object",
    "duplicate_binding",
)


def check_load(context: Context, load: Load, *, quick: bool = False) -> list[Finding]:
    """Call once for each load, in order, before the process is extended again."""
    names: tuple[str, ...] = _LOADER_CHECKS if _has_complaints(load) else ()
    if not quick and load.bound and not load.failed and load.objects:
        names += _DEEP_CHECKS
    modules = (importlib.import_module(f"{__name__}.{name}") for name in names)
    return [finding for module in modules for finding in module.check(context, load)]


def _has_complaints(load: Load) -> bool:
    """A healthy load does not pay for importing the code that explains faults."""
    return bool(load.failed or load.unresolved or load.unresolved_calls or load.ignored_preloads)


__all__ = ["Context", "check_load"]
