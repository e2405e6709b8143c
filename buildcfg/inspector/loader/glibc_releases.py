"""What differs between releases of glibc's loader, from its NEWS and its source.

A release number does not settle it, since distributions carry changes back: the 2.28 of RHEL 8 has
glibc-hwcaps and the sort of 2.35. So a change also has a text that shows it in the loader's file.
"""

import re
from enum import Enum
from typing import NamedTuple


class _Signs(NamedTuple):
    since: tuple[int, ...]
    brings: bytes = b""  # a text that only a loader with the change has
    removes: bytes = b""  # one that only a loader without it has


class GlibcChange(Enum):
    # A symbol with a version need not be in the file that it was in at link time (bug 24741).
    MOVED_SYMBOLS = _Signs((2, 30), removes=b" with link time reference")
    REFUSES_PIE = _Signs((2, 30), brings=b"load position-independent executable")
    # Before, the reserve was fixed, and TLS descriptors could take all of it (bug 25051).
    TLS_TUNABLES = _Signs((2, 32), brings=b"glibc.rtld.optional_static_tls")
    HWCAPS_FOLDERS = _Signs((2, 33), brings=b"glibc-hwcaps")
    CHECKS_ISA_LEVEL = _Signs((2, 33), brings=b"CPU ISA level is lower")
    DEPTH_FIRST_SORT = _Signs((2, 35), brings=b"glibc.rtld.dynamic_sort")
    # Before, a segment's offset and address had to agree modulo its own p_align (bug 28688).
    ALIGNS_TO_PAGES = _Signs((2, 35), removes=b"address/offset not properly aligned")
    RSEQ_AREA = _Signs((2, 35), brings=b"glibc.pthread.rseq")  # it aligns the control block to 32
    PACKED_RELOCATIONS = _Signs((2, 36), brings=b"DT_RELR")
    REQUIRES_RELR_MARK = _Signs((2, 36), brings=b"DT_RELR without")
    DROPS_LEGACY_FOLDERS = _Signs((2, 37))  # tls, haswell, x86_64 and their combinations
    KEEPS_STACK_UNEXECUTABLE = _Signs((2, 41), brings=b"glibc.rtld.execstack")
    # Before, an assertion failed where a library had lost all its versions.
    ACCEPTS_LOST_VERSIONS = _Signs((2, 41), removes=b"version->filename == NULL")
    RSEQ_IN_STATIC_TLS = _Signs((2, 41))  # the area left the thread's control block

    @property
    def since(self) -> tuple[int, ...]:
        return self.value.since

    def is_in(self, release: tuple[int, ...], strings: bytes) -> bool:
        """`strings` are the loader's, and empty if its file is not at hand."""
        since, brings, removes = self.value
        if release >= since:
            return True
        if removes:
            return removes not in strings
        return bool(brings) and brings in strings


def tunable(tunables: str, name: str, default: int) -> int:
    """A number in a value of GLIBC_TUNABLES. The last setting wins."""
    pattern = rf"(?:^|:){re.escape(name)}=(0x[0-9a-fA-F]{{1,16}}|\d{{1,19}})(?=:|$)"
    values = re.findall(pattern, tunables)
    return int(values[-1], 16 if "x" in values[-1] else 10) if values else default
