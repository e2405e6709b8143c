"""Shared libraries that are missing or too old, and that the package's wheel does not bring."""

import os
import re

from packaging.requirements import Requirement

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.names.releases import split_version
from buildcfg.environments.cures.installers import Installers
from buildcfg.environments.cures.library_names import listed_package, soname_for
from buildcfg.environments.cures.shell import is_package_name
from buildcfg.environments.cures.steps import CureStep, Treatment, Turn, only_advice
from buildcfg.environments.cures.system_packages import SystemManager
from buildcfg.environments.inventory.distributions import CondaPackage, Distribution, normalised
from buildcfg.environments.inventory.environment import Environment
from buildcfg.environments.inventory.redistributables import redistributable_with
from buildcfg.environments.inventory.requirements import requirements_of
from buildcfg.environments.remedies import NewerLibrary
from buildcfg.inspector.installed.known_libraries import recognise


class LibraryCures:
    def __init__(
        self, environment: Environment, installers: Installers, system: SystemManager
    ) -> None:
        self._environment = environment
        self._installers = installers
        self._system = system

    def install(self, user: Distribution, name: str, beside: tuple[str, ...]) -> Treatment:
        """`beside` has all the libraries that are missing, since one may explain another."""
        if self._environment.python.is_for_windows:
            return self._dll(user, name)
        soname = soname_for(name) or ""
        known = recognise([soname_for(each) or "" for each in beside]).get(soname)
        if known and known.key in knowledge("library-packages")["not-installable"]["entries"]:
            return only_advice(known.cure)
        return (
            self._from_conda(user, soname)
            or self._from_a_wheel(user, soname)
            or self._system.install_library(name)
        )

    def update(self, remedy: NewerLibrary) -> Treatment | None:
        """None: conda cannot bring a newer one."""
        owner = self._environment.conda_owner(os.path.realpath(remedy.path))
        name = listed_package("conda-forge", os.path.basename(remedy.path))
        if not owner and (runtime := redistributable_with(os.path.basename(remedy.path))):
            return self._redistributable(runtime)
        if not (self._environment.conda_prefix and (name := owner.name if owner else name)):
            return None
        if not is_package_name(name):
            return None
        if gcc := _first_gcc(remedy.versions):
            # Anaconda's own channel lags years behind.
            command, bound = self._installers.conda("install", "-c", "conda-forge"), f">={gcc}"
        else:
            command = self._installers.conda_install(owner)
            bound = f">{owner.version}" if owner else ""
        return Treatment(
            (CureStep(Turn.CONDA, command, (name + bound,)),),
            (f"install a newer {name}",),
            () if gcc else (f"whether a newer {name} has what is missing",),
        )

    def _dll(self, user: Distribution, name: str) -> Treatment:
        runtime, conda = redistributable_with(name), self._environment.conda_prefix
        if runtime and conda and "conda" in runtime:
            command = self._installers.conda("install", "-c", "conda-forge")
            step = CureStep(Turn.CONDA, command, (runtime["conda"],))
            return Treatment((step,), (f"{runtime['conda']} has {name}",))
        if runtime:
            return self._redistributable(runtime)
        return only_advice(
            f"install the program that has {name}, and give its folder to os.add_dll_directory "
            f"before importing {user.name}"
        )

    def _redistributable(self, runtime: dict[str, str]) -> Treatment:
        machine = self._environment.python.markers["platform_machine"].lower().replace("amd", "x")
        package = f"{runtime['winget']}.{machine}"
        command = self._installers.shell.line("winget", "install", "-e", "--id", package)
        advice = f"install the latest Visual C++ {runtime['year']} Redistributable ({machine})"
        return Treatment((CureStep(Turn.SYSTEM, command),), (advice,))

    def _from_conda(self, user: Distribution, soname: str) -> Treatment | None:
        if not self._environment.conda_prefix:
            return None
        if user.conda and (cure := self.dependencies_of(user.conda, soname)):
            return cure
        if package := listed_package("conda-forge", soname):
            command = self._installers.conda("install", "-c", "conda-forge")
            return Treatment(
                (CureStep(Turn.CONDA, command, (package,)),), (f"{package} has {soname}",)
            )
        return None

    def dependencies_of(self, user: CondaPackage, soname: str = "") -> Treatment | None:
        """Those, at any depth, that are absent or that have the library under another number."""
        stem = f"/{soname.partition('.so')[0]}.so"
        unmet = (
            each.specification
            for each in self._environment.conda_dependencies(user)
            if each.installed is None or any(stem in path for path in each.installed.files)
        )
        if not (specifications := tuple(dict.fromkeys(unmet))):
            return None
        step = CureStep(Turn.CONDA, self._installers.conda_install(user), specifications)
        return Treatment((step,), (f"install what conda's {user.name} depends on",))

    def _from_a_wheel(self, user: Distribution, soname: str) -> Treatment | None:
        listed = listed_package("wheels", soname)
        if not listed or not (installer := self._installers.for_wheels(user)):
            return None
        wheel, _, folder = listed.partition(" ")
        key = normalised(Requirement(wheel).name)
        for declared in requirements_of(self._environment, user):
            # The wheel for another CUDA differs in its last word. The package finds it by itself.
            if re.sub(r"-cu\d+$", "", normalised(declared.name)) == re.sub(r"-cu\d+$", "", key):
                wanted = f"{declared.name}{declared.specifier}"
                step = CureStep(Turn.RELEASES, installer.install(), (wanted,))
                return Treatment((step,), (f"{declared.name} has {soname}",))
        folder = folder.format(site=user.site, prefix=self._installers.prefix)
        folder = self._installers.shell.quoted(folder)
        export = f"export LD_LIBRARY_PATH={folder}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"
        return Treatment(
            (CureStep(Turn.RELEASES, installer.install(), (wheel,)),),
            (f"{key} has {soname}; if {user.name} does not look there, run: {export}",),
            (f"whether {key} is the build that {user.name} was made for",),
        )


def _first_gcc(versions: tuple[str, ...]) -> str | None:
    """The oldest GCC whose libstdc++ has all these symbol versions."""
    releases = []
    for prefix, table in knowledge("versions")["libstdcxx"]["first_gcc"].items():
        for name in versions:
            if name.startswith(prefix) and (numbers := split_version(name)[1]):
                releases.append(table.get(str(numbers[-1])))
    if not releases or None in releases:
        return None
    return str(max(releases, key=lambda release: tuple(map(int, release.split(".")))))
