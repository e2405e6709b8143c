"""Lines for the reader's shell. Whatever a path or a name holds, it stays one word of text."""

import os
import re
import shlex
from collections.abc import Mapping

from buildcfg.base.host import ON_WINDOWS, is_root
from buildcfg.base.text import has_control
from buildcfg.inspector.installed.python import Interpreter

# As PEP 508 has it. It also keeps out what an installer would take for an option, a path or a URL.
_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?")
_PLAIN_ON_WINDOWS = re.compile(r"[\w.:\\/=+-]+")
# Where WSL and Wine keep Windows' drives.
_DRIVE = re.compile(r"(?:/mnt/|.*/drive_)([a-z])(?=/)")


def is_package_name(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def as_root(*words: str) -> tuple[str, ...]:
    return words if is_root() else ("sudo", *words)


class Shell:
    """POSIX's."""

    def quoted(self, word: str) -> str:
        if not has_control(word):
            return shlex.quote(word)
        # A command stays on one line, and sends nothing to the terminal. POSIX has $'' since 2024.
        plain = set(range(0x20, 0x7F)) - set(b"\\'")
        escaped = (chr(b) if b in plain else f"\\{b:03o}" for b in os.fsencode(word))
        return f"$'{''.join(escaped)}'"

    def line(self, program: str, *arguments: str) -> str:
        return " ".join(map(self.quoted, (program, *arguments)))

    def either(self, first: str, otherwise: str) -> str:
        return f"{first} || {otherwise}"

    def removing(self, path: str) -> tuple[str, tuple[str, ...]]:
        """A command, and its operands if it takes any number of them."""
        return "rm -rf", (path,)

    def moving(self, path: str, destination: str) -> str:
        return self.line("mv", path, destination)

    def setting(self, name: str, value: str | None) -> str:
        return f"unset {name}" if value is None else f"export {name}={self.quoted(value)}"

    def searching(self, folder: str) -> str:
        """What goes before a command, so that it looks there first for programs."""
        return f'PATH={self.quoted(folder)}:"$PATH" '


class Cmd(Shell):
    def quoted(self, word: str) -> str:
        word = _for_windows(word)
        if _PLAIN_ON_WINDOWS.fullmatch(word):
            return word
        # cmd expands %NAME% inside quotes too, and a program reads \" as a quote.
        parts = (re.sub(r'(\\+)(?="|$)', r"\1\1", part) for part in word.split("%"))
        return "^%".join('"' + part.replace('"', '""') + '"' for part in parts)

    def removing(self, path: str) -> tuple[str, tuple[str, ...]]:
        return "del /f" if os.path.isfile(path) else "rmdir /s /q", (path,)

    def moving(self, path: str, destination: str) -> str:
        return self.line("move", path, destination)

    def setting(self, name: str, value: str | None) -> str:
        return f"set {name}={self._bare(value or '')}"

    def searching(self, folder: str) -> str:
        return f'set "PATH={_for_windows(folder)};%PATH%" && '

    def _bare(self, text: str) -> str:
        """`set` would keep quotes in the value."""
        return re.sub(r'[\^&|<>()%"]', r"^\g<0>", ";".join(map(_for_windows, text.split(";"))))


class PowerShell(Shell):
    """Release 5, which comes with Windows and has no `||`."""

    def quoted(self, word: str) -> str:
        word = _for_windows(word)
        return word if _PLAIN_ON_WINDOWS.fullmatch(word) else self._literal(word)

    def line(self, program: str, *arguments: str) -> str:
        line = super().line(program, *arguments)
        return f"& {line}" if line.startswith("'") else line

    def either(self, first: str, otherwise: str) -> str:
        return f"{first}; if ($LASTEXITCODE) {{ {otherwise} }}"

    def removing(self, path: str) -> tuple[str, tuple[str, ...]]:
        return self.line("Remove-Item", "-Recurse", "-Force", "-LiteralPath", path), ()

    def moving(self, path: str, destination: str) -> str:
        return self.line("Move-Item", "-LiteralPath", path, "-Destination", destination)

    def setting(self, name: str, value: str | None) -> str:
        return f"$env:{name} = {'$null' if value is None else self._literal(value)}"

    def searching(self, folder: str) -> str:
        return f"$env:PATH = {self._literal(f'{folder};')} + $env:PATH; "

    def _literal(self, text: str) -> str:
        return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", text) + "'"


def shell_for(python: Interpreter, variables: Mapping[str, str]) -> Shell:
    """Of Windows' two, only cmd sets PROMPT. From Linux it is cmd, which Wine has too."""
    if not python.is_for_windows:
        return Shell()
    return PowerShell() if ON_WINDOWS and "PROMPT" not in variables else Cmd()


def _for_windows(word: str) -> str:
    """A path of Linux's, as Windows sees it from WSL or under Wine, which calls the root Z:."""
    word = "".join("?" if has_control(letter) else letter for letter in word)
    if ON_WINDOWS or not word.startswith("/"):
        return word
    drive = _DRIVE.match(word)
    path = f"{drive[1].upper()}:{word[drive.end() :]}" if drive else f"Z:{word}"
    return path.replace("/", "\\")
