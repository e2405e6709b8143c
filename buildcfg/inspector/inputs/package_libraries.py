"""The libraries that lie in a package's folder."""

import functools
import os
import re

from buildcfg.binaries.elf import ElfError, NotElf, NotLoadable
from buildcfg.binaries.elf.constants import LIBRARY_NAME
from buildcfg.inspector.inputs.modules import Module
from buildcfg.inspector.inputs.roots import why_not_modelled
from buildcfg.inspector.installed.python import Interpreter
from buildcfg.inspector.loader.files import Files

_TAGGED_EXTENSION = re.compile(r"\.(cpython|pypy)-?\d[^.]*\.so$")
_NEVER_OPENED = ("test", "tests", "__pycache__", "include")


class PackageLibraries:
    def __init__(self, python: Interpreter, files: Files) -> None:
        self._python = python
        self._files = files
        self.files_of = functools.cache(self._files_of)

    def _files_of(self, package: Module) -> list[str]:
        paths = []
        for top in package.folders:
            for folder, subfolders, names in os.walk(top):
                subfolders[:] = sorted(name for name in subfolders if name not in _NEVER_OPENED)
                paths += [os.path.join(folder, n) for n in sorted(names) if self._could_open(n)]
        return paths

    def _could_open(self, name: str) -> bool:
        if _TAGGED_EXTENSION.search(name):
            return name.endswith(self._python.suffixes[0])
        return LIBRARY_NAME.search(name) is not None

    def outermost(self, package: Module) -> list[str]:
        """Those that nothing else in the package needs; the others load through them."""
        usable, unusable = {}, []
        for path in self.files_of(package):
            try:
                file = self._files.open(path)
            except (NotElf, NotLoadable, OSError):
                continue
            except ElfError:
                unusable.append(path)
                continue
            if why_not_modelled(file):
                unusable.append(path)
            elif not file.is_program:
                usable[path] = file
        needed = {name for file in usable.values() for name in file.needed}
        outermost = [p for p, f in usable.items() if not {f.soname, os.path.basename(p)} & needed]
        # Beside libraries that suit this machine, those for other machines are there by design.
        extensions = [path for path in unusable if path.endswith(self._python.suffixes[0])]
        return [*outermost, *extensions] if outermost else unusable
