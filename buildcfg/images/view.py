"""Shows this process a container's files in place of the machine's, as chroot would.

The inspector and the doctor ask for files in hundreds of places, by paths that come from RPATHs,
.pth files, RECORDs and Python source. If each had to add a prefix, one that forgot would read this
machine's files. chroot itself needs root, and many CI machines forbid user namespaces. So the few
functions through which Python reaches files are answered from the image's tree, and an audit hook
refuses whatever goes round them, or would write or run something.

Both affect the whole process. The API therefore does this in a child (child.py).
"""

import builtins
import contextlib
import errno
import functools
import importlib
import io
import os
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, Any, Self

from buildcfg.base.errors import BuildcfgError
from buildcfg.base.image_view import in_image, on_this_machine, viewing
from buildcfg.images.container import Container
from buildcfg.images.reading.extents import ExtentReader
from buildcfg.images.reading.manifests import MACHINES
from buildcfg.images.reading.tree import Inode, failure

_REFUSED_EVENTS = frozenset(
    {
        *("open", "os.listdir", "os.scandir", "os.chdir", "os.getxattr", "os.listxattr"),
        *("os.mkdir", "os.remove", "os.rmdir", "os.rename", "os.link", "os.symlink"),
        *("os.chmod", "os.chown", "os.truncate", "os.utime", "sqlite3.connect"),
        *("os.exec", "os.posix_spawn", "os.system", "subprocess.Popen", "ctypes.dlopen"),
    }
)
_SECOND = 10**9
_BETWEEN_LAYERS = 3600  # seconds of ctime, by which the doctor sees that a later layer wrote a file


@contextlib.contextmanager
def inside(container: Container) -> Iterator[None]:
    files = _ContainerFiles(container)
    importer = importlib.import_module("_frozen_importlib")
    load = importer._find_and_load

    def load_our_module(*arguments: object) -> object:
        with on_this_machine():
            return load(*arguments)

    answers: dict[tuple[object, str], Callable[..., object]] = {
        (builtins, "open"): files.open,
        (io, "open"): files.open,
        (os, "open"): files.descriptor,
        (os, "stat"): files.stat,
        (os, "lstat"): functools.partial(files.stat, follow_symlinks=False),
        (os, "readlink"): files.readlink,
        (os, "access"): files.access,
        (os, "listdir"): files.listdir,
        (os, "scandir"): files.scandir,
        (os, "getcwd"): lambda: container.working_folder,
        (os, "geteuid"): lambda: container.account.user,
        (importer, "_find_and_load"): load_our_module,
    }
    _install_guard()
    with contextlib.ExitStack() as undo:
        for (module, name), answer in answers.items():
            undo.callback(setattr, module, name, usual := getattr(module, name))
            setattr(module, name, _either(answer, usual))
        with viewing(MACHINES[container.image.manifest.architecture]):
            yield


def _either(answer: Callable[..., object], usual: Callable[..., object]) -> Callable[..., object]:
    def function(*arguments: Any, **options: Any) -> object:
        is_descriptor = arguments and type(arguments[0]) is int
        return (answer if in_image() and not is_descriptor else usual)(*arguments, **options)

    return function


