"""`buildcfg inspect --quick` against `ldd -r`, in CPU time, and how it grows with its input."""

import importlib.util
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

QUICK = [shutil.which("buildcfg"), "inspect", "--quick"]
ROUNDS = 9


def measure(command):
    """CPU seconds and peak megabytes, children included."""
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if command[: len(QUICK)] == QUICK and child.returncode not in (0, 1):
        sys.exit(f"{command} exited with {child.returncode}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def compare(title, ours, peer, target, most_memory=None, rounds=ROUNDS):
    pairs = [(measure(ours), measure(peer)) for _ in range(rounds)]
    seconds, peer_seconds = (statistics.median(p[side][0] for p in pairs) for side in (0, 1))
    ratio, memory = seconds / peer_seconds, max(pair[0][1] for pair in pairs)
    met = ratio <= target and memory <= (most_memory or memory)
    footprint = f", {memory:.0f} MB (target {most_memory})" if most_memory else ""
    print(
        f"{title:34} {seconds:6.3f} s / {peer_seconds:6.3f} s = {ratio:5.2f} (target {target})"
        f"{footprint}  {'met' if met else 'MISSED'}"
    )
    return met


def link(folder, name, assembly, *flags):
    source = assembly + '\n.section .note.GNU-stack,"",@progbits\n'
    subprocess.run(["as", "-o", "unit.o"], input=source, text=True, cwd=folder, check=True)
    command = ["ld", "-shared", "unit.o", "-o", name, "-L.", "-rpath=$ORIGIN", *flags]
    subprocess.run(command, cwd=folder, check=True)


def generated(top, libraries, symbols, defined=True):
    """A library that calls `symbols` functions in each of `libraries` others."""
    folder = Path(tempfile.mkdtemp(dir=top))
    calls = []
    for number in range(libraries):
        words = [f"f{number}x{index}" for index in range(symbols)]
        names = [f"_ZN3net{len(word)}{word}E" for word in words]
        # The undefined ones differ by a parameter, so that each needs a diagnosis.
        parameter = "i" if defined else "l"
        source = "".join(f".globl {name}{parameter}\n{name}{parameter}: ret\n" for name in names)
        link(folder, f"lib{number}.so", source)
        calls += [f"call {name}i@PLT" for name in names]
    link(folder, "root.so", "\n".join(calls), *(f"-l{number}" for number in range(libraries)))
    return [*QUICK, str(folder / "root.so")]


def is_elf(path):
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def main():
    gdb = "/usr/bin/gdb"
    torch = Path(importlib.util.find_spec("torch").origin).parent / "lib/libtorch_python.so"
    programs = sorted(
        {p.resolve() for p in Path("/usr/bin").iterdir() if p.is_file() and is_elf(p)}
    )
    each = ["sh", "-c", 'for file; do ldd -r "$file"; done', "sh", *programs]
    results = [
        compare("gdb", [*QUICK, gdb], ["ldd", "-r", gdb], 5),
        compare("libtorch_python.so", [*QUICK, torch], ["ldd", "-r", torch], 3.5, most_memory=80),
        compare(f"/usr/bin, {len(programs)} files", [*QUICK, "/usr/bin"], each, 0.5, rounds=3),
    ]
    with tempfile.TemporaryDirectory() as top:
        for title, large, small in (
            ("2,000 libraries against 200", (2000, 100), (200, 100)),
            ("1,000,000 symbols against 100,000", (5, 200_000), (5, 20_000)),
            ("20,000 undefined against 2,000", (5, 4000, False), (5, 400, False)),
        ):
            results.append(
                compare(title, generated(top, *large), generated(top, *small), 12, rounds=3)
            )
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
