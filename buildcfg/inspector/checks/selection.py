"""Finds the checks, and runs those that apply to a load."""

import functools
import importlib
import pkgutil
from collections.abc import Sequence
from typing import Any

from buildcfg.base.image_view import on_this_machine
from buildcfg.inspector.checks.check import Check, Stage
from buildcfg.inspector.checks.context import AnyContext
from buildcfg.inspector.checks.ownership import with_owners
from buildcfg.inspector.installed.surroundings import Surroundings
from buildcfg.inspector.loader.rules import GLIBC, MUSL, WINDOWS, AnyLoad, Platform
from buildcfg.report import Fault
from buildcfg.report.wording import listing


def stages_for(surroundings: Surroundings, quick: bool) -> tuple[Stage, ...]:
    if not quick:
        return tuple(Stage)
    # --target and --gpu ask for checks of that stage, so --quick does not leave it out.
    if surroundings.target or surroundings.targets_uwp or surroundings.gpus:
        return Stage.LOADING, Stage.FILES
    return (Stage.LOADING,)


def check_load(context: AnyContext, load: AnyLoad, stages: Sequence[Stage]) -> list[Fault]:
    """Call once for each load, in order, before the process is extended again."""
    platform = context.process.platform
    checks = [check for s in stages if _is_reached(s, load) for check in _checks_for(platform, s)]
    faults: list[Fault] = []
    unsuited: list[str] = []
    for check in checks:
        if platform in check.platforms:
            faults += check.find(context, load)
        elif not _is_for_another_libc(check, platform):
            unsuited += check.codes
    if unsuited:
        context.unchecked.append(f"{listing(unsuited)}: there is no such check for {platform}")
    if faults:
        from buildcfg.inspector.checks.merging import merge_by_cause

        faults = merge_by_cause(context, faults)
    return [with_owners(fault, context.surroundings) for fault in faults]


def _is_for_another_libc(check: Check[Any, Any], platform: Platform) -> bool:
    """Such a check looks for what cannot happen here, so nothing has gone unchecked."""
    return check.platforms == (GLIBC if platform in MUSL else MUSL)


def _checks_for(platform: Platform, stage: Stage) -> list[Check[Any, Any]]:
    """Those that read this platform's format of files."""
    folder = "windows" if platform in WINDOWS else stage
    return [check for check in checks_of(folder) if check.stage is stage]


@functools.cache
def checks_of(name: str) -> list[Check[Any, Any]]:
    """A folder's modules are imported only when a load reaches it, which keeps --quick fast."""
    folder = importlib.import_module(f"{__package__}.{name}")
    with on_this_machine():
        modules = list(pkgutil.iter_modules(folder.__path__, f"{folder.__name__}."))
    names = sorted(module.name for module in modules if not module.ispkg)
    checks = (importlib.import_module(name).CHECK for name in names)
    return sorted(checks, key=lambda check: check.rank)


def _is_reached(stage: Stage, load: AnyLoad) -> bool:
    match stage:
        case Stage.LOADING:
            return load.has_complaints
        case Stage.FILES:
            return bool(load.objects)
        case Stage.BINDING | Stage.STARTUP:
            return load.bound and not load.failed and bool(load.objects)
