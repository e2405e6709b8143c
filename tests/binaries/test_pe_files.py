"""The reader of PE files against llvm-readobj, and against damaged files."""

import contextlib
import os
import random
import re
import struct
import subprocess

import pytest
from windows_support import MINGW_32, MINGW_CXX, MSVC_CXX, WindowsWorkspace

import buildcfg
from buildcfg.binaries.names import parse
from buildcfg.binaries.names.decorations import compare_decorated
from buildcfg.binaries.pe import Directory, PeError, PeFile

pytestmark = pytest.mark.fuzz

EXAMPLES = int(os.environ.get("BUILDCFG_TEST_EXAMPLES", "150"))
SAMPLES = ("mingw.dll", "x86.dll", "msvc.dll")
EXTREMES = (0, 1, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF, 0x1000, 0xFFFF)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    shop = WindowsWorkspace(tmp_path_factory.mktemp("pe"))
    with contextlib.chdir(shop.folder):
        shop.library(
            "mingw.dll", "#include <cstdio>\nint say(long) { return puts(0); }", "-s", MINGW_CXX
        )
        shop.library("x86.dll", "int __stdcall add(int a, int b) { return a + b; }", "-s", MINGW_32)
        shop.write("exports.def", "EXPORTS\nonward=mingw._Z3sayl\nhidden=run @9 NONAME")
        shop.write("about.rc", '1 VERSIONINFO FILEVERSION 1,2,3,4 {}\n2 24 {"<assembly/>"}')
        shop.sh("llvm-rc -no-preprocess about.rc")
        libraries = (
            shop.import_library("late.dll", "later"),
            shop.import_library("by.dll", "by @3 NONAME"),
        )
        source = """extern "C" { int later(), by(); void* __delayLoadHelper2() { return 0; }
            int run() { return later() + by(); } }
            namespace n { __declspec(dllexport) int size(struct S&, wchar_t) { return 0; } }"""
        flags = f"-Wl,-noentry,-def:exports.def,-delayload:late.dll about.res {' '.join(libraries)}"
        shop.library("msvc.dll", source, flags, MSVC_CXX)
    return shop.folder


def read_everything(file):
    found = [file.exports.find(key) for key in (*file.exports.names, *file.exports.ordinals)]
    traits = file.version, file.manifest, file.dependent_load_flags, file.is_hybrid, file.is_managed
    return found, traits, file.delay_imports


@pytest.mark.parametrize("name", SAMPLES)
def test_the_tables_are_those_of_llvm_readobj(samples, name):
    command = ["llvm-readobj", "--coff-imports", "--coff-exports", samples / name]
    listed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    file = PeFile(str(samples / name))
    ours = [s for dll in (*file.imports, *file.delay_imports) for s in dll.symbols]
    theirs = re.findall(r"Symbol: (\S*) \((\d+)\)", listed)
    assert [each.key for each in ours] == [symbol or int(number) for symbol, number in theirs]
    exports = re.findall(r"Ordinal: (\d+)\n *Name: (\S+)", listed)
    assert exports
    assert {(str(file.exports.find(n).ordinal), n) for n in file.exports.names} == set(exports)


def test_forwarders_ordinals_and_resources(samples):
    file = PeFile(str(samples / "msvc.dll"))
    assert file.exports.find("onward").forwarder == "mingw._Z3sayl"
    assert file.exports.find(9).address
    assert file.exports.find("hidden") is file.exports.find(8) is None
    assert (file.version, file.manifest) == ((1, 2, 3, 4), b"<assembly/>")


def damaged(data, dice):
    """Most changes go to the headers and the tables, where they matter."""
    sound, data = PeFile("sound", data), bytearray(data)
    tables = [sound.offset_of(sound.directory(which)[0]) or 0 for which in Directory]
    for _ in range(dice.randint(1, 6)):
        start = dice.choice([*tables, 120, 240, 380, dice.randrange(len(data))])
        offset = min(start + dice.randrange(0, 160, 2), len(data) - 4)
        value = dice.choice([*EXTREMES, dice.getrandbits(32), dice.randrange(sound.image_size)])
        struct.pack_into("<I", data, offset, value)
    return bytes(data[: dice.randrange(len(data))] if dice.random() < 0.1 else data)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_read_or_refused(samples, name):
    dice, data, refused = random.Random(name), (samples / name).read_bytes(), 0
    for _ in range(10 * EXAMPLES):
        try:
            read_everything(PeFile(name, damaged(data, dice)))
        except PeError:
            refused += 1
    assert 0 < refused < 10 * EXAMPLES


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_gets_a_report_or_a_refusal(samples, name, tmp_path):
    dice, data, reports = random.Random(name), (samples / name).read_bytes(), 0
    for number in range(EXAMPLES // 3):
        path = tmp_path / f"{number}.dll"
        path.write_bytes(damaged(data, dice))
        with contextlib.suppress(buildcfg.BuildcfgError):
            reports += bool(buildcfg.inspect(path, env={"PATH": str(samples)}).objects)
        path.unlink()
    assert reports


def test_imports_that_share_their_bytes_are_refused(samples):
    """Every descriptor names one long list, each of whose entries names one long string."""
    sound = PeFile(str(samples / "msvc.dll"))
    data, last = bytearray(sound.data), sound.sections[-1]
    del data[last.offset :]
    name, entries = b"\0\0" + b"x" * 59_997 + b"\0", 50_000
    descriptor = struct.pack("<I8xII", last.address + len(name), last.address + 2, last.address)
    contents = name + struct.pack("<Q", last.address) * entries + bytes(8) + descriptor * 4000
    header = data.index(last.name.encode())
    struct.pack_into("<III", data, header + 8, len(contents), last.address, len(contents))
    optional = struct.unpack_from("<I", data, 60)[0] + 24
    struct.pack_into("<I", data, optional + 56, last.address + len(contents))
    struct.pack_into("<I", data, optional + 120, last.address + len(name) + 8 * entries + 8)
    with pytest.raises(PeError, match="overlap"):
        PeFile("crafted.dll", bytes(data + contents))


def test_damaged_names_are_compared_without_an_error():
    dice = random.Random(1)
    names = ["?size@n@@YAHAEBUS@1@_W@Z", "??_7C@@6B@", "??$f@H@C@@QEBA?AV?$v@H@std@@XZ", "_f@8"]
    related = 0
    for _ in range(10 * EXAMPLES):
        name = dice.choice(names)
        at = dice.randrange(len(name))
        other = name[:at] + dice.choice(["", "@", "?", "$", "V", "0", "\udc80"]) + name[at + 1 :]
        related += compare_decorated(parse(name), parse(other)) is not None
    assert related
