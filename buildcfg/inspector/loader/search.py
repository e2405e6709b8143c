"""Looking for a library, and where glibc looks. musl/search.py has musl's places.

A name with a slash is a path. For any other, the order is:

1. RPATH: that of the file that asks, of the file that asked for that one, and so on, then the
   program's. All of this step is skipped when the file that asks has a RUNPATH.
2. LD_LIBRARY_PATH.
3. RUNPATH, only that of the file that asks. It is never inherited.
4. ld.so.cache.
5. The folders compiled into the loader.

A file for another machine is passed over in silence. Any other unusable file ends the search.
"""

import errno
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import ClassVar, NamedTuple

from buildcfg.binaries.elf import Defect, ElfError, ElfFile, ForeignElf, machine_name
from buildcfg.binaries.elf import constants as c
from buildcfg.inspector.loader.objects import (
    LoadedObject,
    MissingLibrary,
    Place,
    Refusal,
    SearchRule,
)
from buildcfg.inspector.loader.system import GlibcSystem, System

_TOKEN = re.compile(r"\$(?:\{(ORIGIN|LIB|PLATFORM)\}|(ORIGIN|LIB|PLATFORM)(?!\w))", re.ASCII)
_DEFECTS: dict[int | None, Defect] = {
    errno.EACCES: Defect.NO_PERMISSION,
    errno.ELOOP: Defect.LINK_LOOP,
}


class Found(NamedTuple):
    file: ElfFile
    path: str
    place: Place


class Search(ABC):
    passes_over_other_machines: ClassVar[bool]

    def __init__(self, system: System, program: LoadedObject, folder: str) -> None:
        self.working_folder = folder
        self._system = system
        self._files = system.files
        self._program = program

    def find(
        self, name: str, asker: LoadedObject | None, typed: bool = False
    ) -> Found | MissingLibrary:
        """`typed`: the name comes from the user, not from a file. A preload has no `asker`."""
        searched: dict[Place, None] = {}
        passed_over = []
        given_up = stop = None
        needed_by = None if typed else asker
        for place, path in self.candidates(name, asker, typed):
            if (place.rule, place.owner) == given_up:
                continue
            searched[place] = None
            try:
                file = self._files.open(path)
                if file.machine != self._system.machine:
                    raise ForeignElf(path, f"is built for {machine_name(file.machine)}")
                return Found(file, path, place)
            except (FileNotFoundError, NotADirectoryError):
                pass
            except OSError as problem:
                reason = f"cannot be opened: {(problem.strerror or '').lower()}"
                defect = _DEFECTS.get(problem.errno, Defect.OTHER)
                refusal = Refusal(place, ElfError(path, reason, defect))
                if self._ends_at(problem):
                    stop = refusal
                    break
                passed_over.append(refusal)
                if problem.errno != errno.EACCES and self._files.is_folder(place.folder):
                    given_up = (place.rule, place.owner)  # the loader leaves this list of folders
            except ElfError as problem:
                if not (isinstance(problem, ForeignElf) and self.passes_over_other_machines):
                    stop = Refusal(place, problem)
                    break
                passed_over.append(Refusal(place, problem))
        return MissingLibrary(name, needed_by, tuple(searched), tuple(passed_over), stop)

    @abstractmethod
    def candidates(
        self, name: str, asker: LoadedObject | None, typed: bool = False
    ) -> Iterator[tuple[Place, str]]: ...

    @abstractmethod
    def own_places(self, owner: LoadedObject) -> list[Place]:
        """The file's RUNPATH or, only if it has none, its RPATH."""

    @abstractmethod
    def _ends_at(self, problem: OSError) -> bool:
        """Whether a file that exists, and does not open, ends the whole search."""

    def _absolute(self, path: str, typed: bool = False) -> str:
        """The path on this machine."""
        if not path.startswith("/"):
            return os.path.join(self.working_folder, path)
        inside = self._files.inside(path)
        # With a sysroot, a user may mean a path in it or a path beside it.
        return path if typed and not os.path.lexists(inside) else inside

    def _tidy(self, folder: str) -> str:
        """Only the file system can say where ".." leads: the part before it may be a link."""
        if "/.." not in folder:
            return os.path.normpath(folder)
        return self._files.real_path(folder) if self._files.is_folder(folder) else folder


