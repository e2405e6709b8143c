"""The model against real loaders of other releases, and of aarch64 under qemu."""

import struct
from pathlib import Path

import pytest
from glibcs import GLIBCS, START, each_of
from startup_lab import SOURCES, guest_of
from workspace import HOST

import buildcfg
from buildcfg.binaries.elf import ElfFile
from buildcfg.binaries.elf.constants import PT_LOAD

X86 = ("2.17", "2.28", "2.31", "2.34", "2.36", "2.39", "2.41")
FUTURE_LEVEL = """
    .section .note.gnu.property, "a", @note
    .balign 8
    .long 4, 16, 5
    .asciz "GNU"
    .long 0xc0008002, 4, 16, 0"""
HERE = "-Wl,-rpath,'$ORIGIN'"


def host(shop, glibc, flags=""):
    own = " ".join([*glibc.program_flags, f"-Wl,-rpath,{glibc.folder}"])
    shop.program("host", HOST + START, f"-O1 -std=gnu17 {flags} {own}", glibc.tool("gcc"))


def library(shop, glibc, name, source="", flags=""):
    shop.library(name, source, f"-nostdlib {flags}", glibc.tool("gcc"))


def refuses(shop, glibc, *libraries, **env):
    """By the real loader, once the model has agreed."""
    real = shop.run(" ".join(glibc.command(["./host", *libraries], env)))
    errors = shop.inspect("host", *libraries, quick=True, env=env).errors
    assert bool(errors) == bool(real.returncode), real.stdout
    return real.returncode != 0


@pytest.mark.parametrize(("size", "align"), [(8, 1), (70, 128)])
@pytest.mark.parametrize("glibc", each_of(*X86, "2.31-arm", "2.36-arm", "2.41-arm"))
def test_spare_static_tls_is_exact_to_the_byte(shop, glibc, size, align):
    def with_data(name, size, align=1, flags="-ftls-model=initial-exec"):
        source = f"static _Alignas({align}) __thread char d[{size}]; char* {name}() {{ return d; }}"
        library(shop, glibc, f"{name}.so", source, flags)

    with_data("linked", size, align)
    with_data("described", 100, 8, "" if glibc.is_arm else "-mtls-dialect=gnu2")
    with_data("greedy", 600, 8, "" if glibc.is_arm else "-mtls-dialect=gnu2")
    with_data("edge", 5000)
    host(shop, glibc, "./linked.so")
    opened = ("./described.so", "./greedy.so", "./edge.so")
    summary = shop.inspect("host", *opened, quick=True).errors[0].summary
    room = int(summary.split()[-3].replace(",", ""))
    for size in (room, room + 1):
        with_data("edge", size)
        assert refuses(shop, glibc, *opened) == (size > room)
    roomy = {"GLIBC_TUNABLES": "glibc.rtld.optional_static_tls=9000"}
    assert refuses(shop, glibc, *opened, **roomy) == (glibc is GLIBCS["2.17"])


def only(glibc, *names):
    return any(glibc is GLIBCS[name] for name in names)


