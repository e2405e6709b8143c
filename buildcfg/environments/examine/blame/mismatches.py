"""What to do when a distribution does not fit another, or its environment."""

from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.examine.blame.unmet import unmet_by
from buildcfg.environments.examine.model.survey import EnvironmentSurvey
from buildcfg.environments.inventory.distributions import Distribution
from buildcfg.environments.remedies import Realign, Reinstall
from buildcfg.report import Fault


def mismatch(
    survey: EnvironmentSurvey, fault: Fault, user: Distribution, providers: list[Distribution]
) -> Diagnosis:
    """A requirement between them says which releases fit. Without one, that is still to find."""
    for provider in providers:
        for one, other in ((user, provider), (provider, user)):
            for unmet in (each for each in unmet_by(survey, one) if each.installed is other):
                return Diagnosis(fault.with_remark(unmet), (user.metadata,), (unmet.remedy,))
    return Diagnosis(fault, (user.metadata,), (Realign(user.metadata, providers[0].metadata),))


def installing_again(
    survey: EnvironmentSurvey, fault: Fault, user: Distribution, flag: str = ""
) -> Diagnosis:
    """The same wheel again mends nothing, if it was built here and is as it was."""
    is_a_file = user.origin is not None and user.origin.location.endswith(".whl")
    is_the_same = is_a_file and survey.changed.is_intact(user) and user.is_built_here
    return Diagnosis(
        fault, (user.metadata,), () if is_the_same else (Reinstall(user.metadata, flag),)
    )
