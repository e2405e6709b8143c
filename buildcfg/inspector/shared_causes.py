"""An absent or unusable library, or a model's flaw, is one finding however many files meet it."""

import os
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from buildcfg.inspector.checks.causes.absent_library import NotInstalled, OffThePath
from buildcfg.inspector.checks.causes.off_target import NotPromised
from buildcfg.inspector.checks.causes.refused_file import NeedsNewerProcessor, TooNewForMusl
from buildcfg.inspector.checks.causes.unusable_file import UnusableLibrary
from buildcfg.inspector.inputs.roots import Root
from buildcfg.inspector.installed.surroundings import Surroundings
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.findings import gravest_first
from buildcfg.report.wording import listing


class OnlyOptional(NamedTuple):
    def amend(self, wording: Wording) -> Wording:
        return wording.with_evidence("only plugins or optional parts need it")


class OtherUsers(NamedTuple):
    paths: tuple[str, ...]

    def amend(self, wording: Wording) -> Wording:
        return wording.with_evidence(f"also affects: {listing(self.paths)}")


def merge_by_cause(
    faults: list[tuple[Root, Fault]], working: list[Root], surroundings: Surroundings
) -> Iterator[Fault]:
    groups: dict[Hashable, list[Fault]] = {}
    for fault in _with_optional_ones_as_notes(faults, working, surroundings):
        groups.setdefault(_shared_cause(fault), []).append(fault)
    for group in groups.values():
        yield _merged(sorted(group, key=lambda fault: gravest_first(fault.severity)))


def _with_optional_ones_as_notes(
    faults: list[tuple[Root, Fault]], working: list[Root], surroundings: Surroundings
) -> Iterator[Fault]:
    optional = None
    causes: dict[str, set[Hashable]] = {root.path: set() for root in working}
    for root, fault in faults:
        if fault.severity is not Severity.NOTE:
            causes.setdefault(root.path, set()).add(_shared_cause(fault))
    for root, fault in faults:
        cause = fault.cause
        may_be_optional = isinstance(cause, OffThePath | NeedsNewerProcessor) or (
            isinstance(cause, NotInstalled) and not cause.was_bundled
        )
        if may_be_optional and not root.named and fault.severity is not Severity.NOTE:
            from buildcfg.inspector.optional_files import OptionalFiles

            optional = optional or OptionalFiles(surroundings.scanned)
            # Those that load, or that would once this file's other faults are cured.
            others = causes[root.path] - {_shared_cause(fault)}
            if optional.is_optional(root, [path for path in causes if causes[path] <= others]):
                fault = fault.with_severity(Severity.NOTE).with_remark(OnlyOptional())
        yield fault


def _shared_cause(fault: Fault) -> Hashable:
    match fault.cause:
        case NotInstalled():
            return NotInstalled, fault.subject
        case OffThePath(copies=copies, why=why):
            return OffThePath, os.path.dirname(copies[0]), why, fault.severity
        case NotPromised():
            return NotPromised, fault.keys, fault.severity
        case TooNewForMusl():
            return TooNewForMusl
        case UnusableLibrary():
            return UnusableLibrary, fault.objects[0]
    if fault.code == "model-mismatch":
        return type(fault.cause), fault.keys
    return fault.identity


def _merged(group: list[Fault]) -> Fault:
    """The first is the most severe, and keeps its remarks."""
    first = group[0]
    objects = tuple(dict.fromkeys(path for fault in group for path in fault.objects))
    keys = tuple(dict.fromkeys(key for fault in group for key in fault.keys))
    merged = first._replace(objects=objects, keys=keys)
    if not isinstance(first.cause, NotInstalled | OffThePath):
        others = objects[len(first.objects) :]
        return merged.with_remark(OtherUsers(others)) if others else first
    causes = [f.cause for f in group if isinstance(f.cause, NotInstalled | OffThePath)]
    cause = first.cause._replace(absences=[each for c in causes for each in c.absences])
    if isinstance(cause, OffThePath):
        copies = (copy for c in causes if isinstance(c, OffThePath) for copy in c.copies)
        cause = cause._replace(copies=tuple(dict.fromkeys(copies)))
    return merged._replace(cause=cause)
