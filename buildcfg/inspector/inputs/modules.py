"""Finding a Python module as the import system would, by looking at files only."""

import functools
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from buildcfg.base.paths import slashed, under
from buildcfg.inspector.installed.python import Interpreter

if TYPE_CHECKING:
    from buildcfg.inspector.installed.redirects import Redirect


class Module(NamedTuple):
    name: str
    file: str | None  # None: built in, a namespace package, in a zip archive, or not built yet
    folders: tuple[str, ...]  # where its submodules are; empty unless it is a package
    rebuilds: bool = False  # importing it runs its project's build, so its file may be stale

    @property
    def is_extension(self) -> bool:
        return self.file is not None and not self.file.endswith((".py", ".pyc"))


class _Listing(NamedTuple):
    files: frozenset[str]
    folders: frozenset[str]
    is_zipped: bool = False


_EMPTY = _Listing(frozenset(), frozenset())


class Finder:
    def __init__(self, python: Interpreter) -> None:
        self._python = python
        self._suffixes = (*python.suffixes, ".py", ".pyc")
        self._early = [each.load() for each in python.redirects if each.is_first]
        self._late = [each.load() for each in python.redirects if not each.is_first]
        self._rebuilding = {top: each for each in self._early[::-1] for top in each.rebuilt}
        self._listing = functools.cache(_listing)
        self._tagged = functools.cache(self._tagged_extensions)
        self.find = functools.cache(self._find)

    def _find(self, name: str) -> Module | None:
        if name in self._python.built_in:
            return Module(name, None, ())
        if builder := self._rebuilding.get(name.partition(".")[0]):
            if builder.lacking():
                return None
            module = _in_complete(builder, name) if builder.is_complete else self._search(name)
            if module is None and name in builder.files:
                module = Module(name, None, builder.folders.get(name, ()))
            return module and module._replace(rebuilds=True)
        return self._search(name)

    def find_all(self, name: str) -> list[Module]:
        """The one that is imported, and then every copy that it hides."""
        parent = name.rpartition(".")[0]
        parents = self.find_all(parent) if parent else ()
        folders = [f for each in parents for f in each.folders] if parent else self._python.path
        found = [
            self.find(name),
            *(self._redirected(each, name) for each in self._early),
            *self._along(name, folders, []),
            *(self._redirected(each, name) for each in self._late),
        ]
        distinct: dict[object, Module] = {}
        for each in filter(None, found):
            distinct.setdefault(os.path.realpath(each.file) if each.file else each.folders, each)
        return list(distinct.values())

    def for_other_pythons(self, name: str) -> list[str]:
        """Extension files of that name whose tag this interpreter does not accept."""
        start = name.rpartition(".")[2] + "."
        return [
            os.path.join(folder, entry)
            for folder in self._folders_for(name)
            for entry in self._tagged(folder)
            if entry.startswith(start)
        ]

    def _tagged_extensions(self, folder: str) -> list[str]:
        files = self._listing(folder).files
        return sorted(e for e in files if e.endswith((".so", ".pyd")) and e.count(".") == 2)

    def _search(self, name: str) -> Module | None:
        """In the order of sys.meta_path. A namespace on sys.path hides what a late hook knows."""
        portions: list[str] = []
        for redirect in self._early:
            if name in redirect.files or name in redirect.stems:
                if (module := self._redirected(redirect, name)) or name in redirect.files:
                    return module
            else:
                portions += redirect.folders.get(name, ())
        is_namespace = bool(portions)
        for module in self._along(name, self._folders_for(name), portions):
            if not is_namespace:
                return module
            portions += module.folders
        for redirect in self._late:
            portions += redirect.folders.get(name, ())
        if portions:
            return Module(name, None, tuple(dict.fromkeys(portions)))
        return next(filter(None, (self._redirected(each, name) for each in self._late)), None)

    def _along(self, name: str, folders: Sequence[str], portions: list[str]) -> Iterator[Module]:
        """The copies in `folders`. Those that have no __init__ are added to `portions`."""
        last = name.rpartition(".")[2]
        for folder in folders:
            if module := self._at(name, folder, last, portions):
                yield module

    def _at(self, name: str, folder: str, stem: str, portions: list[str]) -> Module | None:
        listing = self._listing(folder)
        if stem in listing.folders:
            package = os.path.join(folder, stem)
            if start := self._file_in(self._listing(package), "__init__"):
                return Module(
                    name, None if listing.is_zipped else under(package, start), (package,)
                )
            portions.append(package)
        if file := self._file_in(listing, stem):
            return Module(name, None if listing.is_zipped else os.path.join(folder, file), ())
        return None

    def _redirected(self, redirect: "Redirect", name: str) -> Module | None:
        if file := redirect.files.get(name):
            folder, base = os.path.split(file)
            if base not in self._listing(folder).files:
                return None
            is_package = base.startswith("__init__.")
            return Module(name, file, redirect.folders.get(name, (folder,)) if is_package else ())
        if stem := redirect.stems.get(name):
            return self._at(name, *os.path.split(stem), [])
        parent, _, last = name.rpartition(".")
        return (
            self._at(name, redirect.stems[parent], last, []) if parent in redirect.stems else None
        )

    def _folders_for(self, name: str) -> Sequence[str]:
        if parent := name.rpartition(".")[0]:
            package = self.find(parent)
            return package.folders if package else ()
        return self._python.path

    def _file_in(self, listing: _Listing, stem: str) -> str | None:
        for suffix in (".py", ".pyc") if listing.is_zipped else self._suffixes:
            if stem + suffix in listing.files:
                return stem + suffix
        return None


def _in_complete(redirect: "Redirect", name: str) -> Module | None:
    file, folders = redirect.files.get(name), redirect.folders.get(name, ())
    if file and os.path.isfile(file):
        return Module(name, file, folders)
    return Module(name, None, folders) if folders else None


def _listing(folder: str) -> _Listing:
    files, folders = [], []
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                try:
                    if entry.is_file():
                        files.append(entry.name)
                    elif entry.is_dir():
                        folders.append(entry.name)
                except OSError:  # a loop of links
                    continue
    except NotADirectoryError:
        return _zipped_listing(folder)
    except (OSError, ValueError):
        return _EMPTY
    return _Listing(frozenset(files), frozenset(folders))


def _zipped_listing(folder: str) -> _Listing:
    """`folder` is a zip archive, such as an egg, or a path inside one."""
    import zipfile

    archive = folder
    while not os.path.exists(archive):
        archive = os.path.dirname(archive)
    inside = f"{slashed(folder[len(archive) + 1 :])}/".lstrip("/")
    try:
        if not os.path.isfile(archive):
            return _EMPTY
        with zipfile.ZipFile(archive) as opened:
            names = [n[len(inside) :] for n in opened.namelist() if n.startswith(inside)]
    except (OSError, ValueError, zipfile.BadZipFile, NotImplementedError):
        return _EMPTY
    parts = [name.partition("/") for name in names]
    return _Listing(
        frozenset(first for first, slash, _ in parts if not slash),
        frozenset(first for first, slash, _ in parts if slash),
        is_zipped=True,
    )
