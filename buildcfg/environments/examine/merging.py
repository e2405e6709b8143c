"""One cause is one diagnosis, however many packages and imports meet it."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.examine.assessment import Assessment
from buildcfg.environments.examine.blame.copies import Twins
from buildcfg.environments.examine.model.survey import EnvironmentSurvey
from buildcfg.environments.remedies import SystemLibraries
from buildcfg.report import Severity, Wording
from buildcfg.report.findings import gravest_first

# A warning of these kinds is a doubt about every import of the package.
_SPREADING = ("damaged-package", "unmet-requirement", "header-library-mismatch", "package-mismatch")


class Likewise(NamedTuple):
    others: list[Diagnosis]

    def amend(self, wording: Wording) -> Wording:
        summaries = dict.fromkeys(each.fault.wording().summary for each in self.others)
        summaries.pop(wording.summary, None)
        lines = [f"also: {summary}" for summary in summaries]
        return wording.with_evidence(
            *lines[:4], *([f"and {len(lines) - 4} more"] * (len(lines) > 4))
        )


def rank(diagnosis: Diagnosis) -> int:
    return gravest_first(diagnosis.fault.severity)


def order(diagnosis: Diagnosis) -> tuple[object, ...]:
    """Among equally grave ones, what only the records show comes last."""
    is_of_records = diagnosis.fault.code == "unmet-requirement" or not diagnosis.imports
    return rank(diagnosis), is_of_records, diagnosis.culprits


def merged(diagnoses: Iterable[Diagnosis]) -> list[Diagnosis]:
    groups: dict[Hashable, list[Diagnosis]] = {}
    for each in sorted(diagnoses, key=lambda each: (rank(each), bool(each.affected))):
        is_note = each.fault.severity is Severity.NOTE
        # As pip check lists them, and one change of releases must meet them all.
        is_unmet = each.fault.code == "unmet-requirement"
        cause = each.fault.code if is_unmet else each.fault.group or each.fault.identity
        groups.setdefault((cause, is_note), []).append(each)
    return [_joined(group) for group in groups.values()]


def _joined(group: list[Diagnosis]) -> Diagnosis:
    first, *others = group
    if not others:
        return first
    fault = first.fault.with_remark(Likewise(others))._replace(
        objects=_union(each.fault.objects for each in group),
        symbols=_union(each.fault.symbols for each in group),
        keys=_union(each.fault.keys for each in group),
    )
    alike = [each for each in group if rank(each) == rank(first)]
    culprits = _union(each.culprits for each in alike)
    affected = _union(each.affected or each.culprits for each in group)
    return first._replace(
        fault=fault,
        culprits=culprits,
        remedies=tuple(dict.fromkeys(remedy for each in alike for remedy in each.remedies)),
        affected=tuple(each for each in affected if each not in culprits),
    )


def _union(parts: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item for part in parts for item in part))


def with_twins(
    survey: EnvironmentSurvey, diagnoses: list[Diagnosis], twins: list[Twins]
) -> list[Diagnosis]:
    """If one of them fails, that they share files is the likelier cause, and gives the cure."""
    diagnoses = list(diagnoses)
    for each in twins:
        folders = {owner.metadata for owner in each.owners}
        grave = (d for d in diagnoses if d.fault.severity is not Severity.NOTE and d.imports)
        failures = [d for d in grave if folders.intersection(d.culprits)]
        if not failures:
            diagnoses.append(each.diagnosis())
        for failure in failures:
            # The other build may do without the library that this one lacks.
            if any(isinstance(remedy, SystemLibraries) for remedy in failure.remedies):
                ranked = sorted(each.owners, key=lambda owner: owner.metadata in failure.culprits)
                each = each._replace(owners=tuple(ranked))
            fault = failure.fault.with_remark(each)
            affected = tuple(sorted({*failure.affected, *folders} - set(failure.culprits)))
            cured = failure._replace(fault=fault, remedies=(each.remedy,), affected=affected)
            diagnoses[diagnoses.index(failure)] = cured
    return diagnoses


def with_dependants(diagnosis: Diagnosis, assessments: Sequence[Assessment]) -> Diagnosis:
    """Adds those that use a package which may fail in a way that we cannot follow."""
    fault = diagnosis.fault
    doubted = {*diagnosis.culprits}
    mains = {name for each in assessments if each.metadata in doubted for name in each.modules}
    stops_the_package = len(diagnosis.imports) == 1 and diagnosis.imports[0] in mains
    if fault.severity is Severity.NOTE or not (stops_the_package or fault.code in _SPREADING):
        return diagnosis
    affected = dict.fromkeys(diagnosis.affected)
    # A handler expects a module to be absent, and not to be damaged.
    if fault.code == "damaged-package":
        affected |= {each.metadata: None for each in assessments if doubted & {*each.touches}}
    reached = doubted
    while new := {each.metadata for each in assessments if reached & {*each.uses}} - reached:
        reached = reached | new
    affected |= dict.fromkeys(sorted(reached))
    return diagnosis._replace(affected=tuple(each for each in affected if each not in doubted))
