"""What can be said about the processes that died when a command failed.

A post-mortem has only what was observed. It points to findings that involve the same libraries, and
never says that one of them is the cause.
"""

import os
import re
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from buildcfg.base.knowledge import knowledge
from buildcfg.report import Finding, Severity
from buildcfg.report.findings import gravest_first
from buildcfg.watch.backtrace import Frame, frames_of
from buildcfg.watch.history import History, Verdict, WordedFault
from buildcfg.watch.judge import LOADER_GAVE_UP, Judge
from buildcfg.watch.processes import WatchedProcess
from buildcfg.watch.protocol import MODULE_NAME, Sender, Snapshot

_MOST_CHILDREN = 3
_LOADER = "ld-linux"
_RUNTIME = re.compile(knowledge("libraries")["language_runtimes"]["pattern"])


class Phase(StrEnum):
    """What the loader was doing. The values appear in reports."""

    START_UP = "start-up"
    DLOPEN = "dlopen"
    REFUSED = "refused"  # its last act was to refuse a dlopen
    DLCLOSE = "dlclose"
    EXIT = "exit"


class LoadInProgress(NamedTuple):
    phase: Phase
    path: str | None  # the program, or what dlopen was asked for; None when unloading
    running: str | None = None  # the file whose code the loader had called


class Link(StrEnum):
    """What a finding has to do with a death, the closest first. The values appear in reports."""

    PLACE = "place"  # it involves the file where the process died
    LOAD = "load"  # or a file of the load in progress
    STACK = "stack"  # or another library on the stack
    LAST_LOAD = "last-load"  # or, if there is no stack to go by, a file of the latest load
    UNBOUND = "unbound"  # it names functions at whose first call the loader ends the process


class Related(NamedTuple):
    finding: Finding
    link: Link


class PostMortem(NamedTuple):
    process_id: int
    program: str | None  # None for a process that never reported
    is_command: bool
    status: int | None  # or minus the signal; None for a child that did not say
    sender: Sender | None = None
    address: int | None = None  # of a fault
    place: Frame | None = None
    frames: Sequence[Frame] = ()
    load: LoadInProgress | None = None
    last_load: str | None = None  # the latest library that dlopen was asked for, and mapped
    related: Sequence[Related] = ()
    # An initialiser called exit, as an error on that load had said, or would have if not ignored.
    foreseen: bool = False


def post_mortems(judge: Judge, command: int, status: int) -> list[PostMortem]:
    """The latest children that died, and then the command. Call `judge.refused_loads` first."""
    snapshots = dict(judge.exits) | dict(reversed(judge.crashes))
    unstarted = [number for number, process in judge.processes.items() if not process.started]
    # Crashes come last, so that children which only exited cannot crowd them out.
    suspects = [number for number, _ in (*judge.exits, *judge.crashes)]
    found: list[PostMortem] = []
    for number in dict.fromkeys(reversed([*unstarted, *suspects])):
        if number != command and len(found) < _MOST_CHILDREN:
            snapshot = snapshots.get(number)
            report = _examine(judge, number, snapshot.status if snapshot else None, snapshot)
            if _is_a_death(report):
                found.insert(0, report)
    # It may have lived through one signal, or crashed in a destructor after calling exit.
    own = [s for number, s in (*judge.crashes, *judge.exits) if number == command]
    snapshot = next((each for each in own if each.status == status), None)
    report = _examine(judge, command, status, snapshot)._replace(is_command=True)
    return [*found, report] if _is_a_death(report) else found


def _is_a_death(report: PostMortem) -> bool:
    """Of a signal or on a load error. Any other failure is the program's own affair."""
    if report.status is None:
        return bool(report.related)  # ldd, too, ends a process before start-up is over
    loading = report.load and report.load.phase not in (Phase.DLCLOSE, Phase.EXIT)
    unbound = any(each.link is Link.UNBOUND for each in report.related)
    return bool(report.status < 0 or loading or unbound)


def _examine(
    judge: Judge, number: int, status: int | None, snapshot: Snapshot | None
) -> PostMortem:
    process = judge.processes.get(number)
    if process is None:
        return PostMortem(number, None, False, status)
    history = process.history
    frames = frames_of(snapshot, history, judge.models.files) if snapshot else []
    crashed = snapshot if snapshot and snapshot.status < 0 else None
    sender = crashed.sender if crashed else None
    if sender is Sender.ITSELF and (depth := _depth_of_handler(frames)):
        sender, frames = Sender.HANDLER, frames[depth:]
    frames = [frame for frame in frames if not _is_in(frame, MODULE_NAME)]
    load = _load_in_progress(process, frames) or _refused_load(judge, process)
    report = PostMortem(
        number,
        history.launch.start.program,
        False,
        status,
        sender,
        crashed.address if crashed and crashed.sender is Sender.FAULT else None,
        _place(frames),
        frames,
        load,
        history.step.paths[0] if history.step else None,
    )
    errors = [f for _, f in (history.verdict or Verdict()).deep if f.severity is Severity.ERROR]
    foreseen = bool(errors and snapshot and not crashed)
    return report._replace(related=_ranked(judge, process, report), foreseen=foreseen)


