"""The user's index, asked through their own installer, so that all of its settings apply."""

import glob
import re
import time
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from buildcfg.base import commands
from buildcfg.environments.cures.installers import WheelInstaller
from buildcfg.environments.cures.specifiers import exactly, parsed_version
from buildcfg.environments.inventory.distributions import Distribution
from buildcfg.environments.inventory.environment import Environment
from buildcfg.environments.inventory.reading import DistributionReader

_WHEELS_ONLY = ("--only-binary", ":all:")  # building an sdist would run its code
_SECONDS_TO_LIST = 45


class IndexFailure(Exception):
    """The installer could not answer, or the time is up."""


class PackageIndex:
    def __init__(
        self, environment: Environment, installer: WheelInstaller, scratch: str, deadline: float
    ) -> None:
        """`deadline` is by time.monotonic."""
        self._environment = environment
        self._installer = installer
        self._scratch = scratch
        self._deadline = deadline
        self._listed: dict[str, list[Version]] = {}
        self._fetched: dict[tuple[str, Version], Distribution | None] = {}

    def pick(self, key: str, wanted: SpecifierSet, *, oldest: bool = False) -> Version | None:
        """The newest or oldest such release that has a wheel for this interpreter."""
        if self._installer.is_uv:
            return self._resolved_by_uv(key, wanted, oldest)
        if key not in self._listed:
            self._listed[key] = self._listed_by_pip(key)
        fitting = wanted.filter(self._listed[key], prereleases=bool(wanted.prereleases))
        return (min if oldest else max)(fitting, default=None)

    def fetch(self, key: str, version: Version) -> Distribution | None:
        """Unpack it in the scratch folder. None: the installer refuses, as under a constraint."""
        if (key, version) not in self._fetched:
            prefix = f"{self._scratch}/{key}-{len(self._fetched)}"
            own = (
                () if self._installer.is_uv else ("--ignore-installed", "--no-compile", "--no-user")
            )
            flags = (*own, "--no-deps", "--prefix", prefix)
            result = self._run("install", *flags, f"{key}{exactly(version)}")
            sites = glob.glob(f"{glob.escape(prefix)}/**/*-packages", recursive=True)
            reader = DistributionReader(self._environment.python, ())
            found = [each for site in sites for each in reader.distributions_in(site)]
            usable = [each for each in found if each.key == key and not each.problem]
            self._fetched[key, version] = usable[0] if result.ok and usable else None
        return self._fetched[key, version]

    def _listed_by_pip(self, key: str) -> list[Version]:
        """`pip index` counts sdists too. Asking for a release that cannot be lists only wheels."""
        impossible = ("download", "--dest", self._scratch, f"{key}<0")
        result = self._run(*impossible, limit=_SECONDS_TO_LIST)
        listed = re.search(r"\(from versions: (.*)\)", result.stderr)
        if not listed:  # under a constraint, pip speaks of a conflict instead
            result = self._run("index", "versions", key, limit=_SECONDS_TO_LIST)
            listed = re.search(r"(?m)^Available versions: (.*)", result.stdout)
        if listed and (versions := list(filter(None, map(parsed_version, listed[1].split(", "))))):
            return versions
        raise IndexFailure(_complaint("pip", result))

    def _resolved_by_uv(self, key: str, wanted: SpecifierSet, oldest: bool) -> Version | None:
        """uv has no command that lists releases."""
        (request := Path(self._scratch, "requirements.in")).write_text(f"{key}{wanted}\n")
        flags = ("--no-deps", "--resolution", "lowest" if oldest else "highest")
        arguments = ("compile", *flags, str(request))
        result = self._run(*arguments, limit=_SECONDS_TO_LIST)
        if pinned := re.search(r"(?m)^[\w.-]+==([^\s;]+)", result.stdout):
            return parsed_version(pinned[1])
        if result.status != 1:  # which means that there is no such release
            raise IndexFailure(_complaint("uv", result))
        return None

    def _run(self, *arguments: str, limit: float = float("inf")) -> commands.CommandResult:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise IndexFailure("the time for it ran out")
        program = [word for word in self._installer.program if word != "sudo"]
        python = self._environment.python.executable
        own = ("--python", python) if self._installer.is_uv else ("--retries", "1", "--no-input")
        variables = {
            **self._environment.variables,
            "PYTHONDONTWRITEBYTECODE": "1",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "NO_COLOR": "1",
        }
        command = [*program, *arguments, *own, *_WHEELS_ONLY]
        result = commands.run(command, env=variables, timeout=round(min(limit, left)) or 1)
        if result.status is None:
            raise IndexFailure(result.stderr)
        return result


def _complaint(program: str, result: commands.CommandResult) -> str:
    lines = [line.strip() for line in result.stderr.splitlines() if line.strip()]
    errors = [line for line in lines if line.lower().startswith("error")] or lines or ["nothing"]
    # A report gets pasted, and an index's address may hold a token.
    return f"{program} said " + re.sub(r"\w+://\S+", "the index", errors[-1])
