"""The ways to break an environment, and a seeded choice among them."""

import random
import shutil
from dataclasses import dataclass
from pathlib import Path

from installing import CACHE, UV, WHEELS_ONLY, run
from truth import Truth, is_shared_object
from working_copy import WorkingCopy, link_tree

SHARE_UNUSED = 0.15  # of the damaged files: any of a package's own, whether imported or not
SHARE_OF_DEPENDENCIES = 0.3  # any that its import uses, whoever owns it
MOST_AT_ONCE = 4


@dataclass(frozen=True)
class Damage:
    """One file is removed, truncated or swapped."""

    path: str
    kept_share: float | None = None
    swapped_for: str | None = None

    @property
    def kind(self) -> str:
        return f"a damaged {kind_of(self.path)}"

    def __str__(self) -> str:
        if self.swapped_for:
            return f"{self.path} swapped for {self.swapped_for}"
        if self.kept_share is None:
            return f"{self.path} removed"
        return f"{self.path} truncated to {self.kept_share:.0%}"

    def changed_files(self, truth: Truth) -> set[str]:
        return {self.path}

    def apply(self, copy: WorkingCopy, truth: Truth) -> None:
        path = copy.prefix / self.path
        if self.swapped_for:
            copy.replace(path, (copy.original / self.swapped_for).read_bytes())
        elif self.kept_share is None:
            copy.remove(path)
        else:
            copy.replace(path, path.read_bytes()[: int(path.stat().st_size * self.kept_share)])


@dataclass(frozen=True)
class OtherRelease:
    """A package gives way to another of its releases, as after `pip install --no-deps`."""

    requirement: str
    profile: str | None = None  # of ci/install, if one of them already holds that release

    @property
    def kind(self) -> str:
        return "another release"

    def __str__(self) -> str:
        return f"{self.requirement} installed"

    def changed_files(self, truth: Truth) -> set[str]:
        return set(truth[self.requirement.partition("==")[0]].files)

    def apply(self, copy: WorkingCopy, truth: Truth) -> None:
        site = copy.site
        files = (copy.prefix.resolve() / name for name in self.changed_files(truth))
        for name in {path.relative_to(site).parts[0] for path in files if site in path.parents}:
            copy.remove(site / name)
        for entry in list(self._unpacked(copy).iterdir()):
            if not (site / entry.name).exists() and not self._is_foreign(entry, site):
                copy.move(entry, site / entry.name)

    @staticmethod
    def _is_foreign(entry: Path, site: Path) -> bool:
        """Whether it is no part of site-packages, or describes a package that is there already."""
        if entry.suffix == ".dist-info":
            return any(site.glob(f"{entry.name.partition('-')[0]}-*.dist-info"))
        return entry.name.startswith(".")

    def _unpacked(self, copy: WorkingCopy) -> Path:
        folder = copy.folder / self.requirement
        if not folder.exists():
            partial = copy.folder / "unpacking"
            shutil.rmtree(partial, ignore_errors=True)
            if self.profile:
                link_tree(CACHE / self.profile, partial)
            else:
                where = ("--python", copy.original / "bin/python", "--target", partial)
                run(UV, "pip", "install", *WHEELS_ONLY, *where, self.requirement)
            partial.rename(folder)
        return folder


Breakage = Damage | OtherRelease


def kind_of(path: str) -> str | None:
    if "/python3." in path and "/site-packages/" not in path:
        return None  # conda's own Python, which is no package to blame
    if is_shared_object(path):
        return "library" if Path(path).name.startswith("lib") else "extension"
    return "Python file" if path.endswith(".py") else None


def choose_file(truth: Truth, chance: random.Random) -> str | None:
    package = truth[chance.choice(sorted(truth))]
    draw = chance.random()
    if draw < SHARE_UNUSED:
        files = set(package.files)
    elif draw < SHARE_UNUSED + SHARE_OF_DEPENDENCIES:
        files = set(package.used)
    else:
        files = set(package.used) & set(package.files)
    kind = chance.choice(("library", "extension", "Python file"))
    candidates = sorted(path for path in files if kind_of(path) == kind)
    return chance.choice(candidates) if candidates else None


def choose_damage(path: str, truth: Truth, chance: random.Random) -> Damage:
    manner = chance.choice(("removed", "truncated", "swapped"))
    if manner == "removed":
        return Damage(path)
    if manner == "truncated":
        return Damage(path, kept_share=chance.choice((0, chance.random(), chance.random())))
    used = {other for package in truth.values() for other in package.used}
    alike = sorted(other for other in used - {path} if kind_of(other) == kind_of(path))
    neighbours = [other for other in alike if Path(other).parent == Path(path).parent]
    return Damage(path, swapped_for=chance.choice(neighbours or alike))


def choose_damages(truth: Truth, chance: random.Random, count: int) -> list[Damage]:
    damages: dict[str, Damage] = {}
    for _ in range(100 * count):
        if len(damages) < count and (path := choose_file(truth, chance)):
            damages[path] = choose_damage(path, truth, chance)
    return list(damages.values())


def owners(breakage: Breakage, truth: Truth) -> set[str]:
    changed = breakage.changed_files(truth)
    return {name for name, package in truth.items() if not changed.isdisjoint(package.files)}


def reach(breakage: Breakage, truth: Truth) -> set[str]:
    """Return the packages whose import could change: the others open none of the changed files."""
    changed = breakage.changed_files(truth)
    users = {name for name, package in truth.items() if not changed.isdisjoint(package.used)}
    return users | owners(breakage, truth)


def in_rounds(damages: list[Damage], truth: Truth) -> list[list[Damage]]:
    """Group damages that reach no package in common, so that one report judges several."""
    rounds: list[list[Damage]] = []
    reached = {damage: reach(damage, truth) for damage in damages}
    for damage in damages:
        for others in rounds:
            apart = all(reached[damage].isdisjoint(reached[other]) for other in others)
            if apart and len(others) < MOST_AT_ONCE:
                others.append(damage)
                break
        else:
            rounds.append([damage])
    return rounds
