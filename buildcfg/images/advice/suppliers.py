"""Dockerfile lines that bring a file into an image, by whichever installer the image has."""

import glob
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from functools import cached_property

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.elf import ElfError
from buildcfg.environments.cures.library_names import listed_package
from buildcfg.environments.cures.shell import Shell, is_package_name
from buildcfg.environments.cures.steps import CureStep, Treatment, Turn
from buildcfg.environments.cures.system_packages import SystemManager
from buildcfg.images.advice import dockerfile
from buildcfg.images.advice.history import LayerHistory
from buildcfg.images.container import Container
from buildcfg.images.reading.tree import Removal
from buildcfg.inspector.installed.libraries import package_folder
from buildcfg.inspector.installed.packages import Package, Packages
from buildcfg.inspector.loader import Machine, Process

_CONDA_PROGRAMS = ("conda", "mamba", "micromamba")
_MANAGERS = ("apt-get", "dpkg", "dpkg-deb", "rpm", "apk")


class Suppliers:
    """Use it while the image is in view. A method gives None if the image has no way to do it."""

    def __init__(self, container: Container) -> None:
        self._variables = container.variables
        self._machine = Machine()
        self._system = SystemManager(container.variables)
        self.packages = Packages(self._machine.files)

    def reinstall(self, path: str) -> str | None:
        """The package that lists this file."""
        package = self.packages.owner(path)
        if package is None or not is_package_name(package.name):
            return None
        if package.is_from_distribution:
            return self._line(self._system.reinstall(package.name))
        if package.manager == "conda":
            return self.conda(path, f"{package.name}={package.version}", package)
        return self.pip(
            package, "--force-reinstall", "--no-deps", f"{package.name}=={package.version}"
        )

    def restore(self, removal: Removal, history: LayerHistory) -> str | None:
        """The package that had the file, which may have been removed with it."""
        if line := self.reinstall(removal.path):
            return line
        package = history.dpkg_package_of(removal)
        return self.install(package) if package and is_package_name(package) else None

    def install(self, package: str) -> str | None:
        return self._line(self._system.install(package))

    def install_libraries(self, users: Mapping[str, str]) -> tuple[list[str], str | None]:
        """`users` has a file that needs each soname. Gives those that can be had, and one line."""
        steps = {soname: self._steps_for(soname, users[soname]) for soname in sorted(users)}
        joined: dict[CureStep, CureStep] = {}
        for step in (step for each in steps.values() for step in each):
            joined[step.kind] = joined.get(step.kind, step).joined(step)
        lines = dockerfile.from_shell([step.line(Shell()) for step in joined.values()])
        line = " && ".join(each.removeprefix("RUN ") for each in lines)
        return [soname for soname in steps if steps[soname]], f"RUN {line}" if line else None

    def _steps_for(self, soname: str, user: str) -> Sequence[CureStep]:
        owner, package = self.packages.owner(user), listed_package("conda-forge", soname)
        if owner and owner.manager == "conda" and package and (install := self._conda_for(user)):
            return [CureStep(Turn.SYSTEM, shlex.join(install), (package,))]
        return self._system.install_library(soname).steps if self._manager_starts else ()

    def conda(self, inside: str, wanted: str, again: Package | None = None) -> str | None:
        """For the environment that holds the file `inside`. `again` is installed, and damaged."""
        if not (install := self._conda_for(inside)):
            return None
        program, _, _, _, prefix, *_ = install
        if again and os.path.basename(program) != "conda":
            # mamba 2 can force a reinstall only from its cache, which images seldom keep.
            removal = dockerfile.run(program, "remove", "-y", "-p", prefix, "--force", again.name)
            return f"{removal} && {shlex.join((*install, wanted))}"
        return dockerfile.run(*install, *["--force-reinstall"] * bool(again), wanted)

    def _conda_for(self, inside: str) -> tuple[str, ...] | None:
        """The command that installs in the environment of that file, less the packages."""
        prefixes = [inside]
        while os.path.basename(folder := os.path.dirname(prefixes[-1])):
            prefixes.append(folder)
        prefix = next((each for each in prefixes if os.path.isdir(f"{each}/conda-meta")), None)
        folders = ":".join([self._variables["PATH"], *(f"{each}/bin" for each in prefixes)])
        program = next(filter(None, (shutil.which(n, path=folders) for n in _CONDA_PROGRAMS)), None)
        if not (prefix and program):
            return None
        return program, "install", "-y", "-p", prefix, "-c", "conda-forge"

    def pip(self, beside: Package, *arguments: str) -> str | None:
        """For the folder that holds that package."""
        site = package_folder(beside.metadata) or ""
        parts = re.fullmatch(r"(.*)/lib(?:64)?/(python[\d.]+t?)/\w+-packages", site)
        if not (parts and os.path.exists(python := f"{parts[1]}/bin/{parts[2]}")):
            return None
        if glob.glob(f"{glob.escape(site)}/pip-*.dist-info"):
            return dockerfile.run(python, "-m", "pip", "install", *arguments)
        if shutil.which("uv", path=self._variables["PATH"]):
            return dockerfile.run("uv", "pip", "install", "--python", python, *arguments)
        return None

    @cached_property
    def own_base(self) -> str | None:
        """The public image of this distribution's release."""
        wanted = self._release.get("VERSION_ID", "")
        endings = (f":{wanted}", f":{wanted.partition('.')[0]}")
        return next((image for image in self._bases if image.endswith(endings)), None)

    def base_with_glibc(self, release: tuple[int, ...]) -> str | None:
        """The oldest that will do, of this distribution or else of Debian."""
        for image, glibc in (self._bases | knowledge("images")["base-images"]["debian"]).items():
            if tuple(map(int, glibc.split("."))) >= release:
                return str(image)
        return None

    @cached_property
    def _bases(self) -> dict[str, str]:
        bases = knowledge("images")["base-images"].get(self._release.get("ID"))
        return bases if isinstance(bases, dict) else {}

    @cached_property
    def _release(self) -> dict[str, str]:
        read = self._machine.files.read_bytes
        text = os.fsdecode(read("/etc/os-release") or read("/usr/lib/os-release"))
        return dict(re.findall(r"""(?m)^(\w+)=["']?([\w.-]*)""", text))

    def _line(self, treatment: Treatment) -> str | None:
        lines = dockerfile.from_shell([step.line(Shell()) for step in treatment.steps])
        return lines[0] if lines and self._manager_starts else None

    @cached_property
    def _manager_starts(self) -> bool:
        """It may need the very library that has gone."""
        variables = self._variables
        for name in _MANAGERS:
            try:
                path = shutil.which(name, path=variables["PATH"])
                if path and Process(path, variables, self._machine).loads[0].failed:
                    return False
            except (ElfError, OSError):
                continue
        return True
