"""Two modules register the same key in one registry, whose own code then stops the load."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from buildcfg.inspector.checks import Check, Platform, Stage
from buildcfg.inspector.checks.common.evidence import paths_of, short_names
from buildcfg.inspector.checks.windows import WindowsContext
from buildcfg.inspector.checks.windows.causes.evidence import route_to
from buildcfg.inspector.checks.windows.causes.start_up import how_it_fails, timeline
from buildcfg.inspector.loader.windows import Dll, DllLoad
from buildcfg.report import Fault, Severity, Wording

if TYPE_CHECKING:
    from buildcfg.inspector.startup.windows.timeline import WindowsClash


class RegisteredByTwoModules(NamedTuple):
    clash: WindowsClash
    at_startup: bool
    further_keys: list[str]  # which would clash too, if the program got that far
    same_library: bool  # the two files are copies of one DLL

    def wording(self) -> Wording:
        from buildcfg.inspector.checks.common.dying import how_it_was_shown

        clash = self.clash
        first, second = clash.first.loaded, clash.second.loaded
        earlier, later = short_names(first, second)
        key = f"'{clash.key}'" if clash.key else "one key"
        holder = clash.registry and clash.registry.loaded.name
        evidence = [
            *how_it_fails(clash.outcome, later, self.at_startup),
            *([f"shared: both reach the registry in {holder}"] if holder else []),
            *how_it_was_shown(clash, earlier, later, self.further_keys),
            route_to(first),
            route_to(second),
        ]
        fix = list(self._cures(earlier, later, key))
        return Wording(f"{earlier} and {later} both register {key}", evidence, fix)

    def _cures(self, earlier: str, later: str, key: str) -> Iterator[str]:
        first, second = self.clash.first, self.clash.second
        if self.same_library:
            yield (
                "these are two copies of one DLL, and Windows loads each name or full path once: "
                "remove one, and load or link the other everywhere, under the same name"
            )
            return
        if self.clash.registry is first:
            yield f"{earlier} has {key} built in: do not load {later}, or build it without that"
        programs = [m.loaded.name for m in (first, second) if m.loaded.file.is_program]
        yield (
            f"link the code that registers {key} once: if {earlier} and {later} hold the same "
            "static library or source file, make that a DLL (a shared library), and link both "
            "with its import library" + (f", or leave it out of {programs[0]}" if programs else "")
        )
        yield f"if they are different things under one name, rename {key} in one of them"


def find(context: WindowsContext, load: DllLoad) -> Iterator[Fault]:
    result = context.state(timeline).result_of(load)
    context.unchecked += result.unchecked
    at_startup = load.is_startup and not load.hostless
    for clash in result.clashes:
        first, second = clash.first.loaded, clash.second.loaded
        further_keys = result.further_keys.get(clash.second, [])
        yield Fault(
            "duplicate-registration",
            Severity.ERROR if clash.repeats and not clash.questions else Severity.WARNING,
            RegisteredByTwoModules(clash, at_startup, further_keys, _same_library(first, second)),
            objects=paths_of(second, first),
            keys=(clash.key,) if clash.key else (),
        )


def _same_library(first: Dll, second: Dll) -> bool:
    """A renamed copy keeps the name that it was linked under, in its export table."""
    names = [each.file.exports.library_name.lower() for each in (first, second)]
    if first.name.lower() == second.name.lower() or (names[0] and names[0] == names[1]):
        return True
    one, other = first.file.data, second.file.data
    return len(one) == len(other) and memoryview(one) == memoryview(other)


CHECK = Check(find, ("duplicate-registration",), Stage.STARTUP, (Platform.WINDOWS_X64,), rank=10)
