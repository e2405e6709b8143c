"""Decides, from the environment's files, the steps at which an import can stop."""

import functools
import os
import sys
from typing import Any

from buildcfg.base.paths import slashed, under
from buildcfg.binaries.elf import Defect
from buildcfg.binaries.python_extensions import imports_modules
from buildcfg.environments.examine.model import reasons
from buildcfg.environments.examine.model.extension_imports import imports_of
from buildcfg.environments.examine.model.foreign_files import for_other_platforms
from buildcfg.environments.examine.model.made_by_code import may_make_module
from buildcfg.environments.examine.model.module_names import ModuleNames
from buildcfg.environments.examine.model.processes import LoadAttempt, PackageProcess
from buildcfg.environments.examine.model.survey import EnvironmentSurvey
from buildcfg.environments.examine.model.uses_of_others import UsesOfOthers
from buildcfg.environments.inventory.distributions import Distribution
from buildcfg.environments.inventory.integrity import ChangeKind
from buildcfg.inspector.checks import Context
from buildcfg.inspector.inputs.source.importer import Importer
from buildcfg.inspector.inputs.source.outline import Mentions, parse_quietly
from buildcfg.inspector.inputs.source.runs import FATAL, Edge, Halt, ModuleRun, Outcomes
from buildcfg.inspector.inputs.source.values import UNKNOWN
from buildcfg.inspector.inputs.steps import AbsentModule, Call, Likelihood


