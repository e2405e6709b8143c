"""Some remedies come down to another kind, once it is known where the packages came from."""

import re

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from buildcfg.base.knowledge import knowledge
from buildcfg.base.paths import under
from buildcfg.binaries.names.releases import split_version
from buildcfg.environments.cures.removing import copies_beside
from buildcfg.environments.cures.requirers import Requirers
from buildcfg.environments.cures.shell import is_package_name
from buildcfg.environments.cures.sources import may_be_on_an_index, was_compiled_here
from buildcfg.environments.cures.specifiers import admits, lower_bound, release_of
from buildcfg.environments.inventory.distributions import Distribution, Installer, normalised
from buildcfg.environments.inventory.environment import Environment
from buildcfg.environments.remedies import (
    KeepOne,
    MoveAside,
    NewerLibrary,
    OtherRelease,
    Realign,
    Reinstall,
    Remedy,
    Require,
    Uninstall,
)


def refined(environment: Environment, requirers: Requirers, remedy: Remedy) -> list[Remedy]:
    at = environment.at
    match remedy:
        case KeepOne(metadata, others):
            # Reinstalling removes the copies of its own name.
            copies = copies_beside(environment, at(metadata))
            return [*(Uninstall(o) for o in others if at(o) not in copies), Reinstall(metadata)]
        case Uninstall(metadata) if copies := copies_beside(environment, at(metadata)):
            return [Reinstall(copies[-1].metadata)]
        case Reinstall(metadata) if not _suits_this_python(environment, requirers, at(metadata)):
            return [
                OtherRelease(metadata, newer=not _wants_a_newer_python(environment, at(metadata)))
            ]
        case Realign(metadata, _) | OtherRelease(metadata, _) if was_compiled_here(at(metadata)):
            return [Reinstall(metadata)]
        case MoveAside(path):  # a stray folder may have an installed one's files mixed in
            inside = under(path)
            mixed = [
                d for d in environment.distributions if any(f.startswith(inside) for f in d.files)
            ]
            return [
                remedy,
                *(Reinstall(each.metadata) for each in sorted(mixed, key=release_of, reverse=True)),
            ]
        case Require():
            return [_as_installable(environment, requirers, remedy)]
    return [remedy]


def instead_of_a_newer_library(environment: Environment, remedy: NewerLibrary) -> Remedy:
    """The system's own libraries are not upgraded for the sake of one package."""
    user = environment.at(remedy.user)
    if owners := [owner for owner in environment.owners(remedy.path) if owner is not user]:
        return Realign(remedy.user, owners[0].metadata)
    needed = [numbers for name, numbers in map(split_version, remedy.versions) if name == "GLIBC"]
    tagged = [m for tag in user.tags if (m := re.search(r"manylinux_(\d+)_(\d+)", tag))]
    if needed and tagged and min((int(m[1]), int(m[2])) for m in tagged) >= max(needed)[:2]:
        return Reinstall(remedy.user)  # the tag says so, and an installer here will heed it
    return OtherRelease(remedy.user, newer=False)


def is_known_name(environment: Environment, requirers: Requirers, remedy: Require) -> bool:
    """Whether the name is surely a distribution's. Anyone can publish under a module's name."""
    key, modules = normalised(remedy.name), knowledge("distributions")["modules"]
    if not is_package_name(remedy.name):
        return False
    if environment.named(key) or requirers.of(key):
        return True
    # A requirement of an extra vouches for the name too.
    lines = [*environment.at(remedy.user).requirements, *modules["provided-by"].values()]
    names = [re.split(r"[^\w.-]", line.strip())[0] for line in (*lines, *modules["same-name"])]
    return key in map(normalised, names)


def _as_installable(environment: Environment, requirers: Requirers, remedy: Require) -> Remedy:
    provided_by = knowledge("distributions")["modules"]["provided-by"]
    is_declared = environment.at(remedy.user).key in requirers.of(normalised(remedy.name))
    if not is_declared and (line := provided_by.get(remedy.name)):
        wanted = Requirement(line)
        remedy = Require(remedy.user, wanted.name, str(wanted.specifier))
    found = environment.named(remedy.name)
    if found is None:
        return remedy
    try:
        specifiers = SpecifierSet(remedy.specifier)
    except InvalidSpecifier:
        return Realign(remedy.user, found.metadata)
    if admits(specifiers, release_of(found)):
        return Reinstall(found.metadata)  # it is the right release, and yet it did not serve
    hidden = [each for each in environment.distributions if each.key == found.key][1:2]
    if hidden and hidden[0].site != found.site and found.installer is not Installer.SYSTEM:
        specifiers &= requirers.bounds_on(found.key)
        if admits(specifiers, release_of(hidden[0])):
            return Uninstall(found.metadata)
    return remedy


def _suits_this_python(environment: Environment, requirers: Requirers, each: Distribution) -> bool:
    if each.conda or each.system_package or not may_be_on_an_index(each):
        return True
    try:
        allowed = SpecifierSet(each.requires_python)
    except InvalidSpecifier:
        return True
    python = ".".join(map(str, environment.python.version))
    is_recent = was_compiled_here(each) or admits(requirers.with_wheels(each.key), release_of(each))
    return is_recent and allowed.contains(python)


def _wants_a_newer_python(environment: Environment, each: Distribution) -> bool:
    try:
        oldest = lower_bound(SpecifierSet(each.requires_python))
    except InvalidSpecifier:
        return False
    return oldest is not None and oldest.release > environment.python.version
