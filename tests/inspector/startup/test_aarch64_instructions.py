"""Each aarch64 instruction that the interpreter accepts must be valid, and do what qemu does.

Words are drawn from the patterns in the interpreter's tables, and from their neighbours. The same
program then runs them under qemu and in the interpreter.
"""

import random
import re
import struct
import subprocess
from pathlib import Path

import pytest
from startup_lab import EVERYTHING, ArmLab, guest_of

from buildcfg.binaries.aarch64 import is_branch
from buildcfg.inspector.startup.outcome import Reason

pytestmark = pytest.mark.random_instructions

TABLES = Path(__file__).parents[3] / "buildcfg/inspector/startup/native/aarch64"
STATE = 28  # the register that points to the state, and that no case may use
FLAGS_AT, VECTORS_AT, SCRATCH_AT, STATE_SIZE = 256, 272, 784, 784 + 1024
EDGES = [0, 1, 2, 7, 31, 32, 63, 64, 0x7F, 0x80, 0xFF, 0x8000, 1 << 31, 1 << 63, (1 << 64) - 1]
ODD_FLOATS = [
    0x7FF0 << 48,
    0xFFF8 << 48 | 5,
    0x7FF4 << 48,
    0x7F800000_FFC00001,
    0x7FA00000_80000000,
]


def patterns():
    texts = (re.findall(r'"([01a-zA-Z ]{33,})"', path.read_text()) for path in TABLES.iterdir())
    found = sorted({text.replace(" ", "") for each in texts for text in each})
    assert [pattern for pattern in found if len(pattern) != 32] == []
    return found


def draw(rng, pattern):
    word = int("".join(bit if bit in "01" else rng.choice("01") for bit in pattern), 2)
    if rng.random() < 0.25:
        word ^= 1 << rng.randrange(10, 32)
    if word & 0x3B000000 == 0x39000000:
        word &= ~(0xFF << 14)  # a short offset
    elif word & 0x3A000000 == 0x28000000:
        word = word & ~(7 << 19) | 7 * (word >> 18 & 1) << 19  # the same for a pair
    elif word & 0x3F000000 == 0x19000000:
        word &= ~(7 << 12)  # an ordered access must be aligned
    elif word & 0x3B000000 == 0x18000000:
        word &= ~(0x7FFFE << 5)  # and for a literal
    elif word & 0x7E000000 in (0x34000000, 0x54000000):
        word = word & ~(0x7FFFF << 5) | 2 << 5  # a branch passes over one instruction
    elif word & 0x7E000000 == 0x36000000:
        word = word & ~(0x3FFF << 5) | 2 << 5
    return word


def registers_of(word):
    return [word >> at & 31 for at in (0, 5, 10, 16)]


def accesses_memory(word):
    return word >> 25 & 5 == 4


