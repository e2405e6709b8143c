"""Looks for an order of the same loads in which a failed one succeeds."""

from collections.abc import Sequence
from typing import NamedTuple

from buildcfg.base.errors import BuildcfgError
from buildcfg.base.paths import below, under
from buildcfg.inspector.checks import AnyContext, Stage
from buildcfg.inspector.checks.context import context_for
from buildcfg.inspector.checks.selection import check_load
from buildcfg.inspector.inputs.imports import Planner
from buildcfg.inspector.inputs.request import Import
from buildcfg.inspector.inputs.steps import Call, Step
from buildcfg.report import Fault, Severity, Wording

_MOST_ORDERS_TRIED = 12


class WorkingOrder(NamedTuple):
    steps: Sequence[Step]
    certain: bool  # False: it relies on a library that a package may never open

    def amend(self, wording: Wording) -> Wording:
        labels = [step.label for step in self.steps]
        if all(isinstance(step.source, Import) for step in self.steps):
            order = f"import {', '.join(labels)}"
        else:
            order = ", then ".join(labels)
        verb = "works" if self.certain else "may work"
        return wording.with_first_cures(f"this order {verb}: {order}")


class OrderSearch:
    def __init__(
        self, context: AnyContext, planner: Planner, steps: Sequence[Step], stages: Sequence[Stage]
    ) -> None:
        self.context = context
        self.planner = planner
        self.steps = steps
        self.stages = stages
        self._failing: dict[tuple[Call, ...], set[str]] = {}  # one cause can fail many calls

    def find(self, position: int, failed: Call, fault: Fault) -> WorkingOrder | None:
        """Each order is modelled, and counts only if it breaks nothing that worked before."""
        orders = self._candidates(position, fault)
        excused = self._failures(self.steps) - {failed.library} if orders else set()
        for order in orders[-_MOST_ORDERS_TRIED:]:
            if not self._failures(order) <= excused:
                continue
            if Stage.STARTUP in self.stages and self._fails_later(order, failed):
                continue
            sure = [s._replace(calls=tuple(c for c in s.calls if not c.trial)) for s in order]
            return WorkingOrder(order, sure == order or self._failures(sure) <= excused)
        return None

    def _candidates(self, position: int, fault: Fault) -> list[list[Step]]:
        """The failed step at each other place, and then after each package that the fault names."""
        steps = self.steps
        step, others = steps[position], [*steps[:position], *steps[position + 1 :]]
        orders = [[*others[:at], step, *others[at:]] for at in range(len(steps)) if at != position]
        for package in sorted(self._packages_named(fault) - {each.label for each in steps}):
            try:
                first = self.planner.step(Import(package))
            except BuildcfgError:
                continue
            if not first.runs_nothing:
                orders.append([*steps[:position], first, *steps[position:]])
        return orders

    def _packages_named(self, fault: Fault) -> set[str]:
        """The top-level packages that hold the fault's other files."""
        python = self.context.surroundings.python
        folders = sorted(python.package_folders, key=len, reverse=True) if python else []
        packages = set()
        for path in fault.objects[1:]:
            if folder := next((f for f in folders if path.startswith(under(f))), None):
                top = below(folder, path).partition("/")[0]
                packages.add(top.removesuffix(".libs"))
        return packages

    def _failures(self, order: Sequence[Step]) -> set[str]:
        calls = tuple(call for step in order for call in step.calls)
        if calls not in self._failing:
            process = self.context.process.restarted()
            failed = [call for call in calls if call.make(process).failed]
            self._failing[calls] = {call.library for call in failed if not call.trial}
        return self._failing[calls]

    def _fails_later(self, order: Sequence[Step], cured: Call) -> bool:
        """Whether the load that now gets past the loader would die in its initialisers."""
        process = self.context.process.restarted()
        context = context_for(process, self.context.surroundings)
        check_load(context, process.loads[0], self.stages)
        for call in (call for step in order for call in step.calls):
            faults = check_load(context, call.make(process), self.stages)
            if call == cured:
                return any(fault.severity is Severity.ERROR for fault in faults)
        return False
