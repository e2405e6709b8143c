"""What a container runs first, and whether the kernel can start it."""

import os
import shlex
import shutil
import stat
from enum import Enum, auto
from typing import NamedTuple

from buildcfg.binaries.elf import machine_name
from buildcfg.binaries.elf.constants import EM_AARCH64, EM_X86_64, MAGIC
from buildcfg.images.container import Container
from buildcfg.report import Fault, Severity, Wording

_EM_386, _EM_ARM = 3, 40
_RUNNABLE = {"amd64": (EM_X86_64, _EM_386), "arm64": (EM_AARCH64, _EM_ARM)}
_FIRST_LINE = 256  # as much as the kernel reads
_MOST_SCRIPTS = 5  # of which each is the interpreter of the last
_LONGEST_SCRIPT = 1 << 20


class Obstacle(Enum):
    ABSENT = auto()
    NOT_EXECUTABLE = auto()
    CARRIAGE_RETURN = auto()
    NO_FORMAT = auto()
    OTHER_PROCESSOR = auto()


class CannotStart(NamedTuple):
    instruction: str  # ENTRYPOINT or CMD
    obstacle: Obstacle
    name: str  # of the file that has the obstacle, as it is asked for
    script: str | None = None  # whose interpreter that is
    machine: int = 0
    behind: Obstacle | None = None  # what the same file meets once that one is gone

    def wording(self) -> Wording:
        problem, effect, cure = self._phrases(self.obstacle)
        subject = f"{self.script} needs {self.name}, which" if self.script else self.name
        summary = f"the image's {self.instruction} cannot start: {subject} {problem}"
        if self.behind is None:
            return Wording(summary, [f"effect: {effect}"], [cure])
        also, _, next_cure = self._phrases(self.behind)
        return Wording(
            summary, [f"effect: {effect}", f"it also {also}"], [cure, f"and {next_cure}"]
        )

    def _phrases(self, obstacle: Obstacle) -> tuple[str, str, str]:
        """The problem, its effect and its cure."""
        return {
            Obstacle.ABSENT: (
                "is not in the image" if "/" in self.name else "is not on the image's PATH",
                "no such file or directory" if "/" in self.name else "not found",
                "install it, or name a program that the image has",
            ),
            Obstacle.NOT_EXECUTABLE: (
                "cannot be executed by the image's user",
                "permission denied",
                "make it a file that all may execute, in a folder that all may search",
            ),
            Obstacle.CARRIAGE_RETURN: (
                "has Windows' line endings, so its first line names no interpreter",
                "no such file or directory",
                "keep its line endings as LF, as with `*.sh text eol=lf` in .gitattributes",
            ),
            Obstacle.NO_FORMAT: (
                "is neither a program nor a script with a #! line",
                "exec format error",
                "if it is a script, make #!/bin/sh its very first bytes",
            ),
            Obstacle.OTHER_PROCESSOR: (
                f"is built for {machine_name(self.machine)}, and the image is not",
                "exec format error",
                "build it for the image's platform",
            ),
        }[obstacle]


class EntryPoint(NamedTuple):
    program: str | None = None  # the ELF file that the process is made from
    fault: Fault | None = None
    sets_library_path: bool = False  # a script or a shell's command may do so


def entry_point_of(container: Container) -> EntryPoint:
    manifest = container.image.manifest
    words = (*manifest.entry_point, *manifest.command)
    if not (words and words[0]):
        return EntryPoint()
    name, script, texts = words[0], None, " ".join(words).encode()
    instruction = "ENTRYPOINT" if manifest.entry_point else "CMD"

    def stopped(
        obstacle: Obstacle, path: str | None, machine: int = 0, behind: Obstacle | None = None
    ) -> EntryPoint:
        cause = CannotStart(instruction, obstacle, path or name, script, machine, behind)
        is_replaceable = obstacle is Obstacle.ABSENT and not (script or manifest.entry_point)
        severity = Severity.WARNING if is_replaceable else Severity.ERROR
        files = tuple(filter(None, (path, script)))
        return EntryPoint(None, Fault("broken-entry-point", severity, cause, files, keys=(name,)))

    for _ in range(_MOST_SCRIPTS):
        path = _located(name, container)
        if path is None:
            return stopped(Obstacle.ABSENT, None)
        # Through the tree, since a program need not be readable to be started.
        inode = container.image.tree.find(path)[1]
        if inode.kind != stat.S_IFREG:
            return stopped(Obstacle.NOT_EXECUTABLE, path)
        contents = inode.entry.contents
        start = contents.read(0, _FIRST_LINE)
        if not os.access(path, os.X_OK):
            has_crlf = (interpreter_in(start) or "").endswith("\r")
            behind = Obstacle.CARRIAGE_RETURN if has_crlf else None
            return stopped(Obstacle.NOT_EXECUTABLE, path, behind=behind)
        if start.startswith(MAGIC):
            machine = int.from_bytes(start[18:20], "little")
            if machine not in _RUNNABLE[manifest.architecture]:
                return stopped(Obstacle.OTHER_PROCESSOR, path, machine)
            return EntryPoint(path, None, b"LD_LIBRARY_PATH" in texts)
        if not (interpreter := interpreter_in(start)):
            return stopped(Obstacle.NO_FORMAT, path)
        if interpreter.endswith("\r"):
            return stopped(Obstacle.CARRIAGE_RETURN, path)
        name, script, texts = interpreter, path, texts + contents.read(0, _LONGEST_SCRIPT)
        if "/" not in name and not os.path.exists("/usr/bin/env"):
            name = "/usr/bin/env"
    return EntryPoint()


def interpreter_in(start: bytes) -> str | None:
    """What a script's first line names. After `env`, that is a command to find on PATH."""
    line = os.fsdecode(start.partition(b"\n")[0])
    words = [word for word in line[2:].replace("\t", " ").split(" ") if word]
    if not (line.startswith("#!") and words) or "\0" in line:
        return None
    is_plain_env = words[0] == "/usr/bin/env" and len(words) == 2 and not words[1].startswith("-")
    return words[1] if is_plain_env else os.path.abspath(words[0])


def words_of(container: Container) -> list[str]:
    """Those of the command, with the command of a shell's -c split up."""
    manifest, words = container.image.manifest, []
    for word in (*manifest.entry_point, *manifest.command):
        try:
            words += shlex.split(word)
        except ValueError:
            words += word.split()
    return words


def _located(name: str, container: Container) -> str | None:
    """Whether or not the user may run it. On PATH, one that may be run is preferred."""
    search_path = container.variables["PATH"]
    if found := shutil.which(name, path=search_path):
        return os.path.abspath(found)
    for folder in [""] if "/" in name else search_path.split(":"):
        path = os.path.abspath(os.path.join(folder, name))
        try:
            if container.image.tree.find(path)[1].kind == stat.S_IFREG or "/" in name:
                return path
        except OSError:
            continue
    return None
