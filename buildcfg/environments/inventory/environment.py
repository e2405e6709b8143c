"""Everything that is installed for one interpreter."""

import functools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from buildcfg.base.paths import under
from buildcfg.environments.inventory.conda import conda_prefix_of, read_conda_packages
from buildcfg.environments.inventory.distributions import CondaPackage, Distribution, normalised
from buildcfg.environments.inventory.reading import DistributionReader
from buildcfg.inspector.installed.python import Interpreter


class CondaDependency(NamedTuple):
    user: CondaPackage
    name: str
    specification: str
    installed: CondaPackage | None


class Environment:
    def __init__(
        self,
        python: Interpreter,
        variables: Mapping[str, str],
        distributions: Sequence[Distribution],
        conda_packages: Sequence[CondaPackage] = (),
    ) -> None:
        self.python = python
        self.variables = variables
        self.distributions = tuple(distributions)  # in the order of sys.path, hidden copies too
        self.conda_prefix = conda_prefix_of(python)
        self.conda_packages = tuple(conda_packages)
        self._by_key = {each.key: each for each in reversed(self.distributions)}
        self._by_metadata = {each.metadata: each for each in self.distributions}

    @property
    def scripts_folder(self) -> str:
        return under(self.python.prefix, "Scripts" if self.python.is_for_windows else "bin")

    def named(self, name: str) -> Distribution | None:
        """The first on sys.path."""
        return self._by_key.get(normalised(name))

    def at(self, metadata: str) -> Distribution:
        return self._by_metadata[metadata]

    def owners(self, path: str) -> tuple[Distribution, ...]:
        """Those that list the file, or else the editable install whose project holds it."""
        path = os.path.normpath(path)
        if listing := self._listing(path):
            return listing
        real = os.path.realpath(path)
        for real_site, site in self._sites.items():
            if real.startswith(real_site) and (
                listing := self._listing(site + real[len(real_site) :])
            ):
                return listing
        if listing := self._listing(real):
            return listing
        if real.startswith(tuple(f for f in self._sites if f.endswith(f"-packages{os.sep}"))):
            return ()  # the environment may lie inside the project
        holding = [folder for folder in self._projects if real.startswith(folder)]
        return (self._projects[max(holding, key=len)],) if holding else ()

    def conda_owner(self, path: str) -> CondaPackage | None:
        for spelling in (os.path.normpath(path), os.path.realpath(path)):
            for package in self.conda_packages:
                if spelling in package.files:
                    return package
        return None

    @functools.cached_property
    def listed_twice(self) -> dict[str, tuple[Distribution, ...]]:
        """The paths that several distributions list."""
        seen: set[str] = set()
        twice: set[str] = set()
        for each in self.distributions:
            twice |= seen.intersection(each.files)
            seen.update(each.files)
        return {path: self._listing(path) for path in sorted(twice)}

    @functools.cached_property
    def dlls(self) -> dict[str, list[str]]:
        """The paths that any record lists, by their names in lower case."""
        owners: list[Distribution | CondaPackage] = [*self.distributions, *self.conda_packages]
        paths = (path for each in owners for path in each.files if path[-4:].lower() == ".dll")
        found: dict[str, list[str]] = {}
        for path in dict.fromkeys(paths):
            found.setdefault(os.path.basename(path).lower(), []).append(path)
        return found

    def conda_dependencies(self, start: CondaPackage, but: str = "") -> Iterator[CondaDependency]:
        """At any depth, `but` not through the package of that name."""
        installed = {package.name: package for package in self.conda_packages}
        reached = [start]
        for package in reached:
            for specification in package.depends:
                name = re.split(r"[ =<>!~\[]", specification)[0]
                if re.match(r"_?[a-z0-9]", name):  # __glibc and the like are the system's
                    yield CondaDependency(package, name, specification, installed.get(name))
                    if name != but and name in installed and installed[name] not in reached:
                        reached.append(installed[name])

    def _listing(self, path: str) -> tuple[Distribution, ...]:
        return tuple([each for each in self.distributions if path in each.files])

    @functools.cached_property
    def _sites(self) -> dict[str, str]:
        sites = {each.site for each in self.distributions}
        return {under(os.path.realpath(site)): under(site) for site in sorted(sites)}

    @functools.cached_property
    def _projects(self) -> dict[str, Distribution]:
        return {
            under(os.path.realpath(each.origin.location)): each
            for each in reversed(self.distributions)
            if each.origin and each.origin.is_editable
        }


def take_inventory(python: Interpreter, variables: Mapping[str, str]) -> Environment:
    # A virtual environment may see the packages of the conda environment that it was made from.
    prefixes = dict.fromkeys([python.prefix, python.base_prefix])
    conda_packages = [each for prefix in prefixes for each in read_conda_packages(prefix, python)]
    reader = DistributionReader(python, conda_packages)
    # lib64 is often a link to lib, with both on sys.path.
    sites: dict[str, str] = {}
    for folder in python.package_folders:
        sites.setdefault(os.path.realpath(folder), folder)
    distributions = [each for site in sites.values() for each in reader.distributions_in(site)]
    return Environment(python, variables, distributions, conda_packages)
