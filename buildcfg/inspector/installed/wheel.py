"""What a wheel says about itself: the tags in its name, and the packages that it requires."""

from __future__ import annotations

import contextlib
import os
import re
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from packaging.requirements import Requirement


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


class Tags(NamedTuple):
    """Each is empty for a file that is not named as PEP 427 asks."""

    pythons: tuple[str, ...] = ()
    abis: tuple[str, ...] = ()
    platforms: tuple[str, ...] = ()

    @classmethod
    def of(cls, wheel: str) -> Tags:
        parts = os.path.basename(wheel).lower().removesuffix(".whl").split("-")
        is_named_so = len(parts) in (5, 6) and parts[1][:1].isdigit()
        return cls(*(tuple(part.split(".")) for part in parts[-3:])) if is_named_so else cls()

    @property
    def releases(self) -> list[tuple[int, int]]:
        """Those of CPython that it names: the only ones, or with abi3 the oldest."""
        found = (re.fullmatch(r"cp(\d)(\d+)", tag) for tag in self.pythons)
        return [(int(each[1]), int(each[2])) for each in found if each]

    def __str__(self) -> str:
        return "-".join(map(".".join, self))


class UnpackedWheel(NamedTuple):
    """One that has been unpacked."""

    path: str
    name: str  # of its distribution, in canonical form
    requires: tuple[str, ...]  # as written, without those of extras
    site: str  # the folder of its packages
    files: tuple[str, ...]  # those that were unpacked: the native ones, the sources and the records

    @property
    def tags(self) -> Tags:
        return Tags.of(self.path)

    def holds(self, name: str) -> bool:
        return any(path.endswith(f"/{name}") for path in self.files)

    def requirements(self) -> list[Requirement]:
        from packaging.requirements import InvalidRequirement, Requirement

        parsed = []
        for line in self.requires:
            with contextlib.suppress(InvalidRequirement):
                parsed.append(Requirement(line))
        return parsed
