"""What differs between the systems that buildcfg itself runs on, Linux and Windows.

This says nothing of the files under inspection: either system can be asked about Windows' files.
"""

import os
import sys

ON_WINDOWS = sys.platform == "win32"

if sys.platform == "win32":
    _PROCESSOR = os.environ.get("PROCESSOR_ARCHITECTURE", "")
    MACHINE = {"AMD64": "x86_64", "ARM64": "aarch64"}.get(_PROCESSOR, _PROCESSOR)
    READING = os.O_RDONLY | os.O_BINARY

    # os.fsdecode refuses bytes that are not UTF-8 here, and names in binaries may hold any.
    def as_text(name: bytes) -> str:
        return name.decode(errors="surrogateescape")

    def as_bytes(name: str) -> bytes:
        return name.encode(errors="surrogateescape")

    def is_root() -> bool:
        return False

    def change_time(path: str, status: os.stat_result) -> int:
        from buildcfg.base import _stamps

        return _stamps.change_time(path)  # st_ctime is when the file was made

else:
    MACHINE = os.uname().machine
    READING = os.O_RDONLY | os.O_NONBLOCK  # a FIFO would block
    as_text, as_bytes = os.fsdecode, os.fsencode

    def is_root() -> bool:
        return os.geteuid() == 0

    def change_time(path: str, status: os.stat_result) -> int:
        """When the file or its attributes last changed, in nanoseconds. No program can set it."""
        return status.st_ctime_ns
