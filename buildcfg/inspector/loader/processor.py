"""The subfolders that the loader tries in each folder, which depend on the processor.

glibc 2.33 added glibc-hwcaps/x86-64-vN. Up to 2.36 the loader also tries every combination of
some older names, such as tls/haswell/x86_64.
"""

import functools
import itertools

from buildcfg.base import host
from buildcfg.base.image_view import on_this_machine
from buildcfg.binaries.elf.constants import EM_AARCH64, EM_X86_64

HOST_MACHINE = {"x86_64": EM_X86_64, "aarch64": EM_AARCH64}.get(host.MACHINE)
# Every subfolder that the loader might try starts with one of these.
FIRST_COMPONENTS = ("glibc-hwcaps", "tls", "haswell", "avx512_1", "x86_64", "aarch64")

# What each level of the x86-64 psABI adds, as /proc/cpuinfo spells it.
_LEVELS = {
    "x86-64-v2": "cx16 lahf_lm popcnt pni ssse3 sse4_1 sse4_2",
    "x86-64-v3": "avx avx2 bmi1 bmi2 f16c fma abm movbe xsave",
    "x86-64-v4": "avx512f avx512bw avx512cd avx512dq avx512vl",
}


@functools.cache
def _host_words() -> frozenset[str]:
    """The vendor and feature names of this machine's first processor."""
    with on_this_machine(), open("/proc/cpuinfo", encoding="ascii", errors="replace") as file:
        return frozenset(" ".join(itertools.takewhile(str.strip, file)).split())


def _levels(machine: int) -> list[str]:
    if machine != EM_X86_64 or machine != HOST_MACHINE:
        return []
    return list(itertools.takewhile(lambda n: _host_words() >= set(_LEVELS[n].split()), _LEVELS))


def isa_level() -> int:
    """Of this x86-64 machine: 3 for x86-64-v3."""
    return 1 + len(_levels(EM_X86_64))


def _is_intel_with(level: str, machine: int) -> bool:
    return level in _levels(machine) and "GenuineIntel" in _host_words()


def platform_name(machine: int) -> str:
    """What $PLATFORM stands for."""
    if machine == EM_AARCH64:
        return "aarch64"
    return "haswell" if _is_intel_with("x86-64-v3", machine) else "x86_64"


@functools.cache
def subfolders(machine: int, glibc: tuple[int, ...]) -> tuple[str, ...]:
    """Best first; the folder itself, which comes last, is not listed."""
    names = []
    if glibc >= (2, 33):
        names += [f"glibc-hwcaps/{level}" for level in reversed(_levels(machine))]
    if glibc < (2, 37):
        parts = ["tls", platform_name(machine)]
        if _is_intel_with("x86-64-v4", machine):
            parts.append("avx512_1")
        if machine == EM_X86_64:
            parts.append("x86_64")
        for chosen in itertools.product((True, False), repeat=len(parts)):
            names.append("/".join(itertools.compress(parts, chosen)))
    return tuple(dict.fromkeys(name for name in names if name))
