"""The inspector's pipeline: inputs -> loader -> checks (with startup) -> faults -> findings."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from buildcfg.binaries.python_extensions import is_extension
from buildcfg.inspector.checks import AnyContext, Context, Stage
from buildcfg.inspector.checks.selection import check_load, stages_for
from buildcfg.inspector.inputs.request import InspectRequest
from buildcfg.inspector.inputs.roots import Roots, gather
from buildcfg.inspector.inputs.validation import surroundings_for
from buildcfg.inspector.loader import Load
from buildcfg.inspector.loader.rules import AnyLoad, AnyProcess
from buildcfg.inspector.scans.inspection import Inspection, Scan
from buildcfg.inspector.scans.linux import LinuxScan
from buildcfg.report import Fault, Report
from buildcfg.report.collector import Collector

Observe = Callable[[AnyProcess, Mapping[str, str]], None]
Track = Callable[[Sequence[Any]], Iterable[Any]]  # of roots


def run_inspection(request: InspectRequest) -> Report:
    """For a caller that goes on if nothing can be checked, as with a static program."""
    return find_faults(request).report()


def find_faults(
    request: InspectRequest, observe: Observe | None = None, track: Track = iter
) -> Collector:
    """`observe` sees each process, with the wheels' folders; `track` can show progress."""
    surroundings = surroundings_for(request)
    if surroundings.python and len(request.paths) > 1:
        from buildcfg.inspector.scans.sibling_wheels import inspect_in_turn

        if found := inspect_in_turn(
            request, surroundings, lambda r: find_faults(r, observe, track)
        ):
            return found
    inspection = Inspection(request, surroundings)
    if paths := inspection.paths_for_the_loader():
        with _roots(inspection, paths) as roots:
            inspection.begin(roots)
            for scan in _scans(inspection, roots):
                for root in track(scan.in_order()):
                    if context := scan.start(root):
                        scan.add(root, context, _check_process(context, inspection))
                        if observe:
                            observe(context.process, roots.aliases)
                scan.finish()
    return inspection.conclude()


def _roots(inspection: Inspection, paths: list[str]) -> AbstractContextManager[Roots]:
    python = inspection.surroundings.python
    if python and inspection.request.paths:
        from buildcfg.inspector.scans.installed_wheels import installed_roots

        return installed_roots(inspection, python)
    return gather(paths, inspection.surroundings.machine.files, inspection.request.listed)


def _scans(inspection: Inspection, roots: Roots) -> Iterator[Scan[Any, Any]]:
    yield LinuxScan(inspection, roots)
    if roots.for_windows:
        from buildcfg.inspector.scans.windows import WindowsScan

        yield WindowsScan(inspection, roots)


def _is_plugin(start: AnyLoad) -> bool:
    """Of an unknown host. What Python supplies to its extensions is known."""
    if not (isinstance(start, Load) and start.hostless and start.root):
        return False
    return not (start.from_the_host or is_extension(start.root.file))


def _check_process(context: AnyContext, inspection: Inspection) -> list[Fault]:
    request, start = inspection.request, context.process.loads[0]
    is_tested = all(member.file.path in request.tested_together for member in start.objects)
    stages = stages_for(context.surroundings, request.quick or is_tested)
    if is_tested and not start.failed and stages == (Stage.LOADING,) and _is_plugin(start):
        return []  # what it leaves undefined is its host's to supply
    faults = check_load(context, start, stages)
    if loads := inspection.loads_for(context.process):
        from buildcfg.inspector.later_loads import check_later_loads

        faults = check_later_loads(context, faults, loads, stages)
    if context.surroundings.model and isinstance(context, Context):
        from buildcfg.inspector.checks.model import check_model

        faults += check_model(context, context.surroundings.model)
    return faults
