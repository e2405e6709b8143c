"""What every machine of a manylinux or musllinux class is sure to have."""

import re
from typing import Any, NamedTuple

from buildcfg.base.errors import BuildcfgError
from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.elf.constants import EM_AARCH64, EM_X86_64
from buildcfg.binaries.names.releases import numbers_in, split_version
from buildcfg.inspector.loader.libc import Libc
from buildcfg.inspector.loader.system import MUSL_INTERPRETERS, USUAL_INTERPRETERS

_POLICY = knowledge("manylinux")
_TAG = re.compile(
    r"(?:manylinux_2_(\d{1,3})|(manylinux(?:1|2010|2014))|musllinux_1_(\d{1,2}))(?:_(\w+))?"
)

PROCESSORS = {EM_X86_64: "x86_64", EM_AARCH64: "aarch64"}


class Target(NamedTuple):
    libc: Libc
    minor: int  # of its oldest release: glibc 2.MINOR or musl 1.MINOR
    processor: str | None  # None: the tag names none

    @property
    def family(self) -> str:
        return "manylinux" if self.libc is Libc.GLIBC else "musllinux"

    @property
    def release(self) -> tuple[int, int]:
        return 2 if self.libc is Libc.GLIBC else 1, self.minor

    @property
    def name(self) -> str:
        return f"{self.family}_{self.release[0]}_{self.minor}"

    def suits(self, machine: int) -> bool:
        return self.processor in (None, PROCESSORS[machine])

    def interpreter(self, machine: int) -> str:
        return (USUAL_INTERPRETERS if self.libc is Libc.GLIBC else MUSL_INTERPRETERS)[machine]

    def has_library(self, soname: str) -> bool:
        patterns = self._reached(_POLICY["libraries"][self.family])
        return any(re.fullmatch(pattern, soname) for pattern in patterns)

    def newest(self, series: str, machine: int) -> str | None:
        """The newest version of a series, such as GLIBCXX, that is sure to be there."""
        in_series = (name for name in self._versions(machine) if split_version(name)[0] == series)
        return max(in_series, key=split_version, default=None)

    def has_version(self, name: str, machine: int) -> bool | None:
        """None for one that the policy says nothing of."""
        if self.libc is Libc.MUSL or name.partition("_")[0] not in _POLICY["versions"]["series"]:
            return None
        series, numbers = split_version(name)
        newest = self.newest(series, machine)
        return newest is not None and numbers <= split_version(newest)[1]

    def unpromised_symbols(self, soname: str) -> set[str]:
        """Those that the library has on some of the machines only."""
        return {
            name
            for entry in _POLICY["unpromised"]["entries"]
            if soname in entry["libraries"] and self.minor < entry.get(self.family, 0)
            for name in entry["names"]
        }

    def newer_than_musl(self) -> dict[str, str]:
        """The functions that its oldest musl lacks, each with the release that added it."""
        added = knowledge("musl")["added"]["by_release"] if self.libc is Libc.MUSL else {}
        later = (release for release in added if numbers_in(release) > (*self.release, 0))
        return {name: release for release in later for name in added[release]}

    def _versions(self, machine: int) -> list[str]:
        rows = self._reached(_POLICY["versions"][PROCESSORS[machine]])
        return [f"GLIBC_2.{self.minor}", *(name for row in rows for name in row)]

    def _reached(self, by_minor: dict[str, Any]) -> list[Any]:
        return [row for minor, row in by_minor.items() if int(minor) <= self.minor]


def target_of(tag: str) -> Target | None:
    """For a wheel's platform tag, with or without its processor."""
    parts = _TAG.fullmatch(tag.strip().lower())
    if parts is None:
        return None
    glibc, old_name, musl, processor = parts.groups()
    if musl:
        return Target(Libc.MUSL, int(musl), processor)
    minor = int(glibc) if glibc else _POLICY["old_names"]["glibc_minor"][old_name]
    return Target(Libc.GLIBC, minor, processor)


def parse_target(text: str) -> Target:
    target = target_of(text)
    if target is None or target.processor not in (None, *PROCESSORS.values()):
        raise BuildcfgError(
            f"unknown target {text!r}; write it as in manylinux_2_28, musllinux_1_2 or uwp. "
            "The first two may end in _x86_64 or _aarch64"
        )
    return target
