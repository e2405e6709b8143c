"""What every loader's model has in common.

Code that works on any platform asks no more of a process than this.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Protocol, Self, TypeVar

from buildcfg.binaries.binary import Binary

if TYPE_CHECKING:
    from buildcfg.inspector.loader.files import Files


class Platform(StrEnum):
    LINUX_X86_64 = "x86-64 Linux"
    LINUX_AARCH64 = "aarch64 Linux"
    MUSL_X86_64 = "x86-64 Linux with musl"
    MUSL_AARCH64 = "aarch64 Linux with musl"
    WINDOWS_X64 = "x64 Windows"
    WINDOWS_X86 = "x86 Windows"
    WINDOWS_ARM64 = "ARM64 Windows"
    WINDOWS_ARM = "ARM Windows"


GLIBC = (Platform.LINUX_X86_64, Platform.LINUX_AARCH64)
MUSL = (Platform.MUSL_X86_64, Platform.MUSL_AARCH64)
LINUX = (*GLIBC, *MUSL)
WINDOWS = (Platform.WINDOWS_X64, Platform.WINDOWS_X86, Platform.WINDOWS_ARM64, Platform.WINDOWS_ARM)


class AnyObject(Protocol):
    """A file in a process."""

    path: str

    @property
    def file(self) -> Binary: ...
    @property
    def name(self) -> str: ...
    @property
    def needed_by(self) -> AnyObject | None: ...
    @property
    def found_by(self) -> str: ...


class _Needed(Protocol):
    @property
    def needed_by(self) -> Self | None: ...


Linked = TypeVar("Linked", bound=_Needed)


def chain_to(member: Linked) -> list[Linked]:
    """From the program, or the library that was opened by name, down to this one."""
    links = [member]
    while user := links[-1].needed_by:
        links.append(user)
    return links[::-1]


class AnyLoad(Protocol):
    """Start-up, or one later request for a library."""

    requested: str
    is_startup: bool
    hostless: bool

    @property
    def root(self) -> AnyObject | None: ...
    @property
    def objects(self) -> Sequence[AnyObject]: ...
    @property
    def exporters(self) -> Sequence[AnyObject]:
        """Where a symbol is looked for, when a program asks the root for one."""

    @property
    def bound(self) -> bool: ...
    @property
    def failed(self) -> bool: ...
    @property
    def has_complaints(self) -> bool: ...


Opened = TypeVar("Opened", covariant=True)


class Opener(Protocol[Opened]):
    """The steps by which a program extends its process."""

    def open(self, library: str, flags: int, as_module: bool = False) -> Opened:
        """`flags` are the loader's own. `as_module`: Python imports it, and adds none to them."""

    def add_folder(self, folder: str, is_assumed: bool = False) -> Opened:
        """As os.add_dll_directory. An assumed folder is one that we only guess at."""


class AnyProcess(Opener[AnyLoad], Protocol):
    environment: Mapping[str, str]

    @property
    def platform(self) -> Platform: ...
    @property
    def files(self) -> Files: ...
    @property
    def program(self) -> AnyObject: ...
    @property
    def objects(self) -> Sequence[AnyObject]: ...
    @property
    def loads(self) -> Sequence[AnyLoad]: ...

    def flags_for(self, library: str, global_scope: bool) -> int:
        """Those with which its program is taken to open a library that the user names."""

    def object_at(self, path: str) -> AnyObject | None: ...

    def calls_supplied_later(self) -> set[str]: ...

    def fork(self) -> Self:
        """A copy, in which a load can be tried without changing this process."""

    def restarted(self) -> Self:
        """A new process of the same program."""

    def tree(self) -> list[str]: ...

    def why(self, symbol: str) -> list[str]: ...


class LoaderRules(Protocol):
    """Which files one loader takes, by what names, and the process that it makes of them."""

    def is_library_name(self, name: str) -> bool: ...

    def open(self, path: str) -> Binary:
        """Raises BinaryError or OSError."""

    def names_of(self, path: str) -> set[str]:
        """Those under which other files ask for it, spelt as by `needs_of`."""

    def needs_of(self, path: str) -> set[str]: ...

    def start(self, path: str, environment: Mapping[str, str]) -> AnyProcess:
        """Raises as `open` does. Every other failure is recorded in a load."""
