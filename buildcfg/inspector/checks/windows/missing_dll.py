"""A needed DLL does not load: it is absent, outside the search, or unusable."""

from collections.abc import Iterator

from buildcfg.inspector.checks import WINDOWS, Check, Stage
from buildcfg.inspector.checks.windows import WindowsContext
from buildcfg.inspector.loader.windows import DllLoad
from buildcfg.report import Fault


def find(context: WindowsContext, load: DllLoad) -> Iterator[Fault]:
    if load.missing:
        context.unchecked.append("the exports and imports of the DLLs that did not load")
    if load.missing or load.presumed:
        from buildcfg.inspector.checks.windows.causes.absences import absence_faults

        yield from absence_faults(context, load)


CHECK = Check(find, ("missing-library", "unloadable-library"), Stage.LOADING, WINDOWS, rank=10)
