"""The calls that a file makes of an imported function with constant arguments."""

import struct
from collections.abc import Iterator

from buildcfg.binaries import aarch64
from buildcfg.binaries.elf import constants as c
from buildcfg.inspector.startup.linux.code import ElfCode
from buildcfg.inspector.startup.linux.guest import LinuxGuest
from buildcfg.inspector.startup.linux.layout import Image

_RELOCATION = struct.Struct("<QIIq")
# How far into a stub the instruction that names its slot may end.
_SLOT_IN_STUB = {c.EM_X86_64: (6, 11), c.EM_AARCH64: (8, 12)}
_LONGEST_WAIT = 64  # from loading a function's address to calling it
_LONGEST_SETUP = 1 << 16
_MOST_CALLS = 16


def constant_calls(guest: LinuxGuest, image: Image, symbol_index: int) -> set[tuple[int, ...]]:
    """The first three arguments of each call, where the instructions just before it give them."""
    code = ElfCode(guest, image)
    slots = list(_slots(image, symbol_index))
    # A call goes through the slot itself, or through a stub that jumps through it.
    plt = [at for name, at in image.loaded.file.sections.items() if name.startswith(".plt")]
    nearest, farthest = _SLOT_IN_STUB[guest.layout.machine]
    stubs = [
        range(end - farthest, end - nearest + 1)
        for slot in slots
        for offset, size in plt
        for start in [image.base + _address_at(image, offset)]
        for end in guest.machine.mentions(start, start + size, slot, slot + 1)
    ]
    targets = [*stubs, *(range(slot, slot + 1) for slot in slots)]
    sites = [site for target in targets for site in code.mentions(target)][:_MOST_CALLS]
    ends = ((function.start, code.operands_of(function)[place][0]) for function, place in sites)
    arguments = _aarch64_arguments if guest.layout.is_aarch64 else _x86_arguments
    near = ((start, end) for start, end in ends if end - start <= _LONGEST_SETUP)
    return {found for start, end in near if (found := arguments(image, start, end))}


def _address_at(image: Image, offset: int) -> int:
    loads = (s for s in image.loaded.file.segments if s.type == c.PT_LOAD)
    return next(
        (s.address + offset - s.offset for s in loads if 0 <= offset - s.offset < s.file_size), 0
    )


def _slots(image: Image, symbol_index: int) -> Iterator[int]:
    file = image.loaded.file
    for start, size in ((c.DT_JMPREL, c.DT_PLTRELSZ), (c.DT_RELA, c.DT_RELASZ)):
        table = file.read(file.dynamic.get(start, 0), file.dynamic.get(size, 0))
        entries = _RELOCATION.iter_unpack(table[: len(table) - len(table) % _RELOCATION.size])
        yield from (image.base + at for at, _, index, _ in entries if index == symbol_index)


def _aarch64_arguments(image: Image, start: int, end: int) -> tuple[int, ...] | None:
    """`end` is that of the call, or without a PLT, that of the load from the slot."""
    code = image.loaded.file.read(start - image.base, end - start + _LONGEST_WAIT)
    branches = aarch64.constants_at_branches(code, start)
    at, known = next((branch for branch in branches if branch[0] + 4 >= end), (0, {}))
    load, call = (code[address - start :][:4] for address in (end - 4, at))
    is_the_call = known.keys() >= {0, 1, 2} and (at + 4 == end or aarch64.calls_loaded(load, call))
    return (known[0], known[1], known[2]) if is_the_call else None


def _x86_arguments(image: Image, start: int, end: int) -> tuple[int, ...] | None:
    """Follows the function's instructions in the order written, from its start to the call."""
    import iced_x86 as x86

    code = image.loaded.file.read(start - image.base, end - start)
    *before, _ = x86.Decoder(64, code, ip=start)
    known: dict[int, int] = {}
    effects = x86.InstructionInfoFactory()
    for instruction in before:
        target = x86.RegisterExt.full_register(instruction.op0_register)
        source = known.get(x86.RegisterExt.full_register(instruction.op1_register))
        if instruction.flow_control != x86.FlowControl.NEXT:
            known.clear()
        for use in effects.info(instruction).used_registers():
            if use.access != x86.OpAccess.READ:
                known.pop(x86.RegisterExt.full_register(use.register), None)
        if instruction.code == x86.Code.MOV_R32_IMM32:
            known[target] = instruction.immediate32
        elif instruction.mnemonic == x86.Mnemonic.LEA and instruction.is_ip_rel_memory_operand:
            known[target] = instruction.ip_rel_memory_address
        elif instruction.mnemonic == x86.Mnemonic.MOV and target and source is not None:
            known[target] = source
        elif (
            instruction.mnemonic == x86.Mnemonic.XOR
            and instruction.op0_register == instruction.op1_register
        ):
            known[target] = 0
    registers = (x86.Register.RDI, x86.Register.RSI, x86.Register.RDX)
    return tuple(known[each] for each in registers) if known.keys() >= {*registers} else None
