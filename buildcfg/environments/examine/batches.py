"""Divides distributions among workers, keeping each with those that it imports."""

from collections.abc import Sequence

from buildcfg.environments.examine.survey import EnvironmentSurvey
from buildcfg.environments.inventory.distributions import Distribution, normalised

_LEAST_FILES = 3000  # for which another worker pays


def batches_of(
    survey: EnvironmentSurvey, distributions: Sequence[Distribution], workers: int
) -> list[list[Distribution]]:
    total = sum(len(each.files) for each in distributions)
    workers = max(1, min(workers, total // _LEAST_FILES))
    if workers == 1:
        return [list(distributions)]
    closures = {each: _with_requirements(survey, each) for each in distributions}
    batches: list[list[Distribution]] = [[] for _ in range(workers)]
    read: list[set[Distribution]] = [set() for _ in range(workers)]
    for each in sorted(distributions, key=lambda each: -_weight(closures[each])):
        # Reading a package in a second worker is work done twice, so it counts double.
        costs = [_weight(known) + 2 * _weight(closures[each] - known) for known in read]
        has_it = [at for at, known in enumerate(read) if each in known]
        chosen = min(has_it or range(workers), key=lambda at: costs[at])
        batches[chosen].append(each)
        read[chosen] |= closures[each]
    return [batch for batch in batches if batch]


def _weight(distributions: set[Distribution]) -> int:
    return sum(len(each.files) for each in distributions)


def _with_requirements(survey: EnvironmentSurvey, start: Distribution) -> set[Distribution]:
    found, pending = {start}, [start]
    while pending:
        for requirement in survey.requirements(pending.pop()):
            other = survey.named(normalised(requirement.name))
            if other and other not in found:
                found.add(other)
                pending.append(other)
    return found
