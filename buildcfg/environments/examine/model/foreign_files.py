"""Extension modules whose names tell Python to pass them over."""

import os
import re

from buildcfg.environments.examine.model.changed_files import module_stem
from buildcfg.inspector.installed.python import Interpreter

_TAGGED = re.compile(r"\w+\.(?:(?:cpython|pypy|graalpy)-?\d[^.]*\.so|(?:[\w-]+\.)?pyd)")
_OF_POSIX = re.compile(r"(?!lib)\w+(\.abi3)?\.so")
_RELEASE = re.compile(r"\.(?:cpython-|cp)(\d)(\d+)(t?)")
_PLATFORM = re.compile(r"-(\w+)-linux-(\w+)\.so$|-(win\w+)\.pyd$")


def for_other_platforms(libraries: list[str], python: Interpreter) -> dict[str, str]:
    """By the module's path without a suffix. A module that has a usable file too is left out."""
    foreign, usable = {}, set()
    for path in libraries:
        name = os.path.basename(path)
        if name[name.find(".") :] in python.suffixes:
            usable.add(module_stem(path))
        elif _TAGGED.fullmatch(name) or (python.is_for_windows and _OF_POSIX.fullmatch(name)):
            foreign[module_stem(path)] = path
    return {stem: path for stem, path in foreign.items() if stem not in usable}


def built_for(path: str, python: Interpreter) -> str:
    """What sets the file apart from this interpreter, as in "Python 3.10"."""
    if path.endswith("-darwin.so"):
        return "macOS"
    if path.endswith(".pyd") != python.is_for_windows:
        return "Linux" if python.is_for_windows else "Windows"
    differences = []
    theirs, ours = (_RELEASE.search(name) for name in (os.path.basename(path), python.suffixes[0]))
    if theirs and (not ours or theirs.groups() != ours.groups()):
        differences.append(f"{'free-threaded ' * bool(theirs[3])}Python {theirs[1]}.{theirs[2]}")
    theirs, ours = (_PLATFORM.search(name) for name in (path, python.suffixes[0]))
    if theirs and ours:
        parts = (part for part in theirs.groups() if part and part not in ours.groups())
        differences += ("32-bit Windows (win32)" if part == "win32" else part for part in parts)
    return " on ".join(differences) or "another Python"
