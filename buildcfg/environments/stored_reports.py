"""Keeps a finished report, and serves it again while nothing that it depends on has changed.

The key holds the request, the interpreter's answer and who asks where. The entry holds a stamp of
the files: all those in the folders of packages, and every other path that was looked at.
"""

import os
import re
import time
from collections.abc import Callable, Sequence
from typing import Any

from buildcfg.base._stamps import stamp
from buildcfg.base.fact_store import FactStore
from buildcfg.base.user_cache import is_settled
from buildcfg.environments.request import DoctorRequest
from buildcfg.report import InspectedObject, Severity
from buildcfg.report.packages import EnvironmentReport, Health, PackageFinding, PackageVerdict

_OF_A_SHELL = ("_", "OLDPWD", "SHLVL")  # they differ with how the command was started
_IMPORTABLE = re.compile(r"\.(py[cd]?|pth|so|egg[-\w]*)(\.|$)")


class StoredReport:
    def __init__(self, store: FactStore, request: DoctorRequest, answer: str) -> None:
        self._store = store
        variables = sorted(each for each in request.variables.items() if each[0] not in _OF_A_SHELL)
        asked = request._replace(variables=dict(variables))
        self._here = os.getcwd()
        # A home folder may be shared by machines whose processors differ.
        asker = (os.uname().nodename, os.geteuid(), self._here, _importable_names(self._here))
        self._key = ("report", tuple(asked), answer, asker)

    def find(self) -> EnvironmentReport | None:
        try:
            trees, paths, digest, report = self._store.find(self._key)
        except KeyError:
            return None
        return _from_plain(report) if stamp(trees, paths)[0] == digest else None

    def make(
        self, consult: Callable[[], EnvironmentReport], package_folders: Sequence[str]
    ) -> EnvironmentReport:
        from buildcfg.base.tracing import tracing_paths

        if (log := self._store.open_log()) is None:
            return consult()
        # Another folder of sys.path may be a project, or the user's home.
        trees = [folder for folder in package_folders if folder.endswith("-packages")]
        started = time.time_ns()
        with tracing_paths(log) as trace:
            trace.skip([*trees, self._store.folder])
            report = consult()
            paths = trace.paths()
        if paths is not None:
            paths = [path for path in paths if path not in (f"{self._here}/", "./")]
            digest, newest = stamp(trees, paths)
            if is_settled(newest, started):  # or else a file changed while it was examined
                self._store.keep(self._key, (trees, paths, digest, _to_plain(report)))
        return report


def _importable_names(folder: str) -> list[str]:
    """The working folder is on sys.path, but a log or a report that lands there changes nothing."""
    try:
        with os.scandir(folder) as entries:
            return sorted(e.name for e in entries if _IMPORTABLE.search(e.name) or not e.is_file())
    except OSError:
        return []


def _to_plain(report: EnvironmentReport) -> dict[str, Any]:
    return {
        **vars(report),
        "objects": [vars(each) for each in report.objects],
        "findings": [{**vars(each), "severity": each.severity.value} for each in report.findings],
        "packages": [{**vars(each), "verdict": each.verdict.value} for each in report.packages],
    }


def _from_plain(plain: dict[str, Any]) -> EnvironmentReport:
    findings = ({**each, "severity": Severity(each["severity"])} for each in plain["findings"])
    packages = ({**each, "verdict": Health(each["verdict"])} for each in plain["packages"])
    records = {
        "objects": tuple(InspectedObject(**each) for each in plain["objects"]),
        "findings": tuple(PackageFinding(**each) for each in findings),
        "packages": tuple(PackageVerdict(**each) for each in packages),
    }
    return EnvironmentReport(**{**plain, **records})
