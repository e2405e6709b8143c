"""What every machine of a manylinux class is sure to have."""

import re
from typing import NamedTuple

from buildcfg.base.errors import BuildcfgError
from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.elf.constants import EM_AARCH64, EM_X86_64
from buildcfg.binaries.names.releases import split_version

_POLICY = knowledge("manylinux")
_TAG = re.compile(r"(?:manylinux_2_(\d{1,3})|(manylinux(?:1|2010|2014)))(?:_(x86_64|aarch64))?")

_PROCESSORS = {EM_X86_64: "x86_64", EM_AARCH64: "aarch64"}


class Target(NamedTuple):
    name: str
    glibc_minor: int
    machine: int | None  # None: the tag names none

    def has_library(self, soname: str) -> bool:
        return re.fullmatch(_POLICY["libraries"]["pattern"], soname) is not None

    def newest(self, series: str, machine: int) -> str | None:
        """The newest version of a series, such as GLIBCXX, that is sure to be there."""
        table = _POLICY["versions"][_PROCESSORS[machine]]
        rows = (row for minor, row in table.items() if int(minor) <= self.glibc_minor)
        names = [f"GLIBC_2.{self.glibc_minor}", *(name for row in rows for name in row)]
        in_series = (name for name in names if split_version(name)[0] == series)
        return max(in_series, key=split_version, default=None)


def parse_target(text: str) -> Target:
    tag = _TAG.fullmatch(text.strip().lower())
    if tag is None:
        raise BuildcfgError(f"unknown target {text!r}; write it as in manylinux_2_28, or uwp")
    minor = int(tag[1]) if tag[1] else _POLICY["old_names"]["glibc_minor"][tag[2]]
    machine = next((number for number, name in _PROCESSORS.items() if name == tag[3]), None)
    return Target(f"manylinux_2_{minor}", minor, machine)
