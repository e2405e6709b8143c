"""The libraries that lie in a package's folder."""

import functools
import os
import re

from buildcfg.binaries.binary import Binary, BinaryError
from buildcfg.binaries.elf import ElfFile, NotElf, NotLoadable
from buildcfg.inspector.inputs.modules import Module
from buildcfg.inspector.inputs.roots import why_not_modelled
from buildcfg.inspector.installed.loaders import rules_for
from buildcfg.inspector.installed.python import Interpreter
from buildcfg.inspector.loader import Machine
from buildcfg.inspector.loader.files import Files
from buildcfg.inspector.loader.libc import Libc, built_for

_TAGGED_EXTENSION = re.compile(r"\.(cpython|pypy)-?\d[^.]*\.so$|\.(cp|pypy)\d[^.]*\.pyd$")
_NEVER_OPENED = ("test", "tests", "__pycache__", "include")


class PackageLibraries:
    def __init__(self, python: Interpreter, files: Files) -> None:
        self._python = python
        self._rules = rules_for(python, Machine(files=files))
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
        return self._rules.is_library_name(name)

    def _suits(self, file: Binary) -> bool:
        interpreter = self._rules.open(self._python.program)
        if isinstance(file, ElfFile):
            assert isinstance(interpreter, ElfFile)
            own = built_for(interpreter) or Libc.GLIBC
            return not why_not_modelled(file) and built_for(file) in (None, own)
        from buildcfg.binaries.pe import PeFile

        assert isinstance(file, PeFile)
        assert isinstance(interpreter, PeFile)
        return file.machine is interpreter.machine and not file.is_managed

    def outermost(self, package: Module) -> list[str]:
        """Those that nothing else in the package needs; the others load through them."""
        usable, unusable = [], []
        for path in self.files_of(package):
            try:
                file = self._rules.open(path)
            except (NotElf, NotLoadable, OSError):
                continue
            except BinaryError:
                unusable.append(path)
                continue
            if not self._suits(file):
                unusable.append(path)
            elif not file.is_program:
                usable.append(path)
        needed = {name for path in usable for name in self._rules.needs_of(path)}
        outermost = [path for path in usable if not self._rules.names_of(path) & needed]
        # Beside libraries that suit this machine, those for other machines are there by design.
        extensions = [path for path in unusable if path.endswith(self._python.suffixes[0])]
        return [*outermost, *extensions] if outermost else unusable
