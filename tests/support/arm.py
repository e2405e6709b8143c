"""Building for aarch64 with the cross compilers, and running under qemu."""

import os
import shutil

import pytest

ARM_PACKAGES = os.environ.get("BUILDCFG_ARM_PACKAGES", "")  # Debian's, unpacked
ARM_COMPILERS = {
    "gcc": "aarch64-linux-gnu-gcc",
    "g++": "aarch64-linux-gnu-g++",
    "clang": "clang --target=aarch64-linux-gnu",
    "clang++": "clang++ --target=aarch64-linux-gnu",
}
# The cross compiler's loader needs its own libc, whatever else this machine has for arm64.
ARM_FOLDERS = ["/usr/aarch64-linux-gnu/lib"]
if ARM_PACKAGES:
    ARM_FOLDERS += [f"{ARM_PACKAGES}/{top}/aarch64-linux-gnu" for top in ("usr/lib", "lib")]
ARM_PATH = ":".join(ARM_FOLDERS)
QEMU = f"qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH={ARM_PATH}"
HAS_QEMU = bool(shutil.which("qemu-aarch64") and shutil.which(ARM_COMPILERS["g++"]))
NEEDS_QEMU = "needs qemu-user and a compiler for aarch64"


def require_qemu():
    if not HAS_QEMU:
        pytest.skip(NEEDS_QEMU)
