"""Where a package may have Windows look for DLLs, if its source is too hard to follow."""

import os
import re
from collections.abc import Iterable, Mapping

from buildcfg.inspector.inputs.modules import Module
from buildcfg.inspector.installed.python import Interpreter
from buildcfg.inspector.loader.windows import WindowsSystem
from buildcfg.inspector.loader.windows.search import path_entries

_IN_THE_PREFIX = ("Library/bin", "bin", "Scripts")  # where wheels put DLLs that are for everyone
_NEVER_SEARCHED = ("test", "tests", "__pycache__", "include")
_QUOTED_WORD = re.compile(rb"""["'](\w[\w.]*)["'/\\]|import (\w+)""")


def likely_folders(
    python: Interpreter, package: Module, source: bytes, variables: Mapping[str, str]
) -> list[str]:
    """Its own, those of the neighbours and variables that its source names, and the prefix's."""
    system = WindowsSystem()
    words = {(quoted or name).decode() for quoted, name in _QUOTED_WORD.findall(source)}
    homes = list(package.folders) or [os.path.dirname(package.file or "")]
    neighbours = {f"{package.name}.libs", f"{package.name}_libs", *words} - {package.name}
    trees = [
        *package.folders,
        *(
            system.find(site, name)
            for site in python.package_folders
            for name in sorted(neighbours)
        ),
    ]
    folders = [*homes, *_holding_dlls(filter(None, trees))]
    folders += filter(None, (system.find(python.prefix, name) for name in _IN_THE_PREFIX))
    named = [variables.get(word) for word in sorted(words) if word.isupper() and word != "PATH"]
    entries = [f"{value}{below}" for value in named if value for below in ("", "/bin")]
    entries += path_entries(variables) if "PATH" in words else ()
    local = (system.local_path(entry, os.getcwd()) for entry in entries)
    return list(
        dict.fromkeys([*folders, *(each for each in local if each and os.path.isdir(each))])
    )


def _holding_dlls(trees: Iterable[str]) -> list[str]:
    found = []
    for tree in trees:
        for folder, subfolders, names in os.walk(tree):
            subfolders[:] = sorted(name for name in subfolders if name not in _NEVER_SEARCHED)
            if any(name.lower().endswith(".dll") for name in names):
                found.append(folder)
    return found
