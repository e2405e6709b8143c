"""Findings that a team has accepted for now, so that only new ones fail.

An entry holds no sentences and no folders, so it stays valid in a new release or another checkout.
"""

import dataclasses
import json
import os
from typing import NamedTuple

from buildcfg.base import atomic
from buildcfg.base.errors import BuildcfgError
from buildcfg.report.findings import AnyReport, Finding, Report, Severity
from buildcfg.report.wording import count

_SCHEMA = 1
_LARGEST_FILE = 256 << 20


class _Accepted(NamedTuple):
    code: str
    severity: Severity
    files: frozenset[str]
    names: frozenset[str]  # symbols and keys

    def covers(self, other: "_Accepted") -> bool:
        """A finding that has shrunk is still known; one that has grown or worsened is new."""
        within = other.files <= self.files and other.names <= self.names
        return self.code == other.code and self.severity.reaches(other.severity) and within

    def is_made_of(self, accepted: "set[_Accepted]") -> bool:
        """Earlier releases gave a finding for each file, where there is now one for the cause."""
        parts = [
            part
            for part in accepted
            if part.code == self.code and part.severity.reaches(self.severity)
            if part.files <= self.files and part.names <= self.names
        ]
        files = {name for part in parts for name in part.files}
        names = {name for part in parts for name in part.names}
        return bool(parts) and files == self.files and names == self.names


def _entry(finding: Finding) -> _Accepted:
    files = frozenset(map(os.path.basename, finding.objects))
    return _Accepted(
        finding.code, finding.severity, files, frozenset(finding.symbols + finding.keys)
    )


def write_baseline(path: str, report: Report) -> None:
    if os.path.exists(path) and os.path.getsize(path):
        _read(path)  # never replace a file that is something else
    entries = [
        {"code": e.code, "severity": e.severity, "files": sorted(e.files), "names": sorted(e.names)}
        for e in dict.fromkeys(
            _entry(f) for f in report.findings if f.severity is not Severity.NOTE
        )
    ]
    document = {"schema": _SCHEMA, "baseline": sorted(entries, key=json.dumps)}
    atomic.write_text(path, json.dumps(document, indent=2) + "\n")


def without_baseline(path: str, report: AnyReport) -> AnyReport:
    by_file: dict[str, list[_Accepted]] = {}
    for entry in _read(path):
        for name in (*entry.files, ""):
            by_file.setdefault(name, []).append(entry)

    def is_known(finding: Finding) -> bool:
        entry = _entry(finding)
        if any(known.covers(entry) for known in by_file.get(min(entry.files, default=""), ())):
            return True
        return entry.is_made_of({known for name in entry.files for known in by_file.get(name, ())})

    new = tuple(finding for finding in report.findings if not is_known(finding))
    known = len(report.findings) - len(new)
    lines = (f"{count(known, 'finding')} that the baseline {path} accepts",) if known else ()
    return dataclasses.replace(report, findings=new, unchecked=(*lines, *report.unchecked))


def _read(path: str) -> list[_Accepted]:
    if not os.path.isfile(path):
        raise BuildcfgError(f"{path}: no such baseline; --write-baseline makes one")
    if os.path.getsize(path) > _LARGEST_FILE:
        raise BuildcfgError(f"{path}: larger than a baseline's limit of 256 MiB")
    try:
        with open(path, encoding="utf-8-sig") as file:
            document = json.load(file)
        if document["schema"] != _SCHEMA:
            raise BuildcfgError(
                f"{path}: this buildcfg reads schema {_SCHEMA}, not {document['schema']!r}"
            )
        return [
            _Accepted(e["code"], Severity(e["severity"]), _texts(e["files"]), _texts(e["names"]))
            for e in document["baseline"]
        ]
    except (ValueError, KeyError, TypeError, RecursionError) as problem:
        cause = f"it has no {problem}" if isinstance(problem, KeyError) else problem
        raise BuildcfgError(f"{path} is not a baseline: {cause}") from None


def _texts(values: object) -> frozenset[str]:
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise TypeError(f"expected a list of texts, found {values!r}")
    return frozenset(values)
