"""What would mend a DLL that does not load, when no record shows damage."""

import os
import re
from collections.abc import Iterator

from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.examine.blame.conda_gaps import absent_with
from buildcfg.environments.examine.blame.copies import leftover
from buildcfg.environments.examine.blame.mismatches import installing_again, mismatch
from buildcfg.environments.examine.blame.unmet import LeadsWith, unmet_by
from buildcfg.environments.examine.model.survey import EnvironmentSurvey
from buildcfg.environments.inventory.distributions import Distribution, normalised
from buildcfg.environments.inventory.redistributables import is_redistributable
from buildcfg.environments.remedies import (
    CondaDependencies,
    MoveAside,
    NewerLibrary,
    OtherRelease,
    ReinstallOwner,
    Remedy,
    SystemLibraries,
)
from buildcfg.inspector.loader.windows import Dll, DllLoad, DllRule, MissingDll
from buildcfg.inspector.loader.windows.system import listed
from buildcfg.report import Fault

_OF_PYTHON = re.compile(r"python3\d*t?(_d)?\.dll", re.IGNORECASE)
_RENAMED = re.compile(r"-[0-9a-f]{32}\.dll$", re.IGNORECASE)  # by delvewheel


def blame_dll_fault(
    survey: EnvironmentSurvey, fault: Fault, load: DllLoad, user: Distribution
) -> Diagnosis:
    if stray := next(filter(None, (leftover(survey, path) for path in fault.objects)), None):
        return _with(fault, user, MoveAside(stray))
    named = {os.path.basename(each).lower() for each in fault.keys}
    absent = (*load.missing, *load.presumed)
    if lacks := [each for each in absent if os.path.basename(each.name).lower() in named]:
        return _not_found(survey, fault, lacks, user)
    others = (*fault.objects[1:], *fault.suspects)
    members = [member for path in others for member in load.search_list if member.path == path]
    found = (_unfit(survey, fault, member, user) for member in members)
    return next(filter(None, found), None) or _of_its_build(survey, fault, user)


def _with(fault: Fault, user: Distribution, *remedies: Remedy) -> Diagnosis:
    return Diagnosis(fault, (user.metadata,), remedies)


def _of_its_build(survey: EnvironmentSurvey, fault: Fault, user: Distribution) -> Diagnosis:
    """A wheel that is as it was published would come back the same."""
    is_the_same = not user.origin and survey.changed.is_intact(user) and _suits(survey, user)
    return _with(fault, user) if is_the_same else installing_again(survey, fault, user)


def _suits(survey: EnvironmentSurvey, wheel: Distribution) -> bool:
    """Whether an installer here would take it, by its tags."""
    release, _, platform = survey.python.suffixes[0].split(".")[1].partition("-")
    for python, abi, system in (tag.split("-") for tag in wheel.tags if tag.count("-") == 2):
        minor = re.fullmatch(r"cp3(\d+)", python)
        is_stable = abi == "abi3" and minor and int(minor[1]) <= survey.python.version[1]
        if system in (platform, "any") and (abi in (release, "none") or is_stable):
            return True
    return False


def _not_found(
    survey: EnvironmentSurvey, fault: Fault, lacks: list[MissingDll], user: Distribution
) -> Diagnosis:
    refusals = [each for lack in lacks for each in (lack.stopped_at, *lack.passed_over) if each]
    for path in (each.problem.path for each in refusals):
        if owner := survey.owner(path):
            return _of_its_build(survey, fault, owner)
        if package := survey.environment.conda_owner(path):
            return _with(fault, user, ReinstallOwner(path))._replace(outsiders=(package.name,))
        if any(lack.stopped_at for lack in lacks):
            return _with(fault, user, MoveAside(path))
    names = tuple(dict.fromkeys(lack.name for lack in lacks))
    if any(_OF_PYTHON.fullmatch(n) or _RENAMED.search(n) or os.path.isabs(n) for n in names):
        return _of_its_build(survey, fault, user)
    for path in (lack.needed_by.path for lack in lacks if lack.needed_by):
        package = survey.environment.conda_owner(path)
        if package and (gaps := absent_with(survey, package, names)):
            found = _with(fault.with_remark(gaps), user, CondaDependencies(path))
            return found._replace(outsiders=gaps.names)
    if not all(map(is_redistributable, names)):
        for each in _from_another_wheel(survey, fault, names, user):
            return each
    return _with(fault, user, SystemLibraries(user.metadata, names))


def _from_another_wheel(
    survey: EnvironmentSurvey, fault: Fault, names: tuple[str, ...], user: Distribution
) -> Iterator[Diagnosis]:
    """One that it requires is absent, or has a DLL whose name differs only in its numbers."""
    absent = [each for each in unmet_by(survey, user) if each.installed is None]
    text = " ".join(names).lower()
    # PyQt5-Qt5 has Qt5Core.dll.
    likely = [e for e in absent if any(word in text for word in normalised(e.name).split("-"))]
    if absent:
        remark = LeadsWith(likely[0]) if likely else absent[0]
        yield _with(fault.with_remark(remark), user, *(each.remedy for each in likely or absent))
    stems = set(map(_without_numbers, names))
    for required in (survey.named(normalised(each.name)) for each in survey.requirements(user)):
        theirs = set(map(os.path.basename, survey.libraries(required))) if required else set()
        if required and theirs.isdisjoint(names) and stems & set(map(_without_numbers, theirs)):
            yield mismatch(survey, fault, user, [required])
    if any(name.lower() in survey.environment.dlls for name in names):
        yield _with(fault, user)  # it is installed, and the package must add its folder


def _without_numbers(name: str) -> str:
    return re.sub(r"[\d._-]+", "", name.lower())


def _unfit(
    survey: EnvironmentSurvey, fault: Fault, provider: Dll, user: Distribution
) -> Diagnosis | None:
    """`provider` is not the DLL that `user` was built for."""
    path, name = provider.path, provider.name
    if _OF_PYTHON.fullmatch(name):
        if user.is_built_here or not _suits(survey, user):
            return installing_again(survey, fault, user)
        return _with(fault, user, OtherRelease(user.metadata, newer=False))
    if owner := survey.owner(path):
        return None if owner is user else mismatch(survey, fault, user, [owner])
    is_the_systems = provider.place.rule in (DllRule.SYSTEM, DllRule.WINDOWS_FOLDER)
    is_managed = is_the_systems or survey.environment.conda_owner(path)
    hides_windows = name.lower() in listed("own") and not is_the_systems
    if hides_windows or (not is_managed and name.lower() in survey.environment.dlls):
        return _with(fault, user, MoveAside(path))
    if user.is_built_here and not is_redistributable(name):
        return None
    if is_managed:
        return _with(fault, user, NewerLibrary(user.metadata, path, fault.symbols))
    if is_redistributable(name):  # a copy that someone left, and that hides the system's
        return _with(fault, user, MoveAside(path), SystemLibraries(user.metadata, (name,)))
    return _with(fault, user)
