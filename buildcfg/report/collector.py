"""Gathering the findings of many processes into one report."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence

from buildcfg.report.findings import Finding, InspectedObject, Report, Severity


class Collector:
    """A library that many programs load has the same fault in each; the report names it once."""

    def __init__(self, ignore: Sequence[str] = ()) -> None:
        self.objects: dict[str, InspectedObject] = {}
        self.unchecked: list[str] = []
        self._ignore: set[str] = set()
        if ignore:
            from buildcfg.report.catalogue import known_code

            self._ignore = set(map(known_code, ignore))
        self._findings: dict[tuple[str, str, tuple[str, ...]], Finding] = {}

    def add_object(self, path: str, needed_by: str | None, found_by: str) -> None:
        if path not in self.objects:
            self.objects[path] = InspectedObject(path, needed_by, found_by)

    def add_findings(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            if finding.code not in self._ignore:
                key = (finding.code, finding.summary, finding.objects)
                self._findings[key] = min(self._findings.get(key, finding), finding, key=_gravity)

    def mentioned(self) -> set[str]:
        return {path for finding in self._findings.values() for path in finding.objects}

    def report(self, aliases: Mapping[str, str] | None = None) -> Report:
        """`aliases` gives what to call a scratch folder, such as the wheel unpacked there."""

        renamed = functools.partial(with_aliases, aliases or {})
        objects = (
            InspectedObject(renamed(o.path), o.needed_by and renamed(o.needed_by), o.found_by)
            for o in self.objects.values()
        )
        findings = (
            dataclasses.replace(
                finding,
                summary=renamed(finding.summary),
                objects=tuple(map(renamed, finding.objects)),
                evidence=tuple(map(renamed, finding.evidence)),
                fix=tuple(map(renamed, finding.fix)),
            )
            for finding in sorted(self._findings.values(), key=_gravity)
        )
        unchecked = dict.fromkeys(map(renamed, self.unchecked))
        return Report(tuple(objects), tuple(findings), tuple(unchecked))


def _gravity(finding: Finding) -> int:
    return list(Severity).index(finding.severity)


def with_aliases(aliases: Mapping[str, str], text: str) -> str:
    for folder, alias in aliases.items():
        text = text.replace(folder, alias)
    return text
