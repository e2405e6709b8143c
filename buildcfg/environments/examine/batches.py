"""Divides distributions among workers, keeping each with those that it imports."""

from collections import Counter
from collections.abc import Sequence

from buildcfg.environments.examine.model.survey import EnvironmentSurvey
from buildcfg.environments.inventory.distributions import Distribution, normalised

_LEAST_FILES = 3000  # for which another worker pays
_MANY_USERS = 3


def batches_of(
    survey: EnvironmentSurvey, distributions: Sequence[Distribution], workers: int
) -> tuple[list[Distribution], list[list[Distribution]]]:
    """Those that many need, to be examined before the workers start, and a batch for each."""
    total = sum(len(each.files) for each in distributions)
    workers = max(1, min(workers, total // _LEAST_FILES))
    if workers == 1:
        return list(distributions), []
    closures = {each: _with_requirements(survey, each) for each in distributions}
    users = Counter(needed for closure in closures.values() for needed in closure)
    common: set[Distribution] = set()
    for each in sorted(distributions, key=lambda each: -users[each]):
        if users[each] >= _MANY_USERS and _weight(common | closures[each]) < total / 2 / workers:
            common |= closures[each]
    closures = {each: closure - common for each, closure in closures.items() if each not in common}
    batches: list[list[Distribution]] = [[] for _ in range(workers)]
    read: list[set[Distribution]] = [set() for _ in range(workers)]
    for each in sorted(closures, key=lambda each: -_weight(closures[each])):
        # Reading a package in a second worker is work done twice, so it counts double.
        costs = [_weight(known) + 2 * _weight(closures[each] - known) for known in read]
        has_it = [at for at, known in enumerate(read) if each in known]
        chosen = min(has_it or range(workers), key=lambda at: costs[at])
        batches[chosen].append(each)
        read[chosen] |= closures[each]
    return [each for each in distributions if each in common], list(filter(None, batches))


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
