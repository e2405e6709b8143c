"""One installation of musl: its release, and the folders that its path file lists."""

import os
import re
from functools import cached_property

from buildcfg.binaries.elf.constants import DT_RELR
from buildcfg.inspector.loader.files import Files
from buildcfg.inspector.loader.system import MUSL_INTERPRETERS, System

BUILT_IN_FOLDERS = ("/lib", "/usr/local/lib", "/usr/lib")
_RELEASE = re.compile(rb"\0(1)\.(\d)\.(\d{1,2})[\0_-]")
_RELR_FROM = (1, 2, 4)


def split_path(text: str) -> list[str]:
    """An empty entry is skipped, and does not mean the working folder."""
    return re.findall(r"[^:\n]+", text)


class MuslSystem(System):
    def __init__(self, files: Files, machine: int, interpreter: str | None) -> None:
        """`interpreter` is None for a library, whose host is unknown."""
        self._has_program = interpreter is not None
        self._stated = interpreter or MUSL_INTERPRETERS[machine]
        super().__init__(files, machine, self._stated)

    @property
    def is_foreign(self) -> bool:
        is_unknown = not (self.interpreter or self._has_program or self.files.sysroot)
        return is_unknown or super().is_foreign

    @cached_property
    def release(self) -> tuple[int, ...]:
        """Empty if unknown."""
        stated = _RELEASE.search(self._strings)
        return tuple(map(int, stated.groups())) if stated else ()

    @property
    def ignores_packed_relocations(self) -> bool:
        loader = self.interpreter
        if loader is None or not self.release or DT_RELR in loader.dynamic:
            return False
        # Alpine, which gives musl a soname, may have patched them into the release before.
        may_be_patched = self.release == (1, 2, 3) and loader.soname not in (None, "libc.so")
        return self.release < _RELR_FROM and not may_be_patched

    @cached_property
    def path_file(self) -> str:
        """In etc/, beside the folder that the program names for its loader."""
        prefix = self._stated.rsplit("/", 2)[0] if self._stated.startswith("/") else ""
        name = os.path.basename(MUSL_INTERPRETERS[self.machine]).replace(".so.1", ".path")
        return f"{prefix}/etc/{name}"

    @cached_property
    def has_path_file(self) -> bool:
        try:
            return os.path.exists(self.files.openable(self.files.inside(self.path_file)))
        except OSError:
            return True  # one that cannot be read lists nothing

    @cached_property
    def default_folders(self) -> tuple[str, ...]:
        """A path file replaces the built-in folders."""
        if self.is_foreign and self.interpreter is None:
            return ()
        text = os.fsdecode(self.files.read_bytes(self.files.inside(self.path_file)))
        folders = split_path(text.partition("\0")[0]) if self.has_path_file else BUILT_IN_FOLDERS
        return tuple(self.files.inside(folder) for folder in folders)

    def libraries(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for folder in filter(self.files.is_folder, self.default_folders):
            try:
                names = sorted(os.listdir(self.files.openable(folder)))
            except OSError:
                continue
            found = {n: os.path.join(folder, n) for n in names if ".so" in n} | found
        return found
