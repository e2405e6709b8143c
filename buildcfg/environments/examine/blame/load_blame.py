"""Which distribution is at fault when a library does not load, and what would mend it."""

import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from buildcfg.base.paths import under
from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.examine.blame.copies import leftover, without_folder
from buildcfg.environments.examine.blame.damage import proven_damage
from buildcfg.environments.examine.blame.mismatches import installing_again, mismatch
from buildcfg.environments.examine.blame.unmet import LeadsWith, unmet_by
from buildcfg.environments.examine.model.changed_files import OwnedChange
from buildcfg.environments.examine.model.processes import LoadAttempt
from buildcfg.environments.examine.model.survey import EnvironmentSurvey
from buildcfg.environments.inventory.distributions import Distribution, normalised
from buildcfg.environments.remedies import (
    MoveAside,
    NewerLibrary,
    OtherRelease,
    ReinstallOwner,
    Remedy,
    Require,
    SystemLibraries,
)
from buildcfg.inspector.checks.causes.absent_library import NotInstalled, OffThePath
from buildcfg.inspector.checks.causes.other_numpy import BuiltForNumpy1, NeedsNewerNumpy
from buildcfg.inspector.checks.causes.refused_file import NeedsNewerProcessor
from buildcfg.inspector.checks.common.file_facts import abis_of
from buildcfg.inspector.checks.common.interposition import is_runtime
from buildcfg.inspector.loader import Load, LoadedObject, SearchRule
from buildcfg.report import Fault

if TYPE_CHECKING:
    from buildcfg.environments.examine.model.target import EitherLoad


def blame_attempt(
    survey: EnvironmentSurvey, attempt: LoadAttempt, faults: list[Fault], opener: Distribution
) -> list[Diagnosis]:
    """`opener` made the call. Damage comes first, since it explains whatever else went wrong."""
    for fault in faults:
        if damage := next(_damage_behind(survey, attempt, fault), None):
            return [proven_damage(survey, damage, opener, fault)]
    found = [blame_fault(survey, fault, attempt.load, opener) for fault in faults]
    return [
        each._replace(culprits=(opener.metadata,)) if _is_a_sound_carrier(survey, each) else each
        for each in found
    ]


def _is_a_sound_carrier(survey: EnvironmentSurvey, found: Diagnosis) -> bool:
    """Whether its culprit only carries libraries for the package that people import."""
    if found.fault.code == "unloadable-library" or len(found.culprits) != 1:
        return False
    names = map(os.path.basename, survey.libraries(survey.environment.at(found.culprits[0])))
    return not any(".cpython-" in n or ".abi3." in n or n.endswith(".pyd") for n in names)


