"""Commands for the system's package manager."""

import glob
import shutil
import sys
from collections.abc import Mapping
from functools import cached_property

from buildcfg.base import commands
from buildcfg.base.image_view import in_image
from buildcfg.base.knowledge import knowledge
from buildcfg.environments.cures.library_names import debian_package, listed_package, soname_for
from buildcfg.environments.cures.shell import Shell, as_root
from buildcfg.environments.cures.steps import CureStep, Treatment, Turn, only_advice

_SHELL = Shell()


def _installed_as(package: str) -> str | None:
    """With no lists of apt's, the name may lack the suffix that this release gives it."""
    for suffix in ("", *knowledge("library-packages")["debian"]["suffixes"]):
        lists = (f"/var/lib/dpkg/info/{package}{suffix}{each}.list" for each in ("", ":*"))
        if any(map(glob.glob, lists)):
            return package + suffix
    return None


class SystemManager:
    def __init__(self, variables: Mapping[str, str], *, for_windows: bool = False) -> None:
        self._variables = variables
        managers = dict(knowledge("library-packages")["managers"])
        del managers["source"]
        usable = () if for_windows else filter(self._which, managers)
        self._program = next(iter(usable), None)
        self._usage: dict[str, str] = managers.get(self._program, {})

    def reinstall(self, package: str) -> Treatment:
        if not self._program or not package[:1].isalnum():
            return only_advice(f"reinstall {package} with the system's package manager")
        advice = f"reinstall the system's package {package}"
        return Treatment(self._steps("reinstall", package), (advice,))

    def install(self, package: str) -> Treatment:
        return Treatment(self._steps("install", package) if self._program else ())

    def install_library(self, name: str) -> Treatment:
        """It has no steps if no package is known to have the library."""
        soname = soname_for(name)
        package = soname and self._package_with(soname, any_number=soname != name)
        if not package:
            search = self._usage.get("search")
            how = f"; `{search} {_SHELL.quoted(soname)}` finds it" if search and soname else ""
            return only_advice(f"no package of this system is known to have {name}{how}")
        is_apt = self._program == "apt-get"
        if is_apt and (installed := _installed_as(package)):
            package = installed
            # Its file has gone, or it is installed for another processor only.
            return Treatment(self._steps("reinstall", package), (f"{package} has {name}",))
        is_guess = is_apt and self._offered is None
        return Treatment(
            self._steps("install", package),
            (f"install the system's package for {name}",),
            (f"whether apt offers {package}, as it has no lists yet",) if is_guess else (),
        )

    def _package_with(self, soname: str, *, any_number: bool) -> str | None:
        if self._program == "apt-get":
            return debian_package(soname, self._offered, any_number=any_number)
        if "by-soname" not in self._usage:
            return listed_package("arch", soname) if self._program else None
        if any_number and soname.endswith(".so"):
            return None
        is_64_bit = sys.maxsize > 2**32
        return self._usage["by-soname"].format(soname=soname, bits="()(64bit)" * is_64_bit)

    def _steps(self, action: str, package: str) -> tuple[CureStep, ...]:
        assert self._program
        usage = self._usage[action] + f" {self._usage.get('unattended', '')}" * in_image()
        command = _SHELL.line(*as_root(self._program, *usage.split()))
        step = CureStep(Turn.SYSTEM, command, (package,))
        if self._program == "apt-get" and self._offered is None:
            return CureStep(Turn.SYSTEM_LISTS, _SHELL.line(*as_root("apt-get", "update"))), step
        return (step,)

    @cached_property
    def _offered(self) -> frozenset[str] | None:
        """The names in apt's local lists. None: it has none, as in most container images."""
        if in_image():
            return None  # its apt may not be run
        folder = self._ask("apt-config", "shell", "LISTS", "Dir::State::lists/d")
        if not glob.glob(folder.strip().removeprefix("LISTS=").strip("'") + "*_Packages*"):
            return None
        # With no file to keep its index in, apt writes nothing.
        unsaved = ("-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache=")
        return frozenset(self._ask("apt-cache", *unsaved, "pkgnames").split()) or None

    def _ask(self, program: str, *arguments: str) -> str:
        path = self._which(program)
        return commands.run([path, *arguments], env=self._variables).stdout if path else ""

    def _which(self, program: str) -> str | None:
        return shutil.which(program, path=self._variables.get("PATH"))
