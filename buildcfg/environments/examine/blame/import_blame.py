"""Which distribution is at fault when an import stops, and what would mend it."""

import os
import re
import sys
from typing import NamedTuple

from buildcfg.base.knowledge import knowledge
from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.examine.blame.copies import hiding
from buildcfg.environments.examine.blame.damage import proven_damage
from buildcfg.environments.examine.blame.mismatches import mismatch
from buildcfg.environments.examine.blame.unmet import unmet_by
from buildcfg.environments.examine.model import reasons
from buildcfg.environments.examine.model.foreign_files import built_for
from buildcfg.environments.examine.model.survey import EnvironmentSurvey
from buildcfg.environments.inventory.distributions import Distribution
from buildcfg.environments.remedies import (
    NewerLibrary,
    OtherRelease,
    Reinstall,
    Require,
    SystemLibraries,
)
from buildcfg.inspector.inputs.source.runs import ImportFailure, ModuleRun, Raises
from buildcfg.inspector.installed.python import Interpreter
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import listing

# Of the failures that led to one another, the first of these kinds says the most.
_BY_WEIGHT = (
    reasons.FileDamaged,
    reasons.OnlyForOtherPlatforms,
    reasons.NoSuchLibrary,
    reasons.LoadFails,
    reasons.NoSuchFunction,
    reasons.DoesNotParse,
    reasons.CannotRebuild,
    reasons.NeedsOtherRelease,
    reasons.NoSuchName,
    reasons.NoSuchModule,
    Raises,
)
_OF_LIBRARIES = (reasons.NoSuchLibrary, reasons.LoadFails)
_LONGEST_QUOTE = 300


class ForOtherPlatform(NamedTuple):
    paths: dict[str, list[str]]  # by the distribution's name and version
    python: Interpreter

    def wording(self) -> Wording:
        paths = [path for each in self.paths.values() for path in each]
        target = listing(built_for(path, self.python) for path in paths)
        machine = "Windows " * self.python.is_for_windows + self.python.markers["platform_machine"]
        verb = "was" if len(self.paths) == 1 else "were"
        return Wording(
            f"{listing(self.paths)} {verb} built for {target}, and this is Python "
            f"{self.python.release} on {machine}",
            [
                f"found: {listing(map(os.path.basename, paths))}",
                f"this interpreter takes only names that end in {listing(self.python.suffixes)}",
                "effect: ModuleNotFoundError, although the file is there",
            ],
        )


def other_platform(survey: EnvironmentSurvey, owner: Distribution, paths: list[str]) -> Diagnosis:
    cause = ForOtherPlatform({str(owner): paths}, survey.python)
    fault = Fault("wrong-platform", Severity.ERROR, cause, tuple(paths), keys=(owner.name,))
    return Diagnosis(fault, (owner.metadata,), (Reinstall(owner.metadata),))


class ImportStops(NamedTuple):
    what: str  # completes "X imports ..." or the like
    user: Distribution
    failure: ImportFailure
    effect: str

    def wording(self) -> Wording:
        run, line = self.failure.run, self.failure.line
        where = f"{run.module.file}:{line}" if line else run.module.file
        evidence = [*([f"at: {where}"] if where else []), f"effect: {self.effect}"]
        if run.is_standard:
            cure = "install the system's package of that module, or another build of Python"
            return Wording(f"this Python {self.what}", evidence, workarounds=[cure])
        return Wording(f"{self.user} {self.what}", evidence)


def root_of(failure: ImportFailure) -> ImportFailure:
    """The earliest of the weightiest."""
    chain = list(failure.chain())[::-1]
    if any(isinstance(each.reason, Raises) for each in chain):
        # Code often tries several libraries, and complains afterwards.
        tried = (each for link in chain for each in link.run.survived)
        chain[:0] = (each for each in tried if isinstance(each.reason, _OF_LIBRARIES))
    if isinstance(failure.reason, Raises):  # what it had tried before was only a fallback's start
        chain = [each for each in chain if not _is_for_another_system(each)] or chain
    return min(chain, key=lambda each: _BY_WEIGHT.index(type(each.reason)))


def _is_for_another_system(failure: ImportFailure) -> bool:
    reason = failure.reason
    return isinstance(reason, reasons.NoSuchModule) and reason.module in sys.stdlib_module_names


def blame_failure(
    survey: EnvironmentSurvey, failure: ImportFailure, importer: Distribution
) -> list[Diagnosis]:
    root = root_of(failure)
    user = survey.owner_of_run(root.run) or importer
    found = _blame(survey, root, user)
    involved = [getattr(root.reason, name, None) for name in ("provider", "parent")]
    runs = [each for each in (*involved, root.run) if isinstance(each, ModuleRun)]
    first = if_hidden(survey, found[0], runs)
    return found if first is found[0] else [first]


