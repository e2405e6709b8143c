"""One consultation: inventory -> examination -> confirmation -> cures -> report."""

import os
from collections.abc import Callable, Mapping, Sequence

from buildcfg.base.errors import BuildcfgError
from buildcfg.base.host import ON_WINDOWS
from buildcfg.base.paths import under
from buildcfg.base.spelling import LOOSE, spelling_advice
from buildcfg.environments.cures.plan import Prescription, prescribe
from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.examine.blame.whole_environment import records_of_other_pythons
from buildcfg.environments.examine.examination import Examination, examine
from buildcfg.environments.inventory.distributions import Distribution
from buildcfg.environments.inventory.environment import Environment, take_inventory
from buildcfg.environments.request import DoctorRequest
from buildcfg.inspector.installed.python import Interpreter
from buildcfg.report import Severity, Wording
from buildcfg.report.catalogue import known_code
from buildcfg.report.packages import (
    EnvironmentReport,
    PackageFinding,
    PackageVerdict,
    with_verdicts,
)

_BLIND_SPOTS = (
    "what packages do after they are imported, and checks that they make in code we cannot follow",
    "the contents of files that have their recorded size, and were not touched since installation",
)
_NOT_THOROUGH = (
    "start-up code that a large wheel shares with no other (name the package to check it)"
)


def consult(
    request: DoctorRequest, python: Interpreter, progress: Callable[[int, int], None]
) -> EnvironmentReport:
    ignored = set(map(known_code, request.ignore))
    unavailable = _unavailable(python)
    for option, is_asked in (("--confirm", request.confirm), ("--online", request.online)):
        if is_asked and option in unavailable:
            raise BuildcfgError(f"{option} {unavailable[option]}")
    environment = take_inventory(python, request.variables)
    if not environment.distributions:
        raise BuildcfgError(f"nothing to check: {_why_empty(python)}")
    named = [each for name in request.packages for each in _meant_by(name, environment)]
    examination = examine(environment, named, progress, request.packages)
    wanted = {each.metadata for each in examination.distributions}
    examination.diagnoses = [
        each
        for each in examination.diagnoses
        if each.fault.code not in ignored
        if not named or wanted.intersection((*each.culprits, *each.affected))
    ]
    imports: Mapping[str, bool] = {}
    if request.confirm:
        from buildcfg.environments.confirm import confirm

        imports = confirm(environment, examination, wanted if named else set(), request.timeout)
    diagnoses = [
        each._replace(remedies=()) if each.fault.severity is Severity.NOTE else each
        for each in examination.diagnoses
    ]
    prescriptions = prescribe(environment, diagnoses, request.online)
    unchecked = [
        *(f"{environment.at(m).name}: {why}" for m, why in examination.why_unchecked.items()),
        *(line for each in prescriptions for line in each.unchecked),
        *(f"what {path} runs as Python starts" for path in python.hooks.values()),
        *(f"findings of the code {code}, which is ignored" for code in sorted(ignored)),
        *_BLIND_SPOTS,
        *([] if named else [_NOT_THOROUGH]),
        *examination.unchecked,
    ]
    report = EnvironmentReport(
        objects=tuple({each.path: each for each in examination.objects}.values()),
        findings=tuple(
            _finding(environment, *pair) for pair in zip(diagnoses, prescriptions, strict=True)
        ),
        unchecked=tuple(dict.fromkeys(unchecked)),
        packages=_packages(environment, examination, imports),
        python=python.executable,
        python_version=".".join(map(str, python.version)),
        platform=examination.platform,
        unavailable=tuple(unavailable),
    )
    return with_verdicts(report)


def _unavailable(python: Interpreter) -> dict[str, str]:
    """By option, with the reason."""
    reasons = {}
    if python.is_for_windows:
        reasons["--online"] = "cannot try other releases for a Windows environment; leave it out"
    if python.is_for_windows and not ON_WINDOWS:
        reasons["--confirm"] = "must start this Python, which is for Windows; run buildcfg there"
    return reasons


def _why_empty(python: Interpreter) -> str:
    if records := records_of_other_pythons(python):
        earlier = records[0].split(os.sep)[-3]
        return (
            f"the packages in {python.prefix} are for {earlier}, and its interpreter is now "
            f"Python {python.release}; create the environment again"
        )
    return f"{python.executable} has no package installed"


def _meant_by(name: str, environment: Environment) -> list[Distribution]:
    """People know a package by the name that they import as often as by the one they install."""
    if found := environment.named(name):
        return [found]
    everything = environment.distributions
    providers = [
        each
        for each in everything
        if any(f"{name}.".startswith(f"{m}.") or m.startswith(f"{name}.") for m in each.modules)
    ]
    if providers:
        return providers
    known = [*(each.name for each in everything), *(m for each in everything for m in each.modules)]
    advice = spelling_advice(name, known, LOOSE, otherwise="--python names another environment")
    raise BuildcfgError(f"{name!r} is not installed for {environment.python.executable}; {advice}")


def _finding(environment: Environment, diagnosis: Diagnosis, cure: Prescription) -> PackageFinding:
    def names(folders: Sequence[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(environment.at(folder).name for folder in folders))

    summary, evidence, for_maintainers, workarounds = diagnosis.fault.wording()
    for site in {each.site for each in environment.distributions}:
        summary = summary.replace(under(site), "")
    # The planned commands know the other packages, which the inspector's workarounds do not.
    if len(diagnosis.imports) > 1:
        fix = (*workarounds[:1], *cure.advice, *for_maintainers)
    elif cure.commands or not (workarounds or for_maintainers):
        fix = (*cure.advice, *for_maintainers)
    else:
        fix = (*workarounds, *for_maintainers, *cure.advice)
    finding = diagnosis.fault.finding(Wording(summary, evidence, fix))
    return PackageFinding(
        **vars(finding),
        packages=(*names(diagnosis.culprits), *diagnosis.outsiders),
        commands=cure.commands,
        is_guess=cure.is_guess,
        affected=tuple(sorted(names(diagnosis.affected), key=str.lower)),
        imports=diagnosis.imports,
    )


def _packages(
    environment: Environment, examination: Examination, imports: Mapping[str, bool]
) -> tuple[PackageVerdict, ...]:
    """Those that were asked about, and those at fault for them."""
    grave = (each for each in examination.diagnoses if each.fault.severity is not Severity.NOTE)
    culprits = [environment.at(metadata) for each in grave for metadata in each.culprits]
    by_key = {each.key: each for each in (*culprits, *examination.distributions)}
    return tuple(
        PackageVerdict(
            each.name,
            each.version,
            reason=examination.why_unchecked.get(each.metadata),
            imports=imports.get(each.metadata),
        )
        for _, each in sorted(by_key.items())
    )
