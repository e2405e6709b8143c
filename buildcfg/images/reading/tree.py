"""The files that a container would see, kept in memory as an index into the layers.

No name from a layer ever becomes a path on this machine, so a link or a ".." has nowhere to lead
but into this tree. Whiteouts follow layer.md of the OCI image specification.
"""

import errno
import itertools
import os
import stat
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from buildcfg.images.reading.extents import Extent
from buildcfg.images.reading.limits import LONGEST_NAME, MOST_ENTRIES, BadImage
from buildcfg.images.reading.tar import HARD_LINK, TarEntry

_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"
_MOST_LINKS = 40  # the kernel's limit
_PLAIN_FOLDER = TarEntry("", stat.S_IFDIR, 0o755, 0, 0, 0, "", Extent(-1, 0, 0))
_NO_CHILDREN: dict[str, "Inode"] = {}


class Account(NamedTuple):
    user: int = 0
    groups: frozenset[int] = frozenset({0})


class Inode:
    """A file, with all of its hard links."""

    __slots__ = ("children", "entry", "kind", "layer", "names", "number")

    def __init__(self, entry: TarEntry, layer: int, number: int) -> None:
        self.entry = entry
        self.kind = entry.kind
        self.layer = layer  # the one that brought it, from 1
        self.number = number
        self.names = 1
        self.children = {} if entry.kind == stat.S_IFDIR else _NO_CHILDREN

    def allows(self, account: Account, access: int) -> bool:
        """`access` is as for os.access."""
        entry = self.entry
        if account.user == 0:
            return not access & os.X_OK or self.kind == stat.S_IFDIR or bool(entry.mode & 0o111)
        shift = 6 if entry.owner == account.user else 3 if entry.group in account.groups else 0
        return entry.mode >> shift & access == access

    def walk(self, path: str) -> Iterator[tuple[str, "Inode"]]:
        """Itself and everything below it. The root's `path` is empty."""
        pending = [(path, self)]
        while pending:
            yield (pair := pending.pop())
            pending += ((f"{pair[0]}/{name}", child) for name, child in pair[1].children.items())


class Removal(NamedTuple):
    path: str
    inode: Inode
    layer: int  # the one that removed or replaced it


def failure(code: int, path: str) -> OSError:
    return OSError(code, os.strerror(code), path)


