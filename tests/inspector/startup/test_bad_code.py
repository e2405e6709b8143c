"""Random code and damaged files end in a report, never in a crash or a hang."""

import random
import struct

import pytest
from startup_lab import EVERYTHING, ArmLab, Lab, NativeLab, guest_of

from buildcfg.binaries.elf import ElfFile
from buildcfg.inspector.startup import timeline
from buildcfg.inspector.startup.outcome import Reason

pytestmark = pytest.mark.fuzz


@pytest.mark.parametrize(("kind", "step"), [(NativeLab, 1), (ArmLab, 4)])
def test_random_bytes_cannot_harm_the_host(tmp_path, kind, step):
    lab = kind(tmp_path)
    rng = random.Random(2)
    count = 50_000 if EVERYTHING else 5000
    (tmp_path / "noise").write_bytes(rng.randbytes(count * step))
    lab.write("noise.s", '.globl main\nmain: .incbin "noise"\n.section .note.GNU-stack,""\n')
    lab.sh("gcc -rdynamic noise.s -o app")
    guest, program = guest_of(tmp_path / "app")
    block = guest.machine.allocate(1 << 16, 16)
    guest.commit()
    start, reasons = program.address_of("main"), set()
    for offset in range(0, count * step, step):
        reasons.add(guest.call(program, start + offset, (block + 0x8000,) * 6, 2000).reason)
        guest.roll_back()
        guest.survey(start + offset, program, 1)
        guest.machine.operands(start + offset, start + offset + 64)
    assert {Reason.BAD_ACCESS, Reason.UNKNOWN_INSTRUCTION} <= reasons
    assert Reason.STEP_LIMIT in reasons or kind is ArmLab  # whose branches seldom stay near
    assert guest.machine.read(block, 1 << 16) == bytes(1 << 16)


@pytest.mark.parametrize("kind", [NativeLab, ArmLab])
def test_damaged_files_end_in_a_report(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(timeline, "STEPS_PER_LOAD", 2_000_000)  # damage often makes endless loops
    lab = kind(tmp_path)
    lab.write("tls.cc", "thread_local int depth = 1; int* initial_depth = &depth;")
    lab.sh("""
        g++ -O1 -s -fPIC -shared -Wl,-z,pack-relative-relocs $S/registry.cc tls.cc -o libcore.so
        cp libcore.so libeval.so""")
    lab.link_program("core", "eval")
    library = tmp_path / "libcore.so"
    sound = library.read_bytes()
    tables = (".rela.dyn", ".rela.plt", ".relr.dyn", ".dynamic", ".dynsym", ".init_array", ".text")
    sections = ElfFile(str(tmp_path / "libeval.so")).sections
    regions = [(64, 56 * 10), *(sections[name] for name in tables if name in sections)]
    rng, verdicts = random.Random(3), set()
    for _ in range(500 if EVERYTHING else 60):
        damaged = bytearray(sound)
        for _ in range(rng.randint(1, 3)):
            offset, size = rng.choice(regions)
            value = rng.choice([0, 5, 2**64 - 1, 2**63, rng.getrandbits(rng.choice([12, 33, 64]))])
            struct.pack_into("<Q", damaged, offset + rng.randrange(size // 8) * 8, value)
        library.unlink()
        library.write_bytes(damaged)
        report = lab.inspect()
        verdicts.update(finding.code for finding in report.findings)
        verdicts.update("abandoned" for line in report.unchecked if "abandoned" in line)
    assert {"duplicate-registration", "abandoned"} <= verdicts


def test_a_wrapper_that_asks_for_the_next_definition_does_not_get_itself(tmp_path):
    """As a sanitizer's runtime does, from inside another file's initialiser."""
    lab = Lab(tmp_path)
    wrapper = """#define _GNU_SOURCE
        #include <dlfcn.h>
        int getpid(void) { return ((int (*)(void))dlsym(RTLD_NEXT, "getpid"))(); }"""
    lab.write("wrapper.c", wrapper)
    lab.write("early.c", "int getpid(); __attribute__((constructor)) void early() { getpid(); }")
    lab.sh("""
        gcc -O2 -fPIC -shared wrapper.c -o libwrapper.so
        echo 'int main() {}' | gcc -xc - early.c -L. -Wl,-rpath,$PWD -lwrapper -o app""")
    assert lab.run().returncode == 0
    assert [line for line in lab.inspect().unchecked if "abandoned" in line] == []
