"""Extension modules whose names tell Python to pass them over."""

import os
import re

from buildcfg.environments.examine.model.changed_files import module_stem
from buildcfg.inspector.installed.python import Interpreter

_TAGGED = re.compile(r"\w+\.(?:(?:cpython|pypy|graalpy)-?\d[^.]*\.so|(?:[\w-]+\.)?pyd)")
_RELEASE = re.compile(r"\.(?:cpython-|cp)(\d)(\d+)(t?)")
_PLATFORM = re.compile(r"-(\w+)-linux-(\w+)\.so$")


def for_other_platforms(libraries: list[str], python: Interpreter) -> dict[str, str]:
    """By the module's path without a suffix. A module that has a usable file too is left out."""
    foreign, usable = {}, set()
    for path in libraries:
        name = os.path.basename(path)
        if name[name.find(".") :] in python.suffixes:
            usable.add(module_stem(path))
        elif _TAGGED.fullmatch(name):
            foreign[module_stem(path)] = path
    return {stem: path for stem, path in foreign.items() if stem not in usable}


def built_for(path: str, python: Interpreter) -> str:
    """What sets the file apart from this interpreter, as in "Python 3.10"."""
    if path.endswith((".pyd", "-darwin.so")):
        return "Windows" if path.endswith(".pyd") else "macOS"
    differences = []
    theirs, ours = (_RELEASE.search(name) for name in (os.path.basename(path), python.suffixes[0]))
    if theirs and (not ours or theirs.groups() != ours.groups()):
        differences.append(f"{'free-threaded ' * bool(theirs[3])}Python {theirs[1]}.{theirs[2]}")
    theirs, ours = (_PLATFORM.search(name) for name in (path, python.suffixes[0]))
    if theirs and ours:
        differences += (part for part in theirs.groups() if part not in ours.groups())
    return " on ".join(differences) or "another Python"
