"""The files that a log names, where they exist on this machine."""

import contextlib
import os
import re

from buildcfg.base import host
from buildcfg.logs.scan import KnownError

_FOLDER = re.compile(
    r"Entering directory '([^']+)'|\bcd (\S+) &&|Build files have been written to: (.+)"
)
_INPUT = re.compile(r"(?<![^\s'\"=,(:])([^\s'\"=,():]+\.(?:o|a|so(?:\.\d+)*))(?![^\s'\":(),])")
_LIBRARY = re.compile(r"(?<!\S)-l(:?[\w.+-]+)")
_LIBRARY_FOLDER = re.compile(r"(?<!\S)-L ?(\S+)")
_OUTPUT = re.compile(r" -o (\S+)")
_FAILED_TARGET = re.compile(r"\*\*\* \[(?:\S+ )?([^\]\s]+)\] Error")
_CMAKE_TARGET = re.compile(r"CMakeFiles/[^/\s]+\.dir/")
_CMAKE_SCRIPT = re.compile(r"(?<![^\s\[])([^\s\[]*?)(CMakeFiles/[^/\s]+\.dir/)build\.make")
_RESPONSE_FILE = re.compile(r"(?<![^\s,])@(\S+)")
_SYSTEM_FOLDERS = (
    "/usr/local/lib",
    f"/usr/lib/{host.MACHINE}-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
)
_LINES_OF_CONTEXT = 200
_LONGEST_COMMAND = 4 << 20


class NamedFiles:
    def __init__(self, cause: KnownError, log_folder: str) -> None:
        self._lines = cause.leading_up.splitlines()[-_LINES_OF_CONTEXT:]
        self._following = "\n".join(cause.following)
        entered = ["".join(groups) for groups in _FOLDER.findall(cause.leading_up)][-1:]
        homes = [os.getcwd(), log_folder]
        self._bases = [*(os.path.join(home, f) for f in entered for home in homes), *homes]

    def find(self, path: str) -> str | None:
        candidates = (os.path.join(base, path) for base in self._bases)
        return next(
            (os.path.normpath(p) for p in candidates if "\0" not in p and os.path.isfile(p)), None
        )

    def find_ending(self, text: str, path: str) -> str | None:
        """`path` may be only the end of one that has spaces, which the line then holds whole."""
        start = text[: text.find(path)].rpartition(": ")[2] if path else ""
        return self.find(path) or self.find(start + path)

    def link_inputs(self) -> list[str]:
        """Those of the link command that failed, and those that the messages name."""
        text = self._link_command()
        folders = self._library_folders(text)
        outputs = _OUTPUT.findall(text)
        named = _INPUT.findall("\n".join([text, *self._lines[-1:]]))
        paths = [self.find(path) for path in named if path not in outputs]
        for name in _LIBRARY.findall(text):
            files = [name[1:]] if name.startswith(":") else [f"lib{name}.so", f"lib{name}.a"]
            found = (self.find(os.path.join(folder, file)) for folder in folders for file in files)
            paths.append(next(filter(None, found), None))
        return list(dict.fromkeys(filter(None, paths)))

    def library_folders(self) -> list[str]:
        """Where the link command that failed has the linker look."""
        folders = self._library_folders(self._link_command())
        paths = (os.path.join(base, folder) for folder in folders for base in self._bases)
        return list(dict.fromkeys(os.path.normpath(p) for p in paths if os.path.isdir(p)))

    @staticmethod
    def _library_folders(command: str) -> list[str]:
        return [*_LIBRARY_FOLDER.findall(command), *_SYSTEM_FOLDERS]

    def _link_command(self) -> str:
        """In a parallel build the last command need not be the one that failed."""
        commands = [line for line in self._lines if " -o " in line and " -c " not in line]
        messages = "\n".join(line for line in self._lines[-3:] if line not in commands)
        targets = set(_FAILED_TARGET.findall(self._following)[:1])
        users = {*_INPUT.findall(messages), *_CMAKE_TARGET.findall(messages)}
        command = max(
            reversed(commands),
            key=lambda line: (
                bool(targets.intersection(_OUTPUT.findall(line))),
                any(user in line for user in users),
            ),
            default="",
        )
        command = command or self._cmake_command() or messages
        return _RESPONSE_FILE.sub(lambda name: self._read(name[1]), command)

    def _cmake_command(self) -> str:
        """CMake's Makefiles do not show the command, but keep it in a file."""
        script = _CMAKE_SCRIPT.search(self._following)
        path = self.find(f"{script[1]}{script[2]}link.txt") if script else None
        if path is None:
            return ""
        self._bases.insert(0, path.rpartition("CMakeFiles/")[0])
        return self._read(path)

    def _read(self, name: str) -> str:
        if path := self.find(name):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                return host.as_text(file.read(_LONGEST_COMMAND))
        return ""
