"""A DllMain returns FALSE or an initialiser dies, and not because a key is registered twice."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from buildcfg.inspector.checks import Check, Platform, Stage
from buildcfg.inspector.checks.common.evidence import paths_of
from buildcfg.inspector.checks.windows import WindowsContext
from buildcfg.inspector.checks.windows.causes.evidence import route_to
from buildcfg.inspector.checks.windows.causes.start_up import how_it_fails, timeline
from buildcfg.inspector.loader.windows import DllLoad
from buildcfg.report import Fault, Severity, Wording

if TYPE_CHECKING:
    from buildcfg.inspector.startup.windows.timeline import FailedStart


class FailsToStart(NamedTuple):
    death: FailedStart
    at_startup: bool

    def wording(self) -> Wording:
        module, outcome, consulted = self.death
        name = module.loaded.name
        evidence = how_it_fails(outcome, name, self.at_startup)
        fix = [
            f"mend the DllMain or the global's constructor in {name}; a debugger that breaks on "
            "exceptions shows the place",
            "move work that can fail, or that needs another file's globals, to the first use",
        ]
        workarounds = []
        if consulted:
            other = consulted.loaded.name
            evidence += [f"consulted: {other}", route_to(consulted.loaded)]
            workarounds = [f"take {name} and {other} from the same release, or rebuild {name}"]
        summary = f"the initialisation of {name} fails"
        return Wording(summary, [*evidence, route_to(module.loaded)], fix, workarounds)


def find(context: WindowsContext, load: DllLoad) -> Iterator[Fault]:
    if death := context.state(timeline).result_of(load).death:
        modules = filter(None, (death.module, death.consulted))
        cause = FailsToStart(death, load.is_startup and not load.hostless)
        paths = paths_of(*(module.loaded for module in modules))
        yield Fault("unloadable-library", Severity.ERROR, cause, paths, is_symptom=True)


CHECK = Check(find, ("unloadable-library",), Stage.STARTUP, (Platform.WINDOWS_X64,), rank=15)
