"""What the benchmarks share: the cost of a command, ratios of costs, and the large toolchains."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

CI = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "buildcfg-ci"
GCC_16 = CACHE / "gcc-16/bin/x86_64-conda-linux-gnu-g++"

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Cost:
    seconds: float  # of CPU, children included
    megabytes: float  # the peak of the largest process
    output: str  # both streams


def provide(*toolchains: str) -> None:
    """Install in CACHE those that are absent."""
    subprocess.run([CI / "provide", *toolchains], check=True)


def measure(
    command: Command,
    *,
    folder: Path | None = None,
    feed: Iterable[bytes] = (),
    statuses: Collection[int] | None = (0,),
) -> Cost:
    """Run a command with `feed` piped in. A status outside `statuses` ends the benchmark."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        child = subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=log, stderr=log)
        assert child.stdin
        with child.stdin:
            child.stdin.writelines(feed)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        output = log.read()
    if statuses is not None and child.returncode not in statuses:
        sys.exit(f"{command} exited with {child.returncode}:\n{output}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output)


def compare(
    title: str,
    ours: Command,
    peer: Command,
    target: float,
    most_memory: float | None = None,
    rounds: int = 9,
) -> bool:
    """Print the ratio of median CPU times over interleaved rounds. Is it within the target?"""

    def cost(command: Command) -> tuple[float, float]:
        # Findings are status 1, and `ldd -r` fails on a static program.
        spent = measure(command, statuses=(0, 1) if Path(command[0]).name == "buildcfg" else None)
        return spent.seconds, spent.megabytes

    pairs = [(cost(ours), cost(peer)) for _ in range(rounds)]
    seconds, peer_seconds = (statistics.median(p[side][0] for p in pairs) for side in (0, 1))
    ratio, memory = seconds / peer_seconds, max(pair[0][1] for pair in pairs)
    met = ratio <= target and memory <= (most_memory or memory)
    footprint = f", {memory:.0f} MB (target {most_memory})" if most_memory else ""
    print(
        f"{title:34} {seconds:6.3f} s / {peer_seconds:6.3f} s = {ratio:5.2f} (target {target})"
        f"{footprint}  {'met' if met else 'MISSED'}"
    )
    return met
