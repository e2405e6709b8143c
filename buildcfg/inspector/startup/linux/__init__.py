"""Start-up under glibc: ELF files, its libc, and what only interposition can cause."""

from buildcfg.inspector.startup.linux.control import LinuxClash
from buildcfg.inspector.startup.linux.destruction import DoubleDestruction
from buildcfg.inspector.startup.linux.timeline import LinuxTimeline

__all__ = ["DoubleDestruction", "LinuxClash", "LinuxTimeline"]
