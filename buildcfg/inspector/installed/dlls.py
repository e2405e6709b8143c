"""What is known of a DLL that the search did not find: what it is, and where else it lies."""

import functools
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from buildcfg.base.knowledge import knowledge

# Entries under one folder: one that was named, and one that a file only happens to lie in.
WHOLE, NEARBY = 1_000_000, 20_000
_NEVER_SEARCHED = ("__pycache__", ".git", "node_modules", "include", "WinSxS")
_HASH = re.compile(r"-[0-9a-f]{32}(?=\.dll$)")


class KnownDll(NamedTuple):
    key: str
    subject: str
    workaround: str
    cure: str
    packages: tuple[str, ...]
    is_installed: bool

    @property
    def is_compilers(self) -> bool:
        """The runtime that a compiler links with, and so no back end that a user may do without."""
        return self.key in ("runtime", "debug-runtime", "old-runtime", "mingw-runtime")


@functools.cache
def known_dll(name: str) -> KnownDll | None:
    for key, table in knowledge("missing-dlls").items():
        if re.fullmatch(table["pattern"], name.lower()):
            return KnownDll(
                key,
                table["subject"],
                table["workaround"],
                table.get("cure", ""),
                tuple(table.get("packages", ())),
                table.get("is_installed", False),
            )
    return None


def original_name(name: str) -> str:
    """In lower case, and without the hash that delvewheel adds to a DLL that it bundles."""
    return _HASH.sub("", name.lower())


def is_bundled(name: str) -> bool:
    return original_name(name) != name.lower()


class Tree(NamedTuple):
    folder: str
    most_entries: int = WHOLE


class DllIndex:
    """Each folder is read when it is first asked about."""

    def __init__(self) -> None:
        self._by_name = functools.cache(_index)
        self._by_stem = functools.cache(self._index_by_stem)

    def under(self, folder: str) -> dict[str, list[str]]:
        """The paths of each name, which is in lower case."""
        return self._by_name(Tree(folder))

    def copies(self, name: str, trees: Iterable[Tree]) -> list[str]:
        found = (path for tree in trees for path in self._by_name(tree).get(name.lower(), ()))
        return list(dict.fromkeys(found))

    def namesakes(self, name: str, trees: Iterable[Tree]) -> list[str]:
        """DLLs whose names differ only in their numbers, or in MinGW's "lib"."""
        found = (path for tree in trees for path in self._by_stem(tree).get(_stem(name), ()))
        return [
            path for path in dict.fromkeys(found) if os.path.basename(path).lower() != name.lower()
        ]

    def _index_by_stem(self, tree: Tree) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for name, paths in self._by_name(tree).items():
            index.setdefault(_stem(name), []).extend(paths)
        return index


def _stem(name: str) -> str:
    return re.sub(r"^lib|[-_.\d]+", "", original_name(name))


def _index(tree: Tree) -> dict[str, list[str]]:
    index: dict[str, list[str]] = {}
    for entry in itertools.islice(_files_under(tree.folder), tree.most_entries):
        if entry.name.lower().endswith((".dll", ".pyd", ".exe")):
            index.setdefault(entry.name.lower(), []).append(entry.path)
    return index


def _files_under(tree: str) -> Iterator[os.DirEntry[str]]:
    """The shallowest first. Links to folders are not followed."""
    folders = [tree]
    for folder in folders:
        try:
            with os.scandir(folder) as scan:
                entries = sorted(scan, key=lambda entry: entry.name)
        except (OSError, ValueError):
            continue
        yield from entries
        below = (each for each in entries if each.name not in _NEVER_SEARCHED)
        folders += (each.path for each in below if each.is_dir(follow_symlinks=False))
