"""Where musl looks for a library.

A name with a slash is a path. For any other, the order is:

1. LD_LIBRARY_PATH.
2. The RUNPATH, or else the RPATH, of the file that asks, of the file that asked for that one, and
   so on. The two mean the same. dlopen always asks as the program, and a preload as nobody.
3. The folders in /etc/ld-musl-ARCH.path, or without that file /lib, /usr/local/lib and /usr/lib.

There is no cache, and there are no subfolders for processors. $ORIGIN is the only token, and only
in step 2. The first file that opens is taken, whatever it holds.
"""

import errno
import os
import re
from collections.abc import Iterator, Mapping

from buildcfg.inspector.loader.musl.system import MuslSystem, split_path
from buildcfg.inspector.loader.objects import LoadedObject, Place, SearchRule
from buildcfg.inspector.loader.search import Search

_ORIGIN = re.compile(r"\$(ORIGIN|\{ORIGIN\})")
_OTHER_TOKEN = re.compile(r"\$(?!ORIGIN|\{ORIGIN\})\{?\w*\}?")


def unknown_token(owner: LoadedObject) -> str | None:
    """One such as $LIB, for which musl drops the file's whole search path."""
    token = _OTHER_TOKEN.search(owner.file.search_path)
    return token[0] if token else None


class MuslSearch(Search):
    passes_over_other_machines = False
    _system: MuslSystem

    def __init__(
        self, system: MuslSystem, program: LoadedObject, environment: Mapping[str, str], folder: str
    ) -> None:
        super().__init__(system, program, folder)
        self._library_path = split_path(environment.get("LD_LIBRARY_PATH", ""))

    def candidates(
        self, name: str, asker: LoadedObject | None, typed: bool = False
    ) -> Iterator[tuple[Place, str]]:
        if "/" in name:
            folder, base = os.path.split(self._absolute(name, typed))
            yield Place(SearchRule.PATH), os.path.join(self._tidy(folder), base)
            return
        for place in self._places(self._program if typed and asker else asker):
            yield place, os.path.join(place.folder, name)

    def own_places(self, owner: LoadedObject) -> list[Place]:
        return [] if unknown_token(owner) else self.stated_places(owner)

    def stated_places(self, owner: LoadedObject) -> list[Place]:
        """Those of the file's search path, even if musl drops it."""
        rule = SearchRule.RPATH if owner.file.runpath is None else SearchRule.RUNPATH
        places = []
        for entry in split_path(owner.file.search_path):
            expanded = _ORIGIN.sub(lambda _: owner.origin, entry)
            folder = expanded if entry.startswith("$") else self._absolute(expanded)
            places.append(Place(rule, self._tidy(folder), owner))
        return places

    def _places(self, asker: LoadedObject | None) -> Iterator[Place]:
        for entry in self._library_path:
            yield Place(SearchRule.LIBRARY_PATH, self._tidy(self._absolute(entry, typed=True)))
        while asker:
            yield from self.own_places(asker)
            is_last = asker is self._program or asker.preloaded
            asker = None if is_last else asker.needed_by or self._program
        rule = SearchRule.PATH_FILE if self._system.has_path_file else SearchRule.DEFAULT
        for folder in self._system.default_folders:
            yield Place(rule, os.path.join(self.working_folder, folder))

    def _ends_at(self, problem: OSError) -> bool:
        return problem.errno not in (errno.EACCES, errno.ENAMETOOLONG)
