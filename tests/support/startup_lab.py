"""Builds small programs in a folder, runs them for the truth, and inspects them."""

import os
import subprocess
from pathlib import Path

import pytest

import buildcfg
from buildcfg.inspector.loader import Process
from buildcfg.inspector.startup.linux.guest import LinuxGuest
from buildcfg.inspector.startup.linux.layout import AddressSpace

SOURCES = Path(__file__).parent / "sources"
EVERYTHING = bool(os.environ.get("BUILDCFG_TEST_EVERYTHING"))
CODES = ("duplicate-registration", "duplicate-static-object")


def require_avx2():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    if not {"avx2", "bmi2", "fma", "movbe"} <= flags:
        pytest.skip("this processor cannot run Haswell code")


class Lab:
    def __init__(self, folder):
        self.folder = folder

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def sh(self, script):
        """$S is the folder of shared sources."""
        env = os.environ | {"S": str(SOURCES), "LD_PRELOAD": ""}
        done = subprocess.run(
            ["bash", "-euc", script], cwd=self.folder, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def link_program(self, *libraries, compiler="gcc"):
        """`app`, which does nothing but load these. The last is initialised first."""
        self.write("main.c", "int main(void) { return 0; }")
        listed = " ".join(f"-l{name}" for name in libraries)
        self.sh(f"{compiler} -xc main.c -L. -Wl,--no-as-needed,-rpath,$PWD {listed} -o app")

    def run(self, *command):
        return subprocess.run(
            command or ["./app"], cwd=self.folder, capture_output=True, text=True, timeout=60
        )

    def inspect(self, program="app", dlopen=(), env=None):
        env = {"LD_PRELOAD": "", **(env or {})}  # a sanitizer is for us, not for what we inspect
        return buildcfg.inspect(self.folder / program, loads=map(buildcfg.Dlopen, dlopen), env=env)

    def findings(self, program="app", **options):
        return [f for f in self.inspect(program, **options).findings if f.code in CODES]


def guest_of(path):
    process = Process(str(path), {})
    layout = AddressSpace(process)
    for loaded in process.objects:
        layout.add(loaded)
    guest = LinuxGuest(layout)
    for loaded in process.loads[0].initialisation_order:
        for initialiser in guest.initialisers(layout.image_of(loaded)):
            assert guest.initialise(initialiser, 10**7).returned
    return guest, layout.images[0]


def text_of(finding):
    return "\n".join([finding.summary, *finding.evidence, *finding.fix])


def names_of(finding):
    return {os.path.basename(path) for path in finding.objects}
