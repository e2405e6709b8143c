"""What the installed distributions require of each other."""

from collections import defaultdict
from collections.abc import Collection
from functools import cached_property

from packaging.specifiers import SpecifierSet

from buildcfg.base.knowledge import knowledge
from buildcfg.environments.cures.specifiers import admits, release_of
from buildcfg.environments.inventory.distributions import normalised
from buildcfg.environments.inventory.environment import Environment
from buildcfg.environments.inventory.requirements import requirements_of


class Requirers:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment

    def of(self, key: str) -> dict[str, SpecifierSet]:
        """By the key of each distribution that requires it."""
        return self._table.get(key, {})

    def needs_of(self, user: str) -> list[str]:
        return [key for key, users in self._table.items() if user in users]

    def kept_by(self, key: str) -> dict[str, SpecifierSet]:
        """The requirements that a change could break. One that is unmet is broken already."""
        found = self._environment.named(key)
        return {
            user: specifiers
            for user, specifiers in self.of(key).items()
            if not found or admits(specifiers, release_of(found))
        }

    def bounds_on(self, key: str, apart_from: Collection[str] = ()) -> SpecifierSet:
        bounds = SpecifierSet()
        for user, specifiers in self.kept_by(key).items():
            if user not in apart_from:
                bounds &= specifiers
        return bounds

    def with_wheels(self, key: str) -> SpecifierSet:
        """Leaves out the releases that are known to be older than this Python."""
        firsts = knowledge("distributions")["first-wheels"].get(key)
        first = isinstance(firsts, dict) and firsts.get(self._environment.python.release)
        return SpecifierSet(f">={first}" if first else "")

    @cached_property
    def _table(self) -> dict[str, dict[str, SpecifierSet]]:
        table: dict[str, dict[str, SpecifierSet]] = defaultdict(dict)
        for each in self._environment.distributions:
            if self._environment.named(each.name) is each:
                for wanted in requirements_of(self._environment, each):
                    users = table[normalised(wanted.name)]
                    users[each.key] = users.get(each.key, SpecifierSet()) & wanted.specifier
        return table
