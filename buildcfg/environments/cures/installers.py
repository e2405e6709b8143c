"""How to call the installer that looks after a folder of packages.

Every command names the interpreter or the prefix, so it works when the environment is not active.
"""

import glob
import importlib.util
import os
import re
import shutil
import sys
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from buildcfg.base.host import ON_WINDOWS, is_root
from buildcfg.base.image_view import in_image
from buildcfg.base.paths import slashed, under
from buildcfg.environments.cures.shell import Shell, shell_for
from buildcfg.environments.cures.sources import is_its_own_folder
from buildcfg.environments.cures.steps import only_advice
from buildcfg.environments.inventory.distributions import CondaPackage, Distribution, Installer
from buildcfg.environments.inventory.environment import Environment

_CONDA_PROGRAMS = ("conda", "mamba", "micromamba")
_SHARED_WHEELS = "/usr/share/python-wheels"  # Debian and Fedora keep ensurepip's wheels here
NO_INSTALLER = only_advice("this Python has no pip: install pip or uv, and ask again for commands")


class WheelInstaller(NamedTuple):
    """pip or uv, for one folder."""

    shell: Shell
    program: tuple[str, ...]
    options: tuple[str, ...] = ()  # of every subcommand
    destination: tuple[str, ...] = ()  # of `install`; empty for the interpreter's own folder
    is_uv: bool = False

    @property
    def fills_a_target(self) -> bool:
        """`pip --target` uninstalls nothing: it replaces whole top-level folders."""
        return not self.is_uv and "--target" in self.destination

    @property
    def no_cache(self) -> str:
        return "--no-cache" if self.is_uv else "--no-cache-dir"

    def install(self, *flags: str) -> str:
        return self.shell.line(*self.program, "install", *self.options, *self.destination, *flags)

    def reinstall(self, *flags: str) -> str:
        again = "--reinstall" if self.is_uv else "--force-reinstall"
        return self.install(*(() if self.fills_a_target else (again,)), "--no-deps", *flags)

    def uninstall(self) -> str:
        flags = self.destination if self.is_uv else ("-y",)
        return self.shell.line(*self.program, "uninstall", *self.options, *flags)


