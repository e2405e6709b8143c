"""What marks a file as a Python extension, and the names that it takes from the interpreter."""

import os
import re

from buildcfg.binaries.binary import Binary
from buildcfg.binaries.elf import ElfFile

_API_NAME = re.compile(r"_?Py[A-Z_]")


def is_python_api(name: str) -> bool:
    return _API_NAME.match(name) is not None


def imports_modules(file: Binary) -> bool:
    return file.wants("PyImport_Import")


def is_extension(file: ElfFile) -> bool:
    """A program that embeds Python, or a plugin that links it, is none, whatever it exports."""
    stem = os.path.basename(file.path).partition(".")[0]
    if file.find(f"PyInit_{stem}"):
        return True
    has_own_python = file.is_program or any(name.startswith("libpython") for name in file.needed)
    return not has_own_python and bool(file.symbols.indices(prefix="PyInit_"))
