"""Print this interpreter's distributions as JSON, each with its files and top-level modules.

It runs in the environment under test, so it needs only the standard library of Python 3.9.
"""

import json
import os
import sys
from importlib import metadata
from importlib.machinery import all_suffixes
from pathlib import Path

# Wheels install these by accident, and nobody imports them.
STRAYS = {"benchmark", "benchmarks", "doc", "docs", "example", "examples", "test", "tests"}
DEEPEST_NAMESPACE = 2


def conda_file_lists():
    """Map each metadata folder to the files of its conda package, as RECORD may be absent."""
    lists = {}
    for record in Path(sys.prefix).glob("conda-meta/*.json"):
        files = [Path(sys.prefix, name) for name in json.loads(record.read_text())["files"]]
        for path in files:
            for folder in (path, path.parent):
                if folder.suffix in (".dist-info", ".egg-info"):
                    lists[folder.name] = files
    return lists


def module_name(path):
    for suffix in sorted(all_suffixes(), key=len, reverse=True):
        if path.name.endswith(suffix):
            name = path.name[: -len(suffix)]
            is_library = suffix.endswith(".so") and b"PyInit_" not in path.read_bytes()
            return None if is_library else name
    return None


def top_level_modules(site, files):
    """Return the outermost packages and modules, looking through namespace packages."""
    inside = [path.relative_to(site) for path in files if site in path.parents]
    packages = {path.parent.parts for path in inside if path.name.startswith("__init__.")}
    modules = set()
    for path in inside:
        folders = path.parent.parts
        outer = [folders[:n] for n in range(1, len(folders) + 1) if folders[:n] in packages]
        if outer:
            modules.add(outer[0])
        elif len(folders) <= DEEPEST_NAMESPACE and "__pycache__" not in folders:
            modules.add((*folders, module_name(site / path) or ""))
    return sorted(
        ".".join(parts)
        for parts in modules
        if len(parts) <= DEEPEST_NAMESPACE + 1
        and all(part.isidentifier() for part in parts)
        and not STRAYS.intersection(parts)
        and not parts[-1].endswith(("__mypyc", "__main__"))
    )


def describe(distribution, from_conda):
    site = Path(distribution.locate_file(""))
    recorded = [Path(os.path.normpath(site / path)) for path in distribution.files or ()]
    files = [path for path in from_conda.get(distribution._path.name, recorded) if path.is_file()]
    return {
        "name": distribution.metadata["Name"],
        "version": distribution.version,
        "modules": top_level_modules(site, files),
        "files": sorted(os.path.relpath(path, sys.prefix) for path in files),
    }


if __name__ == "__main__":
    from_conda = conda_file_lists()
    json.dump([describe(each, from_conda) for each in metadata.distributions()], sys.stdout)
