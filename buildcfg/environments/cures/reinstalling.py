"""Installs the same release again, in a way that gets past whatever kept the damage."""

import json
import os
import re
from pathlib import Path

from packaging.specifiers import SpecifierSet

from buildcfg.base.paths import slashed
from buildcfg.environments.cures.companions import companions_of
from buildcfg.environments.cures.installers import NO_INSTALLER, Installers, WheelInstaller
from buildcfg.environments.cures.projects import LocalProject
from buildcfg.environments.cures.removing import (
    can_be_uninstalled,
    conda_removal,
    copies_beside,
    top_level_entries,
    uninstalling,
)
from buildcfg.environments.cures.requirers import Requirers
from buildcfg.environments.cures.shell import is_package_name
from buildcfg.environments.cures.sources import (
    is_a_project,
    is_its_own_folder,
    may_be_on_an_index,
    may_predate,
    python_of,
    was_compiled_here,
)
from buildcfg.environments.cures.specifiers import admitted_landmarks, release_of, simplified
from buildcfg.environments.cures.steps import CureStep, Treatment, Turn, only_advice, removal
from buildcfg.environments.cures.system_packages import SystemManager
from buildcfg.environments.inventory.distributions import CondaPackage, Distribution, Installer
from buildcfg.environments.inventory.environment import Environment
from buildcfg.environments.inventory.integrity import ChangeKind, changes
from buildcfg.inspector.installed.packages import Packages
from buildcfg.inspector.loader.files import Files


