"""What the processor of this machine can run, and what interpreted code is told of its own."""

import functools
import struct
from typing import NamedTuple

from buildcfg.base.knowledge import knowledge
from buildcfg.inspector.startup._interpreter import real_cpuid

_REGISTERS = ("eax", "ebx", "ecx", "edx")
_BMI1_AVX2_BMI2 = 1 << 3 | 1 << 5 | 1 << 8  # in ebx of leaf 7
_AT_HWCAP, _AT_HWCAP2 = 16, 26
_FP_ASIMD_CPUID = 1 << 0 | 1 << 1 | 1 << 11  # the last lets code read MIDR_EL1 and its kin
_MIDR_EL1, _CORTEX_A53 = 0, 0x410FD034


class Lacking(NamedTuple):
    instruction: str  # as a disassembler prints it
    extensions: tuple[str, ...]


@functools.cache
def is_x86() -> bool:
    return any(real_cpuid(0, 0))


@functools.cache
def predates_haswell() -> bool:
    """If so, the interpreter knows instructions that this processor lacks."""
    return is_x86() and real_cpuid(7, 0)[1] & _BMI1_AVX2_BMI2 != _BMI1_AVX2_BMI2


def lacking(code: bytes) -> Lacking | None:
    """None if this processor has the instruction that `code` starts with, or if we cannot tell."""
    if not is_x86():
        return None
    import iced_x86

    instruction = iced_x86.Decoder(64, code).decode()
    needed = instruction.cpuid_features()
    bits = knowledge("processors")["extensions"]["bits"]
    extensions = tuple(
        name
        for name, (leaf, subleaf, register, bit) in bits.items()
        if getattr(iced_x86.CpuidFeature, name) in needed
        and not real_cpuid(leaf, subleaf)[_REGISTERS.index(register)] >> bit & 1
    )
    return Lacking(str(instruction), extensions) if extensions else None


def plain_cpuid(leaf: int) -> tuple[int, int, int, int]:
    """What an x86-64-v2 processor answers."""
    if leaf == 0:
        ebx, edx, ecx = struct.unpack("<III", b"GenuineIntel")
        return 1, ebx, ecx, edx
    if leaf == 1:
        nehalem, up_to_sse4_2, up_to_sse2 = 0x106A5, 0x00982201, 0x078BFBFF
        return nehalem, 0x00010800, up_to_sse4_2, up_to_sse2
    return 0, 0, 0, 0


def aarch64_capabilities(has_everything: bool) -> dict[int, int]:
    """What getauxval says of an Armv8.0 processor, or of one with every extension."""
    if has_everything:
        return dict.fromkeys((_AT_HWCAP, _AT_HWCAP2), (1 << 62) - 1)
    return {_AT_HWCAP: _FP_ASIMD_CPUID, _AT_HWCAP2: 0}


def plain_aarch64_register(number: int) -> int:
    """Of those that describe the processor. Zeros say that it has no extension."""
    return _CORTEX_A53 if number == _MIDR_EL1 else 0
