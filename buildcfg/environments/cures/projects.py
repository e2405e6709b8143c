"""A project in a local folder: what its build needs, and what an earlier build left behind."""

import glob
import os
import re
import tomllib
from typing import Any

from packaging.requirements import Requirement
from packaging.version import Version

from buildcfg.base.paths import under
from buildcfg.environments.cures.specifiers import admits, release_of
from buildcfg.environments.inventory.environment import Environment

_OF_SETUPTOOLS = ("lib.linux-*", "temp.linux-*", "lib.win*", "temp.win*")
_SETUPTOOLS_WITH_BDIST_WHEEL = Version("70.1")


class LocalProject:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        try:
            with open(f"{folder}/pyproject.toml", "rb") as file:
                self._settings = tomllib.load(file)
        except (OSError, ValueError):
            self._settings = {}

    def can_build_in(self, environment: Environment) -> bool:
        """Without isolation, so against the very packages that it will run with."""
        try:
            lines = self._setting("build-system", "requires") or ["setuptools"]
            requirements = [Requirement(line) for line in lines]
        except (ValueError, TypeError):
            return False
        for wanted in requirements:
            if wanted.marker and not wanted.marker.evaluate(dict(environment.python.markers)):
                continue
            found = environment.named(wanted.name)
            if not found or not admits(wanted.specifier, release_of(found)):
                return False
            is_old = found.key == "setuptools" and release_of(found) < _SETUPTOOLS_WITH_BDIST_WHEEL
            if is_old and not environment.named("wheel"):
                return False
        return True

    @property
    def runs_build_tools(self) -> bool:
        """Its backend looks for programs on PATH, where an inactive environment's are not."""
        return not str(self._setting("build-system", "build-backend") or "setuptools").startswith(
            "setuptools"
        )

    def stale_builds(self, release: str) -> list[str]:
        """Folders whose objects the next build would take as they are, by their times."""
        top, tag = glob.escape(self._folder), f"cp{release.replace('.', '')}"
        found = [path for name in _OF_SETUPTOOLS for path in glob.glob(under(top, f"build/{name}"))]
        markers = glob.glob(f"{top}/build/{tag}/meson-private")
        if isinstance(pattern := self._setting("tool", "scikit-build", "build-dir"), str):
            pattern = re.sub(r"\{\w+\}", "*", glob.escape(pattern))
            markers += glob.glob(f"{top}/{pattern}/.skbuild-info.json")
        found += map(os.path.dirname, markers)
        inside = under(os.path.realpath(self._folder))
        return sorted(path for path in found if os.path.realpath(path).startswith(inside))

    def _setting(self, *keys: str) -> Any:
        value: Any = self._settings
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value
