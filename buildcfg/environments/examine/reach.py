"""All that importing a distribution's main modules does."""

from buildcfg.environments.examine.outcomes import EnvironmentOutcomes
from buildcfg.environments.examine.survey import EnvironmentSurvey
from buildcfg.environments.inventory.distributions import Distribution, normalised
from buildcfg.inspector.inputs.source.runs import Edge, ImportFailure, ModuleRun, walk
from buildcfg.inspector.inputs.steps import Call, Likelihood


class Reach:
    def __init__(
        self, survey: EnvironmentSurvey, distribution: Distribution, starts: list[ModuleRun]
    ) -> None:
        self.own_runs = dict.fromkeys(starts, Likelihood.SURE)
        self.calls: dict[str, Call] = {}  # its own, by library
        self.absent: set[str] = set()  # the modules that its own source imports in vain
        self.uses: dict[Distribution, None] = {}
        self.touches: dict[Distribution, None] = {}  # those too that it can do without
        self.failures: dict[ImportFailure, None] = {}  # that may stop it, on some path
        tops = {run.top for run in starts} | {
            name.partition(".")[0] for name in distribution.modules
        }
        for start in starts:
            for run, action, likelihood in walk(start):
                if isinstance(action, Edge):
                    target = action.target
                    if (failure := target.failure) and (
                        likelihood < Likelihood.OPTIONAL or not _is_usually_caught(failure)
                    ):
                        self.failures[failure] = None
                    if target.is_standard or (target.top == run.top and run.top not in tops):
                        continue
                    owner = survey.owner_of_run(target)
                    if owner is distribution:
                        self.own_runs[target] = min(
                            likelihood, self.own_runs.get(target, likelihood)
                        )
                    elif owner:
                        self.touches[owner] = None
                        if likelihood < Likelihood.OPTIONAL:
                            self.uses[owner] = None
                elif run not in self.own_runs:
                    continue
                elif isinstance(action, Call):
                    earlier = self.calls.get(action.library, action._replace(likelihood=likelihood))
                    surest = min(likelihood, earlier.likelihood)
                    self.calls[action.library] = earlier._replace(likelihood=surest)
                else:
                    self.absent.add(action.name)

        if any(call.module for call in self.calls.values()):  # we cannot see all that they import
            required = (
                survey.named(normalised(each.name)) for each in survey.requirements(distribution)
            )
            self.uses |= dict.fromkeys(filter(None, required))

    @property
    def topics(self) -> int:
        topics = 0
        for run in self.own_runs:
            topics |= run.topics
        return topics

    def may_want(self, outcomes: EnvironmentOutcomes, requirement: str) -> bool:
        """Whether its source or its extensions import what a missing distribution would bring."""
        key = normalised(requirement)
        if any(normalised(name) in (key, key.removeprefix("python-")) for name in self.absent):
            return True
        text = b"\0" + key.replace("-", "_").encode()
        files = filter(None, map(outcomes.survey.files.try_open, self.calls))
        return any(f.data.find(text + end) >= 0 for f in files for end in (b"\0", b"."))


def _is_usually_caught(failure: ImportFailure) -> bool:
    return failure.error in ("ImportError", "ModuleNotFoundError", "OSError")