class Installers:
    def __init__(self, environment: Environment, damaged: Collection[str] = ()) -> None:
        """`damaged` has the names of broken distributions, since pip may be one of them."""
        self._environment = environment
        self._python = environment.python
        self._damaged = damaged
        self.prefix = self._python.prefix
        self.shell = shell_for(self._python, environment.variables)
        self.search_path = os.get_exec_path(environment.variables)

    def _which(self, program: str) -> str | None:
        if self._python.is_for_windows and not ON_WINDOWS:
            return None  # this machine's programs cannot serve it
        return shutil.which(program, path=self._environment.variables.get("PATH"))

    def for_wheels(self, beside: Distribution, *, may_hide: bool = False) -> WheelInstaller | None:
        """For the folder that has this distribution. None: there is neither pip nor uv.

        With `may_hide`, a virtual environment gets a copy of its own of what the base Python has.
        """
        executable, site = self._python.executable, beside.site
        in_venv = self._venv_settings is not None
        is_inherited = in_venv and self._is_site_of(self._python.base_prefix, site)
        destination: tuple[str, ...] = ()
        if self._is_user_site(site):
            destination = ("--user",)
        elif beside.installer is Installer.SYSTEM:
            # The system's folder is not pip's to change. A copy in an earlier folder hides it.
            destination = ("--user",) if not (is_root() or in_venv) else ()
        elif is_its_own_folder(beside) or (is_inherited and may_hide):
            site = self.prefix
        elif is_inherited:
            name = (
                "python.exe" if self._python.is_for_windows else f"bin/python{self._python.release}"
            )
            executable = under(self._python.base_prefix, name)
            in_venv = False
        elif not self._is_site_of(self.prefix if in_venv else self._python.base_prefix, site):
            destination = ("--target", site)
        is_managed = not in_venv and self._is_externally_managed and "--target" not in destination
        options = ("--break-system-packages",) if is_managed else ()
        pip = self._pip(executable)
        if self._uv and (self._prefers_uv(beside) or not pip):
            destination = ("--target", site) if destination else ()  # uv has no --user
            return WheelInstaller(
                self.shell,
                (self._uv, "pip"),
                ("--python", executable, *options),
                destination,
                is_uv=True,
            )
        if "--target" in destination:
            destination += ("--upgrade",)
        elif pip and not destination and not in_venv and self._belongs_to_root(site):
            pip = ("sudo", *pip)
        return WheelInstaller(self.shell, pip, options, destination) if pip else None

    def conda(self, subcommand: str, *flags: str) -> str:
        prefix = self._environment.conda_prefix or self._python.base_prefix
        return self.shell.line(self._conda_program, subcommand, "-y", "-p", prefix, *flags)

    def conda_install(self, like: CondaPackage | None, *flags: str) -> str:
        """From the channel that this package came from."""
        channel = _channel_of(like) if like else None
        return self.conda("install", *(("-c", channel) if channel else ()), *flags)

    def can_force_a_reinstall(self, package: CondaPackage) -> bool:
        """mamba 2 says that the package does not exist, if its channel is known by an address.

        It also needs the package in its cache, which images seldom keep.
        """
        is_mamba = _program_name(self._conda_program) != "conda"
        return not (is_mamba and (in_image() or "://" in (_channel_of(package) or "")))

    def _prefers_uv(self, beside: Distribution) -> bool:
        if beside.installer is Installer.UV:
            return True
        return "uv" in (self._venv_settings or {}) and not self._environment.named("pip")

    def _pip(self, executable: str) -> tuple[str, ...]:
        if self._environment.named("pip") and "pip" not in self._damaged:
            return executable, "-m", "pip"
        folders = [under(folder, "ensurepip/_bundled") for folder in self._python.standard_library]
        if self._python.base_prefix == "/usr":
            folders.append(_SHARED_WHEELS)
        for folder in folders:
            if wheels := glob.glob(f"{glob.escape(folder)}/pip-*.whl"):
                return executable, under(max(wheels), "pip")  # pip runs from inside its wheel
        can_use_ours = self._python.is_for_windows == ON_WINDOWS and not in_image()
        if can_use_ours and importlib.util.find_spec("pip"):
            return sys.executable, "-m", "pip", "--python", executable
        return ()

    @cached_property
    def _uv(self) -> str | None:
        if self._which("uv"):
            return "uv"
        variables = self._environment.variables
        home = variables.get("USERPROFILE" if self._python.is_for_windows else "HOME", "")
        folders = [
            self._environment.scripts_folder,
            under(home, ".local/bin"),
            under(home, ".cargo/bin"),
        ]
        name = "uv.exe" if self._python.is_for_windows else "uv"
        return shutil.which(name, path=os.pathsep.join(folders))

    @cached_property
    def _conda_program(self) -> str:
        history = _text(f"{self._environment.conda_prefix}/conda-meta/history")
        used = re.findall(r"(?m)^# cmd: (\S+)", history)[::-1]
        names = [name for path in used if (name := _program_name(path)) in _CONDA_PROGRAMS]
        for name in (*names, *_CONDA_PROGRAMS):
            if self._which(name):
                return name
        # These two are set where conda is a shell function. History is a file, and is not trusted.
        is_foreign = self._python.is_for_windows != ON_WINDOWS
        variables = {} if is_foreign else self._environment.variables
        return variables.get("CONDA_EXE") or variables.get("MAMBA_EXE") or [*names, "conda"][0]

    @cached_property
    def _venv_settings(self) -> dict[str, str] | None:
        if not os.path.exists(path := f"{self.prefix}/pyvenv.cfg"):
            return None
        return dict(re.findall(r"(?m)^(\S+) *= *(.*)$", _text(path)))

    @cached_property
    def _is_externally_managed(self) -> bool:
        """By PEP 668."""
        folders = self._python.standard_library
        return any(os.path.exists(f"{folder}/EXTERNALLY-MANAGED") for folder in folders)

    def _is_user_site(self, site: str) -> bool:
        variables = self._environment.variables
        if self._python.is_for_windows:
            base = variables.get("PYTHONUSERBASE") or under(variables.get("APPDATA", ""), "Python")
            return os.path.dirname(os.path.dirname(site)) == base
        base = variables.get("PYTHONUSERBASE") or f"{variables.get('HOME', '')}/.local"
        return self._is_site_of(base, site) and base not in (self.prefix, self._python.base_prefix)

    def _is_site_of(self, prefix: str, site: str) -> bool:
        below = os.path.relpath(os.path.realpath(site), os.path.realpath(prefix))
        if self._python.is_for_windows:
            return slashed(below).lower() == "lib/site-packages"
        folder = rf"(local/)?lib(64)?/(python|pypy){self._python.release}t?/(site|dist)-packages"
        return re.fullmatch(folder, below) is not None

    @staticmethod
    def _belongs_to_root(site: str) -> bool:
        return not (ON_WINDOWS or os.access(site, os.W_OK) or is_root() or os.stat(site).st_uid)


def _program_name(path: str) -> str:
    return re.sub(r".*[/\\]|(-script\.py|\.exe|\.bat)$", "", path, flags=re.IGNORECASE)


def _channel_of(package: CondaPackage) -> str | None:
    channel = re.sub(r"/(noarch|(linux|win)-\w+)/?$", "", package.channel)
    # A report gets pasted, and the installer's settings have the secrets anyway.
    channel = re.sub(r"(?<=://)[^/]*@|/t/[^/]+(?=/)", "", channel)
    # By name, so that the user's own mirror of these is used.
    for ending, name in (("/conda-forge", "conda-forge"), ("/pkgs/main", "defaults")):
        if f"/{channel}".endswith(ending):
            return name
    return channel if re.match(r"[\w/]", channel) else None  # a lone file's is "<unknown>"


def _text(path: str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
