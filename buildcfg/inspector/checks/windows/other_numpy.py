"""A Python extension whose imports all bind, but which was built for another NumPy."""

from collections.abc import Iterator

from buildcfg.binaries.python_extensions import imports_modules
from buildcfg.inspector.checks import Check, Stage
from buildcfg.inspector.checks.causes.other_numpy import check_numpy
from buildcfg.inspector.checks.windows import WindowsContext
from buildcfg.inspector.loader.rules import WINDOWS
from buildcfg.inspector.loader.windows import DllLoad
from buildcfg.report import Fault


def find(context: WindowsContext, load: DllLoad) -> Iterator[Fault]:
    root = load.root
    if root and root in load.objects and root.name.lower().endswith(".pyd"):
        for member in load.objects:  # the code that calls NumPy may lie in a DLL
            if member is root or imports_modules(member.file):
                yield from check_numpy(context, member)


CHECK = Check(find, ("header-library-mismatch",), Stage.FILES, WINDOWS, rank=40)
