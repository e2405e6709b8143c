"""The only place that starts a subprocess."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import select
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, TextIO

from buildcfg.base.host import ON_WINDOWS

if TYPE_CHECKING:
    from pathlib import Path

_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class CommandResult:
    status: int | None  # None: it could not start or ran out of time, and `stderr` says which
    stdout: str
    stderr: str

    @property
    def ok(self) -> bool:
        return self.status == 0


class CommandLog:
    """A transcript that threads share. With no path, it keeps nothing."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._lock = threading.Lock()
        if path:
            path.write_text("")

    def write(self, text: str) -> None:
        """Append a paragraph."""
        if self._path:
            with self._lock, self._path.open("a", encoding="utf-8", errors="replace") as stream:
                stream.write(text.rstrip("\n") + "\n\n")

    def record(
        self, command: Sequence[str], result: CommandResult, *, stdout: bool, remark: str = ""
    ) -> None:
        output = (result.stdout if stdout else "") + result.stderr
        if output and not output.endswith("\n"):
            output += "\n"
        self.write(
            f"$ {shlex.join(command)}\n{output}exit status: {result.status} {remark}".strip()
        )


class CommandRunner:
    """Runs commands from any thread, and can end all of them at once."""

    def __init__(self, log: CommandLog | None = None) -> None:
        self.log = log or CommandLog()
        self._lock = threading.Lock()
        self._running: set[subprocess.Popen[str]] = set()
        self._stopped = False

    def run(
        self,
        command: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        timeout: float = 60,
        log_stdout: bool = True,
    ) -> CommandResult:
        result = self._capture(command, env, cwd, timeout)
        self.log.record(command, result, stdout=log_stdout)
        return result

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            for process in self._running:
                _kill_group(process)

    def _capture(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None,
        cwd: Path | None,
        timeout: float,
    ) -> CommandResult:
        with self._lock:
            if self._stopped:
                return CommandResult(None, "", "interrupted")
            try:
                # Its own group, so that a time limit also ends what a compiler driver started.
                process = subprocess.Popen(
                    command,
                    env=env,
                    cwd=cwd,
                    process_group=None if ON_WINDOWS else 0,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    encoding="utf-8",
                    errors="replace",
                )
            except OSError as problem:
                return CommandResult(None, "", problem.strerror or str(problem))
            self._running.add(process)
        with process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
                return CommandResult(process.returncode, stdout, stderr)
            except subprocess.TimeoutExpired:
                return CommandResult(None, "", f"no answer within {timeout:g} s")
            finally:
                with self._lock:
                    self._running.discard(process)
                if process.returncode is None:
                    _kill_group(process)


def _kill_group(process: subprocess.Popen[str]) -> None:
    with contextlib.suppress(ProcessLookupError):
        process.kill() if ON_WINDOWS else os.killpg(process.pid, signal.SIGKILL)


def run(
    command: Sequence[str], *, env: Mapping[str, str] | None = None, timeout: float = 60
) -> CommandResult:
    return CommandRunner().run(command, env=env, timeout=timeout)


def run_attached(
    command: Sequence[str],
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    output: IO[str] | None = None,
) -> int:
    """Run a command with no time limit, on the terminal or into `output`. Returns its status."""
    with subprocess.Popen(command, env=env, cwd=cwd, stdout=output, stderr=output) as process:
        try:
            return process.wait()
        finally:
            process.terminate()


def run_watched(
    command: Sequence[str],
    env: Mapping[str, str],
    output: TextIO,
    copy: Path,
    keep_going: Callable[[int], bool],
) -> int | None:
    """Run a command with no time limit. What it prints goes to `output` and to the file `copy`.

    `keep_going` is called with the process id several times a second. If it returns False, the
    command is asked to end, and the result is None.
    """
    reading, writing = _channel(output)
    with (
        open(reading, "rb", buffering=0) as channel,
        copy.open("wb") as log,
        subprocess.Popen(command, env=env, stdout=writing, stderr=writing) as process,
    ):
        os.close(writing)
        try:
            next_poll = 0.0
            while True:
                if time.monotonic() >= next_poll:
                    if not keep_going(process.pid):
                        return None
                    next_poll = time.monotonic() + _POLL_SECONDS
                if not select.select([channel], [], [], _POLL_SECONDS)[0]:
                    if process.poll() is not None:  # it ended, but a daemon holds the channel open
                        return process.returncode
                elif data := _read(channel):
                    log.write(data)
                    output.buffer.write(data)
                    output.buffer.flush()
                else:
                    return process.wait()
        finally:
            process.terminate()


def _channel(output: TextIO) -> tuple[int, int]:
    """A pipe, or a pseudo-terminal if `output` is a terminal, so that colours still work."""
    if not output.isatty():
        return os.pipe()
    import termios  # Windows has none

    reading, writing = os.openpty()
    termios.tcsetwinsize(writing, termios.tcgetwinsize(output))
    return reading, writing


def _read(channel: io.FileIO) -> bytes:
    try:
        return channel.read(1 << 16)
    except OSError:  # a pseudo-terminal gives EIO when its other end closes
        return b""


def spawn(
    command: Sequence[str],
    env: Mapping[str, str],
    blocked: Iterable[int],
    dispositions: Mapping[int, signal.Handlers],
) -> int:
    """Start a user's command as their shell would have, with our descriptors. Returns its id.

    Not with posix_spawn, which leaves glibc's own two signals ignored. Call it with one thread.
    """
    reading, writing = os.pipe()  # closed by a successful exec
    process_id = os.fork()
    if process_id == 0:
        try:
            for number, disposition in dispositions.items():
                signal.signal(number, disposition)
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
            os.write(writing, bytes([execute(command, env)]))
        finally:
            os._exit(127)
    os.close(writing)
    with open(reading, "rb") as channel:
        if error := channel.read():
            os.waitpid(process_id, 0)
            raise OSError(error[0], os.strerror(error[0]))
    return process_id


def execute(command: Sequence[str], env: Mapping[str, str]) -> int:
    """Become the command, as a shell would. Returns only on failure, with the error's number."""
    name, *arguments = command
    error = errno.ENOENT
    for path in [name] if "/" in name else (os.path.join(f, name) for f in os.get_exec_path(env)):
        try:
            os.execve(path, [name, *arguments], env)
        except OSError as problem:
            if problem.errno == errno.ENOEXEC and _is_text(path):  # a script with no #! line
                os.execve("/bin/sh", ["/bin/sh", "--", path, *arguments], env)
            if problem.errno and problem.errno not in (errno.ENOENT, errno.ENOTDIR):
                error = problem.errno
                if error != errno.EACCES:
                    break
    return error


def _is_text(path: str) -> bool:
    """By the shells' rule: no NUL in the first line."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return b"\0" not in file.readline(128)
    return False
