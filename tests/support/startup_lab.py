"""Builds small programs in a folder, runs them for the truth, and inspects them.

With $BUILDCFG_ARM_PACKAGES, as `ci/check aarch64` sets it, every Lab builds for aarch64.
"""

import os
import subprocess
from pathlib import Path
from typing import ClassVar

import pytest
from arm import ARM_COMPILERS, ARM_FOLDERS, ARM_PACKAGES, ARM_PATH, QEMU, require_qemu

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


x86_only = pytest.mark.skipif(bool(ARM_PACKAGES), reason="it has x86 code, or needs this Python")


class NativeLab:
    variables: ClassVar = {"LD_PRELOAD": ""}  # a sanitizer is for us, not for what we inspect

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

    def command(self, *words):
        return words

    def run(self, *command):
        return subprocess.run(
            self.command(*command or ["./app"]),
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=60,
        )

    def inspect(self, program="app", dlopen=(), env=None):
        env = self.variables | (env or {})
        return buildcfg.inspect(self.folder / program, loads=map(buildcfg.Dlopen, dlopen), env=env)

    def findings(self, program="app", **options):
        return [f for f in self.inspect(program, **options).findings if f.code in CODES]


class ArmLab(NativeLab):
    """The compilers' usual names stand for cross compilers, and qemu gives the truth."""

    variables = NativeLab.variables | {"LD_LIBRARY_PATH": ARM_PATH}

    def __init__(self, folder):
        require_qemu()
        super().__init__(folder)

    def sh(self, script):
        flags = f"-L{ARM_FOLDERS[1]} -Wl,-rpath-link,{ARM_PATH}" if ARM_PACKAGES else ""
        names = (
            f'{name}() {{ command {cross} "$@" {flags}; }}' for name, cross in ARM_COMPILERS.items()
        )
        return super().sh("\n".join([*names, script]))

    def command(self, *words):
        return ["env", "-u", "LD_PRELOAD", *QEMU.split(), *words]

    def run(self, *command):
        done = super().run(*command)
        done.stderr = done.stderr.partition("qemu: uncaught target signal")[0]
        return done


Lab = ArmLab if ARM_PACKAGES else NativeLab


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
