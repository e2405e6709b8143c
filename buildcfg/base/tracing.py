"""Lists every path that this process and its forked workers look at, the absent ones too.

A result may be reused only if all that it depends on is known. Asking each caller to declare its
paths would make one forgotten `os.path.exists` a stale result, so they are noted where they leave
Python. Audit events tell of opening and listing. `stat` raises none, so it is wrapped. Both affect
the whole process: only a command should trace, and never the API.
"""

import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

_LISTINGS = ("os.listdir", "os.scandir")
_VOLATILE = ("/proc/", "/sys/", "/dev/")
_WHOLE = "//"  # the first entry of a log that lacks nothing. No path is noted in this form

_active: list["PathTrace"] = []


class PathTrace:
    def __init__(self, log: int) -> None:
        self._log = log  # forked workers share it, and each write is appended whole
        self._seen: set[str] = set()
        self._skipped: tuple[str, ...] = _VOLATILE
        self._add(_WHOLE)

    def skip(self, folders: Iterable[str]) -> None:
        """From now on, leave out these and what lies below them."""
        self._skipped += tuple(f"{folder}/" for folder in folders)

    def paths(self) -> list[str] | None:
        """A folder that was listed ends in a slash. None if the list would be incomplete."""
        text = os.fsdecode(os.pread(self._log, os.fstat(self._log).st_size, 0))
        first, *paths = text.split("\0")
        return sorted(set(paths[:-1])) if first == _WHOLE else None

    def note_all(self, paths: Iterable[str]) -> None:
        for path in [path for path in paths if not path.startswith(self._skipped)]:
            self.note(path)

    def give_up(self) -> None:
        with contextlib.suppress(OSError):
            os.ftruncate(self._log, 0)

    def note(self, path: Any, ending: str = "") -> None:
        if isinstance(path, int):  # a descriptor, whose path was noted as it was opened
            return
        text = os.fsdecode("." if path is None else path)
        if f"{text}/".startswith(self._skipped) and "/.." not in text:
            return
        if text and "/__pycache__" not in text and "\0" not in text:
            self._add(text.rstrip("/") + ending or "/.")

    def _add(self, text: str) -> None:
        if text not in self._seen:
            self._seen.add(text)
            entry, written = os.fsencode(text) + b"\0", 0
            with contextlib.suppress(OSError):
                written = os.write(self._log, entry)
            if written != len(entry):  # the disk is full
                self.give_up()


def note_paths(paths: Iterable[str]) -> None:
    """For native code that asks the system itself."""
    for trace in _active:
        trace.note_all(paths)


@contextlib.contextmanager
def tracing_paths(log: int) -> Iterator[PathTrace]:
    """`log` is an empty file, open for reading and appending. It is closed afterwards."""
    stat, lstat = os.stat, os.lstat
    sys.addaudithook(_audit)
    _active.append(trace := PathTrace(log))
    os.stat, os.lstat = _noting(stat, trace), _noting(lstat, trace)
    try:
        yield trace
    finally:
        os.stat, os.lstat = stat, lstat
        _active.remove(trace)
        os.close(log)


def _noting(function: Callable[..., os.stat_result], trace: PathTrace) -> Any:
    def noted(path: Any, **options: Any) -> os.stat_result:
        trace.note(path)
        return function(path, **options)

    return noted


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    for trace in _active:
        if event == "open":
            trace.note(arguments[0])
        elif event in _LISTINGS:
            trace.note(arguments[0], "/")
        elif event == "subprocess.Popen":  # we cannot see what it reads
            trace.give_up()
