"""Tries the parts of a distribution that importing it leaves out."""

import os
from collections.abc import Iterator

from buildcfg.base.paths import below
from buildcfg.binaries.binary import Binary
from buildcfg.environments.examine.model import reasons
from buildcfg.environments.examine.model.changed_files import module_stem
from buildcfg.environments.examine.model.extension_imports import imports_of
from buildcfg.environments.examine.model.outcomes import EnvironmentOutcomes
from buildcfg.environments.examine.model.processes import LoadAttempt
from buildcfg.environments.examine.model.reach import Reach
from buildcfg.environments.inventory.distributions import Distribution
from buildcfg.inspector.inputs.source.outline import Mentions
from buildcfg.inspector.inputs.source.runs import ImportFailure
from buildcfg.inspector.inputs.steps import Call, Likelihood

_NEVER_IMPORTED = ("test", "tests", "setup", "conftest")
_MOST_MODULES_TRIED = 30
_MOST_RUNS_OF_A_FRONT = 2  # __init__, and a module that holds the version


class Trials:
    def __init__(
        self, outcomes: EnvironmentOutcomes, distribution: Distribution, reach: Reach
    ) -> None:
        self.loads: list[LoadAttempt] = []
        # By module: extensions that load and then fail, and modules of Python that fail.
        self.failed_extensions: dict[str, ImportFailure] = {}
        self.failed_modules: dict[str, ImportFailure] = {}
        # Likewise, on a path that may not be taken, for a package that has loaded no library.
        self.doubted_modules: dict[str, list[ImportFailure]] = {}
        self._outcomes = outcomes
        self._survey = outcomes.survey
        self._distribution = distribution
        self._reach = reach

    def make(self) -> None:
        reach = self._reach
        self.loads = list(filter(None, map(self._try_extension, self._extensions())))
        if self.loads:
            return
        self._doubt(reach)
        if reach.calls:
            return
        if reach.topics & Mentions.LOADING:
            self.loads = list(self._try_libraries())
        if len(reach.own_runs) <= _MOST_RUNS_OF_A_FRONT:
            self._try_modules()

    def _module_at(self, path: str) -> str | None:
        parts = below(self._distribution.site, module_stem(path)).split("/")
        is_module = all(part.isidentifier() and part not in _NEVER_IMPORTED for part in parts)
        return ".".join(parts) if is_module else None

    def _extensions(self) -> Iterator[Call]:
        python = self._survey.python
        for path in self._survey.libraries(self._distribution):
            name = os.path.basename(path)
            is_wanted = path not in self._reach.calls and name[name.find(".") :] in python.suffixes
            if is_wanted and (module := self._module_at(path)):
                yield Call(path, python.dlopen_flags, module=module)

    def _try_extension(self, call: Call) -> LoadAttempt | None:
        assert call.module
        outcomes, file = self._outcomes, self._survey.try_open(call.library)
        if not _may_be_a_module(call.library, file):
            return None
        attempt = outcomes.process_of(call.module.partition(".")[0]).attempt(call)
        if not attempt.load.failed:
            if file and not self._reach.calls and self._imports_in_vain(file):
                run = outcomes.importer.follow(call.module)
                self.failed_extensions |= {call.module: run.failure} if run and run.failure else {}
            return attempt
        # The packages above it may prepare for it, so only now are they followed.
        run = outcomes.importer.follow(call.module)
        if run is None or run.module.file != call.library:
            return attempt
        for failure in run.failure.chain() if run.failure else ():
            if isinstance(failure.reason, reasons.LoadFails):
                failed = failure.reason.attempt
                return failed._replace(call=failed.call._replace(module=call.module))
        return outcomes.attempts.get(call.library)

    def _imports_in_vain(self, extension: Binary) -> bool:
        sure = (name for name, likelihood in imports_of(extension) if likelihood is Likelihood.SURE)
        return any(run is None or run.failure for run in map(self._outcomes.importer.follow, sure))

    def _try_libraries(self) -> Iterator[LoadAttempt]:
        """For a package that opens its library by a path that we could not work out."""
        for run in (run for run in self._reach.own_runs if run.name in self._distribution.modules):
            process = self._outcomes.process_of(run.top)
            flags = self._survey.target.flags_of_ctypes
            for path in self._outcomes.importer.libraries.outermost(run.module):
                if self._survey.owner(path) is self._distribution:
                    attempt = process.attempt_after_preloads(process.attempt(Call(path, flags)))
                    if not attempt.load.unresolved:  # or else it is a plugin, and needs a host
                        yield attempt

    def _try_modules(self) -> None:
        """A small package with an empty __init__ is used through its public modules."""
        sources = [path for path in self._distribution.files if path.endswith(".py")]
        names = list(filter(None, map(self._module_at, sources)))
        tops = tuple(f"{run.name}." for run in self._reach.own_runs)
        for name in names if len(names) <= _MOST_MODULES_TRIED else ():
            is_public = name.startswith(tops) and "._" not in name
            run = self._outcomes.importer.follow(name) if is_public else None
            if run and run.failure:
                self.failed_modules[name] = run.failure
            elif run:
                self._doubt(Reach(self._survey, self._distribution, [run]))

    def _doubt(self, reach: Reach) -> None:
        attempts = filter(None, map(self._outcomes.attempts.get, reach.calls))
        has_one = self._survey.libraries(self._distribution) or any(
            run.top in self._outcomes.found_a_library for run in reach.own_runs
        )
        if reach.own_failures and not has_one and all(each.errors for each in attempts):
            self.doubted_modules[next(iter(reach.own_runs)).name] = reach.own_failures


def _may_be_a_module(path: str, file: Binary | None) -> bool:
    """One that we may not read is left to the check of the files."""
    stem, _, suffix = os.path.basename(path).partition(".")
    if file:
        return file.offers(f"PyInit_{stem}") or file.offers(f"PyModExport_{stem}")
    return suffix != "so" and (os.access(path, os.R_OK) or not os.path.exists(path))