def blame_fault(
    survey: EnvironmentSurvey, fault: Fault, load: "EitherLoad", opener: Distribution
) -> Diagnosis:
    user = (survey.owner(fault.objects[0]) if fault.objects else None) or opener
    if isinstance(fault.cause, BuiltForNumpy1):
        return Diagnosis(fault, (user.metadata,), (Require(user.metadata, "numpy", "<2"),))
    if isinstance(fault.cause, NeedsNewerNumpy):
        newer = Require(user.metadata, "numpy", fault.cause.specifier)
        return Diagnosis(fault, (user.metadata,), (newer,))
    if not isinstance(load, Load):
        from buildcfg.environments.examine.blame.dll_blame import blame_dll_fault

        return blame_dll_fault(survey, fault, load, user)
    if fault.code == "static-tls":
        return Diagnosis(fault, (user.metadata,))  # its cures are a preload and an order
    if isinstance(fault.cause, NeedsNewerProcessor):
        return Diagnosis(fault, (user.metadata,), (OtherRelease(user.metadata, newer=False),))
    if isinstance(fault.cause, NotInstalled):
        return _not_installed(survey, fault, fault.cause, user)
    if isinstance(fault.cause, OffThePath):
        unreached = _out_of_reach(survey, fault, fault.cause, user)
        return _from_absent_wheel(survey, fault, fault.cause, user) or unreached
    if stray := next(filter(None, (leftover(survey, path) for path in fault.objects)), None):
        return Diagnosis(fault, (user.metadata,), (MoveAside(stray),))
    is_outside = fault.code == "unloadable-library" and not survey.owner(fault.objects[0])
    if is_outside and (owner := survey.surroundings.packages.owner(fault.objects[0])):
        remedies = (ReinstallOwner(fault.objects[0]),)
        return Diagnosis(fault, (user.metadata,), remedies, outsiders=(owner.name,))
    # A file that the fault names is surer than one that it only suspects.
    for paths in (fault.objects[1:], fault.suspects):
        members = [member for member in load.search_list if member.path in paths]
        if remedy := next(filter(None, (_if_on_library_path(survey, m) for m in members)), None):
            return Diagnosis(fault, (user.metadata,), (remedy,))
        if user.is_built_here and (local := _for_a_local_build(survey, fault, paths, user)):
            return local
        providers = [each for each in map(survey.owner, paths) if each and each is not user]
        if providers and fault.code != "unloadable-library":
            return mismatch(survey, fault, user, providers)
        outside = [member for member in members if not survey.owner(member.path)]
        if outside and (fault.code == "missing-version" or _is_published(user, outside[0])):
            wanted = fault.keys if fault.code == "missing-version" else fault.symbols
            remedy = NewerLibrary(user.metadata, outside[0].path, wanted)
            return Diagnosis(fault, (user.metadata,), (remedy,))
    return installing_again(survey, fault, user)


def _for_a_local_build(
    survey: EnvironmentSurvey, fault: Fault, others: tuple[str, ...], user: Distribution
) -> Diagnosis | None:
    """Where building it again as before would change nothing."""
    files = filter(None, map(survey.files.try_open, others))
    abis = {abi.strings for file in files for abi in abis_of(file)}
    if fault.code == "cxx11-abi-mismatch" and len(abis) == 1 and (wanted := abis.pop()):
        return installing_again(survey, fault, user, wanted.flag)
    shadowing = getattr(fault.cause, "shadowing", None)
    is_its_own = shadowing is not None and survey.owner(shadowing.good_path) is user
    needs_a_change = is_its_own or fault.code.startswith("duplicate-")
    return Diagnosis(fault, (user.metadata,)) if needs_a_change else None


def _is_published(user: Distribution, library: LoadedObject) -> bool:
    """What was built on this machine is better built again, against the library as it is now."""
    return not user.is_built_here or is_runtime(library)


def _damage_behind(
    survey: EnvironmentSurvey, attempt: LoadAttempt, fault: Fault
) -> Iterator[OwnedChange]:
    changed, load = survey.changed, attempt.load
    for lack in load.missing if fault.code == "missing-library" else ():
        if lack.name.lower() in map(str.lower, fault.keys):
            folders = [place.folder for place in lack.searched]
            yield from filter(None, [changed.gone_library(lack.name, folders)])
    for path in fault.objects[1:] if survey.python.is_for_windows else ():
        # With the package's own DLL gone, the search goes on to another of that name.
        gone = changed.gone_library(os.path.basename(path), [])
        if gone and gone.owner is survey.owner(fault.objects[0]):
            yield gone
    involved = (*fault.objects, *fault.suspects, attempt.call.library)
    yield from filter(None, map(changed.closer_look, filter(os.path.isabs, involved)))


