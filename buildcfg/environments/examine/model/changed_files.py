"""The files that are not as they were installed, by path, by library and by module."""

import functools
import os
from typing import NamedTuple

from buildcfg.base.paths import under
from buildcfg.environments.inventory import integrity
from buildcfg.environments.inventory.distributions import CondaPackage, Distribution
from buildcfg.environments.inventory.environment import Environment
from buildcfg.environments.inventory.integrity import Change, ChangeKind

Owner = Distribution | CondaPackage
_GONE = (ChangeKind.MISSING, ChangeKind.DANGLING)


class OwnedChange(NamedTuple):
    owner: Owner
    change: Change


class ChangedFiles:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._conda_changes = functools.cache(lambda owner: integrity.changes(environment, owner))
        # Where several distributions list a file, these have another's copy in place of theirs.
        self.overwritten: dict[Distribution, list[str]] = {}
        found = {each: integrity.changes(environment, each) for each in environment.distributions}
        self.stale = _stale_records(found)
        changed = {(each, change.path) for each, changes in found.items() for change in changes}
        self._by_owner: dict[Distribution, list[Change]] = {}
        for each, changes in found.items():
            for change in changes if each not in self.stale else ():
                others = environment.listed_twice.get(change.path, ())
                if any((other, change.path) not in changed for other in others):
                    self.overwritten.setdefault(each, []).append(change.path)
                elif not _has_bytecode_instead(change):
                    self._by_owner.setdefault(each, []).append(change)
        every = [OwnedChange(o, c) for o, changes in self._by_owner.items() for c in changes]
        self._by_path = {each.change.path: each for each in every}
        gone = [each for each in every if each.change.kind in _GONE]
        self._gone_by_name = {os.path.basename(each.change.path): each for each in gone}
        self._gone_by_stem = {
            module_stem(each.change.path): each
            for each in gone
            if each.change.path.endswith((".py", ".so", ".pyd"))
        }

    def of(self, owner: Owner) -> list[Change]:
        if isinstance(owner, CondaPackage):
            return self._conda_changes(owner)
        return self._by_owner.get(owner, [])

    def is_intact(self, distribution: Distribution) -> bool:
        """Whether its files are known to be those that its maintainers shipped together."""
        is_changed = distribution in self._by_owner or distribution in self.overwritten
        return not (is_changed or distribution.is_editable)

    def at(self, path: str) -> OwnedChange | None:
        return self._by_path.get(path)

    def closer_look(self, path: str) -> OwnedChange | None:
        """For a file that took part in a failure, which is worth hashing."""
        if os.path.exists(path) and not os.access(path, os.R_OK):
            return None
        for spelling in dict.fromkeys([os.path.normpath(path), os.path.realpath(path)]):
            if known := self.at(spelling):
                return known
            owners: list[Owner] = [*self._environment.owners(spelling)]
            owners = owners or [*filter(None, [self._environment.conda_owner(spelling)])]
            if owners and all(integrity.differs(owner, spelling) for owner in owners):
                recorded = owners[0].files[spelling].size
                size = os.path.getsize(spelling)
                return OwnedChange(owners[0], Change(spelling, ChangeKind.DIFFERS, recorded, size))
        return None

    def gone_library(self, name: str, searched: list[str]) -> OwnedChange | None:
        """The recorded file that a search for that library should have found."""
        paths = [os.path.normpath(os.path.join(folder, name)) for folder in searched]
        if self._environment.python.is_for_windows:
            # Its package may add its folder only if that exists.
            name = os.path.basename(name)
            listed = self._environment.dlls.get(name.lower(), [])
            paths = sorted(listed, key=lambda path: os.path.dirname(path) not in searched)
        for path in paths:
            if known := self.at(path) or self.at(os.path.realpath(path)):
                return known
        for path in paths if self._environment.conda_packages else ():
            owner = self._environment.conda_owner(path)
            if owner and not os.path.exists(path):
                return OwnedChange(owner, Change(path, ChangeKind.MISSING, None, None))
        return self._gone_by_name.get(os.path.basename(name))

    def gone_module(self, name: str, folders: tuple[str, ...]) -> OwnedChange | None:
        """The recorded file of a module that should be in one of those folders, or below it."""
        stems = [os.path.join(folder, name.rpartition(".")[2]) for folder in folders]
        if found := next(filter(None, map(self._gone_by_stem.get, stems)), None):
            return found
        inside = tuple(under(stem) for stem in stems)
        return next((e for stem, e in self._gone_by_stem.items() if stem.startswith(inside)), None)


def module_stem(path: str) -> str:
    """The path of a module's file without its suffix, or of a package's folder."""
    folder, name = os.path.split(path)
    stem = name.partition(".")[0]
    return folder if stem == "__init__" else os.path.join(folder, stem)


def _has_bytecode_instead(change: Change) -> bool:
    is_gone_source = change.kind is ChangeKind.MISSING and change.path.endswith(".py")
    return is_gone_source and os.path.exists(f"{change.path}c")


def _stale_records(found: dict[Distribution, list[Change]]) -> dict[Distribution, Distribution]:
    """Of two records of one name in one folder, the one that fits the files less, and the other."""
    by_name: dict[tuple[str, str], list[Distribution]] = {}
    for each in found:
        by_name.setdefault((each.site, each.key), []).append(each)
    stale: dict[Distribution, Distribution] = {}
    for records in (records for records in by_name.values() if len(records) > 1):
        live = min(records, key=lambda each: (not each.files, len(found[each])))
        stale |= {each: live for each in records if each is not live}
    return stale
