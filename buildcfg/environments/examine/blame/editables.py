"""An editable install runs today's Python files beside the extensions of its last build."""

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.base.knowledge import knowledge
from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.examine.model.reach import Reach
from buildcfg.environments.inventory.distributions import Distribution
from buildcfg.environments.remedies import Reinstall
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import listing

_MOST_FOLDERS = 2000
_NOT_SOURCES = ("build", "dist", "target", "node_modules", "test", "tests", "docs", "examples")


class OlderThanItsSources(NamedTuple):
    distribution: Distribution
    extension: str
    sources: list[str]

    def wording(self) -> Wording:
        names = listing(map(os.path.basename, self.sources))
        return Wording(
            f"{self.distribution} is editable, and {names} changed after its last build",
            [f"built: {self.extension}", f"newer: {listing(self.sources)}"],
        )


def stale_extensions(distribution: Distribution, reach: Reach) -> Iterator[Diagnosis]:
    runs = (run for run in reach.own_runs if run.module.is_extension and not run.module.rebuilds)
    built = {run.module.file: _modified(run.module.file) for run in runs if run.module.file}
    if built and distribution.origin:
        newest = max(built, key=lambda path: built[path])
        sources = _sources(distribution.origin.location)
        if newer := sorted(path for path in sources if _modified(path) > built[newest]):
            cause = OlderThanItsSources(distribution, newest, newer)
            fault = Fault("stale-build", Severity.WARNING, cause, (newest, *newer))
            yield Diagnosis(fault, (distribution.metadata,), (Reinstall(distribution.metadata),))


def _sources(project: str) -> Iterator[str]:
    suffixes = tuple(knowledge("imports")["compiled_sources"]["suffixes"])
    for _, (folder, folders, names) in zip(range(_MOST_FOLDERS), os.walk(project), strict=False):
        is_environment = "pyvenv.cfg" in names or "conda-meta" in folders
        wanted = (f for f in folders if f[0] not in "._" and f not in _NOT_SOURCES)
        folders[:] = [] if is_environment else sorted(wanted)
        yield from (os.path.join(folder, name) for name in names if name.endswith(suffixes))


def _modified(path: str) -> float:
    with contextlib.suppress(OSError):
        return os.path.getmtime(path)
    return 0
