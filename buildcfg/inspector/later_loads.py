"""Makes the loads that --dlopen and --import ask for, and checks each."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from buildcfg.binaries.python_extensions import is_extension
from buildcfg.inspector.checks import AnyContext, Context, Stage
from buildcfg.inspector.checks.common.renamed import is_renamed
from buildcfg.inspector.checks.imports import check_absent_modules, check_entry_point
from buildcfg.inspector.checks.ownership import with_owners
from buildcfg.inspector.checks.selection import check_load
from buildcfg.inspector.inputs.imports import Planner
from buildcfg.inspector.inputs.request import Dlopen, Import
from buildcfg.inspector.inputs.steps import Call, Likelihood, Step
from buildcfg.inspector.load_order import OrderSearch
from buildcfg.inspector.loader.rules import AnyLoad
from buildcfg.report import Fault, Severity, Wording

_MOST_PRELOADS_ASSUMED = 16
_HOW_OPENED = {
    Likelihood.CONDITIONAL: "its source reaches only on some paths",
    Likelihood.OPTIONAL: "it can do without",
    Likelihood.TRIAL: "lies in its folder",
}


class Assumed(NamedTuple):
    """The fault lies in a library that importing a package may not open, or not need."""

    package: str
    call: Call

    def amend(self, wording: Wording) -> Wording:
        library, how = os.path.basename(self.call.library), _HOW_OPENED[self.call.likelihood]
        return wording.with_evidence(f"assumed: {self.package} opens {library}, which {how}")


def is_reached_by_importing(package: str, fault: Fault) -> bool:
    """Whether the fault lies in a file that the package's own source imports."""
    assumptions = (remark for remark in fault.remarks if isinstance(remark, Assumed))
    return any(each.package == package and not each.call.trial for each in assumptions)


def check_later_loads(
    context: AnyContext,
    at_startup: list[Fault],
    loads: Sequence[Dlopen | Import],
    stages: Sequence[Stage],
) -> list[Fault]:
    """Returns the faults of start-up that no later load cures, and then the loads' own."""
    process = context.process
    planner = Planner(context.surroundings.python, process)
    steps = [planner.step(source) for source in loads]
    later = _LaterLoads(context, OrderSearch(context, planner, steps, stages), stages).make(steps)
    supplied = process.calls_supplied_later()
    return [f for f in at_startup if not (f.symbols and supplied.issuperset(f.symbols))] + later


class _Attempt(NamedTuple):
    call: Call
    load: AnyLoad
    faults: list[Fault]


