"""A fault as data, and the one step that turns it into a Finding.

Code that merges, filters or ranks works on Faults. Sentences are written last, and no code reads
them, so rewording a message cannot change a verdict.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, Protocol

from buildcfg.report.findings import Finding, Severity


class Wording(NamedTuple):
    summary: str  # a lower-case headline that stands alone
    evidence: Sequence[str] = ()  # facts, one a line
    fix: Sequence[str] = ()  # the best cure first
    # Cures that need no rebuild. They are shown first, since most readers only install.
    workarounds: Sequence[str] = ()

    def with_evidence(self, *lines: str) -> "Wording":
        return self._replace(evidence=(*self.evidence, *lines))

    def with_first_cures(self, *lines: str) -> "Wording":
        return self._replace(workarounds=(*lines, *self.workarounds))


class Cause(Protocol):
    """A check's own record: what is wanted, by whom, and what was found instead."""

    def wording(self) -> Wording:
        """Formats the record. It searches for nothing: an unpacked wheel may be gone by now."""


class Remark(Protocol):
    """What a later step learnt about a fault, such as the package that owns a file."""

    def amend(self, wording: Wording) -> Wording: ...


class Fault(NamedTuple):
    code: str
    severity: Severity
    cause: Cause
    objects: tuple[str, ...] = ()  # these three are as in Finding
    symbols: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    # Tells apart faults with the same type of cause in the same files. None: the keys do.
    subject: Hashable = None
    remarks: tuple[Remark, ...] = ()
    # The codes of other faults in the same files, which are only effects of this one.
    explains: tuple[str, ...] = ()
    # Faults with one of these are merged though their files differ, as in one package's modules.
    group: Hashable = None
    is_symptom: bool = False  # it shows a failure, for which another fault may give the reason
    suspects: tuple[str, ...] = ()  # other files, of which one may be the wrong release

    @property
    def identity(self) -> Hashable:
        """Faults with one identity are reported once, however many processes show them."""
        if self.group:
            return self.code, type(self.cause), self.group
        subject = self.keys if self.subject is None else self.subject
        return self.code, type(self.cause), self.objects, subject

    def with_remark(self, remark: Remark) -> "Fault":
        return self._replace(remarks=(*self.remarks, remark))

    def with_severity(self, severity: Severity) -> "Fault":
        return self._replace(severity=severity)

    def at_most(self, ceiling: Severity) -> "Fault":
        return self.with_severity(ceiling) if self.severity.reaches(ceiling) else self

    def wording(self) -> Wording:
        wording = self.cause.wording()
        for remark in self.remarks:
            wording = remark.amend(wording)
        return wording

    def finding(self, wording: Wording | None = None) -> Finding:
        """`wording` takes the place of its own."""
        summary, evidence, fix, workarounds = wording or self.wording()
        return Finding(
            self.code,
            self.severity,
            summary,
            self.objects,
            self.symbols,
            tuple(evidence),
            (*workarounds, *fix),
            self.keys,
        )
