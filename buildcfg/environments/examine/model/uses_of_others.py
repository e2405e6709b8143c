"""What a module reads from other packages and libraries, which their releases may lack."""

import functools
import re
from collections.abc import Mapping

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.names.releases import numbers_in
from buildcfg.environments.examine.model.module_names import Lack, ModuleNames
from buildcfg.environments.examine.model.processes import LoadAttempt
from buildcfg.environments.examine.model.reasons import (
    NeedsOtherRelease,
    NoSuchFunction,
    NoSuchName,
)
from buildcfg.environments.examine.model.survey import EnvironmentSurvey
from buildcfg.environments.inventory.distributions import Distribution
from buildcfg.inspector.inputs.source.outline import names_bound_in
from buildcfg.inspector.inputs.source.runs import Halt, ModuleRun, OpenedLibrary


class UsesOfOthers:
    def __init__(
        self, survey: EnvironmentSurvey, names: ModuleNames, attempts: Mapping[str, LoadAttempt]
    ) -> None:
        self._survey = survey
        self._names = names
        self._attempts = attempts
        self.why_lacking = functools.cache(self._why_lacking)

    def first_failure(self, run: ModuleRun) -> tuple[Halt, int] | None:
        assert run.outline
        for owner, name, line in run.outline.attributes:
            provider = run.names.get(owner)
            if type(provider) is OpenedLibrary and (lacking := self._function(run, owner, name)):
                return Halt("AttributeError", lacking), line
            if type(provider) is not ModuleRun or name in provider.names:
                continue
            if provider.top == run.top or not provider.is_finished or provider.failure:
                continue
            reason = self.why_lacking(provider, name)
            if reason and run.rebound_at.get(owner, 0) < line and not _sets_it(run, owner, name):
                return Halt("AttributeError", reason), line
        return self._generated_for_another_release(run)

    def _function(self, run: ModuleRun, owner: str, name: str) -> NoSuchFunction | None:
        """ctypes looks it up with dlsym, in the library and in all that it needs."""
        attempt = self._attempts.get(run.names[owner].library)
        if not attempt or not attempt.load.root or attempt.load.failed or name.startswith("_"):
            return None
        if any(member.file.offers(name) for member in attempt.load.exporters):
            return None
        assert run.outline
        is_the_same = list(names_bound_in(run.outline.statements)).count(owner) == 1
        is_set = _sets_it(run, owner, name) or f".{name} =".encode() in run.outline.text
        is_fixed = is_the_same and not is_set and owner not in run.outline.set_by_functions
        return NoSuchFunction(attempt.load.root.path, name) if is_fixed else None

    def _why_lacking(self, provider: ModuleRun, name: str) -> NeedsOtherRelease | NoSuchName | None:
        """For a name that no statement of `provider` has bound, as far as we followed."""
        owner = self._survey.owner_of_run(provider)
        # A package still mentions such a name, in the message that says it is gone.
        for entry in knowledge("imports")["removed_names"].get(provider.name, ()):
            since = entry["since"]
            if name not in entry["names"]:
                continue
            if provider.is_standard and self._survey.python.version >= numbers_in(since):
                return NoSuchName(provider, name)
            if owner and _release(owner) >= numbers_in(since):
                what = f"uses {provider.name}.{name}, which {owner} no longer has"
                effect = f"`{name}` was removed in {owner.name} {since}"
                return NeedsOtherRelease(owner.name, f"<{since}", what, effect)
        lack = self._names.lack_of(provider, name)
        return None if lack is Lack.NONE else NoSuchName(provider, name, lack is Lack.PROVEN)

    def _generated_for_another_release(self, run: ModuleRun) -> tuple[Halt, int] | None:
        assert run.outline
        variables = self._survey.environment.variables
        for rule in knowledge("imports")["generated_code"]["rules"]:
            if not run.name.endswith(rule["module_suffix"]) or rule.get("unless") in variables:
                continue
            owner = self._survey.named(rule["provider"])
            found = re.search(rule["pattern"].encode(), run.outline.text)
            if not (owner and found) or self._survey.owner_of_run(run) is owner:
                continue
            limit = found.expand(rule["limit"].encode()).decode()
            is_lower = _release(owner) < numbers_in(limit)
            if (
                is_lower == (rule["relation"] == ">=")
                and rule["imports"].encode() in run.outline.text
            ):
                specifier = rule["relation"] + limit
                what = f"has code generated for {owner.name}{specifier}, and {owner} is installed"
                line = run.outline.text.count(b"\n", 0, found.start()) + 1
                reason = NeedsOtherRelease(owner.name, specifier, what, rule["effect"])
                return Halt(rule["error"], reason), line
        return None


def _sets_it(run: ModuleRun, owner: str, name: str) -> bool:
    assert run.outline
    text = run.outline.text
    return f"{owner}.{name} =".encode() in text or b"setattr(" + owner.encode() in text


def _release(distribution: Distribution) -> tuple[int, ...]:
    return numbers_in(distribution.version)[:3]
