"""The libraries of two releases, and which of the new ones succeeds each of the old."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from buildcfg.base.errors import BuildcfgError
from buildcfg.binaries.elf import ElfFile
from buildcfg.inspector.inputs.roots import gather
from buildcfg.inspector.loader.files import Files
from buildcfg.report.collector import with_aliases

# A release's number, the hash that auditwheel adds, and an extension's tag for its Python.
_VARYING = re.compile(r"\.so(\..*)?$|-[0-9a-f]{8}(?=\.)|\.(cpython|pypy)[\w-]+|\.abi3")
_NUMBER = re.compile(r"[-._]?\d+(\.\d+)*$")


class Shipped(NamedTuple):
    path: str
    file: ElfFile
    relative: str  # within its folder or wheel

    @property
    def name(self) -> str:
        """The one by which clients ask for it."""
        return self.file.soname or os.path.basename(self.path)


class ReleaseFiles(NamedTuple):
    top: str | None  # the folder, or where the wheel is unpacked; None for a single file
    libraries: list[Shipped]
    aliases: dict[str, str]
    passed_over: list[str]

    @property
    def folders(self) -> list[str]:
        return list(dict.fromkeys(os.path.dirname(library.path) for library in self.libraries))


@contextlib.contextmanager
def open_release(path: str, files: Files, with_programs: bool = False) -> Iterator[ReleaseFiles]:
    """A program counts if it is named, since its plugins are its clients."""
    if not os.path.exists(path):
        raise BuildcfgError(f"{path}: no such file or folder")
    with gather([path], files, verb="compare") as roots:
        if roots.damaged:
            raise roots.damaged[0]
        top = next(iter(roots.folders), None)
        found: dict[ElfFile, Shipped] = {}
        for root in roots.roots:
            is_inside = top is None or root.path.startswith(os.path.join(top, ""))
            if root.named or (is_inside and (with_programs or not root.file.is_program)):
                shown = _by_soname(root.path, root.file, files)
                relative = os.path.relpath(shown, top) if top else ""
                found.setdefault(root.file, Shipped(shown, root.file, relative))
        passed_over = [*map(str, roots.unmodelled), *roots.passed_over]
        if roots.for_windows:
            passed_over.insert(0, f"{path} is for Windows, and diff compares only ELF files")
        if not found:
            reason = next(iter(passed_over), f"there is no shared library in {path}")
            raise BuildcfgError(f"nothing to compare: {with_aliases(roots.aliases, reason)}")
        yield ReleaseFiles(top, list(found.values()), roots.aliases, passed_over)


def _by_soname(path: str, file: ElfFile, files: Files) -> str:
    """The link that keeps its name from one release to the next, so that a baseline still fits."""
    link = os.path.join(os.path.dirname(path), os.path.basename(file.soname or path))
    return link if files.try_open(link) is file else path


def successors(old: ReleaseFiles, new: ReleaseFiles) -> dict[Shipped, Shipped | None]:
    if old.top is None and new.top is None:
        return {old.libraries[0]: new.libraries[0]}
    pairs: dict[Shipped, Shipped | None] = dict.fromkeys(old.libraries)
    spare = list(new.libraries)
    for key in _KEYS:
        candidates: dict[object, list[Shipped]] = {}
        for library in spare:
            candidates.setdefault(key(library), []).append(library)
        for library in (library for library, successor in pairs.items() if successor is None):
            if matching := candidates.get(key(library)):
                spare.remove(matching[0])
                pairs[library] = matching.pop(0)
    if new.top is None:  # one file says nothing about the others
        pairs = {library: successor for library, successor in pairs.items() if successor}
        if not pairs:
            raise BuildcfgError(f"the old release has no library like {new.libraries[0].name}")
    return pairs


def family_of(name: str) -> str:
    """What every release of a library has in its soname."""
    return _NUMBER.sub("", _VARYING.sub("", name))


def _stem(library: Shipped) -> str:
    return _VARYING.sub("", library.name)


# From the surest match to the loosest.
_KEYS: tuple[Callable[[Shipped], object], ...] = (
    lambda library: (os.path.dirname(library.relative), library.name),
    lambda library: (os.path.dirname(library.relative), _stem(library)),
    lambda library: library.name,
    _stem,
    lambda library: family_of(library.name),
)
