"""The system packages that might cure a conflict, and --install-missing, which installs them."""

import shlex
import shutil
from collections.abc import Callable, Sequence

from buildcfg.base import commands
from buildcfg.base.errors import BuildcfgError
from buildcfg.configure.probe import packages
from buildcfg.configure.probe.prober import recipe_to_install
from buildcfg.configure.request.model import ConfigureRequest
from buildcfg.configure.request.profiles import Profile
from buildcfg.configure.solve.outcomes import Conflict, Failure

_CURABLE_BY_A_PACKAGE = (
    *("missing-dependency", "unusable-dependency", "unusable-compiler"),
    *("protoc-mismatch", "blas-integer-width"),
)


def missing_packages(request: ConfigureRequest, conflict: Conflict) -> tuple[str, ...]:
    curable = [each for each in conflict.failures if each.cause.code in _CURABLE_BY_A_PACKAGE]
    if not curable:
        return ()
    names = [name for profile in request.profiles for name in profile.apt]
    names += [name for failure in curable for name in _packages_for(request, failure)]
    return tuple(packages.not_installed(names))


def _packages_for(request: ConfigureRequest, failure: Failure) -> Sequence[str]:
    """Empty if the user named the folder or the compiler, since a package would not be used."""
    if failure.name:
        recipe = recipe_to_install(request, request.project.dependencies[failure.name])
        if request.folder(recipe.name) or request.folder(failure.name):
            return ()
        return packages.system_packages(request, recipe.packages)
    if failure.cause.packages:
        return failure.cause.packages
    return () if request.value("CXX") else packages.compiler_packages(request)


def _fill_folder(profile: Profile) -> None:
    """A half-made folder would pass for an installed one, so none is left."""
    profile.folder.parent.mkdir(parents=True, exist_ok=True)
    succeeded = False
    try:
        succeeded = commands.run_attached(profile.install_command) == 0
    finally:
        if not succeeded:
            shutil.rmtree(profile.folder, ignore_errors=True)
    if not succeeded:
        raise BuildcfgError(f"this failed: {shlex.join(profile.install_command)}")


class PackageInstaller:
    """Installs nothing unless the request has --install-missing."""

    def __init__(self, request: ConfigureRequest, say: Callable[[str], None]) -> None:
        self._allowed = bool(request.value("install-missing"))
        self._say = say
        self._installed: set[str] = set()

    def install_up_front(self, profiles: Sequence[Profile]) -> None:
        """The profiles that ask for it. Configure would succeed without some of their tools."""
        for profile in profiles:
            if not (self._allowed and profile.up_front):
                continue
            self.install(packages.not_installed(profile.apt))
            if profile.install_command and not profile.folder.exists():
                self._say(f"installing the profile {profile.name} in {profile.folder}")
                _fill_folder(profile)

    def install(self, names: Sequence[str]) -> bool:
        """Whether something new was installed, which makes another attempt worthwhile."""
        if not self._allowed or self._installed.issuperset(names):
            return False
        if not packages.can_install():
            self._say("warning: --install-missing needs apt, and either root or sudo")
            return False
        self._say(f"installing {' '.join(names)}")
        if not packages.install(names):
            self._say("warning: apt could not install them")
            return False
        self._installed.update(names)
        return True
