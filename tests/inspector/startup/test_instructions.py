"""Each instruction that the interpreter accepts must do what this processor does.

Encodings are drawn at random, with iced-x86 to say which are valid, how long they are, and which
flags they leave undefined. The same program then runs them natively and in the interpreter.
"""

import random
import struct
import subprocess

import iced_x86 as iced
import pytest
from startup_lab import EVERYTHING, ArmLab, Lab, NativeLab, guest_of, require_avx2, x86_only

from buildcfg.inspector.startup.outcome import Reason

pytestmark = pytest.mark.random_instructions

REGISTERS = [
    "rax",
    "rcx",
    "rdx",
    "rbx",
    None,
    "rbp",
    "rsi",
    "rdi",
    *(f"r{n}" for n in range(8, 16)),
]
FLAGS = {"c": "CF", "o": "OF", "z": "ZF", "s": "SF", "p": "PF"}
VECTORS_AT, SCRATCH_AT, FLAGS_AT, STATE_SIZE = 128, 640, 896, 928
# Their results are the machine's own, or they change state that the next case would inherit.
LEFT_OUT = "CPUID RDTSC XGETBV SYSCALL STD LDMXCSR VLDMXCSR STMXCSR VSTMXCSR LEAVE RDSSPD RDSSPQ"
EDGES = [0, 1, 2, 7, 8, 31, 32, 63, 64, 0x7F, 0x80, 0xFF, 0x8000, 1 << 31, 1 << 63, (1 << 64) - 1]


def encodings(rng):
    """Every opcode under every prefix, with random registers. Memory is near rsi or r14."""
    for space in range(4):
        for opcode in range(256):
            for prefix in range(4):
                for _ in range(24 if EVERYTHING else 8):
                    fields = rng.randrange(64)
                    memory = bytes([0x46 | fields & 0x38, rng.choice((0, 32, 64))])
                    operands = memory if rng.random() < 0.4 else bytes([0xC0 | fields])
                    operands += rng.choice([bytes([rng.choice(EDGES[:11])]), b""]) + rng.randbytes(
                        8
                    )
                    if space and rng.random() < 0.5:
                        extra = rng.choice((15, rng.randrange(16))) << 3 | rng.randrange(2) << 2
                        last = rng.randrange(2) << 7 | extra | prefix
                        lead = bytes([0xC4, rng.randrange(8) << 5 | space, last])
                    else:
                        rex = rng.choice([b"", bytes([0x40 | rng.randrange(16)])])
                        lead = [b"", b"\x66", b"\xf3", b"\xf2"][prefix] + rex
                        lead += [b"", b"\x0f", b"\x0f\x38", b"\x0f\x3a"][space]
                    yield lead + bytes([opcode]) + operands


def comparable(instruction, uses=iced.InstructionInfoFactory()):  # noqa: B008
    mnemonic = f"{instruction:m}".split(" ")[0].upper()
    if instruction.flow_control != iced.FlowControl.NEXT or mnemonic in LEFT_OUT.split():
        return False
    if instruction.has_segment_prefix or instruction.mnemonic == iced.Mnemonic.RESERVEDNOP:
        return False
    if instruction.is_privileged or instruction.is_string_instruction or mnemonic.startswith("F"):
        return False
    info = uses.info(instruction)
    registers = {iced.RegisterExt.full_register(use.register) for use in info.used_registers()}
    near = (iced.Register.RSI, iced.Register.R14)
    if any(m.base not in near or m.index or m.displacement > 64 for m in info.used_memory()):
        return False
    reaches_far = mnemonic.startswith("BT") and info.used_memory()
    undefined = mnemonic in ("SHLD", "SHRD", "BSWAP") and (
        instruction.memory_size == iced.MemorySize.UINT16
        or iced.RegisterExt.is_gpr16(instruction.op0_register)
    )
    return not (iced.Register.RSP in registers or reaches_far or undefined)


def depends_on_the_vendor(code):
    """F3 REX.B 90 is `pause` on Intel's processors, and exchanges rax with r8 on AMD's."""
    return len(code) == 3 and (code[0], code[1] & 0xF1, code[2]) == (0xF3, 0x41, 0x90)


def assembly(cases):
    named = [(8 * n, name) for n, name in enumerate(REGISTERS) if name]
    saved = ["rbx", "rbp", "r12", "r13", "r14", "r15"]
    lines = [".globl state, cases", ".bss", ".align 64", f"state: .zero {STATE_SIZE}", ".text"]
    lines += ["enter:", f"mov state+{FLAGS_AT + 8}, %al", f"add state+{FLAGS_AT + 9}, %al"]
    lines += [f"mov state+{at}, %{name}" for at, name in named]
    lines += [f"vmovdqu state+{VECTORS_AT + 32 * n}, %ymm{n}" for n in range(16)]
    lines += ["ret", "finish:", *(f"mov %{name}, state+{at}" for at, name in named)]
    lines += [f"vmovdqu %ymm{n}, state+{VECTORS_AT + 32 * n}" for n in range(16)]
    lines += [f"set{flag} state+{FLAGS_AT + n}" for n, flag in enumerate(FLAGS)]
    lines += [*(f"pop %{name}" for name in reversed(saved)), "ret", ".align 64", "cases:"]
    for code, _ in cases:
        lines += [*(f"push %{name}" for name in saved), "call enter"]
        lines += [f".byte {','.join(map(str, code))}", "jmp finish", ".align 64"]
    return "\n".join([*lines, '.section .note.GNU-stack,""', ""])


