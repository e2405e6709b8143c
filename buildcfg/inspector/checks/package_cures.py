"""What someone who only installs packages can do about a fault in them."""

import shlex
from typing import NamedTuple

from buildcfg.inspector.installed.packages import Package
from buildcfg.inspector.installed.surroundings import Surroundings
from buildcfg.report import Fault, Wording
from buildcfg.report.wording import listing

# The first file was built for another release of one of the others.
_MISMATCHES = (
    "undefined-symbol",
    "cxx11-abi-mismatch",
    "stdlib-mismatch",
    "missing-version",
    "header-library-mismatch",
    "layout-mismatch",
)
# The files work apart, and not together.
_CONFLICTS = (
    "duplicate-registration",
    "duplicate-runtime",
    "duplicate-static-object",
    "symbol-collision",
    "multiple-versions",
    "split-singleton",
)


def install_command(package: Package, constraint: str = "") -> str:
    return f"{package.manager} install {shlex.quote(package.name + constraint)}"


def _upgrade_command(package: Package) -> str:
    verb = "pip install --upgrade" if package.manager == "pip" else "conda update"
    return f"{verb} {shlex.quote(package.name)}"


def _release(package: Package) -> str:
    return f"{package.name} {package.version}"


def _before_rebuilding(wording: Wording, *cures: str) -> Wording:
    return wording._replace(workarounds=(*wording.workarounds, *cures))


class RequirementBroken(NamedTuple):
    user: Package
    provider: Package
    constraint: str

    def amend(self, wording: Wording) -> Wording:
        user, provider, constraint = self
        return wording.with_evidence(
            f"requires: {_release(user)} asks for {provider.name}{constraint}"
        ).with_first_cures(
            f"install what {user.name} asks for: {install_command(provider, constraint)}",
            f"or the release of {user.name} that was built for {_release(provider)}",
        )


class OtherReleases(NamedTuple):
    user: Package
    providers: list[Package]

    def amend(self, wording: Wording) -> Wording:
        user, providers = self
        return _before_rebuilding(
            wording,
            f"install a release of {user.name} that was built for "
            f"{listing(map(_release, providers))}; a newer one may be: {_upgrade_command(user)}",
            f"or the release of {listing(p.name for p in providers)} that {_release(user)} was "
            "built for",
        )


class NeedsNewerSystem(NamedTuple):
    user: Package

    def amend(self, wording: Wording) -> Wording:
        command = install_command(self.user, f"<{self.user.version}")
        cure = f"an older release of {self.user.name} may need less: {command}"
        return _before_rebuilding(wording, cure)


class InstallAgain(NamedTuple):
    package: Package

    def amend(self, wording: Wording) -> Wording:
        package = self.package
        command = f"{install_command(package, f'=={package.version}')} --force-reinstall --no-deps"
        return _before_rebuilding(
            wording,
            f"reinstall {package.name}: {command}; if that changes nothing, try another release",
        )


class KeepApart(NamedTuple):
    packages: list[Package]

    def amend(self, wording: Wording) -> Wording:
        names = listing(package.name for package in self.packages)
        commands = " && ".join(map(_upgrade_command, self.packages))
        cure = f"a newer release of {names} may avoid this: {commands}"
        if len(self.packages) > 1:
            return _before_rebuilding(wording, cure, f"or use only one of {names} in a process")
        return _before_rebuilding(wording, cure)


PackageCure = RequirementBroken | OtherReleases | NeedsNewerSystem | InstallAgain | KeepApart


def package_cure(fault: Fault, surroundings: Surroundings) -> PackageCure | None:
    owners = [surroundings.packages.owner(path) for path in (*fault.objects, *fault.suspects)]
    # Nobody chooses the release of a distribution's package.
    chosen = list(dict.fromkeys(p for p in owners if p and not p.is_from_distribution))
    if not chosen:
        return None
    if fault.objects[0].startswith(surroundings.wheels):  # its reader built it, and can rebuild it
        return _broken_requirement(chosen, surroundings) if fault.code in _MISMATCHES else None
    if fault.code in _CONFLICTS:
        return KeepApart(chosen) if len({p.name for p in chosen}) == len(chosen) else None
    user, *providers = chosen
    if user is not owners[0]:
        return None
    if fault.code == "unloadable-library":
        is_damaged = surroundings.machine.files.try_open(fault.objects[0]) is None
        return InstallAgain(user) if is_damaged else None
    if fault.code not in _MISMATCHES:
        return None
    if broken := _broken_requirement(chosen, surroundings):
        return broken
    if providers:
        return OtherReleases(user, providers)
    if fault.code == "missing-version":
        return NeedsNewerSystem(user)
    return InstallAgain(user) if len(set(owners)) == 1 else KeepApart([user])


def _broken_requirement(
    packages: list[Package], surroundings: Surroundings
) -> RequirementBroken | None:
    user, *providers = packages
    for provider in providers:
        if constraint := surroundings.packages.unmet_constraint(user, provider):
            return RequirementBroken(user, provider, constraint)
    return None
