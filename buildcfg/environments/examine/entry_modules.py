"""Which of a distribution's modules its users import."""

import re

from buildcfg.environments.examine.blame.unmet import unmet_by
from buildcfg.environments.examine.model import reasons
from buildcfg.environments.examine.model.outcomes import EnvironmentOutcomes
from buildcfg.environments.examine.model.survey import EnvironmentSurvey
from buildcfg.environments.inventory.distributions import Distribution, normalised


def entry_modules(
    survey: EnvironmentSurvey, distribution: Distribution
) -> tuple[tuple[str, ...], list[str]]:
    """The main ones, and the others, which are its own parts or were packed by mistake."""
    modules = [name for name in distribution.modules if not _is_plain_library(survey, name)]
    public = [name for name in modules if not name.rpartition(".")[2].startswith("_")]
    named = [name for name in public if normalised(name) == distribution.key]
    asked = (name for name in survey.asked if survey.claimant(name) is distribution)
    main = tuple(dict.fromkeys([*(named or public or modules), *filter(survey.finder.find, asked)]))
    return main, [name for name in modules if name not in main]


def _is_plain_library(survey: EnvironmentSurvey, name: str) -> bool:
    """A file called NAME.so need not be a module."""
    module = survey.finder.find(name)
    path = (module and module.file) or ""
    if not path.endswith(f"/{name.rpartition('.')[2]}.so") or survey.changed.at(path):
        return False
    file = survey.try_open(path)
    return file is None or not file.offered("Py")


def is_for_an_extra(
    outcomes: EnvironmentOutcomes, distribution: Distribution, main: tuple[str, ...], reason: object
) -> bool:
    """Whether a main module fails for want of something that it was meant to be without."""
    survey = outcomes.survey
    if not isinstance(reason, reasons.NoSuchModule) or survey.claimant(reason.module):
        return False
    if any(each.installed is None for each in unmet_by(survey, distribution)):
        return False
    if any("." in name and name in survey.asked for name in main):
        return False
    others_work = any(run and not run.failure for run in map(outcomes.importer.follow, main))
    return others_work or _is_an_idle_plugin(survey, distribution, normalised(reason.module))


def _is_an_idle_plugin(survey: EnvironmentSurvey, distribution: Distribution, host: str) -> bool:
    """It came with another package, for a host that the user never asked for."""
    extras = [normalised(re.split(r"[^\w.-]", line)[0]) for line in distribution.requirements]
    wanted = (each for user in survey.visible for each in survey.requirements(user))
    is_plugin = host in distribution.key.split("-") or host in extras
    return is_plugin and any(normalised(each.name) == distribution.key for each in wanted)
