"""Lines of evidence that Windows' checks share, and the search for other copies of a DLL."""

import os

from buildcfg.binaries.pe import PeFile
from buildcfg.inspector.checks.common.evidence import route_along
from buildcfg.inspector.checks.windows import WindowsContext
from buildcfg.inspector.installed.dlls import NEARBY, Tree
from buildcfg.inspector.loader.windows import Dll, DllLoad, DllPlace, DllRule, key_of
from buildcfg.report.wording import listing


def route_to(member: Dll) -> str:
    """As in "loaded: app.exe -> eval.dll -> /opt/tools/core.dll (by PATH)"."""
    rule = member.place.rule
    reason = "" if rule in (DllRule.ARGUMENT, DllRule.FULL_PATH) else f" (by {rule})"
    return route_along(member.chain()) + reason


def searched(places: tuple[DllPlace, ...]) -> list[str]:
    by_rule: dict[DllRule, list[str]] = {}
    for place in places:
        by_rule.setdefault(place.rule, []).append(place.folder)
    by_rule.pop(DllRule.FULL_PATH, None)
    by_rule.pop(DllRule.ASSUMED, None)
    return [
        f"searched: {rule}" + (f": {listing(folders, most=4)}" if folders[0] else "")
        for rule, folders in by_rule.items()
    ]


def trees_near(context: WindowsContext, user: Dll) -> list[Tree]:
    """The folders under which a copy of a DLL may well lie."""
    surroundings, python = context.surroundings, context.surroundings.python
    homes = [
        os.path.dirname(each.path) for each in (user, user.chain()[0], context.process.program)
    ]
    # A program in bin/ belongs to the folder above, as a build in Release/ does.
    above = [os.path.dirname(home) for home in homes if _is_a_subfolder(home)]
    environment = (python.prefix, python.base_prefix, *python.package_folders[1:]) if python else ()
    named = (*surroundings.search, *surroundings.scanned, *environment)
    nearby = (folder for folder in (*homes, *above) if folder not in named)
    return list(dict.fromkeys([*(Tree(folder, NEARBY) for folder in nearby), *map(Tree, named)]))


def _is_a_subfolder(folder: str) -> bool:
    is_system = os.path.dirname(folder) in ("/", "/usr", "/usr/local")
    return os.path.basename(folder).lower() in ("bin", "debug", "release") and not is_system


def other_copies(context: WindowsContext, load: DllLoad, name: str, user: Dll) -> dict[str, PeFile]:
    """Those that the process could load, by path: first in the order of the search, then nearby."""
    process = context.process
    folders = [place.folder for place in load.places if place.folder] + list(process.search.path)
    paths = [process.system.find(folder, key_of(name)) for folder in folders]
    paths += context.surroundings.dlls.copies(key_of(name), trees_near(context, user))
    files = ((path, process.system.try_open(path)) for path in paths if path)
    return {
        p: file for p, file in files if file and process.search.suits(file) and not file.is_wines
    }


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
