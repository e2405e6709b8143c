"""What a distribution requires of the others, on this interpreter."""

import re
from typing import TYPE_CHECKING

from buildcfg.environments.inventory.distributions import Distribution
from buildcfg.environments.inventory.environment import Environment

if TYPE_CHECKING:
    from packaging.requirements import Requirement

# Most requirements belong to an extra, and parsing them is slow. The last clause must be the whole
# marker, or be joined by "and" to something with no "or" outside its brackets.
_OF_AN_EXTRA = re.compile(
    r""";\s*(?:(?:\([^()]*\)|(?!\bor\b)[^()])*\band\s+)?extra\s*==\s*(["'])[^"']+\1\s*$"""
)


def requirements_of(environment: Environment, distribution: Distribution) -> list["Requirement"]:
    """Without those of its extras, and without any that cannot be parsed."""
    lines = [line for line in distribution.requirements if not _OF_AN_EXTRA.search(line)]
    if not lines:
        return []
    from packaging.requirements import Requirement

    markers = {**environment.python.markers, "extra": ""}
    requirements = []
    for line in lines:
        try:
            requirement = Requirement(line)
            if requirement.marker is None or requirement.marker.evaluate(markers):
                requirements.append(requirement)
        except (ValueError, KeyError, RecursionError):
            continue
    return requirements
