"""A DLL does not export a name or an ordinal that is imported from it."""

from collections.abc import Iterator

from buildcfg.inspector.checks import WINDOWS, Check, Stage
from buildcfg.inspector.checks.windows import WindowsContext
from buildcfg.inspector.loader.windows import DllLoad
from buildcfg.report import Fault


def find(context: WindowsContext, load: DllLoad) -> Iterator[Fault]:
    if load.unresolved:
        from buildcfg.inspector.checks.windows.causes.absent_export import export_faults

        yield from export_faults(context, load)


CHECK = Check(
    find,
    ("undefined-symbol", "cxx11-abi-mismatch", "stdlib-mismatch"),
    Stage.LOADING,
    WINDOWS,
    rank=20,
)
