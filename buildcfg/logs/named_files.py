"""The files that a log names, where they exist on this machine."""

import os
import re

_FOLDER = re.compile(r"(?:Entering directory '([^']+)'|\bcd (\S+) &&)")
_INPUT = re.compile(r"(?<![^\s'\"=,(])([^\s'\"=,():]+\.(?:o|a|so(?:\.\d+)*))(?![^\s'\":(),])")
_LIBRARY = re.compile(r"(?<!\S)-l(:?[\w.+-]+)")
_LIBRARY_FOLDER = re.compile(r"(?<!\S)-L ?(\S+)")
_SYSTEM_FOLDERS = (
    "/usr/local/lib",
    f"/usr/lib/{os.uname().machine}-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
)
_LINES_OF_CONTEXT = 200


class NamedFiles:
    def __init__(self, context: str, log_folder: str) -> None:
        self._context = context
        entered = [first or second for first, second in _FOLDER.findall(context)][-1:]
        homes = [os.getcwd(), log_folder]
        self._bases = [*(os.path.join(home, f) for f in entered for home in homes), *homes]

    def find(self, path: str) -> str | None:
        candidates = (os.path.join(base, path) for base in self._bases)
        return next(
            (os.path.normpath(p) for p in candidates if "\0" not in p and os.path.isfile(p)), None
        )

    def link_inputs(self) -> list[str]:
        """Those of the last link command before the error, and those that the messages name."""
        lines = self._context.splitlines()[-_LINES_OF_CONTEXT:]
        commands = [n for n, line in enumerate(lines) if " -o " in line and " -c " not in line]
        text = "\n".join(lines[commands[-1] :] if commands else lines[-3:])
        outputs = re.findall(r" -o (\S+)", text)
        folders = [*_LIBRARY_FOLDER.findall(text), *_SYSTEM_FOLDERS]
        paths = [self.find(path) for path in _INPUT.findall(text) if path not in outputs]
        for name in _LIBRARY.findall(text):
            files = [name[1:]] if name.startswith(":") else [f"lib{name}.so", f"lib{name}.a"]
            found = (self.find(os.path.join(folder, file)) for folder in folders for file in files)
            paths.append(next(filter(None, found), None))
        return list(dict.fromkeys(filter(None, paths)))