class _LaterLoads:
    def __init__(self, context: AnyContext, orders: OrderSearch, stages: Sequence[Stage]) -> None:
        self._context = context
        self._orders = orders
        self._stages = stages
        self._sources: dict[str, frozenset[int]] = {}  # that have run so far
        self._sources_judged = 0
        self._only_tried: set[str] = set()  # the files that nothing but a trial has loaded

    def make(self, steps: Sequence[Step]) -> list[Fault]:
        attempts: list[list[_Attempt]] = []
        for position, step in enumerate(steps):
            self._context.unchecked += step.unchecked
            self._sources |= {path: frozenset(lines) for path, lines in step.sources.items()}
            attempts.append([self._attempt(step, position, call) for call in step.calls])
        for position, step in enumerate(steps):
            attempts[position] += [self._attempt(step, position, call) for call in step.last_calls]
        wheels = self._context.surroundings.wheels
        in_wheels = [a for made in attempts for a in made if a.call.library.startswith(wheels)]
        pairs = zip(steps, attempts, strict=True)
        return [fault for step, made in pairs for fault in self._judge(step, made, in_wheels)]

    def _attempt(self, step: Step, position: int, call: Call) -> _Attempt:
        load, faults = self._load(step, call)
        for _ in range(_MOST_PRELOADS_ASSUMED):
            if not (load.failed and self._preload(step, faults)):
                break
            load, faults = self._load(step, call)
        faults += (
            with_owners(f, self._context.surroundings) for f in check_entry_point(call, load)
        )
        if load.failed and not call.trial:
            orders = [self._orders.find(position, call, fault) for fault in faults]
            faults = [f.with_remark(o) if o else f for f, o in zip(faults, orders, strict=True)]
        if call.trial:
            self._only_tried.update(member.path for member in load.objects if not load.failed)
        else:
            faults = [self._doubt_trials(fault) for fault in faults]
        return _Attempt(call, load, faults)

    def _load(self, step: Step, call: Call) -> tuple[AnyLoad, list[Fault]]:
        context = self._context
        load = call.make(context.process)
        if load.root in load.objects and isinstance(step.source, Import):
            context.importers[load.objects[0]] = step.label
        # Reading every source again is slow, so it waits until a load has failed.
        if load.failed and isinstance(context, Context) and not context.may_have_unseen_loads:
            from buildcfg.inspector.inputs.unseen_loads import may_open_more

            if self._sources_judged < len(self._sources):
                context.may_have_unseen_loads = may_open_more(self._sources)
            self._sources_judged = len(self._sources)
        return load, check_load(context, load, self._stages)

    def _preload(self, step: Step, faults: list[Fault]) -> bool:
        """Open the libraries that a package is taken to preload, so that the rest gets checked."""
        from buildcfg.inspector.checks.causes.absent_library import OffThePath

        causes = [fault.cause for fault in faults if fault.severity is Severity.NOTE]
        copies = [c for cause in causes if isinstance(cause, OffThePath) for c in cause.copies]
        process = self._context.process
        new = [path for path in copies if process.object_at(path) is None]
        opened = [path for path in new if not self._load(step, Call(path))[0].failed]
        self._context.unchecked += (f"whether some package really preloads {p}" for p in opened)
        return bool(opened)

    def _doubt_trials(self, fault: Fault) -> Fault:
        """A file that we opened on trial may not be in the real process."""
        if self._only_tried.isdisjoint(fault.objects[1:]):
            return fault
        return fault.at_most(Severity.WARNING)

    def _judge(
        self, step: Step, attempts: list[_Attempt], in_wheels: list[_Attempt]
    ) -> list[Fault]:
        context = self._context
        faults = [with_owners(f, context.surroundings) for f in check_absent_modules(context, step)]
        own = [attempt for attempt in attempts if attempt.call.is_own]
        # One of a wheel's packages may hold nothing but optional back ends.
        is_of_a_wheel = any(attempt in in_wheels for attempt in own)
        nothing_loads = all(each.load.failed for each in (in_wheels if is_of_a_wheel else own))
        for call, load, found in attempts:
            if call.likelihood is Likelihood.SURE:
                faults += found
                continue
            # A test that we could not decide may well be whether the folder exists.
            for fault in () if call.folder else found:
                ceiling = _ceiling(call, load, fault, call.is_own and nothing_loads)
                if call.library.startswith(context.surroundings.wheels) and _spoils_a_wheel(
                    context, call, load, fault, nothing_loads
                ):
                    ceiling = Severity.ERROR
                faults.append(fault.at_most(ceiling).with_remark(Assumed(step.label, call)))
        return faults


def _spoils_a_wheel(
    context: AnyContext, call: Call, load: AnyLoad, fault: Fault, nothing_loads: bool
) -> bool:
    """A wheel is checked whole: a module that cannot load is a fault, whatever imports it."""
    if not load.failed:
        return fault.objects[:1] == (call.library,)
    if fault.code == "missing-library":
        return nothing_loads or _is_counted_on(context, call, fault)
    return nothing_loads or not _is_optional_part(fault)


def _is_counted_on(context: AnyContext, call: Call, fault: Fault) -> bool:
    """An extension takes for granted what its wheel's tag promises, such as zlib."""
    from buildcfg.inspector.installed.targets import target_of

    wheel = context.surroundings.wheel_of(call.library)
    file = context.process.files.try_open(call.library)
    if not (wheel and file and is_extension(file)):
        return False
    targets = filter(None, map(target_of, wheel.tags.platforms))
    return any(target.has_library(name) for target in targets for name in fault.keys)


def _ceiling(call: Call, load: AnyLoad, fault: Fault, nothing_loads: bool) -> Severity:
    """For a call that the import may not make, or may survive."""
    if nothing_loads:
        return Severity.WARNING if call.likelihood is Likelihood.OPTIONAL else Severity.ERROR
    if call.likelihood is Likelihood.CONDITIONAL:
        return Severity.WARNING
    if load.failed:
        return Severity.NOTE if _is_optional_part(fault) else Severity.WARNING
    # Libraries that were only tried may never meet each other.
    is_proven = fault.severity is Severity.ERROR
    return Severity.NOTE if call.trial and not is_proven else Severity.WARNING


def _is_optional_part(fault: Fault) -> bool:
    """A back end whose library is absent, or a plugin that takes symbols from its host."""
    from buildcfg.inspector.checks.causes.undefined import UndefinedSymbols

    if isinstance(fault.cause, UndefinedSymbols):
        user, diagnosis = fault.cause.user, fault.cause.diagnosis
        has_host = bool(diagnosis.other_paths) or not is_extension(user.file)
        return diagnosis.host_may_cure and has_host
    # A renamed library can only have been meant to come with the package.
    return fault.code == "missing-library" and not any(map(is_renamed, fault.keys))