class FileTree:
    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self._entries_left = MOST_ENTRIES
        self.root = Inode(_PLAIN_FOLDER, 0, next(self._numbers))
        self.removals: list[Removal] = []
        self.sparse_files: list[str] = []
        self._folders: dict[str, tuple[str, Inode]] = {}  # what each spelling has led to

    def find(
        self, path: str, *, follow: bool = True, account: Account | None = None, make_in: int = 0
    ) -> tuple[str, Inode]:
        """Its real path and inode, as under chroot. With `make_in`, that layer adds folders."""
        trail = [("", self.root)]
        pending, links = path.split("/")[::-1], 0
        while pending:
            name, (folder_path, folder) = pending.pop(), trail[-1]
            if folder.kind != stat.S_IFDIR:
                raise failure(errno.ENOTDIR, path)
            if name in ("", "."):
                continue
            if account and not folder.allows(account, os.X_OK):
                raise failure(errno.EACCES, path)
            if name == "..":
                del trail[max(1, len(trail) - 1) :]
                continue
            child = folder.children.get(name)
            if child is None and make_in:
                _refuse_if_too_long(folder_path)
                child = folder.children[name] = self._inode(_PLAIN_FOLDER, make_in)
            if child is None:
                raise failure(errno.ENOENT, path)
            if child.kind == stat.S_IFLNK and (follow or pending):
                links += 1
                if links > _MOST_LINKS:
                    raise failure(errno.ELOOP, path)
                if child.entry.target.startswith("/"):
                    del trail[1:]
                pending += child.entry.target.split("/")[::-1]
            else:
                trail.append((f"{folder_path}/{name}", child))
        return trail[-1]

    def text_of(self, path: str, most: int = 1 << 20) -> str:
        """Empty if there is no such file."""
        try:
            contents = self.find(path)[1].entry.contents
        except OSError:
            return ""
        return os.fsdecode(contents.read(0, most)) if contents.size else ""

    def apply(self, entries: Iterable[TarEntry], layer: int) -> None:
        """Whiteouts hide only what lower layers have, wherever they stand in their own."""
        named: list[tuple[str, TarEntry]] = []
        for entry in entries:
            self._count_entry()
            named.append((_tidy(entry.name), entry))
        whiteouts = [path for path, _ in named if path.rpartition("/")[2].startswith(_WHITEOUT)]
        written = {path for path, _ in named} if whiteouts else set()
        for path in whiteouts:
            self._white_out(path, written, layer)
        self._folders.clear()
        for path, entry in named:
            folder, _, name = path.rpartition("/")
            if name and not name.startswith(_WHITEOUT):
                try:
                    self._add(folder, name, entry, layer)
                except OSError as problem:
                    reason = f"{problem.filename}: {(problem.strerror or '').lower()}"
                    raise BadImage(f"its entry {entry.name} cannot be made ({reason})") from None

    def _count_entry(self) -> None:
        self._entries_left -= 1
        if self._entries_left < 0:
            raise BadImage(f"the image has more than the limit of {MOST_ENTRIES:,} entries")

    def _inode(self, entry: TarEntry, layer: int) -> Inode:
        if entry is _PLAIN_FOLDER:
            self._count_entry()
        return Inode(entry, layer, next(self._numbers))

    def _add(self, folder: str, name: str, entry: TarEntry, layer: int) -> None:
        if folder not in self._folders:
            self._folders[folder] = self.find(f"{folder}/", make_in=layer)
        folder_path, parent = self._folders[folder]
        _refuse_if_too_long(folder_path)
        old = parent.children.get(name)
        if old and old.kind == entry.kind == stat.S_IFDIR:
            old.entry = entry
            return
        if entry.kind == HARD_LINK:
            new = self.find(_tidy(entry.target), follow=False)[1]
            if new.kind == stat.S_IFDIR:
                raise failure(errno.EISDIR, entry.target)
            new.names += 1
        else:
            new = self._inode(entry, layer)
        if old:
            self.removals.append(Removal(f"{folder_path}/{name}", old, layer))
            if old.kind != stat.S_IFREG:
                self._folders.clear()
        if entry.is_sparse:
            self.sparse_files.append(f"{folder_path}/{name}")
        parent.children[name] = new

    def _white_out(self, path: str, written: set[str], layer: int) -> None:
        folder, _, name = path.rpartition("/")
        try:
            # Where this layer puts a folder in place of a link, the link's target stays as it is.
            for above in itertools.accumulate(folder.split("/"), "{}/{}".format):
                if above in written and self.find(above, follow=False)[1].kind != stat.S_IFDIR:
                    return
            folder_path, parent = self.find(folder)
        except OSError:
            return
        for hidden in list(parent.children) if name == _OPAQUE else [name.removeprefix(_WHITEOUT)]:
            if old := parent.children.pop(hidden, None):
                self.removals.append(Removal(f"{folder_path}/{hidden}", old, layer))


def _refuse_if_too_long(folder: str) -> None:
    """Through links, short names can make a tree of any depth."""
    if len(folder) > LONGEST_NAME:
        raise BadImage(f"a path in it is longer than the limit of {LONGEST_NAME:,} bytes")


def _tidy(name: str) -> str:
    """Absolute, and empty for the root."""
    path = f"/{name.removeprefix('./')}".rstrip("/")
    if "/." not in path and "//" not in path:
        return path
    plain = os.path.normpath(name.lstrip("/"))
    if plain.partition("/")[0] == "..":
        raise BadImage(f"its entry {name} lies outside the image")
    return "" if plain == "." else f"/{plain}"