DRIVER = f"""
#include <stdio.h>
extern char state[], cases[];
int main(void) {{
  for (long n; fread(&n, 8, 1, stdin) && fread(state, {STATE_SIZE}, 1, stdin);) {{
    ((void (*)(void))(cases + 64 * n))();
    fwrite(state, {STATE_SIZE}, 1, stdout);
    fflush(stdout);
  }}
}}"""


def random_state(rng, scratch):
    def word():
        floats = struct.pack("<ff", rng.randrange(-40, 40) / 4, rng.uniform(-9, 9))
        double = struct.pack("<d", rng.randrange(-40, 40) / 4)
        # Which of two NaNs survives is the host compiler's choice, so make none.
        bits = rng.getrandbits(64) & ~(1 << 62 | 1 << 30)
        return rng.choice([floats, double, *(struct.pack("<Q", w) for w in (bits, bits % 40))])

    general = [rng.choice([rng.choice(EDGES), rng.getrandbits(64)]) for _ in REGISTERS]
    general[6] = general[14] = scratch
    rest = b"".join(word() for _ in range((STATE_SIZE - VECTORS_AT) // 8))
    return struct.pack("<16Q", *general) + rest


def defined_part(state, instruction):
    loose = instruction.rflags_undefined
    defined = [not loose & getattr(iced.RflagsBits, name) for name in FLAGS.values()]
    return state[:FLAGS_AT], [state[FLAGS_AT + n] for n in range(len(FLAGS)) if defined[n]]


@x86_only
def test_random_instructions_match_the_processor(tmp_path):
    require_avx2()
    rng = random.Random(1)
    decoded = ((code, iced.Decoder(64, code).decode()) for code in encodings(rng))
    cases = [(code[: len(i)], i) for code, i in decoded if i and comparable(i)]
    cases = [(code, i) for code, i in cases if not depends_on_the_vendor(code)]
    lab = Lab(tmp_path)
    lab.write("cases.s", assembly(cases))
    lab.write("driver.c", DRIVER)
    lab.sh("gcc -no-pie -rdynamic driver.c cases.s -o app")
    guest, program = guest_of(tmp_path / "app")
    state, first_case = program.address_of("state"), program.address_of("cases")

    requests, interpreted = [], []
    for number, (_, instruction) in enumerate(cases):
        for _ in range(8 if EVERYTHING else 2):
            before = random_state(rng, state + SCRATCH_AT)
            guest.machine.write(state, before)
            outcome = guest.call(program, first_case + 64 * number, (), 1000)
            assert outcome.reason in (Reason.RETURNED, Reason.UNKNOWN_INSTRUCTION, Reason.TRAP), (
                f"{instruction}"
            )
            if not outcome.returned:
                break
            requests.append(struct.pack("<q", number) + before)
            interpreted.append((instruction, guest.machine.read(state, STATE_SIZE)))

    native = subprocess.run(tmp_path / "app", input=b"".join(requests), capture_output=True)
    assert native.returncode == 0, f"near {interpreted[len(native.stdout) // STATE_SIZE][0]}"
    wrong = {
        instruction.mnemonic: f"{instruction}"
        for n, (instruction, ours) in enumerate(interpreted)
        if defined_part(ours, instruction)
        != defined_part(native.stdout[n * STATE_SIZE : (n + 1) * STATE_SIZE], instruction)
    }
    assert not list(wrong.values())
    assert len({instruction.mnemonic for instruction, _ in interpreted}) > 550


@pytest.mark.parametrize(
    ("kind", "compiler"),
    [
        (NativeLab, "gcc -O0"),
        (NativeLab, "gcc -Os -ftls-model=initial-exec"),
        (NativeLab, "gcc -O3 -march=haswell -mtls-dialect=gnu2"),
        (NativeLab, "clang -O2"),
        (ArmLab, "gcc -O0 -mtls-dialect=trad"),
        (ArmLab, "gcc -Os -ftls-model=initial-exec"),
        (ArmLab, "gcc -O3 -mcpu=neoverse-n1"),
        (ArmLab, "clang -O2"),
    ],
)
def test_real_libc_gives_the_native_answers(tmp_path, kind, compiler):
    if kind is NativeLab:
        require_avx2()
    lab = kind(tmp_path)
    lab.write("main.c", "void exercise(void); int main(void) { exercise(); }")
    lab.sh(f"""
        {compiler} -fPIC -shared $S/exercise.c -lm -o libexercise.so
        gcc main.c -L. -lexercise -Wl,-rpath,$PWD -o app""")
    guest, _ = guest_of(tmp_path / "app")
    library = guest.layout.images[1]
    outcome = guest.call(library, library.address_of("exercise"), (), 10**7)
    assert outcome.reason is Reason.EXIT, guest.layout.describe(outcome.address)
    assert outcome.output == lab.run().stdout
