"""Gathering the faults of many processes into one report."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from buildcfg.report.faults import Fault
from buildcfg.report.findings import Finding, InspectedObject, Report, gravest_first


class Collected(NamedTuple):
    report: Report
    why_undone: str  # empty if every job that was asked for was done


class Collector:
    """A library that many programs load has the same fault in each; the report names it once."""

    def __init__(self, ignore: Sequence[str] = ()) -> None:
        self.objects: dict[str, InspectedObject] = {}
        self.unchecked: list[str] = []
        # Why a job that was asked for was not done at all. Without errors, that is no pass.
        self.undone: list[str] = []
        # What to call each scratch folder in the report, such as the wheel that is unpacked there.
        self.aliases: Mapping[str, str] = {}
        self._ignore: set[str] = set()
        if ignore:
            from buildcfg.report.catalogue import known_code

            self._ignore = set(map(known_code, ignore))
        self._faults: dict[Hashable, Fault] = {}

    def add_object(self, path: str, needed_by: str | None, found_by: str) -> None:
        if path not in self.objects:
            self.objects[path] = InspectedObject(path, needed_by, found_by)

    def add_faults(self, faults: Iterable[Fault]) -> None:
        """Of faults with one identity, the first of the most severe is kept."""
        for fault in faults:
            if fault.code not in self._ignore:
                known = self._faults.get(fault.identity, fault)
                kept = min(known, fault, key=_rank)
                objects = dict.fromkeys((*kept.objects, *known.objects, *fault.objects))
                self._faults[fault.identity] = kept._replace(objects=tuple(objects))

    def revise(self, change: Callable[[Fault], Fault]) -> None:
        self._faults = {identity: change(fault) for identity, fault in self._faults.items()}

    def collected(self) -> Collected:
        return Collected(self.report(), self.why_undone())

    def faults(self) -> list[Fault]:
        return sorted(self._faults.values(), key=_rank)

    def report(self) -> Report:
        renamed = self._renamed
        objects = (
            InspectedObject(renamed(o.path), o.needed_by and renamed(o.needed_by), o.found_by)
            for o in self.objects.values()
        )
        unchecked = dict.fromkeys(map(renamed, self.unchecked))
        return Report(tuple(objects), tuple(map(self._finding, self.faults())), tuple(unchecked))

    def why_undone(self) -> str:
        return self._renamed("; ".join(self.undone))

    def _finding(self, fault: Fault) -> Finding:
        finding = fault.finding()
        return dataclasses.replace(
            finding,
            summary=self._renamed(finding.summary),
            objects=tuple(map(self._renamed, finding.objects)),
            evidence=tuple(map(self._renamed, finding.evidence)),
            fix=tuple(map(self._renamed, finding.fix)),
        )

    def _renamed(self, text: str) -> str:
        return with_aliases(self.aliases, text)


def _rank(fault: Fault) -> int:
    """Errors first."""
    return gravest_first(fault.severity)


def with_aliases(aliases: Mapping[str, str], text: str) -> str:
    for folder, alias in aliases.items():
        text = text.replace(folder, alias)
    return text
