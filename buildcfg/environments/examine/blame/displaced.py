"""A library from outside the packages that the loader takes in place of a wheel's own."""

from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.examine.blame.copies import without_folder
from buildcfg.environments.examine.model.outcomes import EnvironmentOutcomes
from buildcfg.environments.examine.model.processes import LoadAttempt
from buildcfg.environments.inventory.distributions import Distribution
from buildcfg.inspector.checks.common.evidence import route_to
from buildcfg.inspector.loader import Load, LoadedObject, Process, SearchRule
from buildcfg.report import Fault, Severity, Wording


class InPlaceOfOwn(NamedTuple):
    distribution: Distribution
    loaded: LoadedObject
    own: str

    def wording(self) -> Wording:
        distribution, loaded, own = self
        return Wording(
            f"{distribution} gets {loaded.path} in place of the {loaded.requested} it came with",
            [
                route_to(loaded),
                f"passed over: {own}",
                "every symbol binds, but it is another build",
            ],
        )


def displaced_libraries(
    outcomes: EnvironmentOutcomes, distribution: Distribution, attempt: LoadAttempt
) -> Iterator[Diagnosis]:
    survey = outcomes.survey
    if not (isinstance(attempt.load, Load) and isinstance(start := survey.start, Process)):
        return  # only an RPATH says where a file expects its own
    for user in (m for m in attempt.load.objects if m.file.runpath or m.file.rpath):
        for name, loaded in user.providers.items():
            if loaded.from_system or survey.owner(loaded.path) or not survey.owner(user.path):
                continue
            paths = (path for _, path in start.search.candidates(name, user))
            own = next((p for p in paths if survey.files.try_open(p) and survey.owner(p)), None)
            file = survey.files.try_open(own) if own else None
            if own and file and len(file.data) != len(loaded.file.data):
                yield _diagnosis(outcomes, InPlaceOfOwn(distribution, loaded, own))


def _diagnosis(outcomes: EnvironmentOutcomes, cause: InPlaceOfOwn) -> Diagnosis:
    """That conda's Python brings its own zlib or OpenSSL first is usual, and mostly works."""
    place, paths = cause.loaded.place, (cause.loaded.path, cause.own)
    is_chosen = place.rule is SearchRule.LIBRARY_PATH
    severity = Severity.WARNING if is_chosen else Severity.NOTE
    fault = Fault("multiple-versions", severity, cause, paths, keys=(cause.loaded.requested,))
    remedy = without_folder(outcomes.survey, "LD_LIBRARY_PATH", place.folder)
    remedies = (remedy,) if is_chosen and remedy else ()
    return Diagnosis(fault, (cause.distribution.metadata,), remedies)