class EnvironmentOutcomes(Outcomes):
    def __init__(self, survey: EnvironmentSurvey) -> None:
        self.survey = survey
        self.importer = Importer(survey.python, survey.files, survey.environment.variables, self)
        self.importer.finder = survey.finder
        self.attempts: dict[str, LoadAttempt] = {}  # by library
        # A library that loads only if another package was imported before, with that package.
        self.needs_first: dict[str, tuple[LoadAttempt, str]] = {}
        names = ModuleNames(survey, self.importer.by_top, self.attempts)
        self.uses_of_others = UsesOfOthers(survey, names, self.attempts)
        self.importer.standard.version_of = self._version_of
        self.found_a_library: set[str] = set()  # the packages for which find_library did
        self.unreadable: dict[Distribution, str] = {}
        self._processes: dict[object, PackageProcess] = {}
        self.process_of = functools.cache(self._process_of)

    def _process_of(self, top: str) -> PackageProcess:
        """The top-level modules of one distribution share a process."""
        key = None if top in sys.stdlib_module_names else self.survey.claimant(top) or top
        if key not in self._processes:
            self._processes[key] = PackageProcess(self.survey, self.attempts)
        return self._processes[key]

    def imported(self, run: ModuleRun, other: ModuleRun) -> None:
        if not run.is_standard:
            self.process_of(run.top).imports[other] = None

    def open(self, run: ModuleRun, call: Call) -> Halt | None:
        if run.module.rebuilds:
            return None  # the file that we see is not the one that will be loaded
        process = self.process_of(run.top)
        if call.folder and process.add_folder(call):
            return None
        attempt = process.attempt(call)
        if attempt.load.failed and not run.is_standard:
            attempt = self._with_unseen_help(run, process, attempt)
        self.attempts[call.library] = attempt
        if not attempt.errors:
            is_started = call.module and not (run.is_standard or attempt.load.failed)
            return self._import_for(run, attempt) if is_started else None
        if self._is_unreadable(attempt):
            del self.attempts[call.library]
            return None
        problems = (lack.stopped_at.problem for lack in attempt.load.missing if lack.stopped_at)
        # glibc maps what is not there, and dies of touching it.
        is_cut = any(problem.defect is Defect.TRUNCATED for problem in problems)
        dies = is_cut and not self.survey.python.is_for_windows
        error = FATAL if dies else "ImportError" if call.module else "OSError"
        return Halt(error, reasons.LoadFails(attempt))

    def _import_for(self, run: ModuleRun, attempt: LoadAttempt) -> Halt | None:
        """What an extension's own code imports as it starts, where its strings show that."""
        root, *others = attempt.load.search_list
        members = [
            root,
            *(m for m in others if m in attempt.load.objects and imports_modules(m.file)),
        ]
        for name, likelihood in (found for member in members for found in imports_of(member.file)):
            flags, other = self.importer.flags, self.importer.follow(name)
            self.importer.flags = flags
            if other:
                run.actions.append(Edge(other, likelihood))
            if likelihood is Likelihood.SURE and other and other.failure:
                raise other.failure
            if likelihood is Likelihood.SURE and other is None:
                reason = self.why_absent(AbsentModule(name, likelihood, ()), None)
                return Halt("ModuleNotFoundError", reason)
        return None

    def finish(self, run: ModuleRun) -> tuple[Halt, int] | None:
        return None if run.is_standard else self.uses_of_others.first_failure(run)

    def _with_unseen_help(
        self, run: ModuleRun, process: PackageProcess, failed: LoadAttempt
    ) -> LoadAttempt:
        tops = {run.top, *(other.top for other in process.imports if not other.is_standard)}
        runs = (each for top in tops for each in self.importer.by_top[top])
        if any(each.topics & Mentions.LOADING and not each.followed_lines for each in runs):
            if isinstance(process.context, Context):  # for Windows, the importer assumes folders
                process.context.may_have_unseen_loads = True
            failed = process.attempt_after_preloads(process.attempt(failed.call))
        # An extension often leaves it to its user to import the package that it was built on.
        owners = map(self.survey.owner, failed.off_the_path)
        own = self.survey.owner_of_run(run)
        for name in (m for each in owners if each and each is not own for m in each.modules):
            if any(f"/{name}/" in slashed(path) for path in failed.off_the_path):
                flags, first = self.importer.flags, self.importer.follow(name)
                self.importer.flags = flags
                if first and not first.failure:
                    process.imports[first] = None
                    run.actions.append(Edge(first))
                    attempt = process.attempt(failed.call)
                    if not attempt.off_the_path:
                        self.needs_first[failed.call.library] = failed, name
                        return attempt
        return failed

    def _is_unreadable(self, attempt: LoadAttempt) -> bool:
        """Then we cannot tell: the environment's own user may well be able to read it."""
        problems = [each.problem for lack in attempt.load.missing for each in lack.passed_over]
        problems += (lack.stopped_at.problem for lack in attempt.load.missing if lack.stopped_at)
        for problem in (each for each in problems if each.defect is Defect.NO_PERMISSION):
            if owner := self.survey.owner(problem.path):
                self.unreadable.setdefault(owner, f"{problem.path} cannot be read")
            return True
        return False

    def read(self, run: ModuleRun, problem: Exception | None) -> Halt | None:
        changed, path = self.survey.changed, run.module.file
        if path is None:
            starts = (changed.at(under(folder, "__init__.py")) for folder in run.module.folders)
            gone = next((each for each in starts if each and each.change.recorded_size), None)
            # What is left of the folder imports as a namespace, with nothing in it.
            is_main = gone and "." not in run.name
            return Halt("ImportError", reasons.FileDamaged(gone)) if gone and is_main else None
        if isinstance(problem, OSError):
            if owner := self.survey.owner(path):
                self.unreadable.setdefault(owner, f"{path}: {(problem.strerror or '').lower()}")
            return None
        damage = changed.at(path)
        if damage and damage.change.kind is ChangeKind.DIFFERS and self._is_invalid(run):
            return Halt("SyntaxError", reasons.FileDamaged(damage))
        if problem or (run.outline and not run.outline.is_whole and self._is_invalid(run)):
            text = str(problem or "a string, bracket or block is not closed")
            return Halt("SyntaxError", reasons.DoesNotParse(path, text))
        return None

    def _is_invalid(self, run: ModuleRun) -> bool:
        try:
            if run.outline:
                parse_quietly(run.outline.text)
        except SyntaxError:
            knows_the_syntax = self.survey.python.version[:2] <= sys.version_info[:2]
            return knows_the_syntax or not (run.outline and run.outline.is_whole)
        return run.outline is None

    def absent(self, run: ModuleRun, module: AbsentModule, parent: ModuleRun | None) -> Halt | None:
        reason = self.why_absent(module, parent)
        if self.is_out_of_sight(module.name):
            return None
        runs = self.importer.by_top
        is_plain = isinstance(reason, reasons.NoSuchModule)
        if is_plain and may_make_module(self.survey, runs, run, module.name, parent):
            return None
        return Halt("ModuleNotFoundError", reason)

    def is_out_of_sight(self, module: str) -> bool:
        """Whether it may lie in a folder that we may not read."""
        claimant = self.survey.claimant(module)
        changes = self.survey.changed.of(claimant) if claimant else ()
        return any(change.kind is ChangeKind.UNREADABLE for change in changes)

    def why_absent(self, module: AbsentModule, parent: ModuleRun | None) -> object:
        survey, name = self.survey, module.name
        for redirect in (each for each in survey.python.redirects if name in each.rebuilt):
            if lacking := redirect.lacking():
                return reasons.CannotRebuild(lacking)
        folders = parent.module.folders if parent else survey.python.package_folders
        if gone := survey.changed.gone_module(name, folders):
            return reasons.FileDamaged(gone)
        paths = list(module.for_other_pythons)
        if claimant := survey.claimant(name):
            foreign = for_other_platforms(survey.libraries(claimant), survey.python)
            stems = (os.path.join(folder, name.rpartition(".")[2]) for folder in folders)
            paths += filter(None, map(foreign.get, stems))
        if paths:
            return reasons.OnlyForOtherPlatforms(name, paths[0])
        return reasons.NoSuchModule(name, parent)

    def lacks(self, run: ModuleRun, provider: ModuleRun, name: str) -> Halt | None:
        survey = self.survey
        if run.is_standard or provider.module.rebuilds:
            return None
        owner = survey.owner_of_run(provider)
        is_intact = owner is not None and survey.changed.is_intact(owner)
        is_own = owner is survey.owner_of_run(run)
        if is_intact and is_own and owner and provider.module.file in owner.files:
            return None
        if provider.module.folders:
            absent = AbsentModule(f"{provider.name}.{name}", Likelihood.SURE, ())
            reason = self.why_absent(absent, provider)
            if not isinstance(reason, reasons.NoSuchModule):
                return Halt("ImportError", reason)
        if not provider.is_finished:
            return None
        lacking = self.uses_of_others.why_lacking(provider, name)
        return Halt("ImportError", lacking) if lacking else None

    def _version_of(self, run: ModuleRun) -> Any:
        owner = self.survey.owner_of_run(run)
        return owner.version if owner and run.name in owner.modules else UNKNOWN

    def find_library(self, run: ModuleRun, name: str) -> Any:
        found = self.survey.target.find_library(name)
        if found is None:
            return Halt("OSError", reasons.NoSuchLibrary(name))
        self.found_a_library.add(run.top)
        return found
