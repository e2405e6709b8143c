"""The libraries that importing a distribution leaves out, or can do without.

Each is tried. That one fails is usually no fault, since packages ship back ends for whatever a
user might have. It is one if the library does not fit a package that is installed, or if little
else of the distribution loads.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.binaries.elf import ElfFile
from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.examine import reasons
from buildcfg.environments.examine.changed_files import module_stem
from buildcfg.environments.examine.extension_imports import imports_of
from buildcfg.environments.examine.foreign_files import for_other_platforms
from buildcfg.environments.examine.import_blame import blame_failure, other_platform, root_of
from buildcfg.environments.examine.outcomes import EnvironmentOutcomes
from buildcfg.environments.examine.processes import Opening
from buildcfg.environments.examine.reach import Reach
from buildcfg.environments.inventory.distributions import Distribution
from buildcfg.environments.remedies import NewerLibrary, Reinstall, SystemLibraries
from buildcfg.inspector.inputs.source.outline import Mentions
from buildcfg.inspector.inputs.source.runs import ImportFailure
from buildcfg.inspector.inputs.steps import Call, Likelihood
from buildcfg.report import Severity, Wording

_NEVER_IMPORTED = ("test", "tests")


class OnlyInPart(NamedTuple):
    module: str

    def amend(self, wording: Wording) -> Wording:
        return wording.with_evidence(f"part: the package itself imports, but not {self.module}")


class OptionalParts:
    def __init__(
        self, outcomes: EnvironmentOutcomes, distribution: Distribution, reach: Reach, main: str
    ) -> None:
        self._main = main
        self._stopped: list[tuple[ImportFailure, str]] = []  # once loaded, with the module
        self.tried: list[Opening] = []
        self._outcomes = outcomes
        self._survey = outcomes.survey
        self._distribution = distribution
        self._reach = reach

    def diagnoses(self) -> Iterator[tuple[Diagnosis, str]]:
        """Each with the module that shows it."""
        outcomes, reach = self._outcomes, self._reach
        reached = [outcomes.attempts[each] for each in reach.calls if each in outcomes.attempts]
        self.tried = list(filter(None, map(self._try_extension, self._extensions())))
        if not (reached or self.tried) and reach.topics & Mentions.LOADING:
            self.tried = list(self._try_libraries())
        # A library of the system's that it opens if it can says nothing of its own code.
        reached = [each for each in reached if "/" in each.call.library]
        attempts = [*reached, *self.tried]
        failed = [attempt for attempt in attempts if attempt.errors]
        # The import itself loads none of its code, as with Pillow and PyQt.
        is_a_front = all(attempt.errors for attempt in reached)
        has_little_left = is_a_front and len(failed) * 2 > len(attempts)
        # Of back ends for several releases of a library, the nearest to loading is the one to mend.
        nearest = min(failed, key=lambda each: len(each.load.missing), default=None)
        for attempt in failed:
            from buildcfg.environments.examine.load_blame import blame_attempt

            part = None if attempt.call.library in reach.calls else attempt.call.module
            module = part or self._main
            for found in blame_attempt(self._survey, attempt, attempt.errors, self._distribution):
                severity = self._severity(found, attempt, is_a_front, has_little_left)
                if (
                    attempt is not nearest
                    and not attempt.call.module
                    and severity is Severity.WARNING
                    and found.fault.code == "missing-library"
                ):
                    severity = Severity.NOTE
                fault = found.fault.with_severity(severity)
                is_part = part and not self._is_the_package_itself(attempt.call)
                yield (
                    found._replace(
                        fault=fault.with_remark(OnlyInPart(module)) if is_part else fault
                    ),
                    module,
                )
        for attempt in (each for each in self.tried if not each.errors and each.call.module):
            yield from self._flaws(attempt)
        for failure, module in self._stopped:
            yield from (
                (d, module) for d in blame_failure(self._survey, failure, self._distribution)
            )
        yield from self._passed_over(has_usable=bool(attempts))

    def _extensions(self) -> Iterator[Call]:
        """Those that the import does not reach."""
        distribution, python = self._distribution, self._survey.python
        for path in self._survey.libraries(distribution):
            name = os.path.basename(path)
            if path in self._reach.calls or name[name.find(".") :] not in python.suffixes:
                continue
            parts = module_stem(path).removeprefix(f"{distribution.site}/").split("/")
            if all(map(str.isidentifier, parts)) and not any(p in _NEVER_IMPORTED for p in parts):
                yield Call(path, python.dlopen_flags, module=".".join(parts))

    def _try_extension(self, call: Call) -> Opening | None:
        assert call.module
        outcomes, file = self._outcomes, self._survey.files.try_open(call.library)
        entry = call.module.rpartition(".")[2]
        is_module = (
            file is None or file.find(f"PyInit_{entry}") or file.find(f"PyModExport_{entry}")
        )
        is_tagged = not call.library.endswith(f"/{entry}.so")
        is_unreadable = os.path.exists(call.library) and not os.access(call.library, os.R_OK)
        if is_unreadable or not (is_module and (file or is_tagged)):
            return None
        attempt = outcomes.process_of(call.module.partition(".")[0]).attempt(call)
        if not attempt.load.failed:
            if file and not self._reach.calls and self._imports_in_vain(file):
                run = outcomes.importer.follow(call.module)
                self._stopped += [(run.failure, call.module)] if run and run.failure else []
            return attempt
        # The packages above it may prepare for it, so only now are they followed.
        run = outcomes.importer.follow(call.module)
        if run is None or run.module.file != call.library:
            return attempt
        reason = root_of(run.failure).reason if run.failure else None
        if isinstance(reason, reasons.LoadFails):
            return reason.attempt._replace(call=reason.attempt.call._replace(module=call.module))
        return outcomes.attempts.get(call.library)

    def _imports_in_vain(self, extension: ElfFile) -> bool:
        sure = (name for name, likelihood in imports_of(extension) if likelihood is Likelihood.SURE)
        runs = map(self._outcomes.importer.follow, sure)
        return any(run is None or run.failure for run in runs)

    def _try_libraries(self) -> Iterator[Opening]:
        """For a package that opens its library by a path that we could not work out."""
        importer = self._outcomes.importer
        for run in (run for run in self._reach.own_runs if run.name in self._distribution.modules):
            process = self._outcomes.process_of(run.top)
            for path in importer.libraries.outermost(run.module):
                if self._survey.owner(path) is self._distribution:
                    attempt = process.attempt_after_preloads(process.attempt(Call(path)))
                    # A plugin takes symbols from its host.
                    if not attempt.load.unresolved:
                        yield attempt

    def _is_the_package_itself(self, call: Call) -> bool:
        """As cv2.cv2, which its package imports by a computed name and puts in its own place."""
        top, _, last = (call.module or "").rpartition(".")
        return (
            bool(top)
            and top == last
            and call.library not in self._reach.calls
            and bool(self._reach.topics & Mentions.COMPUTED_IMPORT)
        )

    def _severity(
        self, found: Diagnosis, attempt: Opening, is_a_front: bool, has_little_left: bool
    ) -> Severity:
        call = attempt.call
        is_guarded = call.library in self._reach.calls
        is_public = call.module is not None and "._" not in call.module and not is_guarded
        if self._is_the_package_itself(call):
            return Severity.ERROR
        if found.fault.code == "damaged-package":
            return Severity.ERROR if has_little_left and not is_guarded else Severity.WARNING
        remedy = next(iter(found.remedies), None)
        is_as_shipped = isinstance(remedy, Reinstall) and not self._distribution.is_built_here
        if is_as_shipped and has_little_left and call.module and not is_guarded:
            return Severity.ERROR
        if is_as_shipped or isinstance(remedy, SystemLibraries | NewerLibrary):
            return Severity.WARNING if has_little_left else Severity.NOTE
        if found.fault.code == "missing-library" and not (is_guarded or has_little_left):
            return Severity.NOTE
        return Severity.ERROR if is_a_front and is_public else Severity.WARNING

    def _flaws(self, attempt: Opening) -> Iterator[tuple[Diagnosis, str]]:
        """Of an extension that loads, only a mismatch with NumPy or Python matters."""
        for fault in attempt.faults:
            if fault.code == "header-library-mismatch" and attempt.call.module:
                from buildcfg.environments.examine.load_blame import blame_fault

                found = blame_fault(self._survey, fault, attempt.load, self._distribution)
                yield found, attempt.call.module

    def _passed_over(self, has_usable: bool) -> Iterator[tuple[Diagnosis, str]]:
        """Beside extensions for this interpreter, those for others are there by design."""
        survey, distribution = self._survey, self._distribution
        foreign = for_other_platforms(survey.libraries(distribution), survey.python)
        is_pure = any(tag.endswith("-any") for tag in distribution.tags)
        if foreign and not (has_usable or is_pure):
            found = other_platform(survey, distribution, list(foreign.values()))
            survived = (failure for run in self._reach.own_runs for failure in run.survived)
            has_fallback = any(type(f.reason) is reasons.OnlyForOtherPlatforms for f in survived)
            has_fallback |= all(f"{stem}.py" in distribution.files for stem in foreign)
            is_sure = not has_fallback and any(
                "/_" not in s.removeprefix(distribution.site) for s in foreign
            )
            fault = found.fault.with_severity(Severity.ERROR if is_sure else Severity.WARNING)
            module = next(iter(foreign)).removeprefix(f"{distribution.site}/").replace("/", ".")
            yield found._replace(fault=fault), self._main if has_fallback else module
