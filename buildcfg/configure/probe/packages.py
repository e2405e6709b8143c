"""Package names and install commands for this machine's package manager."""

import os
import platform
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass

from buildcfg.base import commands
from buildcfg.configure.request.facts import facts
from buildcfg.configure.request.model import ConfigureRequest

_APT = ("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-o", "DPkg::Lock::Timeout=900", "-qy")


@dataclass(frozen=True)
class PackageNames:
    """How to install a library. The apt names are Debian 12's; the others are untried."""

    apt: tuple[str, ...] = ()  # a cross build adds the target's architecture to these
    apt_tools: tuple[str, ...] = ()  # programs that run on the build machine
    apt_mingw: tuple[str, ...] = ()  # its build for Windows
    dnf: tuple[str, ...] = ()
    zypper: tuple[str, ...] = ()
    pacman: tuple[str, ...] = ()
    other: str = ""  # instructions, for a library that no system package has
    other_mingw: str = ""  # the same, for Windows


def debian_component(library: str, component: str) -> str:
    """The package that has one component of Boost or OpenCV."""
    table = facts("packages")["debian-components"][library]
    fitting = [part for part in table["parts"] if component.startswith(part)]
    part = table["elsewhere"].get(component) or max(fitting, key=len, default="")
    name: str = table["package" if part else "everything"]
    return name.format(part=part.replace("_", "-"))


def _manager() -> str | None:
    managers: dict[str, str] = facts("packages")["install"]
    return next((name for name, line in managers.items() if shutil.which(line.split()[0])), None)


def _as_root() -> list[str]:
    return ["sudo"] if os.geteuid() else []


def system_packages(request: ConfigureRequest, names: PackageNames) -> list[str]:
    """The names that this machine's package manager has for a library."""
    if request.for_windows:
        return [*names.apt_mingw, *names.apt_tools] if _manager() == "apt" else []
    suffix = ""
    if request.host:
        suffix = ":" + facts("packages")["debian-architectures"].get(request.cpu, request.cpu)
    by_manager = {
        "apt": (*(name + suffix for name in names.apt), *names.apt_tools),
        "dnf": names.dnf,
        "zypper": names.zypper,
        "pacman": names.pacman,
    }
    return list(dict.fromkeys(by_manager.get(_manager() or "", ())))


def install_command(packages: Sequence[str]) -> str:
    """What the user would type."""
    command = facts("packages")["install"][_manager() or "apt"]
    return shlex.join([*_as_root(), *command.split(), *packages])


def how_to_get(request: ConfigureRequest, provider: str, names: PackageNames) -> tuple[str, ...]:
    if request.for_windows and not (names.apt_mingw and _manager() == "apt"):
        by_hand = f"build it with MinGW-w64, and name its folder with --with-{provider}=DIR"
        return tuple(filter(None, (names.other_mingw, by_hand)))
    ways = []
    if packages := system_packages(request, names):
        ways.append(install_command(packages))
    if names.other:
        ways.append(names.other)
    return tuple(ways) or (f"name its folder with --with-{provider}=DIR",)


def compiler_packages(request: ConfigureRequest) -> list[str]:
    if request.for_windows:
        return list(facts("packages")["windows-compiler"].get(_manager(), []))
    if not request.host or request.cpu == platform.machine():
        return list(facts("packages")["compiler"].get(_manager(), []))
    name = facts("packages")["cross-compiler"].get(_manager(), {}).get(request.cpu)
    return [name] if name else []


def not_installed(packages: Sequence[str]) -> list[str]:
    """Only dpkg is asked, so on other systems this returns them all."""
    native = facts("packages")["debian-architectures"].get(platform.machine(), "")

    def installed(name: str) -> bool:
        query = ["dpkg-query", "-W", "-f=${Architecture} ${db:Status-Status}\n", name]
        fitting = (name.partition(":")[2] or native, "all")
        lines = commands.run(query).stdout.splitlines()
        return any(f"{architecture} installed" in lines for architecture in fitting)

    return [name for name in dict.fromkeys(packages) if not installed(name)]


def can_install() -> bool:
    return _manager() == "apt" and all(map(shutil.which, _as_root()))


def install(packages: Sequence[str]) -> bool:
    """Install with apt, on the user's terminal, where sudo may ask for a password."""
    for architecture in sorted({name.partition(":")[2] for name in packages} - {""}):
        commands.run_attached([*_as_root(), "dpkg", "--add-architecture", architecture])
    # apt's lists may be stale. A failed update is ignored, since one unreachable source causes it.
    commands.run_attached([*_as_root(), *_APT, "update"])
    options = ("--no-install-recommends", "--no-remove")
    return commands.run_attached([*_as_root(), *_APT, "install", *options, *packages]) == 0
