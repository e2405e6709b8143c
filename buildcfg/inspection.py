"""The first pipeline: files -> Process -> Findings."""

import os
from collections.abc import Callable, Iterable, Sequence

from buildcfg.checks import Context, check_load, with_packages
from buildcfg.checks.rival_copies import RivalCopies
from buildcfg.elf import ElfFile, NotElf
from buildcfg.errors import BuildcfgError
from buildcfg.inputs.request import Import, Request
from buildcfg.inputs.roots import Root, Roots, gather
from buildcfg.installed.surroundings import Surroundings
from buildcfg.loader import Machine, Process
from buildcfg.report import Finding, Report, Severity
from buildcfg.report.collector import Collector

Track = Callable[[Sequence[Root]], Iterable[Root]]


def run_inspection(
    request: Request, observe: Callable[[Process], None] | None = None, track: Track = iter
) -> Report:
    """`observe` sees each finished process; `track` wraps the roots, to show progress."""
    surroundings = _surroundings(request)
    machine, python = surroundings.machine, surroundings.python
    collector = Collector(request.ignore)
    with gather([python.executable] if python else request.paths, machine.files) as roots:
        surroundings.scanned = tuple(roots.folders)
        surroundings.partial = tuple(roots.with_requirements)
        judged: set[ElfFile] = set()
        rivals = RivalCopies()
        for root in track(roots.in_order()):
            if root.file in judged and not root.named:
                continue
            process = Process(root.path, request.environment, machine)
            context = Context(process, surroundings)
            collector.add_findings(_check_process(context, request))
            collector.unchecked += context.unchecked
            for member in (member for load in process.loads for member in load.objects):
                judged.add(member.file)
                needed_by = member.needed_by.path if member.needed_by else None
                collector.add_object(member.path, needed_by, member.found_by)
            if not request.quick:
                rivals.add(process)
            if observe:
                observe(process)
        collector.add_findings(with_packages(each, surroundings) for each in rivals.findings())
        _report_the_rest(roots, surroundings, collector)
        collector.unchecked += _blind_spots(request, roots)
        return collector.report(roots.wheels)


def _check_process(context: Context, request: Request) -> list[Finding]:
    process = context.process
    at_startup = check_load(context, process.loads[0], quick=request.quick)
    if not request.loads:
        return at_startup
    from buildcfg.checks.steps import check_steps

    later = list(check_steps(context, request.loads, request.quick))
    supplied = process.calls_supplied_later()
    return [f for f in at_startup if not (f.symbols and supplied.issuperset(f.symbols))] + later


def _surroundings(request: Request) -> Surroundings:
    if bool(request.paths) == bool(request.python):
        raise BuildcfgError("name either the files to inspect, or an interpreter with --python")
    if not request.python and any(isinstance(load, Import) for load in request.loads):
        raise BuildcfgError("--import needs --python, to say whose modules to find")
    if request.python and request.sysroot:
        raise BuildcfgError("--python runs that interpreter, so it cannot be used with --sysroot")
    for folder in filter(None, (*request.search, request.sysroot)):
        if not os.path.isdir(folder):
            raise BuildcfgError(f"{folder} is not a folder")
    surroundings = Surroundings(Machine(request.sysroot), request.search)
    if request.python:
        from buildcfg.installed.python import ask_interpreter

        surroundings.python = ask_interpreter(request.python, request.environment)
    if request.target:
        from buildcfg.installed.manylinux import parse_target

        surroundings.target = parse_target(request.target)
    return surroundings


def _report_the_rest(roots: Roots, surroundings: Surroundings, collector: Collector) -> None:
    """Files that started no process."""
    for problem in (*roots.damaged, *roots.unmodelled):
        collector.add_object(problem.path, None, "argument")
    collector.unchecked += [*map(str, roots.unmodelled), *roots.passed_over]
    mentioned = collector.mentioned()
    for problem in (problem for problem in roots.damaged if problem.path not in mentioned):
        from buildcfg.checks.unloadable import damaged_file

        severity = Severity.WARNING if isinstance(problem, NotElf) else Severity.ERROR
        collector.add_findings([with_packages(damaged_file(problem, severity), surroundings)])


def _blind_spots(request: Request, roots: Roots) -> list[str]:
    lines = ["duplicates and layouts, because of --quick"] if request.quick else []
    if any(root.named and not root.file.is_program for root in roots.roots):
        lines.append("what a library takes from its host (name the program, and use --dlopen)")
    if roots.roots:
        lines.append("libraries opened by dlopen calls that were not named (see buildcfg run)")
    return lines