def comparable(word):
    signs_a_pointer = word >> 16 == 0xDAC1
    if STATE in registers_of(word) or signs_a_pointer:
        return False
    if accesses_memory(word):  # with one register in two roles, the result may be unpredictable
        named = [number for number in registers_of(word) if number != 31]
        return len({number // 2 for number in named}) == len(named) and word & 0x7C1F != 0x7C1F
    is_conditional = word & 0x7C000000 == 0x34000000 or word & 0xFF000010 == 0x54000000
    is_system = word >> 22 == 0b1101010100
    uses_flags = word & 0xFFDFFFE0 == 0xD51B4200
    return is_conditional or uses_flags or not (is_branch(word) or is_system)


def assembly(words):
    def pairs(action, kind, numbers, at, size):
        return [f"{action} {kind}{n}, {kind}{n + 1}, [x28, {at + size * n}]" for n in numbers]

    def whole_state(action):
        general = pairs(action, "x", range(0, STATE, 2), 0, 8)
        return [*pairs(action, "q", range(0, 32, 2), VECTORS_AT, 16), *general]

    def callers(action):
        kept = [f"{action} x{n}, x{n + 1}, [x0, {8 * n}]" for n in range(19, 31, 2)]
        return ["adrp x0, kept", "add x0, x0, :lo12:kept", *kept]

    lines = [".globl state, run", ".bss", ".balign 64", f"state: .zero {STATE_SIZE}"]
    lines += ["kept: .zero 256", ".text", "run: adr x1, cases", "add x1, x1, x0, lsl 5"]
    lines += [*callers("stp"), "mov x2, sp", "str x2, [x0]"]
    lines += ["adrp x28, state", "add x28, x28, :lo12:state", "br x1"]
    lines += ["enter: clrex", "ldp x0, x1, [x28, 248]", "mov sp, x0", "msr nzcv, x1"]
    lines += [*whole_state("ldp"), "ldr x29, [x28, 232]", "ret"]
    lines += ["finish:", *whole_state("stp"), "stp x29, x30, [x28, 232]"]
    lines += ["mov x0, sp", "mrs x1, nzcv", "stp x0, x1, [x28, 248]"]
    lines += [*callers("ldp"), "ldr x2, [x0]", "mov sp, x2", "ret", ".balign 32", "cases:"]
    for word in words:
        marks = f"str xzr, [x28, {FLAGS_AT + 8}]"  # unless a branch is taken
        lines += [
            "bl enter",
            "ldr x30, [x28, 240]",
            f".inst {word}",
            marks,
            "b finish",
            ".balign 32",
        ]
    return "\n".join([*lines, ""])


DRIVER = f"""
#include <stdio.h>
extern char state[];
void run(long);
int main(void) {{
  for (long n; fread(&n, 8, 1, stdin) && fread(state, {STATE_SIZE}, 1, stdin);) {{
    run(n);
    fwrite(state, {STATE_SIZE}, 1, stdout);
    fflush(stdout);
  }}
}}"""


def random_words(rng):
    def word():
        halves = struct.pack("<4e", *(rng.randrange(-40, 40) / 4 for _ in range(4)))
        floats = struct.pack("<ff", rng.randrange(-40, 40) / 4, rng.uniform(-9, 9))
        double = struct.pack("<d", rng.randrange(-40, 40) / 4)
        small = bytes(rng.randrange(-20, 40) % 256 for _ in range(8))
        bits = rng.choice([rng.choice(EDGES), rng.choice(ODD_FLOATS), rng.getrandbits(64)])
        return rng.choice([halves, floats, double, small, *[struct.pack("<Q", bits)] * 4])

    return [word() for _ in range(3000)]


def random_state(rng, pool, word, scratch):
    # From a few words, so that operands are often equal.
    state = bytearray(b"".join(rng.choices(rng.sample(pool, 8), k=STATE_SIZE // 8)))
    struct.pack_into("<QQ", state, FLAGS_AT, rng.randrange(16) << 28, 1)
    if accesses_memory(word):
        _, base, _, index = registers_of(word)
        if word & 0x3B200C00 == 0x38200800:
            struct.pack_into("<Q", state, 8 * index, rng.randrange(16))
        struct.pack_into("<Q", state, 8 * base, scratch)
    return bytes(state)


def test_random_instructions_match_qemu(tmp_path):
    rng, lab = random.Random(1), ArmLab(tmp_path)
    forms, pool = patterns(), random_words(rng)
    drawn = (draw(rng, form) for form in forms for _ in range(600 if EVERYTHING else 40))
    words = list(filter(comparable, drawn))
    lab.write("cases.s", assembly(words))
    lab.write("driver.c", DRIVER)
    lab.sh("gcc -no-pie -rdynamic driver.c cases.s -o app")
    guest, program = guest_of(tmp_path / "app")
    state, run = program.address_of("state"), program.address_of("run")

    requests, interpreted = [], []
    for number, word in enumerate(words):
        before = random_state(rng, pool, word, state + SCRATCH_AT + 512)
        guest.machine.write(state, before)
        outcome = guest.call(program, run, (number,), 1000)
        assert outcome.reason in (Reason.RETURNED, Reason.UNKNOWN_INSTRUCTION, Reason.TRAP), hex(
            word
        )
        if outcome.returned:
            requests.append(struct.pack("<q", number) + before)
            interpreted.append((f"{word:08x}", guest.machine.read(state, STATE_SIZE)))

    real = subprocess.run(
        lab.command("./app"), cwd=tmp_path, input=b"".join(requests), capture_output=True
    )
    assert real.returncode == 0, f"at {interpreted[len(real.stdout) // STATE_SIZE][0]}"
    theirs = (real.stdout[at : at + STATE_SIZE] for at in range(0, len(real.stdout), STATE_SIZE))
    assert [
        word for (word, ours), true in zip(interpreted, theirs, strict=True) if ours != true
    ] == []
    assert len(interpreted) > len(words) // 2 > 3000
