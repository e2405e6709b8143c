"""Several wheels of one distribution with --python. An environment holds only one at a time."""

import dataclasses
import os
from collections.abc import Callable

from buildcfg.base.errors import BuildcfgError
from buildcfg.inspector.checks.wheel_tags import check_installable
from buildcfg.inspector.inputs.request import InspectRequest
from buildcfg.inspector.inputs.roots import NoNativeFile, Roots
from buildcfg.inspector.installed.surroundings import Surroundings
from buildcfg.inspector.installed.wheel import canonical
from buildcfg.inspector.loader import Process
from buildcfg.report.collector import Collector
from buildcfg.report.wording import listing


def inspect_in_turn(
    request: InspectRequest,
    surroundings: Surroundings,
    inspect: Callable[[InspectRequest], Collector],
) -> Collector | None:
    """Each sibling, beside the other distributions' wheels. None if there are no siblings."""
    named: dict[str, list[str]] = {}
    for path in dict.fromkeys(map(os.path.abspath, request.paths)):
        named.setdefault(canonical(os.path.basename(path).partition("-")[0]), []).append(path)
    if len(named) == len(request.paths):
        return None
    whole = Collector(request.ignore)
    refused = _refused(request, surroundings)
    for name, paths in named.items():
        if taken := [path for path in paths if path not in refused]:
            passed_over = (path for path in paths if path in refused)
            whole.unchecked += (f"{path}, which this Python does not take" for path in passed_over)
            named[name] = taken
    varied = [name for name, paths in named.items() if len(paths) > 1]
    if len(varied) > 1:
        raise BuildcfgError(
            f"{listing(varied)} each have several wheels here; name those that belong together"
        )
    siblings = named.pop(varied[0] if varied else next(iter(named)))
    others = [paths[0] for paths in named.values()]
    pure = []
    for path in siblings:
        try:
            _absorb(whole, inspect(dataclasses.replace(request, paths=(path, *others))))
        except NoNativeFile:
            pure.append(path)
            if pure == siblings:
                raise
    whole.unchecked += (f"{path}, which holds no native code" for path in pure)
    return whole


def _refused(request: InspectRequest, surroundings: Surroundings) -> set[str]:
    """The wheels whose tags pip would refuse for the interpreter."""
    python, roots = surroundings.python, Roots(surroundings.machine.files)
    assert python
    roots.add_file(python.program, named=True)
    if not roots.roots:
        return set()
    start = Process(python.program, request.environment, surroundings.machine)
    paths = filter(os.path.isfile, map(os.path.abspath, request.paths))
    return {path for path in paths if check_installable(path, python, start)}


def _absorb(whole: Collector, part: Collector) -> None:
    whole.objects |= part.objects
    whole.unchecked += part.unchecked
    whole.undone += part.undone
    whole.aliases = {**whole.aliases, **part.aliases}
    whole.add_faults(part.faults())
