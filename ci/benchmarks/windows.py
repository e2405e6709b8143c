"""Inspecting torch's wheel for Windows, against its CPU wheel for Linux, byte for byte."""

import subprocess
import sys
import zipfile
from dataclasses import replace

from measuring import Comparison, Peer, buildcfg
from versions import CACHE, ROOT

WHEELS = CACHE / "torch-wheels"
NO_CACHE = {"BUILDCFG_FACT_CACHE": "off"}


def download(pattern, *flags):
    if not any(WHEELS.glob(pattern)):
        command = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", WHEELS]
        subprocess.run([*command, "-r", ROOT / "ci/profiles/torch.txt", *flags], check=True)
    return next(WHEELS.glob(pattern))


def per_gigabyte(wheel, size):
    def cost(version):
        whole = buildcfg("inspect", wheel, environment=NO_CACHE)(version)
        return replace(whole, seconds=whole.seconds * 1e9 / size(wheel))

    return cost


def packed(wheel):
    return wheel.stat().st_size


def unpacked(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return sum(member.file_size for member in archive.infolist())


def main():
    windows = download("torch-*win_amd64.whl", "--platform=win_amd64", "--only-binary=:all:")
    linux = download("torch-*linux*.whl")
    bench = Comparison()
    for size in (packed, unpacked):
        theirs = per_gigabyte(linux, size)
        peer = Peer("its wheel for Linux", lambda theirs=theirs: theirs(bench.new), 2)
        title = f"torch's wheel, for each GB {size.__name__}"
        bench.compare(title, per_gigabyte(windows, size), peer, rounds=3)
    return bench.exit_status


if __name__ == "__main__":
    sys.exit(main())