def is_runtime_file(path: str) -> bool:
    return _RUNTIME.match(os.path.basename(path)) is not None


def _is_in(frame: Frame, prefix: str) -> bool:
    return os.path.basename(frame.path or "").startswith(prefix)


def _depth_of_handler(frames: list[Frame]) -> int:
    """A handler such as Python's faulthandler prints its own report, and sends the signal again."""
    for depth, frame in enumerate(frames):
        if frame.symbol == "abort":
            break
        if frame.was_interrupted:
            return depth
    return 0


def _place(frames: Sequence[Frame]) -> Frame | None:
    """The innermost code that is not the C or C++ runtime's, which aborts on others' behalf."""
    known = [frame for frame in frames if frame.path]
    own = (frame for frame in known if not is_runtime_file(frame.path or ""))
    return next(own, known[0] if known else None)


def _load_in_progress(process: WatchedProcess, frames: Sequence[Frame]) -> LoadInProgress | None:
    history, program = process.history, process.history.launch.start.program
    if not process.started:
        return LoadInProgress(Phase.START_UP, program)
    depth = next((n for n, frame in enumerate(frames) if _is_in(frame, _LOADER)), None)
    if depth is None:
        return None
    running = frames[depth - 1].path if depth else None
    for frame in frames[depth:]:
        if _is_in(frame, "libc.so") and frame.symbol in ("dlclose", "exit"):
            return LoadInProgress(Phase(frame.symbol), None, running)
        if _is_in(frame, "libc.so") and frame.symbol == "dlopen":
            # An initialiser may have finished loads of its own, so the latest need not be the one.
            steps = [step for step in history.steps_since(0) if running in step.paths]
            if steps or not process.attempt:
                step = steps[-1] if steps else history.step
                return LoadInProgress(Phase.DLOPEN, step.paths[0] if step else None, running)
            return LoadInProgress(Phase.DLOPEN, process.attempt.name, running)
    # Only at start-up does a stack begin in the loader.
    if all(_is_in(frame, _LOADER) for frame in frames[depth:]) and running in history.launch.stamps:
        return LoadInProgress(Phase.START_UP, program, running)
    return None


def _refused_load(judge: Judge, process: WatchedProcess) -> LoadInProgress | None:
    if not judge.reported(_refusals(judge, process)):
        return None
    if process.undone and process.undone.step:
        return LoadInProgress(Phase.REFUSED, process.undone.step.paths[0])
    return LoadInProgress(Phase.REFUSED, process.attempt.name if process.attempt else None)


def _refusals(judge: Judge, process: WatchedProcess) -> tuple[WordedFault, ...]:
    """Why the process's latest dlopen failed, if it did."""
    if process.attempt:
        return judge.faults_of(process.attempt)
    return process.undone.verdict.refusals if process.undone and process.undone.verdict else ()


def _files_of(load: LoadInProgress | None, history: History) -> set[str]:
    if load is None or load.phase is Phase.REFUSED:
        return set()
    if load.phase is Phase.START_UP and not load.running:
        return set(history.launch.stamps)
    steps = [step for step in history.steps_since(0) if step.paths[0] == load.path]
    return {*filter(None, [load.running]), *(path for step in steps for path in step.paths)}


def _ranked(judge: Judge, process: WatchedProcess, report: PostMortem) -> list[Related]:
    """Of this process's own findings: the closest link first, and among equals the gravest."""
    verdicts = [each.verdict for each in process.history.lineage() if each.verdict]
    refusals = judge.reported(_refusals(judge, process))
    lazy = judge.reported(f for each in verdicts for f in (*each.refusals, *each.if_lazy))
    findings = [*refusals, *lazy, *judge.reported(f for each in verdicts for f in each.deep)]
    # Every stack has the program and the runtime on it, so those show nothing.
    on_stack = {frame.path for frame in report.frames if frame.path} - {report.program}
    files = {
        Link.PLACE: {report.place.path} if report.place and report.place.path else set(),
        Link.LOAD: _files_of(report.load, process.history),
        Link.STACK: {path for path in on_stack if not is_runtime_file(path)},
    }
    if report.status and report.status < 0 and not report.frames and process.history.step:
        files[Link.LAST_LOAD] = set(process.history.step.paths)
    real = {link: set(map(os.path.realpath, paths)) for link, paths in files.items()}
    related = []
    for finding in dict.fromkeys(findings):
        involved = set(map(os.path.realpath, finding.objects))
        links = [link for link, paths in real.items() if paths & involved]
        if finding in refusals or not process.started:
            links.append(Link.LOAD)
        if finding in lazy and finding.symbols and report.status == LOADER_GAVE_UP:
            links.append(Link.UNBOUND)
        if links:
            related.append(Related(finding, min(links, key=list(Link).index)))
    return sorted(related, key=_rank)


def _rank(related: Related) -> tuple[bool, int, int]:
    severity = related.finding.severity
    return severity is Severity.NOTE, list(Link).index(related.link), gravest_first(severity)
