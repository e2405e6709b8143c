"""The records that every renderer and the Python API share."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TypeVar


class Severity(StrEnum):
    ERROR = "error"  # the files prove it
    WARNING = "warning"  # the files suggest it
    NOTE = "note"  # worth knowing, and normal in healthy software

    def reaches(self, threshold: "Severity") -> bool:
        """Whether this is at least as grave as `threshold`."""
        return gravest_first(self) <= gravest_first(threshold)


def gravest_first(severity: Severity) -> int:
    """A key to sort by."""
    return list(Severity).index(severity)


@dataclass(frozen=True)
class Finding:
    """One cause of failure, however many symbols or files it touches."""

    code: str
    severity: Severity
    summary: str  # a lower-case headline that stands alone
    objects: tuple[str, ...] = ()  # paths of the files involved, the one to look at first
    symbols: tuple[str, ...] = ()  # as the files spell them, so mangled
    evidence: tuple[str, ...] = ()  # facts, one a line
    fix: tuple[str, ...] = ()  # what to do, the best cure first
    keys: tuple[str, ...] = ()  # what else it is about: a soname, a version, a registered key


@dataclass(frozen=True)
class InspectedObject:
    path: str
    needed_by: str | None  # None: named by the user
    found_by: str  # the loader's rule that led to the file


@dataclass(frozen=True)
class Report:
    objects: tuple[InspectedObject, ...] = ()
    findings: tuple[Finding, ...] = ()
    unchecked: tuple[str, ...] = ()

    @property
    def errors(self) -> tuple[Finding, ...]:
        return tuple(f for f in self.findings if f.severity is Severity.ERROR)


AnyReport = TypeVar("AnyReport", bound=Report)
