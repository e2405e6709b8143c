"""Which packages need the checks that bind every symbol and interpret start-up code.

Those cost as much as the import itself. The libraries of one published wheel have been run
together by their makers, and so have those of one conda solution. That leaves code that was built
here or changed, and packages whose libraries can reach the same state as those of another.
"""

import os
from collections.abc import Hashable, Sequence

from buildcfg.binaries.binary import Binary
from buildcfg.environments.examine.assessment import Assessment
from buildcfg.environments.examine.model.survey import EnvironmentSurvey
from buildcfg.environments.inventory.distributions import Distribution, Installer, is_native_code

Group = list[Assessment]

_UNTESTED, _STATIC_TLS = "untested", "static TLS"
_CHEAP_IN_ANY_CASE = 32 << 20  # bytes of libraries in all
_STATIC_TLS_RESERVE = 1600  # about what glibc leaves for dlopen


def is_untested(survey: EnvironmentSurvey, distribution: Distribution) -> bool:
    """Whether it was built on this machine, or changed since."""
    is_changed = any(is_native_code(each.path) for each in survey.changed.of(distribution))
    is_a_wheel = distribution.installer in (Installer.PIP, Installer.UV)
    is_published = any(
        "manylinux" in tag or "-win" in tag or tag.endswith("-any") for tag in distribution.tags
    )
    return is_changed or distribution.is_built_here or (is_a_wheel and not is_published)


def groups_to_check(
    survey: EnvironmentSurvey, assessments: Sequence[Assessment], named: set[str]
) -> list[Group]:
    """Those of one group are checked in one process. `named` ones are checked in any case."""
    native = [each for each in assessments if each.loads]
    if _total_size(survey, native) < _CHEAP_IN_ANY_CASE:
        return [native] if native else []
    sharers: dict[Hashable, Group] = {}
    alone = set(named)
    tls = 0
    for each in native:
        distribution = survey.environment.at(each.metadata)
        if distribution.installer in (Installer.CONDA, Installer.SYSTEM):
            continue
        own, borrowed = _files_of(survey, distribution, each)
        untested = is_untested(survey, distribution)
        contacts: set[Hashable] = {
            *(file.path for file in borrowed),
            *(state for file in own for state in survey.target.shared_state(file)),
        }
        if untested or borrowed:
            alone.add(each.metadata)
        if size := sum(map(survey.target.static_tls, own)):
            contacts.add(_STATIC_TLS)
            tls += size
        for contact in contacts | ({_UNTESTED} if untested else set()):
            sharers.setdefault(contact, []).append(each)
    if tls < _STATIC_TLS_RESERVE:
        sharers.pop(_STATIC_TLS, None)
    groups = {each.metadata: {each.metadata} for each in native if each.metadata in alone}
    for members in (members for members in sharers.values() if len(members) > 1):
        joined = {m for each in members for m in groups.get(each.metadata, [each.metadata])}
        groups |= dict.fromkeys(joined, joined)
    distinct = dict.fromkeys(
        frozenset(groups[each.metadata]) for each in native if each.metadata in groups
    )
    return [[each for each in native if each.metadata in group] for group in distinct]


def _total_size(survey: EnvironmentSurvey, assessments: Group) -> int:
    loads = (load for each in assessments for load in each.loads)
    paths = {path for load in loads for path in (load.call.library, *load.libraries.values())}
    return sum(len(file.data) for file in set(map(survey.try_open, paths)) if file)


def _files_of(
    survey: EnvironmentSurvey, distribution: Distribution, assessment: Assessment
) -> tuple[list[Binary], list[Binary]]:
    """What its import loads: its own files, and the C++ libraries of other packages."""
    loads = [load for load in assessment.loads if not load.call.trial]
    paths = {path for load in loads for path in (load.call.library, *load.libraries.values())}
    own, borrowed = [], []
    for path in sorted(filter(os.path.isabs, paths)):
        owner, file = survey.owner(path), survey.try_open(path)
        if file and owner is distribution:
            own.append(file)
        elif file and owner and survey.target.is_cxx(file):
            borrowed.append(file)
    return own, borrowed
