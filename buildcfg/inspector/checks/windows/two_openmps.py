"""Two copies of Intel's or LLVM's OpenMP runtime. The second to start ends the process."""

from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.inspector.checks import WINDOWS, Check, Stage
from buildcfg.inspector.checks.windows import WindowsContext
from buildcfg.inspector.checks.windows.causes.evidence import route_to
from buildcfg.inspector.loader.windows import Dll, DllLoad
from buildcfg.report import Fault, Severity, Wording

_GUARD = b"KMP_DUPLICATE_LIB_OK"  # a stub that runs everything in one thread has no such check


class TwoOpenMps(NamedTuple):
    first: Dll
    second: Dll

    def wording(self) -> Wording:
        first, second = self
        return Wording(
            f"two OpenMP runtimes are in one process: {first.path} and {second.path}",
            [
                route_to(first),
                route_to(second),
                'effect: once both are used, the process ends with "OMP: Error #15"',
            ],
            ["or link both users with one runtime"],
            [
                "take the packages that bring them from one source, all from conda-forge or all "
                "from PyPI",
                "KMP_DUPLICATE_LIB_OK=TRUE only turns the check off, and may give wrong results",
            ],
        )


def _is_openmp(member: Dll) -> bool:
    export = member.file.exports.find("__kmpc_fork_call")
    return bool(export and not export.forwarder and member.file.data.find(_GUARD) >= 0)


def find(context: WindowsContext, load: DllLoad) -> Iterator[Fault]:
    for second in filter(_is_openmp, load.objects):
        first = next(filter(_is_openmp, context.process.objects))
        if first is not second:
            paths = (second.path, first.path)
            yield Fault("duplicate-runtime", Severity.WARNING, TwoOpenMps(first, second), paths)


CHECK = Check(find, ("duplicate-runtime",), Stage.BINDING, WINDOWS)
