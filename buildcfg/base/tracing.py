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
_RAN_A_PROGRAM = "//"  # no path is noted in this form

_active: list["PathTrace"] = []


class PathTrace:
    def __init__(self, log: int) -> None:
        self._log = log  # forked workers share it, and each write is appended whole
        self._seen: set[str] = set()
        self._skipped: tuple[str, ...] = _VOLATILE

    def skip(self, folders: Iterable[str]) -> None:
        """From now on, leave out these and what lies below them."""
        self._skipped += tuple(f"{folder}/" for folder in folders)

    def paths(self) -> list[str] | None:
        """A folder that was listed ends in a slash. None if a program ran, which we cannot see."""
        text = os.fsdecode(os.pread(self._log, os.fstat(self._log).st_size, 0))
        paths = set(text.split("\0")[:-1])
        is_whole = text.endswith("\0") and _RAN_A_PROGRAM not in paths
        return sorted(paths) if is_whole else None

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
            os.write(self._log, os.fsencode(text) + b"\0")


def note_paths(paths: Iterable[str]) -> None:
    """For native code that asks the system itself."""
    for trace in _active:
        skipped = trace._skipped
        for path in [path for path in paths if not path.startswith(skipped)]:
            trace.note(path)


@contextlib.contextmanager
def tracing_paths() -> Iterator[PathTrace]:
    import fcntl

    log = os.memfd_create("buildcfg-paths")
    fcntl.fcntl(log, fcntl.F_SETFL, os.O_APPEND)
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
        elif event == "subprocess.Popen":
            trace._add(_RAN_A_PROGRAM)