def if_hidden(survey: EnvironmentSurvey, found: Diagnosis, runs: list[ModuleRun]) -> Diagnosis:
    """A fault in a copy that hides the installed one is cured by getting it out of the way."""
    culprits = map(survey.environment.at, found.culprits)
    names = [*(run.top for run in runs), *(name for each in culprits for name in each.modules[:1])]
    modules = [*filter(None, map(survey.finder.find, names)), *(run.module for run in runs)]
    for module in modules if found.fault.severity is not Severity.NOTE else ():
        if hidden := hiding(survey, module, fails=True):
            fault = found.fault.with_remark(hidden)
            objects, keys = (*hidden.paths, *fault.objects), (hidden.module,)
            fault = fault._replace(code="shadowed-package", objects=objects, keys=keys)
            return found._replace(fault=fault, culprits=hidden.culprits, remedies=hidden.remedies)
    return found


def _blame(
    survey: EnvironmentSurvey, failure: ImportFailure, user: Distribution
) -> list[Diagnosis]:
    match failure.reason:
        case reasons.FileDamaged(damage):
            return [proven_damage(survey, damage, user)]
        case reasons.OnlyForOtherPlatforms(_, path):
            return [other_platform(survey, survey.owner(path) or user, [path])]
        case reasons.LoadFails(attempt):
            from buildcfg.environments.examine.blame.load_blame import blame_attempt

            found = blame_attempt(survey, attempt, attempt.errors, user)
            found = [_with_alternatives(each, failure) for each in found]
            return list(map(of_python_itself, found)) if failure.run.is_standard else found
    runs = [failure.run, getattr(failure.reason, "provider", None)]
    paths = [getattr(failure.reason, "library", None), *(run.module.file for run in runs if run)]
    for path in filter(None, paths):
        if changed := survey.changed.closer_look(path):
            effect = _source_failure(survey, failure, user).fault
            return [proven_damage(survey, changed, user, effect)]
    return [_source_failure(survey, failure, user)]


def _with_alternatives(found: Diagnosis, failure: ImportFailure) -> Diagnosis:
    """Of the names that a module tries for one library, the first may be only for linking."""
    match found.remedies:
        case [SystemLibraries(user, [name])]:
            tried = (each.reason for each in failure.run.survived)
            names = (each.attempt.call.library for each in tried if type(each) is reasons.LoadFails)
            soname = next((each for each in names if each.startswith(f"{name}.")), name)
            return found._replace(remedies=(SystemLibraries(user, (soname,)),))
    return found


def of_python_itself(found: Diagnosis) -> Diagnosis:
    """A package is not to blame for a module of the standard library that does not load."""
    remedies = tuple(each for each in found.remedies if not isinstance(each, Reinstall))
    return found._replace(culprits=(), remedies=remedies)


