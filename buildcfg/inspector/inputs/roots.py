"""The files that each start a process, from paths, folders and wheels."""

import contextlib
import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from buildcfg.base.errors import BuildcfgError, why_unreadable
from buildcfg.base.host import ON_WINDOWS
from buildcfg.binaries.binary import WINDOWS_NAME
from buildcfg.binaries.elf import (
    Defect,
    ElfError,
    ElfFile,
    ForeignElf,
    NotElf,
    NotLoadable,
    starts_like_elf,
)
from buildcfg.binaries.elf.constants import LIBRARY_NAME, PT_DYNAMIC
from buildcfg.inspector.loader.files import Files
from buildcfg.inspector.loader.libc import built_for

if TYPE_CHECKING:
    from buildcfg.inspector.installed.wheel import UnpackedWheel


class Unmodelled(StrEnum):
    """Each value completes "the file ..."."""

    MUSL = "is built for musl, and the system has glibc"
    GLIBC = "is built for glibc, and the system has musl"
    OTHER_PROCESSOR = "is built for another processor than its wheel"
    ANDROID = "is built for Android, whose loader has other rules"
    STATIC = "is linked statically, so no loader takes part"
    ON_WINDOWS = "is a Linux binary, which buildcfg can judge only when it runs on Linux"


class NoNativeFile(BuildcfgError):
    """The paths hold nothing that a loader would load."""


class Root(NamedTuple):
    path: str
    file: ElfFile
    named: bool  # by the user; otherwise found in a folder or wheel


@dataclass
class Roots:
    files: Files
    roots: list[Root] = field(default_factory=list)
    damaged: list[ElfError] = field(default_factory=list)
    unmodelled: list[ElfError] = field(default_factory=list)  # sound, but outside our model
    aside: dict[Root, Unmodelled] = field(default_factory=dict)  # some of those
    passed_over: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    wheels: dict[str, str] = field(default_factory=dict)  # by the folder that each is unpacked in
    unpacked: list["UnpackedWheel"] = field(default_factory=list)
    aliases: dict[str, str] = field(default_factory=dict)  # what to call each scratch folder
    with_requirements: list[str] = field(default_factory=list)
    for_windows: dict[str, bool] = field(default_factory=dict)  # by path: whether it was named

    def add_file(self, path: str, named: bool) -> None:
        try:
            file = self.files.open(path)
        except ForeignElf as problem:
            self.unmodelled.append(problem)
        except (NotElf, NotLoadable) as problem:
            if named and _is_for_windows(path):
                self.for_windows[path] = True
            elif named:
                self.passed_over.append(str(problem))
            elif problem.defect in (Defect.LFS_POINTER, Defect.EMPTY):  # a library was meant
                self.damaged.append(problem)
        except ElfError as problem:
            self.damaged.append(problem)
        except OSError as problem:
            message = f"{path} {why_unreadable(problem)}"
            if named:
                raise BuildcfgError(message) from None
            self.passed_over.append(message)
        else:
            if reason := why_not_modelled(file):
                self.set_aside(Root(path, file, named), reason)
            else:
                self.roots.append(Root(path, file, named))

    def set_aside(self, root: Root, reason: Unmodelled) -> None:
        self.unmodelled.append(ElfError(root.path, reason))
        self.aside[root] = reason

    def is_a_spare(self, root: Root) -> bool:
        """Some packages ship a build for each system, and choose among them as they run."""
        if root.named or root.file.symbols.indices(prefix="PyInit_"):
            return False
        tops = tuple(f"{top}/" for top in self.folders if root.path.startswith(f"{top}/"))
        tops += tuple(part for part, wheel in self.wheels.items() if root.path.startswith(part))
        own = built_for(root.file)
        beside = (other.file for other in self.roots if other.path.startswith(tops))
        return any(built_for(f) != own or f.machine != root.file.machine for f in beside)

    def add_folder(self, top: str) -> None:
        self.folders.append(top)
        entries = list(self._entries(top))
        windows = [entry.path for entry in entries if WINDOWS_NAME.search(entry.name)]
        others = Roots(self.files)
        others._add_elf_files([each for each in entries if not WINDOWS_NAME.search(each.name)])
        # Packages for Linux carry launchers and DLLs for Windows too, and the other way round.
        for_linux = len(others.roots) + len(others.damaged) + len(others.unmodelled)
        if windows and _weight(windows) >= for_linux:
            self.for_windows = dict.fromkeys(windows, False) | self.for_windows
            self.passed_over += [f"the ELF files in {top}, which is for Windows"] * bool(for_linux)
            return
        self.passed_over += [f"the Windows files in {top}, which is for Linux"] * bool(windows)
        self.roots += others.roots
        self.damaged += others.damaged
        self.unmodelled += others.unmodelled
        self.aside |= others.aside
        self.passed_over += others.passed_over

    def add_wheel(self, path: str, prefix: str) -> None:
        from buildcfg.inspector.inputs import wheels

        wheel = wheels.unpack(path, prefix)
        self.unpacked.append(wheel)
        self.wheels[prefix] = path
        others = () if wheel.site == prefix else (os.path.join(prefix, "bin"), prefix)
        for folder in (wheel.site, *others):
            self.aliases[folder] = wheels.name_inside(wheel, folder, prefix)
        if wheel.requires:
            self.with_requirements.append(prefix)
        self.add_folder(prefix)

    def refuse_if_empty(self, paths: Sequence[str], verb: str = "inspect") -> None:
        if not (self.roots or self.damaged or self.unmodelled or self.for_windows):
            reasons = self.passed_over or [f"no ELF or PE file in {', '.join(paths)}"]
            for path in paths:
                if glob.glob(f"{glob.escape(path)}/*.whl"):
                    reasons = [f"{reasons[0]}; name its wheels, as in {Path(path, '*.whl')}"]
                elif verb == "inspect" and _may_be_an_image(path):
                    reasons = [f"{reasons[0]}; if it is a container image, use --image {path}"]
            raise NoNativeFile(f"nothing to {verb}: {reasons[0]}")

    def _add_elf_files(self, entries: list[os.DirEntry[str]]) -> None:
        links = []
        for entry in entries:
            if entry.is_symlink():
                links.append(entry.path)
            elif self._looks_like_elf(entry.path):
                self.add_file(entry.path, named=False)
        # Inspect a link's target, since a library's $ORIGIN is meant to be its own folder.
        for link in links:
            with contextlib.suppress(OSError):
                target = self.files.real_path(link)
                if self._looks_like_elf(target):
                    self.add_file(target, named=False)

    def _entries(self, top: str) -> Iterator[os.DirEntry[str]]:
        """Everything but folders. Links to folders are not followed, so there is no loop."""
        folders = [top]
        while folders:
            folder = folders.pop()
            try:
                with os.scandir(folder) as scan:
                    entries = sorted(scan, key=lambda entry: entry.name)
            except OSError as problem:
                self.passed_over.append(f"{folder} {why_unreadable(problem)}")
                continue
            folders += [e.path for e in reversed(entries) if e.is_dir(follow_symlinks=False)]
            yield from (entry for entry in entries if not entry.is_dir(follow_symlinks=False))

    def _looks_like_elf(self, path: str) -> bool:
        if path.endswith((".py", ".pyc", ".pyi", ".h")) or not os.path.isfile(path):
            return False
        if LIBRARY_NAME.search(path):
            return True
        try:
            return starts_like_elf(path)
        except OSError:
            return True  # add_file says why

    def in_order(self) -> list[Root]:
        """Programs, then libraries that nothing here needs, then the rest.

        A bundled library is then met first through a file that needs it, with that file's paths.
        """
        first_seen: dict[ElfFile, Root] = {}
        for root in sorted(self.roots, key=lambda root: not root.named):
            first_seen.setdefault(root.file, root)
        needed = {name for file in first_seen for name in file.needed}

        def rank(root: Root) -> int:
            if root.named or root.file.is_program:
                return 0
            return 2 if {root.file.soname, os.path.basename(root.path)} & needed else 1

        return sorted(first_seen.values(), key=rank)


