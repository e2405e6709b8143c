"""The subfolders that the loader tries in each folder, which depend on the processor.

glibc 2.33 added glibc-hwcaps/x86-64-vN. Up to 2.36 the loader also tries every combination of
some older names, such as tls/haswell/x86_64.
"""

import functools
import itertools
from typing import NamedTuple

from buildcfg.base import host
from buildcfg.binaries.elf.constants import EM_AARCH64, EM_X86_64

HOST_MACHINE = {"x86_64": EM_X86_64, "aarch64": EM_AARCH64}.get(host.MACHINE)
# Every subfolder that the loader might try starts with one of these.
FIRST_COMPONENTS = ("glibc-hwcaps", "tls", "haswell", "avx512_1", "x86_64", "aarch64", "atomics")

# What each level of the x86-64 psABI adds, as /proc/cpuinfo spells it.
_LEVELS = {
    "x86-64-v2": "cx16 lahf_lm popcnt pni ssse3 sse4_1 sse4_2",
    "x86-64-v3": "avx avx2 bmi1 bmi2 f16c fma abm movbe xsave",
    "x86-64-v4": "avx512f avx512bw avx512cd avx512dq avx512vl",
}


@functools.cache
def _host_words() -> frozenset[str]:
    """The vendor and feature names of this machine's first processor."""
    with open("/proc/cpuinfo", encoding="ascii", errors="replace") as file:
        return frozenset(" ".join(itertools.takewhile(str.strip, file)).split())


class Processor(NamedTuple):
    machine: int
    level: int = 1  # 3 for x86-64-v3
    is_intel: bool = False
    has_atomics: bool = False  # aarch64's LSE
    is_assumed: bool = False

    @property
    def platform_name(self) -> str:
        """What $PLATFORM stands for."""
        if self.machine == EM_AARCH64:
            return "aarch64"
        return "haswell" if self.is_intel and self.level >= 3 else "x86_64"

    def hwcaps_folders(self) -> list[str]:
        """Best first."""
        return [f"glibc-hwcaps/x86-64-v{level}" for level in range(self.level, 1, -1)]

    def legacy_folders(self) -> list[str]:
        """Best first."""
        parts = ["tls", self.platform_name]
        if self.is_intel and self.level >= 4:
            parts.append("avx512_1")
        if self.has_atomics:
            parts.append("atomics")
        if self.machine == EM_X86_64:
            parts.append("x86_64")
        choices = itertools.product((True, False), repeat=len(parts))
        names = ("/".join(itertools.compress(parts, chosen)) for chosen in choices)
        return [name for name in dict.fromkeys(names) if name]


def processor_for(machine: int, runs_elsewhere: bool) -> Processor:
    """This machine's, or for files that will run elsewhere, a common one of today."""
    if runs_elsewhere or machine != HOST_MACHINE:
        is_x86 = machine == EM_X86_64
        return Processor(machine, 3 if is_x86 else 1, has_atomics=not is_x86, is_assumed=True)
    words = _host_words()
    levels = itertools.takewhile(lambda names: words >= set(names.split()), _LEVELS.values())
    return Processor(machine, 1 + len(list(levels)), "GenuineIntel" in words, "atomics" in words)