def _not_installed(
    survey: EnvironmentSurvey, fault: Fault, cause: NotInstalled, user: Distribution
) -> Diagnosis:
    culprits = (user.metadata,)
    if cause.was_bundled or (cause.known and cause.known.key == "musl"):
        return installing_again(survey, fault, user)
    if providers := providers_of(survey, cause, user):
        if wanted := _release_named_by(cause, providers[0]):
            return Diagnosis(fault, culprits, (Require(user.metadata, providers[0].name, wanted),))
        return mismatch(survey, fault, user, providers)
    if found := _from_absent_wheel(survey, fault, cause, user):
        return found
    names = [absence.missing.name for absence in cause.absences]
    if any("/" in name for name in names):
        return installing_again(survey, fault, user)
    return Diagnosis(fault, culprits, (SystemLibraries(user.metadata, tuple(names)),))


def _from_absent_wheel(
    survey: EnvironmentSurvey, fault: Fault, cause: NotInstalled | OffThePath, user: Distribution
) -> Diagnosis | None:
    """A library that a package looks for among the others' files is in one that it requires."""
    absent = [each for each in unmet_by(survey, user) if each.installed is None]
    folders = (place.folder for place in cause.absences[0].missing.searched if place.owner)
    is_from_wheel = any(f.startswith(under(user.site)) and not os.path.isdir(f) for f in folders)
    if not (absent and is_from_wheel):
        return None
    # nvidia-cudnn-cu12 has libcudnn.so.9, and PyQt6-Qt6 has libQt6Core.so.6.
    names = " ".join(each.missing.name.lower() for each in cause.absences)
    likely = [
        each
        for each in absent
        if any(f"lib{word}" in names for word in normalised(each.name).split("-"))
    ]
    absent = likely or absent
    fault = fault.with_remark(LeadsWith(absent[0]) if likely else absent[0])
    return Diagnosis(fault, (user.metadata,), tuple(each.remedy for each in absent))


def _release_named_by(cause: NotInstalled, provider: Distribution) -> str | None:
    """If the provider's sonames spell its release, as libarrow.so.1700 does, this one does too."""
    major, minor, *_ = [*re.findall(r"\d+", provider.version), "0", "0"]
    absence = cause.absences[0]
    installed = {name.partition(".so.")[2] for name in absence.other_releases}
    spellings = {f"{major}{minor:0>2}": r"(\d+)(\d\d)", f"{major}.{minor}": r"(\d+)\.(\d+)"}
    for spelling, pattern in spellings.items():
        found = re.fullmatch(pattern, absence.missing.name.partition(".so.")[2])
        if found and spelling in installed:
            return f"=={int(found[1])}.{int(found[2])}.*"
    return None


def providers_of(
    survey: EnvironmentSurvey, cause: NotInstalled, user: Distribution
) -> list[Distribution]:
    """Those that `user` builds on, and that have another release or build of the library."""
    found = [survey.named(cause.known.package)] if cause.known and cause.known.package else []
    required = {survey.named(normalised(each.name)) for each in survey.requirements(user)}
    for absence in cause.absences:
        paths = (os.path.join(folder, name) for name, folder in absence.other_releases.items())
        found += (owner for owner in map(survey.owner, paths) if owner in required)
    return [each for each in found if each and each is not user]


def _out_of_reach(
    survey: EnvironmentSurvey, fault: Fault, cause: OffThePath, user: Distribution
) -> Diagnosis:
    """Another wheel's private copy of a library is no cure."""
    owner, folder = survey.owner(cause.copies[0]), os.path.dirname(cause.copies[0])
    if owner is user or (owner is None and user.is_built_here):
        is_elsewhere = cause.copies[0] not in user.files and "," not in folder
        return installing_again(survey, fault, user, f"-Wl,-rpath,{folder}" * is_elsewhere)
    names = tuple(each.missing.name for each in cause.absences)
    return Diagnosis(fault, (user.metadata,), (SystemLibraries(user.metadata, names),))


def _if_on_library_path(survey: EnvironmentSurvey, member: LoadedObject) -> Remedy | None:
    if member.place.rule is not SearchRule.LIBRARY_PATH:
        return None
    return without_folder(survey, "LD_LIBRARY_PATH", member.place.folder)
