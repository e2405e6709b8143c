"""Arithmetic on version specifiers, which `packaging` can test but not reason about."""

import functools
from collections.abc import Iterator

from packaging.specifiers import Specifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from buildcfg.environments.inventory.distributions import Distribution


def parsed_version(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def release_of(distribution: Distribution) -> Version:
    return parsed_version(distribution.version) or Version("0")


def admits(specifiers: SpecifierSet, version: Version) -> bool:
    return specifiers.contains(version, prereleases=True)


def series(version: Version) -> SpecifierSet:
    return SpecifierSet(f"=={version.major}.{version.minor}.*")


def exactly(version: Version) -> SpecifierSet:
    return SpecifierSet(f"=={version}")


def beyond(version: Version, *, newer: bool) -> SpecifierSet:
    return SpecifierSet(f"{'>' if newer else '<'}{version.public}")


def _bound(specifier: Specifier) -> Version | None:
    return parsed_version(specifier.version.removesuffix(".*"))


def _landmarks(specifiers: SpecifierSet) -> Iterator[Version]:
    """A release from each stretch into which the bounds cut the line of all releases."""
    yield Version("0.0.1")
    for bound in filter(None, map(_bound, specifiers)):
        yield bound
        *front, last = bound.release
        for numbers in ((*bound.release, 0, 0, 0, 1), (*front, last + 1), (*front[:-1], 9999)):
            yield Version(f"{bound.epoch}!" + ".".join(map(str, numbers)))


def admitted_landmarks(specifiers: SpecifierSet) -> list[Version]:
    """In order. Empty if no release could meet all the specifiers."""
    return sorted(version for version in _landmarks(specifiers) if admits(specifiers, version))


def lower_bound(specifiers: SpecifierSet) -> Version | None:
    bounds = (_bound(s) for s in specifiers if s.operator in (">=", "~=", "=="))
    return max(filter(None, bounds), default=None)


def only_series(specifiers: SpecifierSet) -> Version | None:
    """The oldest release admitted, if all that are admitted share its first two numbers."""
    found = admitted_landmarks(specifiers)
    return found[0] if len({(v.major, v.minor) for v in found}) == 1 else None


def simplified(specifiers: SpecifierSet) -> str:
    """Without the bounds that the others imply, and with the lower ones first."""
    return _simplified(frozenset(map(str, specifiers)))


@functools.lru_cache(maxsize=1024)  # many packages ask the same of NumPy
def _simplified(bounds: frozenset[str]) -> str:
    specifiers = SpecifierSet(",".join(sorted(bounds)))
    landmarks = list(_landmarks(specifiers))
    kept = sorted(specifiers, key=lambda s: (not s.operator.startswith(">"), str(s)))
    admitted = [admits(specifiers, version) for version in landmarks]
    for specifier in kept[:]:
        rest = SpecifierSet(",".join(str(other) for other in kept if other is not specifier))
        if [admits(rest, version) for version in landmarks] == admitted:
            kept.remove(specifier)
    return ",".join(map(str, kept))
