"""Everything that is installed for one interpreter."""

import functools
import os
from collections.abc import Mapping, Sequence

from buildcfg.base.paths import under
from buildcfg.environments.inventory.conda import conda_prefix_of, read_conda_packages
from buildcfg.environments.inventory.distributions import CondaPackage, Distribution, normalised
from buildcfg.environments.inventory.reading import DistributionReader
from buildcfg.inspector.installed.python import Interpreter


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
