"""A file finds Visual C++'s debug runtime here, which its users will not have."""

from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.inspector.checks import WINDOWS, Check, Stage
from buildcfg.inspector.checks.windows import WindowsContext
from buildcfg.inspector.checks.windows.causes.evidence import route_to
from buildcfg.inspector.checks.windows.causes.runtimes import is_debug_runtime
from buildcfg.inspector.installed.dlls import known_dll, original_name
from buildcfg.inspector.loader.windows import Dll, DllLoad
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import listing


class DebugBuild(NamedTuple):
    user: Dll
    runtimes: list[Dll]

    def wording(self) -> Wording:
        user, runtimes = self
        known = known_dll(original_name(runtimes[0].name))
        assert known
        return Wording(
            f"{user.name} is a debug build: it needs {known.subject}",
            [f"imports: {listing(each.name for each in runtimes)}", route_to(runtimes[0])],
            [known.cure],
        )


def find(context: WindowsContext, load: DllLoad) -> Iterator[Fault]:
    for user in (each for each in load.objects if not is_debug_runtime(each.name)):
        if runtimes := [each for each in user.dependencies if is_debug_runtime(each.name)]:
            cause = DebugBuild(user, runtimes)
            yield Fault("debug-runtime", Severity.WARNING, cause, (user.path,), group=DebugBuild)


CHECK = Check(find, ("debug-runtime",), Stage.FILES, WINDOWS, rank=110)
