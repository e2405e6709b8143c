"""What a check declares about itself, so that it can be selected without being run."""

from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import Generic, NamedTuple, TypeVar

from buildcfg.inspector.checks.context import AnyContext
from buildcfg.inspector.loader.rules import LINUX, AnyLoad, Platform
from buildcfg.report import Fault


class Stage(StrEnum):
    """How far a load must get before the check can judge it. Each value names a folder here."""

    LOADING = "loading"  # the loader has refused something, or complained
    FILES = "files"  # it has found some files, and may still fail
    BINDING = "binding"  # the load succeeds, and its symbols are bound
    STARTUP = "startup"  # its initialisers are interpreted too


AContext = TypeVar("AContext", bound=AnyContext)
ALoad = TypeVar("ALoad", bound=AnyLoad)


class Check(NamedTuple, Generic[AContext, ALoad]):
    """A module in a stage's folder, or in windows/, defines one of these, as CHECK."""

    # Called once for each load of a process, in order. `load.objects` are the new files.
    find: Callable[[AContext, ALoad], Iterable[Fault]]
    codes: tuple[str, ...]  # all that it can report
    stage: Stage
    platforms: tuple[Platform, ...] = LINUX
    rank: int = 100  # within a stage, lower ranks run and are listed first
