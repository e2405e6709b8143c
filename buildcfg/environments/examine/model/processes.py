"""One modelled process for each package, which holds what the package's own import has loaded.

So a package is judged alone, whichever other package happened to import it first.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

from buildcfg.environments.examine.model.survey import EnvironmentSurvey
from buildcfg.inspector.checks.imports import check_entry_point
from buildcfg.inspector.checks.selection import check_load
from buildcfg.inspector.inputs.source.runs import Edge, ModuleRun
from buildcfg.inspector.inputs.steps import Call
from buildcfg.report import Fault, Severity

if TYPE_CHECKING:
    from buildcfg.environments.examine.model.target import EitherLoad

_MOST_PRELOADS_ASSUMED = 16


class LoadAttempt(NamedTuple):
    call: Call
    load: "EitherLoad"
    faults: list[Fault]
    # The libraries that it lacks, and that are installed elsewhere.
    off_the_path: Sequence[str] = ()

    @property
    def errors(self) -> list[Fault]:
        return [fault for fault in self.faults if fault.severity is Severity.ERROR]


class PackageProcess:
    def __init__(self, survey: EnvironmentSurvey, attempts: dict[str, LoadAttempt]) -> None:
        self.context = survey.new_context()
        self.made: list[Call] = []  # every call that succeeded, those of other packages too
        self.assumed: list[str] = []  # the libraries that it is taken to preload
        self.imports: dict[ModuleRun, None] = {}  # the modules of other packages
        self._survey = survey
        self._attempts = attempts  # of all packages, by library
        self._replayed: set[ModuleRun] = set()

    def add_folder(self, call: Call) -> bool:
        """False if there is no such folder."""
        self._catch_up()
        if call.make(self.context.process).failed:
            return False
        self.made.append(call)
        return True

    def attempt(self, call: Call) -> LoadAttempt:
        self._catch_up()
        load = cast("EitherLoad", call.make(self.context.process))
        target = self._survey.target
        found = map(target.weighed, check_load(self.context, load, target.stages))
        faults = [*found, *check_entry_point(call, load)]
        elsewhere = target.off_the_path(load, faults) if load.missing else ()
        attempt = LoadAttempt(call, load, list(map(self._proven_if_needed, faults)), elsewhere)
        if not load.failed:
            self.made.append(call)
        if call.library not in self._attempts or self._attempts[call.library].load.failed:
            self._attempts[call.library] = attempt
        return attempt

    def _proven_if_needed(self, fault: Fault) -> Fault:
        """Only a package that can do without NumPy fetches its C API late, or survives that."""
        if fault.keys != ("numpy",) or getattr(fault.cause, "still_imports", False):
            return fault
        owner = self._survey.owner(fault.objects[0])
        required = self._survey.requirements(owner) if owner else ()
        is_needed = any(each.name.lower() == "numpy" for each in required)
        return fault.with_severity(Severity.ERROR) if is_needed else fault

    def attempt_after_preloads(self, failed: LoadAttempt) -> LoadAttempt:
        """For a package that opens libraries in a way that we could not follow."""
        process = self.context.process
        for _ in range(_MOST_PRELOADS_ASSUMED):
            new = [path for path in failed.off_the_path if process.object_at(path) is None]
            opened = [path for path in new if self._preload(path)]
            if not opened:
                break
            self.assumed += opened
            failed = self.attempt(failed.call)
        return failed

    def _preload(self, path: str, depth: int = 0) -> bool:
        attempt = self.attempt(Call(path, self._survey.target.flags_to_preload))
        needed = attempt.off_the_path if depth < _MOST_PRELOADS_ASSUMED // 4 else []
        if needed and all(self._preload(each, depth + 1) for each in needed):
            attempt = self.attempt(attempt.call)
        return not attempt.load.failed

    def _catch_up(self) -> None:
        """Repeats the loads of the other packages that it has imported."""
        process = self.context.process
        for call in (call for run in list(self.imports) for call in self._new_calls(run)):
            known = self._attempts.get(call.library)
            matters = call.folder or (known and self._is_of_use(known))
            if matters and not call.make(process).failed:
                self.made.append(call)

    def _is_of_use(self, attempt: LoadAttempt) -> bool:
        """Whether it leaves something that a later load can use, and that is not here yet."""
        load, target = attempt.load, self._survey.target
        if load.failed or target.is_global(load) or attempt.call.module is None:
            return not load.failed
        if not target.leaves_something(load):
            return False
        files = {member.file for member in self.context.process.objects}
        return not all(member.file in files for member in load.search_list[1:])

    def _new_calls(self, start: ModuleRun) -> Iterator[Call]:
        pending = [iter([Edge(start)])] if start not in self._replayed else []
        while pending:
            for action in pending[-1]:
                if isinstance(action, Call):
                    yield action
                elif isinstance(action, Edge) and action.target not in self._replayed:
                    self._replayed.add(action.target)
                    pending.append(iter(action.target.actions))  # type: ignore[arg-type]
                    break
            else:
                pending.pop()