def _may_be_an_image(path: str) -> bool:
    is_tarball = {".tar", ".tgz"}.intersection(Path(path.lower()).suffixes) and os.path.isfile(path)
    return bool(is_tarball) or os.path.isfile(os.path.join(path, "oci-layout"))


def _is_for_windows(path: str) -> bool:
    from buildcfg.binaries.pe import starts_like_pe

    return os.path.isfile(path) and bool(WINDOWS_NAME.search(path) or starts_like_pe(path))


def _weight(windows: list[str]) -> int:
    """How many files show that a folder is meant for Windows. Python's extensions do."""
    names = [os.path.basename(path).lower() for path in windows]
    return len(names) if "python.exe" in names else sum(name.endswith(".pyd") for name in names)


def why_not_modelled(file: ElfFile) -> Unmodelled | None:
    if ON_WINDOWS:
        return Unmodelled.ON_WINDOWS
    is_marked = "libc.so.6" not in file.needed and ".note.android.ident" in file.sections
    if is_marked or "/system/bin/linker" in (file.interpreter or ""):
        return Unmodelled.ANDROID
    if file.segment(PT_DYNAMIC) is None or (file.is_program and not file.interpreter):
        return Unmodelled.STATIC
    return None


@contextlib.contextmanager
def gather(
    paths: Sequence[str],
    files: Files,
    listed: Mapping[str, Sequence[str]] = {},
    verb: str = "inspect",
) -> Iterator[Roots]:
    """Wheels stay unpacked until the block ends."""
    roots = Roots(files)
    with contextlib.ExitStack() as scratch:
        for path in map(_absolute, paths):
            if path in listed:
                roots.folders.append(path)
                for each in listed[path]:
                    roots.add_file(each, named=False)
            elif files.is_folder(path):
                roots.add_folder(files.openable(path))
            elif path.lower().endswith(".whl") and os.path.isfile(path):
                from buildcfg.base.mapped_files import scratch_folder

                top = scratch.enter_context(scratch_folder())
                roots.add_wheel(path, os.path.join(os.path.realpath(top), "prefix"))
            else:
                roots.add_file(path, named=True)
        roots.refuse_if_empty(paths, verb)
        yield roots


def _absolute(path: str) -> str:
    if ".." not in path.split("/"):
        return os.path.abspath(path)
    # What comes before ".." may be a link.
    folder, name = os.path.split(path)
    return os.path.abspath(os.path.join(os.path.realpath(folder), name))