class Reinstaller:
    def __init__(
        self,
        environment: Environment,
        installers: Installers,
        system: SystemManager,
        requirers: Requirers,
    ) -> None:
        self._environment = environment
        self._installers = installers
        self._shell = installers.shell
        self._system = system
        self._requirers = requirers
        self.have_wheels: set[Distribution] = set()  # for this Python, as the index has said

    def distribution(self, each: Distribution, compiler_flag: str = "") -> Treatment:
        if each.conda:
            others = [copy for copy in copies_beside(self._environment, each) if not copy.conda]
            cure = self._conda_package(each.conda)
            return cure._replace(steps=uninstalling(self._installers, others) + cure.steps)
        if each.installer is Installer.SYSTEM and each.system_package:
            return self._system.reinstall(each.system_package)
        if each.installer is Installer.SYSTEM:
            return only_advice(f"reinstall {each.name} with the system's package manager")
        if not (installer := self._installers.for_wheels(each)):
            return NO_INSTALLER
        cure = self._from_origin(each, installer, compiler_flag) or self._from_index(
            each, installer
        )
        if not cure.steps:
            return cure
        return cure._replace(steps=self.making_room(each, installer) + cure.steps)

    def owner_of(self, path: str) -> Treatment:
        if package := self._environment.conda_owner(path):
            return self._conda_package(package)
        if (owner := Packages(Files()).owner(path)) and owner.is_from_distribution:
            return self._system.reinstall(owner.name)
        return only_advice(f"no package is known to own {path}: put it back from where it came")

    def making_room(self, each: Distribution, installer: WheelInstaller) -> tuple[CureStep, ...]:
        """What must go with any install that replaces this distribution."""
        if is_its_own_folder(each):
            return ()
        copies = copies_beside(self._environment, each)
        if installer.fills_a_target:
            return removal(self._shell, *(c.metadata for c in (each, *copies))) + self._neighbours(
                each
            )
        if copies or not can_be_uninstalled(each):
            return uninstalling(self._installers, [each, *copies])
        if installer.is_uv and self._damaged_links(each):
            command = self._shell.line(installer.program[0], "cache", "clean")
            return (CureStep(Turn.CLEAR, command, (each.key,)),)
        return ()

    def _neighbours(self, each: Distribution) -> tuple[CureStep, ...]:
        """Those that share a top-level folder with it, which `pip --target` replaces whole."""
        folders = set(top_level_entries(each))
        return tuple(
            step
            for other in self._environment.distributions
            if other.site == each.site and other.key != each.key
            if folders.intersection(top_level_entries(other))
            if (installer := self._installers.for_wheels(other))
            for step in self._from_index(other, installer).steps
        )

    def _from_origin(
        self, each: Distribution, installer: WheelInstaller, compiler_flag: str
    ) -> Treatment | None:
        if not each.origin:
            return None
        location = each.origin.location
        is_local = os.path.isabs(location)
        if is_local and os.path.isdir(location):
            return self._rebuilt(each, location, installer, compiler_flag)
        is_usable = os.path.exists(location) if is_local else is_package_name(each.name)
        if not is_usable or (not is_a_project(each) and self._is_for_another_machine(each)):
            return None
        wanted = _as_argument(location) if is_local else f"{each.name} @ {location}"
        step = CureStep(Turn.BUILD, installer.reinstall(installer.no_cache), (wanted,))
        return Treatment((step,), (f"install {each.name} again from {location}",))

    def _rebuilt(
        self, each: Distribution, folder: str, installer: WheelInstaller, compiler_flag: str
    ) -> Treatment:
        project = LocalProject(folder)
        flags, search = [], ""
        if project.can_build_in(self._environment):
            flags.append("--no-build-isolation")
            programs = self._environment.scripts_folder
            if project.runs_build_tools and programs not in self._installers.search_path:
                search = self._shell.searching(programs)
        if compiler_flag:  # setuptools would take CXXFLAGS in place of its own flags
            variable = "CXXFLAGS" if project.runs_build_tools else "CPPFLAGS"
            variable = "LDFLAGS" if compiler_flag.startswith("-Wl,") else variable
            search += f'{variable}="${variable} "{self._shell.quoted(compiler_flag)} '
        if each.is_editable:
            flags.append("-e")
        build = CureStep(Turn.BUILD, search + installer.reinstall(*flags, _as_argument(folder)))
        stale = project.stale_builds(self._environment.python.release)
        return Treatment(
            (*removal(self._shell, *stale), build),
            (f"build {each.name} again from {folder}; add any options that it was built with",),
        )

    def _from_index(self, each: Distribution, installer: WheelInstaller) -> Treatment:
        if not may_be_on_an_index(each):
            where = f", as {each.origin.location} cannot be used" if each.origin else ""
            return only_advice(f"reinstall {each.name} from wherever it is now{where}")
        version = release_of(each)
        flags, advice = [], [f"reinstall {each}"]
        unchecked = [f"whether the index's {each.name} is the same project"] if each.origin else []
        if was_compiled_here(each):
            flags.append(installer.no_cache)
            advice = [f"reinstall {each} without the cache, which has the same build"]
        companions = companions_of(each.key)
        if index := companions and companions.index_of(version):
            flags += ["--extra-index-url", index]
        elif version.local:
            advice.append(f"+{version.local} is not on PyPI: add the index that it came from")
        pinned = (f"{each.name}=={version}",)
        step = CureStep(Turn.REINSTALL, installer.reinstall(*flags), pinned)
        if later := self._later_releases(each):
            command = installer.reinstall(*flags, "--only-binary", ":all:")
            nearest = " --resolution lowest-direct" if installer.is_uv else ""
            fallback = CureStep(Turn.REINSTALL, command + nearest, (later,))
            step = CureStep(Turn.REINSTALL, command, pinned, otherwise=fallback)
            fewer = "" if self._environment.python.is_for_windows else "; `--online` moves fewer"
            advice.append(f"if one has no wheel for this Python, all move{fewer}")
        return Treatment((step,), tuple(advice), tuple(unchecked))

    def _later_releases(self, each: Distribution) -> str | None:
        if not may_predate(each, self._environment.python) or each in self.have_wheels:
            return None
        later = SpecifierSet(f">={release_of(each).public}") & self._requirers.bounds_on(each.key)
        return each.name + simplified(later) if admitted_landmarks(later) else None

    def _is_for_another_machine(self, each: Distribution) -> bool:
        python = self._environment.python
        machine = python.markers.get("platform_machine", "")
        if python.is_for_windows:
            machine = python.suffixes[0].removesuffix(".pyd").rpartition("-")[2]  # as win_amd64
        platforms = (machine, "any")
        other = "manylinux" if python.suffixes[0].endswith("-musl.so") else "musllinux"
        fits = any(tag.endswith(platforms) and other not in tag for tag in each.tags)
        return not fits or python_of(each) not in (None, python.version[:2])

    def _conda_package(self, package: CondaPackage) -> Treatment:
        wanted = "=".join(filter(None, (package.name, package.version, package.build)))
        if not re.fullmatch(r"\w[\w.+!=-]*", wanted):
            return only_advice(f"reinstall {package.name} with conda")
        steps: tuple[CureStep, ...] = ()
        if self._installers.can_force_a_reinstall(package):
            command = self._installers.conda_install(package, "--force-reinstall")
        else:
            command = self._installers.conda_install(package)
            steps = (conda_removal(self._installers, package),)
        steps += (CureStep(Turn.CONDA, command, (wanted,)),)
        advice = [f"reinstall {package.name} {package.version}"]
        if cached := self._damaged_cache_of(package):
            steps = removal(self._shell, cached) + steps
            advice.append("conda's cache has the same damaged file, so that copy goes first")
        return Treatment(steps, tuple(advice))

    def _damaged_links(self, owner: Distribution | CondaPackage) -> list[str]:
        """Writing to a file that is linked from the installer's cache damages the cache too."""
        return [
            change.path
            for change in changes(self._environment, owner)
            if change.kind is ChangeKind.DIFFERS
            and (os.path.islink(change.path) or os.stat(change.path).st_nlink > 1)
        ]

    def _damaged_cache_of(self, package: CondaPackage) -> str | None:
        if not self._damaged_links(package):
            return None
        try:
            about = json.loads(Path(package.record).read_bytes())
            folder = str(about.get("extracted_package_dir") or about["link"]["source"])
        except (OSError, ValueError, LookupError, TypeError):
            return None
        is_its_own = os.path.basename(folder) == f"{package.name}-{package.version}-{package.build}"
        is_unpacked = os.path.isabs(folder) and os.path.exists(f"{folder}/info/index.json")
        return folder if is_its_own and is_unpacked else None


def _as_argument(path: str) -> str:
    """pip and uv read brackets in a path as extras, and a semicolon as the start of a marker."""
    return path if re.fullmatch(r"(\w:)?[\w./+ -]*[\w./+-]", slashed(path)) else Path(path).as_uri()