class GlibcSearch(Search):
    passes_over_other_machines = True
    _system: GlibcSystem

    def __init__(
        self,
        system: GlibcSystem,
        program: LoadedObject,
        environment: Mapping[str, str],
        folder: str,
    ) -> None:
        super().__init__(system, program, folder)
        listed = environment.get("LD_LIBRARY_PATH")
        self._library_path = re.split("[:;]", listed) if listed else []
        self._inherited: dict[LoadedObject, tuple[Place, ...]] = {}

    def candidates(
        self, name: str, asker: LoadedObject | None, typed: bool = False
    ) -> Iterator[tuple[Place, str]]:
        asker = asker or self._program
        if "/" in name or (not typed and "ORIGIN" in name and _TOKEN.search(name)):
            folder, base = os.path.split(self._locate(name, asker, typed))
            yield Place(SearchRule.PATH), os.path.join(self._tidy(folder), base)
            return
        for place in self._places_before_cache(asker):
            yield from self._in_folder(place, name)
        no_defaults = asker.file.flags_1 & c.DF_1_NODEFLIB
        defaults = self._system.default_folders
        cached = self._system.cached_path(name)
        if cached and not (no_defaults and cached.startswith(tuple(f"{d}/" for d in defaults))):
            yield Place(SearchRule.CACHE), cached
        if not no_defaults:
            for folder in defaults:
                yield from self._in_folder(Place(SearchRule.DEFAULT, folder), name)

    def own_places(self, owner: LoadedObject) -> list[Place]:
        listed = owner.file.search_path
        rule = SearchRule.RPATH if owner.file.runpath is None else SearchRule.RUNPATH
        entries = listed.split(":") if listed else []
        return [Place(rule, self._tidy(self._locate(e, owner)), owner) for e in entries]

    def _ends_at(self, problem: OSError) -> bool:
        return False

    def _in_folder(self, place: Place, name: str) -> Iterator[tuple[Place, str]]:
        for folder in self._system.variants(place.folder):
            yield place, os.path.join(folder, name)

    def _places_before_cache(self, asker: LoadedObject) -> Iterator[Place]:
        if asker.file.runpath is None:
            yield from self._rpaths(asker)
        for entry in self._library_path:
            yield Place(
                SearchRule.LIBRARY_PATH, self._tidy(self._locate(entry, self._program, True))
            )
        if asker.file.runpath is not None:
            yield from self.own_places(asker)

    def _rpaths(self, asker: LoadedObject) -> tuple[Place, ...]:
        """Built from the top of the chain down, so that a long chain is walked once."""
        pending = []
        link: LoadedObject | None = asker
        while link is not None and link not in self._inherited:
            pending.append(link)
            link = link.needed_by or (None if link is self._program else self._program)
        inherited = self._inherited[link] if link else ()
        for link in reversed(pending):
            if link.file.runpath is None and link.file.rpath:
                own = {place.folder: place for place in self.own_places(link)}
                inherited = (*own.values(), *(p for p in inherited if p.folder not in own))
            self._inherited[link] = inherited
        return inherited

    def _locate(self, entry: str, owner: LoadedObject, typed: bool = False) -> str:
        """Expand the tokens, and give an absolute path on this machine."""
        expanded = _TOKEN.sub(lambda token: self._token(token[1] or token[2], owner), entry)
        if not entry.startswith("/"):
            return os.path.join(self.working_folder, expanded)
        return self._absolute(expanded, typed)

    def _token(self, name: str, owner: LoadedObject) -> str:
        if name == "ORIGIN":
            return owner.origin
        if name == "LIB":
            return self._system.lib_token
        return self._system.processor.platform_name
