"""All that importing a distribution's main modules does."""

import sys

from buildcfg.environments.examine.model.survey import EnvironmentSurvey
from buildcfg.environments.inventory.distributions import Distribution, normalised
from buildcfg.inspector.inputs.source.runs import Edge, ImportFailure, MayFail, ModuleRun, walk
from buildcfg.inspector.inputs.steps import AbsentModule, Call, Likelihood

_USUALLY_CAUGHT = ("ImportError", "ModuleNotFoundError", "OSError")


class Reach:
    def __init__(
        self, survey: EnvironmentSurvey, distribution: Distribution, starts: list[ModuleRun]
    ) -> None:
        self.own_runs = dict.fromkeys(starts)
        self.calls: dict[str, Call] = {}  # its own, by library
        self.uses: dict[Distribution, None] = {}
        self.touches: dict[Distribution, None] = {}  # with those that it can do without
        self.strays: dict[ModuleRun, None] = {}  # named as the standard library's, and not its
        self.failures: dict[ImportFailure, None] = {}  # that may stop it, on some path
        self.own_failures: list[ImportFailure] = []  # in its own code, on some path
        self._absent: set[str] = set()  # the modules that its own source imports in vain
        self._survey = survey
        self._distribution = distribution
        self._tops = {name.partition(".")[0] for name in distribution.modules}
        for run, action, likelihood in (step for start in starts for step in walk(start)):
            if isinstance(action, Edge):
                self._meet(run, action.target, likelihood)
            elif run in self.own_runs and isinstance(action, Call) and not action.folder:
                first = self.calls.get(action.library, action._replace(likelihood=likelihood))
                surest = min(likelihood, first.likelihood)
                self.calls[action.library] = first._replace(likelihood=surest)
            elif run in self.own_runs and isinstance(action, AbsentModule):
                self._absent.add(action.name)
            elif run in self.own_runs and isinstance(action, MayFail):
                self.own_failures += [action.failure] if likelihood < Likelihood.OPTIONAL else []
        if any(call.module for call in self.calls.values()):  # we cannot see all that they import
            keys = (normalised(each.name) for each in survey.requirements(distribution))
            self.uses |= dict.fromkeys(filter(None, map(survey.named, keys)))

    def _meet(self, importer: ModuleRun, run: ModuleRun, likelihood: Likelihood) -> None:
        is_guarded = likelihood >= Likelihood.OPTIONAL
        if run.failure and not (is_guarded and run.failure.error in _USUALLY_CAUGHT):
            self.failures[run.failure] = None
        if run.is_standard or (run.top == importer.top and run.top not in self._tops):
            return
        owner = self._survey.owner_of_run(run)
        if owner is self._distribution:
            self.own_runs[run] = None
        elif owner and run.name not in sys.stdlib_module_names:
            self.touches[owner] = None
            self.uses |= {} if is_guarded else {owner: None}
        elif run.name in sys.stdlib_module_names:
            self.strays[run] = None

    @property
    def topics(self) -> int:
        topics = 0
        for run in self.own_runs:
            topics |= run.topics
        return topics

    def may_want(self, requirement: str) -> bool:
        """Whether its source or its extensions import what a missing distribution would bring."""
        key = normalised(requirement)
        if any(normalised(name) in (key, key.removeprefix("python-")) for name in self._absent):
            return True
        text = b"\0" + key.replace("-", "_").encode()
        files = filter(None, map(self._survey.try_open, self.calls))
        return any(f.data.find(text + end) >= 0 for f in files for end in (b"\0", b"."))
