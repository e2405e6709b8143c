"""The Windows files of an inspection."""

from buildcfg.binaries.pe import PeError
from buildcfg.inspector.checks.windows import WindowsContext
from buildcfg.inspector.inputs.roots import Roots
from buildcfg.inspector.loader.windows import WindowsRules
from buildcfg.inspector.scans.inspection import Inspection
from buildcfg.report import Fault


class WindowsScan:
    def __init__(self, inspection: Inspection, roots: Roots) -> None:
        self._inspection = inspection
        self._roots = roots

    def in_order(self) -> list[str]:
        return list(self._roots.for_windows)

    def start(self, root: str) -> WindowsContext | None:
        inspection = self._inspection
        rules = WindowsRules(inspection.surroundings.machine)
        try:
            process = rules.start(root, inspection.request.environment)
        except PeError as problem:
            inspection.why_unchecked.append(str(problem))
            return None
        return WindowsContext(process, inspection.surroundings)

    def add(self, root: str, context: WindowsContext, faults: list[Fault]) -> None:
        self._inspection.collector.add_faults(faults)
        self._inspection.collector.unchecked += context.unchecked
        self._inspection.add_objects(context.process)
        self._inspection.has_checked = True

    def finish(self) -> None:
        self._inspection.collector.unchecked.append("DLLs that the code opens by itself")
