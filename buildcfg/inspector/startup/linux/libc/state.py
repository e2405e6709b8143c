"""What the models of glibc remember."""

from typing import NamedTuple

from buildcfg.inspector.startup._interpreter import Emulator
from buildcfg.inspector.startup.linux.layout import AddressSpace, Image
from buildcfg.inspector.startup.state import State

PAGE_SIZE = 4096
_AT_PAGESZ = 6


class Destructor(NamedTuple):
    """A function to be called at exit, as given to __cxa_atexit."""

    function: int
    argument: int
    image: Image  # whose initialiser asked for it


class GuestState(State[Image]):
    layout: AddressSpace

    def __init__(self, machine: Emulator, layout: AddressSpace) -> None:
        super().__init__(machine, layout)
        self.auxiliary_values = {_AT_PAGESZ: PAGE_SIZE}  # those that are no guess
        self.libc: Image | None = None
        self.deallocators: set[int] = set()  # the addresses of `free` and `operator delete`
        self.header_records: dict[Image, int] = {}
        self.new_destructors: list[Destructor] = []
