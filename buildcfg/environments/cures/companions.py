"""Distributions that are built together, and whose release numbers go in step."""

import re
from typing import Any, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from buildcfg.base.knowledge import knowledge
from buildcfg.environments.cures.specifiers import admits, exactly, release_of, series
from buildcfg.environments.inventory.environment import Environment


class Companions(NamedTuple):
    """An entry of knowledge/companions.toml, which explains the fields."""

    members: tuple[str, ...]
    is_exact: bool
    numbering: str | None
    renumbered: dict[str, list[dict[str, Any]]]
    builds: dict[str, str]

    def counterpart(self, key: str, version: Version, other: str) -> SpecifierSet | None:
        """The releases of `other` that go with this release of `key`. None: we do not know."""
        if self.is_exact:
            return exactly(Version(version.public))
        shared = self._translate(key, version, to_shared=True)
        theirs = shared and self._translate(other, shared, to_shared=False)
        return series(theirs) if theirs else None

    def index_of(self, version: Version) -> str | None:
        """Where builds with this local label, such as +cpu, are published."""
        for label, index in self.builds.items():
            if match := re.match(label, version.local or ""):
                return index.format(match[0])
        return None

    def index_in(self, environment: Environment) -> str | None:
        """The index that the installed members came from, if their labels tell."""
        installed = filter(None, map(environment.named, self.members))
        return next(filter(None, (self.index_of(release_of(each)) for each in installed)), None)

    def _translate(self, key: str, version: Version, *, to_shared: bool) -> Version | None:
        if key not in self.renumbered:
            return Version(f"{version.major}.{version.minor}")
        for row in self.renumbered[key]:
            shared, own = Version(row["from"]), Version(row["is"])
            start, end = (own, shared) if to_shared else (shared, own)
            distance = version.minor - start.minor
            if version.major == start.major and distance >= 0:
                result = Version(f"{end.major}.{end.minor + distance}")
                if "last" in row and result >= Version(row["last"]):
                    return None if to_shared else Version(row["last"])
                if admits(SpecifierSet(row.get("while", "")), result if to_shared else version):
                    return result
        return None


def companions_of(key: str) -> Companions | None:
    for entry in knowledge("companions").values():
        if key in entry["members"]:
            return Companions(
                tuple(entry["members"]),
                entry.get("exact", False),
                entry.get("numbering"),
                entry.get("renumbered", {}),
                entry.get("builds", {}),
            )
    return None
