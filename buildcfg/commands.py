"""The only place that starts a subprocess."""

import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    status: int | None  # None: the command could not start, or ran out of time
    stdout: str
    stderr: str


def run(
    command: Sequence[str], *, env: Mapping[str, str] | None = None, timeout: float = 60
) -> Result:
    try:
        done = subprocess.run(
            command,
            env=env,
            timeout=timeout,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except subprocess.TimeoutExpired:
        return Result(None, "", f"no answer within {timeout:g} s")
    except OSError as problem:
        return Result(None, "", problem.strerror or str(problem))
    return Result(done.returncode, done.stdout, done.stderr)
