"""What a program or library offers and needs, and why one is unusable, whatever its format."""

import mmap
import re
from enum import Enum, auto
from typing import Protocol, Self

from buildcfg.base.errors import BuildcfgError
from buildcfg.base.file_facts import FileIdentity

Data = mmap.mmap | bytes
WINDOWS_NAME = re.compile(r"\.(dll|pyd|exe)$", re.IGNORECASE)


class Binary(Protocol):
    """An ElfFile or a PeFile."""

    path: str
    identity: FileIdentity | None
    data: Data
    needed: tuple[str, ...]  # the libraries that are loaded with it, as it spells them

    @property
    def is_program(self) -> bool: ...

    def offers(self, name: str) -> bool:
        """Whether another file can take that symbol from it."""

    def offered(self, prefix: str) -> list[str]:
        """The names of such symbols."""

    def wants(self, prefix: str) -> bool:
        """Whether it takes a symbol that starts so from another file."""

    def constant(self, text: bytes) -> int | None:
        """The address of a string. Only its constants are searched, to spare reading it all."""

    def code_ranges(self) -> list[tuple[int, int]]:
        """Addresses and sizes."""

    def offset_of(self, address: int) -> int | None: ...

    def read(self, address: int, size: int) -> bytes: ...


class Defect(Enum):
    """Those reasons for refusing a file that have a cure or a meaning of their own."""

    OTHER = auto()
    EMPTY = auto()
    TRUNCATED = auto()
    MISALIGNED = auto()
    BREAKS_OWN_ALIGNMENT = auto()
    LFS_POINTER = auto()
    OTHER_SYSTEM = auto()
    LINKER_SCRIPT = auto()
    LINK_AS_TEXT = auto()
    NO_PERMISSION = auto()
    LINK_LOOP = auto()
    PROGRAM = auto()  # where a library is needed
    NO_DLOPEN = auto()
    EXECUTABLE_STACK = auto()
    OTHER_MACHINE = auto()


# What people find where a library should be, by how the file starts.
_OTHER_CONTENTS = (
    (b"version https://git-lfs", "a Git LFS pointer", Defect.LFS_POINTER),
    (b"!<arch>\n", "a static archive", Defect.OTHER),
    (b"#!", "a script", Defect.OTHER),
    (b"\x7fELF", "a Linux binary (ELF)", Defect.OTHER_SYSTEM),
    (b"MZ", "a Windows binary (PE)", Defect.OTHER_SYSTEM),
    ((b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"), "a macOS binary (Mach-O)", Defect.OTHER_SYSTEM),
    (b"PK\x03\x04", "a zip archive", Defect.OTHER),
    (b"\x1f\x8b", "gzip data", Defect.OTHER),
    ((b"<!DOCTYPE", b"<html"), "a web page", Defect.OTHER),
)


class BinaryError(BuildcfgError):
    """A file that the loader could not use. `reason` completes "the file ...", for people only."""

    def __init__(
        self, path: str, reason: str, defect: Defect = Defect.OTHER, target: str = ""
    ) -> None:
        super().__init__(f"{path} {reason}")
        self.path = path
        self.reason = reason
        self.defect = defect
        self.target = target  # the library that a linker script or a former link names

    def at(self, path: str) -> Self:
        """The same error for another name of the file, with no traceback."""
        return type(self)(path, self.reason, self.defect, self.target)


def other_contents(start: bytes) -> tuple[str, Defect] | None:
    """What a file is, that does not start as the wanted format does."""
    kinds = (entry for entry in _OTHER_CONTENTS if start.startswith(entry[0]))
    return next(((what, defect) for _, what, defect in kinds), None)
