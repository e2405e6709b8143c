"""Libraries that are on the machine, whether or not the loader would find them."""

import collections
import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence

from buildcfg.base.knowledge import knowledge
from buildcfg.inspector.loader import LoadedObject, Process
from buildcfg.inspector.loader.files import Files
from buildcfg.inspector.loader.libc import Libc

# A number is a release only after a dash or with a dot: libLLVM-14 and liblua5.4, but not libc10.
_LIBRARY_NAME = re.compile(
    r"(.+?)(?:-[0-9a-f]{8})*(?:-\d+(?:\.\d+)*|[_.]?\d+(?:\.\d+)+)??\.so((?:\.\w+)*)"
)
_PACKAGE_FOLDERS = ("site-packages", "dist-packages")
# These hold unrelated software, so a file's neighbours there say nothing about it.
_SHARED_FOLDERS = re.compile(r"(/usr(/local)?|/opt|/var|/var/tmp|/tmp|/home|/mnt|/srv)?(/s?bin)?/?")
_SKIPPED = ("__pycache__", ".git", "include", "node_modules", "share")
_MOST_ENTRIES_NEARBY = 20_000
_MOST_ENTRIES_NAMED = 1_000_000


def family(name: str) -> str:
    """What releases and renamed copies have in common: libgomp for libgomp-a34b3233.so.1.0.0."""
    parts = _LIBRARY_NAME.fullmatch(os.path.basename(name))
    stem = parts[1] if parts else os.path.basename(name)
    plain = stem.rstrip("0123456789")
    return plain if plain in knowledge("libraries")["numbered_releases"]["stems"] else stem


def is_other_major(name: str, soname: str) -> bool:
    """Whether the two are as libffi.so.7 and libffi.so.8. libffi.so and libffi.so.8.1 are not."""
    stem, _, numbers = name.partition(".so.")
    other_stem, _, other_numbers = soname.partition(".so.")
    majors = {numbers.partition(".")[0], other_numbers.partition(".")[0]}
    return stem == other_stem and len(majors) == 2 and all(majors)


def package_folder(path: str) -> str | None:
    """The site-packages folder that holds `path`."""
    for name in _PACKAGE_FOLDERS:
        head, found, _ = path.rpartition(f"{os.sep}{name}{os.sep}")
        if found:
            return f"{head}{os.sep}{name}"
    return None


class LibraryIndex:
    def __init__(
        self,
        files: Files,
        search: Sequence[str],
        scanned: Sequence[str],
        python_folders: Sequence[str],
    ) -> None:
        self._files = files
        self._search = search
        self._scanned = scanned
        self._python_folders = python_folders
        self._listings: dict[tuple[str, int], dict[str, list[str]]] = {}

    def relatives(self, name: str, process: Process, user: LoadedObject) -> list[str]:
        """Paths of the files in `name`'s family, the nearest to `user` first."""
        listings = [*self._near(process, user), *self._system(process)]
        key = family(name)
        return list(dict.fromkeys(path for listing in listings for path in listing.get(key, ())))

    def everything(self, process: Process, user: LoadedObject) -> list[str]:
        """Every library near `user`, then those that the system offers to every file."""
        near = (p for listing in self._near(process, user) for ps in listing.values() for p in ps)
        return list(dict.fromkeys([*near, *process.system.libraries().values()]))

    def _near(self, process: Process, user: LoadedObject) -> Iterator[dict[str, list[str]]]:
        for folder in self._search:
            yield self._listing(folder, _MOST_ENTRIES_NAMED)
        for folder in self._scanned:
            if user.path.startswith(folder) and not self._is_shared(folder, process):
                yield self._listing(folder, _MOST_ENTRIES_NAMED)
        members = dict.fromkeys([*user.chain()[::-1], process.program])
        for member in members:
            for place in process.search.own_places(member):
                yield self._listing(place.folder, 0)
        for folder in process.environment.get("LD_LIBRARY_PATH", "").split(":"):
            if folder:
                yield self._listing(os.path.join(process.search.working_folder, folder), 0)
        for member in members:
            if packages := package_folder(member.path):
                yield self._listing(packages, _MOST_ENTRIES_NAMED)
            else:
                yield from self._beside(member, process)
        for folder in self._python_folders:
            most = _MOST_ENTRIES_NAMED if package_folder(folder + "/") else _MOST_ENTRIES_NEARBY
            yield self._listing(folder, 0 if self._is_shared(folder, process) else most)

    def _beside(self, member: LoadedObject, process: Process) -> Iterator[dict[str, list[str]]]:
        folder = os.path.normpath(member.origin)
        if self._is_shared(folder, process):
            return
        yield self._listing(folder, _MOST_ENTRIES_NEARBY)
        parent = os.path.dirname(folder)
        in_prefix = os.path.basename(folder) in ("bin", "lib", "lib64", "libexec")
        if in_prefix and not self._is_shared(parent, process):
            yield self._listing(parent, _MOST_ENTRIES_NEARBY)

    def _is_shared(self, folder: str, process: Process) -> bool:
        inner = folder.removeprefix(self._files.sysroot)
        return bool(_SHARED_FOLDERS.fullmatch(inner)) or folder in process.system.default_folders

    def _system(self, process: Process) -> Iterator[dict[str, list[str]]]:
        for folder in process.system.default_folders[:2]:
            yield self._listing(folder, _MOST_ENTRIES_NEARBY)
        for folder in ("/lib", "/usr/lib", "/usr/local/lib") if process.libc is Libc.MUSL else ():
            yield self._listing(self._files.inside(folder), _MOST_ENTRIES_NEARBY)
        for pattern in knowledge("libraries")["private_folders"]["patterns"]:
            for folder in sorted(glob.glob(glob.escape(self._files.sysroot) + pattern)):
                yield self._listing(folder, 0)
        if prefix := process.environment.get("CONDA_PREFIX"):
            yield self._listing(f"{prefix}/lib", 0)

    def _listing(self, folder: str, most_entries: int) -> dict[str, list[str]]:
        """Libraries by family. Subfolders are read, shallow ones first, until the limit."""
        key = (folder, most_entries)
        if key not in self._listings:
            listing = collections.defaultdict(list)
            for path in _walk(folder, most_entries):
                listing[family(path)].append(path)
            self._listings[key] = dict(listing)
        return self._listings[key]


def _walk(top: str, most_entries: int) -> Iterable[str]:
    folders = collections.deque([top])
    seen = 0
    while folders and seen <= most_entries:
        try:
            with os.scandir(folders.popleft()) as scan:
                entries = sorted(scan, key=lambda entry: entry.name)
        except OSError:
            continue
        seen += len(entries)
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if entry.name not in _SKIPPED:
                    folders.append(entry.path)
            elif entry.name.endswith(".so") or ".so." in entry.name:
                yield entry.path
