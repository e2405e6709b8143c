"""Files that are missing, or differ from what their installer recorded."""

import os
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from buildcfg.base.knowledge import knowledge
from buildcfg.base.paths import below, under
from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.examine.model.changed_files import OwnedChange, Owner
from buildcfg.environments.examine.model.survey import EnvironmentSurvey
from buildcfg.environments.inventory.distributions import Distribution, is_native_code
from buildcfg.environments.inventory.integrity import Change, ChangeKind
from buildcfg.environments.inventory.redistributables import is_redistributable
from buildcfg.environments.remedies import Reinstall, ReinstallOwner
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import count, listing

_MOST_LISTED = 50
_MOST_DESCRIBED = 5


class Damaged(NamedTuple):
    owners: list[Owner]
    changes: list[Change]  # the one that matters most comes first
    effect: Fault | None  # what the loader makes of it

    def wording(self) -> Wording:
        first, *others = self.changes
        names = listing(f"{owner.name} {owner.version}" for owner in self.owners)
        more = f", and {count(len(others), 'more file')} changed or missing" if others else ""
        verb = "is" if len(self.owners) == 1 else "are"
        evidence = [_described(change, change.path) for change in self.changes[:_MOST_DESCRIBED]]
        if self.effect:
            summary, facts, *_ = self.effect.cause.wording()
            evidence += [f"so: {summary}", *(line for line in facts if line.startswith("effect"))]
        described = _described(first, os.path.basename(first.path))
        return Wording(f"{names} {verb} not as installed: {described}{more}", evidence)


def _described(change: Change, name: str) -> str:
    if change.kind is ChangeKind.MISSING:
        return f"{name} is missing"
    if change.kind is ChangeKind.UNREADABLE:
        return f"{name} cannot be read"
    if change.kind is ChangeKind.DANGLING:
        return f"{name} is a link to nothing"
    if change.size is not None and change.recorded_size not in (None, change.size):
        return f"{name} has {change.size:,} bytes instead of {change.recorded_size:,}"
    return f"{name} has other contents"


def proven_damage(
    survey: EnvironmentSurvey,
    damage: OwnedChange,
    user: Distribution | None,
    effect: Fault | None = None,
) -> Diagnosis:
    """`user` answers for a package of conda's that is no Python distribution."""
    owner, change = damage
    others = (c for c in _that_matter(survey, owner) if c.path != change.path)
    changes = [change, *others]
    paths = tuple(each.path for each in changes[:_MOST_LISTED])
    cause = Damaged([owner], changes, effect)
    fault = Fault("damaged-package", Severity.ERROR, cause, paths, keys=(owner.name,))
    if effect:
        fault = fault._replace(symbols=effect.symbols, keys=(owner.name, *effect.keys))
    if isinstance(owner, Distribution):
        return Diagnosis(fault, (owner.metadata,), (Reinstall(owner.metadata),))
    culprits = (user.metadata,) if user else ()
    return Diagnosis(fault, culprits, (ReinstallOwner(min(owner.files)),), outsiders=(owner.name,))


def unproven_damage(
    survey: EnvironmentSurvey, distributions: Sequence[Distribution]
) -> Iterator[Diagnosis]:
    """One for all that may matter, since one script or accident is the likely cause, and a note."""
    mattering = {each: _that_matter(survey, each) for each in distributions}
    distributions = [each for each, found in mattering.items() if not _why_unreadable(found)]
    grave = {each: mattering[each] for each in distributions if mattering[each]}
    slight = {
        each: found
        for each in distributions
        if each not in grave and (found := survey.changed.of(each))
    }
    for severity, group in ((Severity.WARNING, grave), (Severity.NOTE, slight)):
        if group:
            changes = [change for found in group.values() for change in found]
            paths = [change.path for found in group.values() for change in found[:_MOST_LISTED]]
            cause = Damaged(list(group), changes, None)
            names = tuple(each.name for each in group)
            fault = Fault("damaged-package", severity, cause, tuple(paths), keys=names)
            culprits = tuple(each.metadata for each in group)
            yield Diagnosis(fault, culprits, tuple(map(Reinstall, culprits)))


def deleted_dlls(survey: EnvironmentSurvey, known: Set[str]) -> Iterator[Diagnosis]:
    """Of conda's packages that are no Python distribution. The standard library may need them."""
    environment, gone = survey.environment, dict[Owner, list[Change]]()
    for path in (path for paths in environment.dlls.values() for path in paths):
        owner = None if os.path.exists(path) else environment.conda_owner(path)
        change = Change(path, ChangeKind.MISSING, None, None)
        if (
            owner
            and owner.name not in known
            and not (environment.owners(path) or _is_harmless(change))
        ):
            gone.setdefault(owner, []).append(change)
    for lacking, changes in gone.items():
        paths, names = tuple(change.path for change in changes), (lacking.name,)
        fault = Fault(
            "damaged-package",
            Severity.WARNING,
            Damaged([lacking], changes, None),
            paths,
            keys=names,
        )
        yield Diagnosis(fault, (), (ReinstallOwner(min(lacking.files)),), outsiders=names)


def why_unreadable(survey: EnvironmentSurvey, distribution: Distribution) -> str | None:
    return _why_unreadable(_that_matter(survey, distribution))


def _why_unreadable(changes: list[Change]) -> str | None:
    for change in changes:
        if change.kind in (ChangeKind.UNREADABLE, ChangeKind.DANGLING):
            return _described(change, change.path)
    return None


def _that_matter(survey: EnvironmentSurvey, owner: Owner) -> list[Change]:
    """Libraries first, then modules, then data."""
    changes = survey.changed.of(owner)
    if isinstance(owner, Distribution):
        changes = [c for c in changes if _is_needed(owner, c.path) and not _is_harmless(c)]
    libraries = {change for change in changes if is_native_code(change.path)}
    if libraries:
        changes = [change for change in changes if change.path not in survey.stripped]
    return sorted(changes, key=lambda c: (c not in libraries, not c.path.endswith(".py")))


def _is_needed(owner: Distribution, path: str) -> bool:
    if not path.startswith(under(owner.site)) or path.startswith(under(owner.metadata)):
        return False
    spare = knowledge("imports")["not_needed_to_run"]
    *folders, name = below(owner.site, path).split("/")
    return not (
        name.endswith(tuple(spare["suffixes"]))
        or name.startswith(tuple(spare["name_starts"]))
        or any(folder in spare["folders"] for folder in folders)
    )


def _is_harmless(change: Change) -> bool:
    """An empty __init__.py that a neighbour took with it, data that was added to, or a private
    copy of a runtime that our own cure has put aside."""
    if change.kind is ChangeKind.MISSING and is_redistributable(os.path.basename(change.path)):
        return os.path.exists(f"{change.path}.disabled")
    if change.kind is ChangeKind.MISSING and os.path.basename(change.path) == "__init__.py":
        return change.recorded_size == 0
    is_code = change.path.endswith(".py") or is_native_code(change.path)
    has_grown = (change.size or 0) > (change.recorded_size or 0)
    return change.kind is ChangeKind.DIFFERS and has_grown and not is_code
