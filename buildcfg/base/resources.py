"""How many CPUs and how much memory this process may use, with its cgroups' limits."""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from buildcfg.base.host import ON_WINDOWS
from buildcfg.base.image_view import on_this_machine

# For each version of cgroups: the files with limits, and the one with the usage.
_MEMORY_FILES = (
    (("memory.max", "memory.high"), "memory.current", ""),
    (("memory.limit_in_bytes",), "memory.usage_in_bytes", "total_"),
)
_MEMORY_IF_UNKNOWN = 4 << 30


@dataclass(frozen=True)
class FreeMemory:
    size: int  # bytes
    source: str  # the file that set the limit


def free_memory() -> FreeMemory:
    meminfo = _top() / "proc/meminfo"
    available = _field(_read(meminfo) or _read(Path("/proc/meminfo")), "MemAvailable:") * 1024
    limits = [FreeMemory(available or _MEMORY_IF_UNKNOWN, str(meminfo))]
    for folder in _groups("memory"):
        for limit_names, usage_name, prefix in _MEMORY_FILES:
            statistics = _read(folder / "memory.stat")
            # The usage counts cached files, which the kernel gives up before it kills anything.
            cached = sum(
                _field(statistics, f"{prefix}{age}_file") for age in ("active", "inactive")
            )
            used = max(0, int(_read(folder / usage_name) or 0) - cached)
            limits += [
                FreeMemory(max(0, int(limit) - used), str(folder / name))
                for name in limit_names
                if (limit := _read(folder / name)).isdigit()
            ]
    return min(limits, key=lambda free: free.size)


def usable_cpus() -> int:
    if ON_WINDOWS:
        return os.cpu_count() or 1
    counts = [len(os.sched_getaffinity(0))]
    for folder in _groups("cpu"):
        old = f"{_read(folder / 'cpu.cfs_quota_us')} {_read(folder / 'cpu.cfs_period_us')}"
        if quota := re.fullmatch(r"([1-9]\d*) ([1-9]\d*)", _read(folder / "cpu.max") or old):
            counts.append(math.ceil(int(quota[1]) / int(quota[2])))
    return min(counts)


def _top() -> Path:
    """BUILDCFG_SYSTEM_ROOT names a folder with sample proc/ and sys/ trees, to try a limit."""
    return Path(os.environ.get("BUILDCFG_SYSTEM_ROOT") or "/")


def _groups(controller: str) -> Iterator[Path]:
    """This process's group and its ancestors. In a container, only the topmost may exist."""
    for line in _read(_top() / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = _top() / "sys/fs/cgroup" / (controller if controllers else "")
            path = Path(group.lstrip("/"))
            yield from (mount / each for each in (path, *path.parents))


def _read(path: Path) -> str:
    try:
        with on_this_machine():
            return path.read_text().strip()
    except OSError:
        return ""


def _field(text: str, name: str) -> int:
    match = re.search(rf"^{name}\s+(\d+)", text, re.MULTILINE)
    return int(match[1]) if match else 0
