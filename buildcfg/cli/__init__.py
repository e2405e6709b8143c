"""The `buildcfg` command: picks the subcommand, and is the one boundary for errors."""

import argparse
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from types import ModuleType

from buildcfg.base.errors import BuildcfgError
from buildcfg.base.host import ON_WINDOWS
from buildcfg.base.spelling import LOOSE, spelling_advice
from buildcfg.report.wording import printable

# Each is a module here with `main(arguments) -> int`, imported only when it runs.
# A command with no description is called by generated files, not by people.
_COMMANDS: dict[str, str | None] = {
    "doctor": "say which packages of a Python environment are broken, and how to mend them",
    "configure": "choose a compiler and libraries that work together, and write a Makefile",
    "env": "make the same choice for another build, such as pip's, and run it or print it",
    "probe": "show every compiler and library found, and what can go with what",
    "init": "write buildcfg.toml and ./configure for a Meson project",
    "matrix": "build and check a project in many configurations, here or in CI",
    "make": None,
    "inspect": "predict how programs, libraries, wheels and imports will load",
    "diff": "say whether programs built against a library still work with its next release",
    "run": "run a command, and check each library that it really loads",
    "completion": "print a script for Tab completion in bash or zsh",
    "explain": "find the cause in a failed log, or say what a finding's code means",
}
_PORTABLE = ("doctor", "inspect", "explain", "completion")
_BY_SIGINT, _BY_SIGPIPE = 130, 141  # as a shell reports them


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    # Python sets a stream to None when its descriptor is closed.
    sys.stdout, sys.stderr = sys.stdout or io.StringIO(), sys.stderr or io.StringIO()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
        if ON_WINDOWS:  # a redirected report would be in the local code page
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    try:
        if not words or words[0] not in _COMMANDS:
            return _without_command(words)
        if ON_WINDOWS and words[0] not in _PORTABLE:
            raise BuildcfgError(
                f"`buildcfg {words[0]}` runs only on Linux; here, use doctor, inspect or explain"
            )
        if words[0] == "doctor":
            _prefer_our_own_modules()
        module = _import_command(words[0])
        status: int = module.main(words[1:])
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # Python flushes again as it exits, and would complain a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BY_SIGPIPE
    except (BuildcfgError, OSError) as problem:
        text = str(problem)
        if isinstance(problem, OSError) and problem.filename and problem.strerror:
            text = f"{problem.filename}: {problem.strerror}"
        lines = "\n".join(printable(line) for line in text.split("\n"))
        print(f"buildcfg: error: {lines}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return _BY_SIGINT


def _prefer_our_own_modules() -> None:
    """PYTHONPATH belongs to the sick environment, and may hold broken copies of what we import."""
    theirs = {os.path.abspath(f) for f in os.environ.get("PYTHONPATH", "").split(os.pathsep) if f}
    sys.path.sort(key=lambda folder: folder in theirs)


def _import_command(name: str) -> ModuleType:
    """Modules live until the exit. Searching them for garbage took a tenth of the start."""
    gc.disable()
    try:
        return importlib.import_module(f"buildcfg.cli.{name.replace('-', '_')}")
    finally:
        gc.freeze()
        gc.enable()


def _without_command(words: list[str]) -> int:
    from importlib.metadata import version

    public = {name: about for name, about in _COMMANDS.items() if about}
    parser = argparse.ArgumentParser(
        prog="buildcfg",
        description="Makes a native build work, or says exactly why it cannot.",
        epilog="commands:\n" + "\n".join(f"  {name:10} {about}" for name, about in public.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"buildcfg {version('buildcfg')}")
    parser.add_argument("command", metavar="COMMAND", help="`buildcfg COMMAND --help` says more")
    if not words:
        parser.print_help(sys.stderr)
        return 2
    command = parser.parse_args(words[:1]).command
    raise BuildcfgError(f"unknown command {command!r}; {spelling_advice(command, public, LOOSE)}")