def _source_failure(
    survey: EnvironmentSurvey, failure: ImportFailure, user: Distribution
) -> Diagnosis:
    culprits, paths = (user.metadata,), tuple(filter(None, [failure.run.module.file]))

    def fault(code: str, what: str, effect: str, key: str, *more: str) -> Fault:
        cause = ImportStops(what, user, failure, effect)
        return Fault(code, Severity.ERROR, cause, (*paths, *more), keys=(key,))

    match failure.reason:
        case reasons.NoSuchLibrary(name):
            library = name if survey.python.is_for_windows else f"lib{name}"
            what = f"looks for the library {library}, which is not installed"
            found = fault("missing-library", what, f"find_library({name!r}) finds nothing", name)
            return Diagnosis(found, culprits, (SystemLibraries(user.metadata, (name,)),))
        case reasons.NoSuchModule(name, parent):
            effect = f"ModuleNotFoundError: No module named {name!r}"
            code, what = _absence(survey, failure.run, name, parent, user)
            return _absent_module(survey, fault(code, what, effect, name), name, parent, user)
        case reasons.NoSuchName(provider, name, is_proven):
            owner = survey.owner_of_run(provider)
            where = "Python " + survey.python.release if provider.is_standard else owner
            has = "has" if is_proven else "seems to have"
            what = f"takes {name} from {provider.name}, which {has} no such name"
            what += f" in {where}" if where and owner is not user else ""
            is_stale = provider.module.is_extension and owner is user
            what += ": the extension is older than the source" if is_stale else ""
            effect = f"ImportError: cannot import name {name!r} from {provider.name!r}"
            if failure.error == "AttributeError":
                effect = f"AttributeError: module {provider.name!r} has no attribute {name!r}"
            code = "stale-build" if is_stale else "package-mismatch"
            found = fault(code, what, effect, name, *filter(None, [provider.module.file]))
            found = found if is_proven else found.with_severity(Severity.WARNING)
            return _between(survey, found, user, provider)
        case reasons.NeedsOtherRelease(provider_name, specifier, what, effect):
            found = fault("package-mismatch", what, effect, provider_name)
            return Diagnosis(found, culprits, (Require(user.metadata, provider_name, specifier),))
        case reasons.NoSuchFunction(library, name):
            what = f"calls {name} through ctypes, and {library} has no such function"
            effect = f"AttributeError: undefined symbol: {name}"
            found = fault("undefined-symbol", what, effect, name, library)._replace(symbols=(name,))
            if (owner := survey.owner(library)) and owner is not user:
                return mismatch(survey, found, user, [owner])
            remedy = (
                Reinstall(user.metadata) if owner else NewerLibrary(user.metadata, library, (name,))
            )
            return Diagnosis(found, culprits, (remedy,))
        case reasons.CannotRebuild(path):
            what = f"is rebuilt whenever it is imported, and that needs {path}, which is gone"
            found = fault(
                "stale-build", what, "the import fails before it runs any of its code", path
            )
            return Diagnosis(found, culprits, (Reinstall(user.metadata),))
        case reasons.DoesNotParse(path, problem):
            what = f"has a file that does not parse, {os.path.basename(path)}"
            found = fault("damaged-package", what, f"SyntaxError: {problem}", user.name)
            return Diagnosis(found, culprits, () if user.is_editable else (Reinstall(*culprits),))
    assert isinstance(failure.reason, Raises)
    statement = re.sub(r"\s+", " ", failure.reason.statement)[:_LONGEST_QUOTE]
    found = fault("package-mismatch", f"refuses to be imported: {statement}", "it raises that", "")
    return _refusal(survey, found._replace(keys=(), severity=Severity.WARNING), user)


def _absence(
    survey: EnvironmentSurvey,
    run: ModuleRun,
    name: str,
    parent: ModuleRun | None,
    user: Distribution,
) -> tuple[str, str]:
    release = survey.python.release
    if run.is_standard:
        return "broken-environment", f"was built without {name}, which its module {run.top} needs"
    if name.partition(".")[0] in sys.stdlib_module_names or (parent and parent.is_standard):
        return "package-mismatch", f"imports {name}, which Python {release} does not have"
    owner = survey.owner_of_run(parent) if parent and parent.module.file else None
    if parent is None and survey.claimant(name) is user:
        return "damaged-package", f"is recorded as installed, and Python does not find {name}"
    if owner is user:
        code = "stale-build" if user.is_editable else "damaged-package"
        return code, f"imports its own module {name}, which was not built or installed"
    if owner:
        return "package-mismatch", f"imports {name}, which {owner} does not have"
    return "missing-dependency", f"imports {name}, which is not installed"


def _absent_module(
    survey: EnvironmentSurvey, fault: Fault, name: str, parent: ModuleRun | None, user: Distribution
) -> Diagnosis:
    culprits = (user.metadata,)
    if fault.code == "broken-environment":
        return Diagnosis(fault, ())
    if parent and parent.module.file:
        return _between(survey, fault, user, parent)
    if (
        fault.code == "package-mismatch"
        and name not in knowledge("distributions")["modules"]["provided-by"]
    ):
        return Diagnosis(fault, culprits, (OtherRelease(user.metadata, newer=True),))
    if claimant := survey.claimant(name):  # as an editable install whose project has moved
        return Diagnosis(fault, (claimant.metadata,), (Reinstall(claimant.metadata),))
    absent = [each for each in unmet_by(survey, user) if each.installed is None]
    for each in absent:
        fault = fault.with_remark(each)
    remedies = [each.remedy for each in absent] or [Require(user.metadata, name)]
    return Diagnosis(fault, culprits, tuple(remedies))


def _between(
    survey: EnvironmentSurvey, fault: Fault, user: Distribution, provider: ModuleRun
) -> Diagnosis:
    owner, culprits = survey.owner_of_run(provider), (user.metadata,)
    if provider.is_standard:
        return Diagnosis(fault, culprits, (OtherRelease(user.metadata, newer=True),))
    if owner and owner is not user:
        return mismatch(survey, fault, user, [owner])
    return Diagnosis(fault, culprits, (Reinstall(user.metadata),))


def _refusal(survey: EnvironmentSurvey, fault: Fault, user: Distribution) -> Diagnosis:
    unmet = list(unmet_by(survey, user))
    for each in unmet:
        fault = fault.with_remark(each)
    return Diagnosis(fault, (user.metadata,), tuple(each.remedy for each in unmet))
