"""The modules of an editable install, which its RECORD does not list."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from buildcfg.environments.inventory.distributions import Distribution
from buildcfg.environments.inventory.metadata import lines_of
from buildcfg.environments.inventory.provided_modules import (
    is_stray,
    listing,
    modules_among,
    modules_on_disk,
)
from buildcfg.inspector.installed.python import Interpreter

if TYPE_CHECKING:
    from buildcfg.inspector.installed.redirects import Redirect


def editable_modules(python: Interpreter, distribution: Distribution) -> list[str]:
    named = lines_of(f"{distribution.metadata}/top_level.txt")
    hooks = [each for each in python.redirects if each.source in distribution.files]
    redirected = [name for each in hooks for name in _of_hook(each.load(), distribution)]
    # maturin copies a project that is only an extension.
    sources = {each.source for each in hooks}
    copied = (path for path in distribution.files if path not in sources)
    modules = redirected or [
        *_in_added_folders(distribution, named),
        *modules_among(copied, distribution.site, distribution.name),
    ]
    if not modules and not any(os.path.isdir(folder) for folder in _added_folders(distribution)):
        # The project has been moved or deleted.
        modules = named or [distribution.key.replace("-", "_")]
    return list(dict.fromkeys(modules or named))


def _of_hook(redirect: "Redirect", distribution: Distribution) -> Iterator[str]:
    names = sorted({*redirect.files, *redirect.stems} or redirect.rebuilt)
    known = set(names)
    for name in names:
        parts = name.split(".")
        if not any(".".join(parts[:depth]) in known for depth in range(1, len(parts))):
            folder, stem = os.path.split(redirect.stems.get(name, ""))
            if stem == name and name in redirect.folders:  # a namespace that is mapped as a whole
                yield from modules_on_disk(folder, [stem], distribution.name)
            elif not is_stray(name, distribution.key):
                yield name


def _added_folders(distribution: Distribution) -> list[str]:
    if not distribution.files:  # `setup.py develop` leaves the metadata among the sources
        return [distribution.site]
    return [
        os.path.normpath(os.path.join(distribution.site, line))
        for path in distribution.files
        if path.endswith(".pth")
        for line in lines_of(path)
        if not line.startswith(("#", "import ", "import\t"))
    ]


def _in_added_folders(distribution: Distribution, named: list[str]) -> Iterator[str]:
    for folder in _added_folders(distribution):
        tops = named or [name.partition(".")[0] for name in listing(folder)]
        is_project = distribution.origin and folder == distribution.origin.location
        if is_project and not named:
            # The project's own folder also holds scripts that nobody imports.
            own = [
                top for top in tops if f"{top.lower()}_" in f"{distribution.key}_".replace("-", "_")
            ]
            tops = own or [top for top in tops if os.path.isfile(f"{folder}/{top}/__init__.py")]
        yield from modules_on_disk(folder, filter(None, tops), distribution.name)
