"""Real loaders of other glibc releases and of aarch64, which `ci/check glibcs` fetches."""

import os
from pathlib import Path
from typing import NamedTuple

import pytest
from arm import HAS_QEMU, NEEDS_QEMU

DOWNLOADS = Path(os.environ.get("BUILDCFG_GLIBCS", "/nonexistent"))
downloaded = [
    pytest.mark.glibcs,
    pytest.mark.skipif(not DOWNLOADS.is_dir(), reason="`ci/check glibcs` fetches them"),
]
has_qemu = pytest.mark.skipif(not HAS_QEMU, reason=NEEDS_QEMU)

# This machine's start files need its own glibc.
START = r"""
#ifdef __x86_64__
asm(".text; .globl _start; _start: mov %rsp, %rdi; call start");
#else
asm(".text; .globl _start; _start: mov x0, sp; bl start");
#endif
void exit(int);
void start(long* stack) { exit(main(*stack, (char**)stack + 1)); }
"""


class Glibc(NamedTuple):
    folder: Path
    is_arm: bool = False

    def tool(self, name):
        return f"aarch64-linux-gnu-{name}" if self.is_arm else name

    @property
    def loader(self):
        return self.folder / ("ld-linux-aarch64.so.1" if self.is_arm else "ld-linux-x86-64.so.2")

    @property
    def program_flags(self):
        """For a source that ends with START."""
        own = f"-Wl,--dynamic-linker={self.loader},-rpath-link,{self.folder}"
        return ["-nostdlib", own, f"{self.folder}/libdl.so.2", f"{self.folder}/libc.so.6"]

    def command(self, words, environment):
        """The variables reach the program's loader, and not qemu's."""
        settings = [f"{name}={value}" for name, value in environment.items()]
        if self.is_arm:
            return ["qemu-aarch64", *(word for each in settings for word in ("-E", each)), *words]
        return ["env", "-i", *settings, *words]


def conda(release):
    """These come from CentOS and AlmaLinux, and so have Red Hat's backports."""
    return Glibc(DOWNLOADS / release / "x86_64-conda-linux-gnu/sysroot/lib64")


def debian(release, is_arm=False):
    native = "usr/lib/x86_64-linux-gnu" if release == "2.41" else "lib/x86_64-linux-gnu"
    return Glibc(DOWNLOADS / release / ("usr/aarch64-linux-gnu/lib" if is_arm else native), is_arm)


CROSS = Glibc(Path("/usr/aarch64-linux-gnu/lib"), is_arm=True)
GLIBCS = {
    **{release: conda(release) for release in ("2.17", "2.28", "2.34", "2.39")},
    **{release: debian(release) for release in ("2.31", "2.36", "2.41")},
    **{f"{release}-arm": debian(release, is_arm=True) for release in ("2.31", "2.41")},
    "2.36-arm": CROSS,
}


def each_of(*names):
    """Values for a parameter `glibc`."""

    def marks(glibc):
        return [*([] if glibc is CROSS else downloaded), *[has_qemu] * glibc.is_arm]

    return [pytest.param(GLIBCS[name], id=name, marks=marks(GLIBCS[name])) for name in names]
