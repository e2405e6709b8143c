"""A copy of an environment with other releases in it, made of links in a scratch folder.

The loader takes $ORIGIN from the path by which it opened a file, and the kernel takes ".." from
where a link to a folder leads. So the folders of the packages that matter are real, with a link for
each file. Everything else is linked whole. The tree starts at /, so that what lies outside
site-packages is at the same distance as before.
"""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping

from buildcfg.environments.inventory.distributions import Distribution
from buildcfg.environments.inventory.environment import Environment, take_inventory


def overlaid(
    environment: Environment,
    root: str,
    examined: Iterable[Distribution],
    added: Mapping[Distribution, str],
) -> Environment:
    """`added` has unpacked distributions, each with the site that it would be installed in."""
    sources = {
        os.path.normpath(f"{site}/{os.path.relpath(path, each.site)}"): path
        for each, site in added.items()
        for path in each.files
    }
    places = {(each.key, site) for each, site in added.items()}
    replaced = [each for each in environment.distributions if (each.key, each.site) in places]
    gone = {path for each in replaced for path in (*each.files, each.metadata)}
    kept = [path for each in examined for path in (*each.files, each.metadata)]
    opened = _folders_above([*sources, *gone, *kept])
    needed = _folders_above(sources)
    new_in = defaultdict(list)
    for path in (*sources, *(needed - {"/"})):
        new_in[os.path.dirname(path)].append(os.path.basename(path))

    def mirror(folder: str) -> None:
        os.mkdir(root + folder)
        old = [] if folder in gone else _names_in(folder)
        for name in {*old, *new_in[folder]} - {"__pycache__"}:
            path = os.path.join(folder, name)
            if path in needed or (path in opened and path not in gone):
                mirror(path)
            elif path in sources:
                os.symlink(sources[path], root + path)
            elif path not in gone:
                os.symlink(path, root + path)
        # An installer removes the folders that it empties, which would import as namespaces.
        with contextlib.suppress(OSError):
            os.rmdir(root + folder)

    mirror("/")
    python = environment.python
    folders = [root + f if f in python.package_folders and f in opened else f for f in python.path]
    return take_inventory(python._replace(path=tuple(folders)), environment.variables)


def _folders_above(paths: Iterable[str]) -> set[str]:
    folders: set[str] = set()
    for path in paths:
        while (path := os.path.dirname(path)) not in folders:
            folders.add(path)
    return folders


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