@pytest.mark.parametrize("glibc", each_of(*X86))
class TestEachRelease:
    @pytest.fixture(autouse=True)
    def _host(self, shop, glibc):
        host(shop, glibc)

    def test_an_executable_stack(self, shop, glibc):
        library(shop, glibc, "stack.so", flags="-Wl,-z,execstack")
        assert refuses(shop, glibc, "./stack.so") == only(glibc, "2.41")
        assert not refuses(shop, glibc, "./stack.so", GLIBC_TUNABLES="glibc.rtld.execstack=2")

    def test_a_library_that_has_lost_its_versions(self, shop, glibc):
        source = "int base(void) { return 0; }"
        library(shop, glibc, "libbase.so", source, "-Wl,--default-symver")
        library(shop, glibc, "user.so", "int probe(void) { return base(); }", f"-lbase {HERE}")
        library(shop, glibc, "libbase.so", source)
        assert refuses(shop, glibc, "./user.so") != only(glibc, "2.17", "2.41")

    def test_a_symbol_that_has_moved(self, shop, glibc):
        shop.write("v.map", "V1 { *; };")
        versioned, source = f"-Wl,--version-script=v.map {HERE}", "int base(void) { return 0; }"
        library(shop, glibc, "libbase.so", source, versioned)
        library(shop, glibc, "user.so", "int probe(void) { return base(); }", f"-lbase {HERE}")
        library(shop, glibc, "libcore.so", source, versioned)
        library(shop, glibc, "libbase.so", "int other;", f"{versioned} -lcore")
        assert refuses(shop, glibc, "./user.so") == only(glibc, "2.17")
        if only(glibc, "2.17"):
            report = shop.inspect("host", "./user.so")
            shop.expect(report, "unloadable-library", "error", "base in libbase.so", "glibc 2.30")

    def test_a_program_is_opened(self, shop, glibc):
        shop.program("tool", "void _start(void) {}", "-nostdlib -pie")
        assert refuses(shop, glibc, "./tool") != only(glibc, "2.17")

    def test_packed_relocations_without_the_mark(self, shop, glibc):
        source = "static volatile int a, *t[] = {&a, &a}; int probe() { return *t[getpid() & 1]; }"
        flags = f"-fuse-ld=lld -Wl,--pack-dyn-relocs=relr {glibc.folder}/libc.so.6"
        library(shop, glibc, "packed.so", source, flags)
        assert refuses(shop, glibc, "./packed.so")
        library(
            shop, glibc, "alone.so", source.replace("getpid() & 1", "a"), flags.rpartition(" ")[0]
        )
        assert refuses(shop, glibc, "./alone.so") == only(glibc, *X86[:4])

    def test_a_segment_that_breaks_its_own_alignment(self, shop, glibc):
        library(shop, glibc, "odd.so", "int value = 1;", "-Wl,--section-start=.data=0x10000")
        segments = ElfFile("odd.so").segments
        number = next(
            n for n, s in enumerate(segments) if s.type == PT_LOAD and s.address != s.offset
        )
        data = bytearray(Path("odd.so").read_bytes())
        struct.pack_into("<Q", data, 64 + 56 * number + 48, 0x200000)
        Path("patched.so").write_bytes(data)
        assert refuses(shop, glibc, "./patched.so") == only(glibc, *X86[:4])

    def test_a_note_that_asks_for_a_processor_that_does_not_exist(self, shop, glibc):
        shop.write("note.s", FUTURE_LEVEL)
        shop.sh("gcc -shared -nostdlib -Wl,-z,noexecstack note.s -o future.so")
        assert refuses(shop, glibc, "./future.so") == only(glibc, *X86[3:])

    @pytest.mark.parametrize(
        ("folder", "searched_by"),
        [("glibc-hwcaps/x86-64-v2", ("2.28", *X86[3:])), ("tls", X86[:5]), ("x86_64", X86[:5])],
    )
    def test_subfolders(self, shop, glibc, folder, searched_by):
        library(shop, glibc, f"lib/{folder}/libtuned.so")
        path = str(shop.folder / "lib")
        assert refuses(shop, glibc, "libtuned.so", LD_LIBRARY_PATH=path) != only(
            glibc, *searched_by
        )


@pytest.mark.parametrize("glibc", each_of("2.28", "2.31", "2.41", "2.31-arm", "2.41-arm"))
def test_another_libc_is_interpreted(shop, glibc):
    parts = " ".join(f"{glibc.folder}/{name}" for name in ("libm.so.6", "libpthread.so.0"))
    source = f"{(SOURCES / 'exercise.c').read_text()} int main() {{ exercise(); }} {START}"
    flags = f"-rdynamic -Wl,-rpath,{glibc.folder} {parts} {' '.join(glibc.program_flags)} -lgcc"
    shop.program("app", source, flags, glibc.tool("gcc"))
    guest, program = guest_of(shop.folder / "app")
    outcome = guest.call(program, program.address_of("exercise"), (), 10**7)
    assert outcome.output == shop.sh(" ".join(glibc.command(["./app"], {})))


OTHERS = each_of("2.17", "2.28", "2.34", "2.41")


@pytest.mark.parametrize("glibc", OTHERS)
@pytest.mark.parametrize("part", ["libc.so.6", "libpthread.so.0", "libm.so.6", "libdl.so.2"])
def test_one_part_of_another_glibc(shop, glibc, part):
    shop.program("app", "int main(void) {}", f"-l:{part} -Wl,-rpath,'$ORIGIN/lib'")
    shop.sh(f"mkdir lib && ln -s {glibc.folder / part} lib")
    if shop.run("./app").returncode == 0:
        assert shop.inspect("app").errors == ()
        return
    phrases = [f"{part} is from glibc 2.", "RUNPATH of app", f"remove {shop.folder}/lib/{part}"]
    shop.expect(shop.inspect("app"), "unloadable-library", "error", *phrases)
    shop.sh(f"rm lib/{part} && ./app")


@pytest.mark.parametrize("glibc", OTHERS[2:])
def test_a_private_loader_needs_its_own_libc(shop, glibc):
    shop.program("app", "int main(void) {}", f"-Wl,--dynamic-linker={glibc.loader}")
    shop.fails("./app")
    (finding,) = buildcfg.inspect("app").errors
    shop.sh(finding.fix[0].partition(": ")[2] + " && ./app")
    assert buildcfg.inspect("app").errors == ()