@functools.cache
def _install_guard() -> None:
    def refuse(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _REFUSED_EVENTS and in_image():
            subject = arguments[0]
            if type(subject) is not int and (event, subject) != ("sqlite3.connect", ":memory:"):
                raise PermissionError(errno.EPERM, f"{event} is refused inside an image", subject)

    sys.addaudithook(refuse)


class _ContainerFiles:
    """Each public method answers as the function of that name does."""

    def __init__(self, container: Container) -> None:
        self._tree = container.image.tree
        self._account = container.account
        self._working_folder = container.working_folder
        self._folders: dict[str, Inode] = {}  # by spelling, those that the user may search

    def _inode(self, given: Any, follow: bool = True) -> Inode:
        path = given if type(given) is str else os.fsdecode(given)
        if not path.startswith("/"):
            if not path:
                raise failure(errno.ENOENT, path)
            path = f"{self._working_folder}/{path}"
        folder, _, name = path.rpartition("/")
        if folder not in self._folders:
            try:
                self._folders[folder] = self._tree.find(f"{folder}/.", account=self._account)[1]
            except OSError as problem:
                raise failure(problem.errno or errno.ENOENT, given) from None
        parent = self._folders[folder]
        inode = parent.children.get(name)
        is_plain = inode and not (follow and inode.kind == stat.S_IFLNK)
        if inode and is_plain and parent.allows(self._account, os.X_OK):
            return inode
        return self._tree.find(path, follow=follow, account=self._account)[1]

    def _readable(self, path: Any) -> Inode:
        inode = self._inode(path)
        if not inode.allows(self._account, os.R_OK):
            raise failure(errno.EACCES, path)
        return inode

    def _regular_file(self, path: Any, is_for_writing: bool) -> Inode:
        if is_for_writing:
            raise failure(errno.EROFS, path)
        inode = self._readable(path)
        if inode.kind != stat.S_IFREG or inode.entry.is_sparse:
            raise failure(errno.EISDIR if inode.kind == stat.S_IFDIR else errno.ENXIO, path)
        return inode

    def open(
        self,
        file: Any,
        mode: str = "r",
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
    ) -> io.IOBase | IO[str]:
        raw = ExtentReader(self._regular_file(file, bool(mode.strip("rbt"))).entry.contents)
        if "b" in mode:
            return io.BufferedReader(raw) if buffering else raw
        return io.TextIOWrapper(io.BufferedReader(raw), encoding, errors, newline)

    def descriptor(self, path: Any, flags: int, mode: int = 0) -> int:
        """Of a nameless copy. To be mapped, a file must start on a page, as few in a tar do."""
        inode = self._regular_file(path, bool(flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)))
        with on_this_machine(), tempfile.TemporaryFile(buffering=0, prefix="buildcfg-") as copy:
            try:
                inode.entry.contents.copy_to(copy.fileno())
            except OSError as problem:  # callers would take it for a fault of that one file
                raise BuildcfgError(
                    f"cannot copy {path} out of the image: {problem}; TMPDIR says where it goes"
                ) from None
            copy.seek(0)
            return os.dup(copy.fileno())

    def stat(self, path: Any, *, follow_symlinks: bool = True) -> os.stat_result:
        inode = self._inode(path, follow_symlinks)
        entry, changed = inode.entry, inode.layer * _BETWEEN_LAYERS
        size, times = entry.contents.size or len(entry.target), (entry.time, entry.time, changed)
        identity = (inode.kind | entry.mode, inode.number, 0, inode.names, entry.owner, entry.group)
        exact_times = (time * _SECOND for time in times)
        return os.stat_result((*identity, size, *times, *times, *exact_times))

    def readlink(self, path: Any) -> str:
        inode = self._inode(path, follow=False)
        if inode.kind != stat.S_IFLNK:
            raise failure(errno.EINVAL, path)
        return inode.entry.target

    def access(self, path: Any, mode: int) -> bool:
        try:
            return self._inode(path).allows(self._account, mode)
        except OSError:
            return False

    def _children(self, path: Any) -> dict[str, Inode]:
        inode = self._readable(path)
        if inode.kind != stat.S_IFDIR:
            raise failure(errno.ENOTDIR, path)
        return inode.children

    def listdir(self, path: Any = ".") -> list[str]:
        return list(self._children(path))

    def scandir(self, path: Any = ".") -> "_FolderScan":
        start, children = os.path.join(path, ""), self._children(path).items()
        return _FolderScan(_FolderEntry(name, start + name, each.kind) for name, each in children)


class _FolderEntry:
    """As os.DirEntry."""

    __slots__ = ("_kind", "name", "path")

    def __init__(self, name: str, path: str, kind: int) -> None:
        self.name, self.path, self._kind = name, path, kind

    def __fspath__(self) -> str:
        return self.path

    def is_symlink(self) -> bool:
        return self._kind == stat.S_IFLNK

    def is_junction(self) -> bool:
        return False

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        is_followed = follow_symlinks and self._kind == stat.S_IFLNK
        return os.path.isdir(self.path) if is_followed else self._kind == stat.S_IFDIR

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        is_followed = follow_symlinks and self._kind == stat.S_IFLNK
        return os.path.isfile(self.path) if is_followed else self._kind == stat.S_IFREG

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path, follow_symlinks=follow_symlinks)


class _FolderScan:
    """As what os.scandir returns."""

    def __init__(self, entries: Iterator[_FolderEntry]) -> None:
        self._entries = entries

    def __iter__(self) -> Iterator[_FolderEntry]:
        return self._entries

    def __next__(self) -> _FolderEntry:
        return next(self._entries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *problem: object) -> None:
        pass
