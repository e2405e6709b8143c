"""What the doctor's report has beyond the inspector's: a verdict for each package, and commands."""

import dataclasses
from dataclasses import dataclass
from enum import StrEnum

from buildcfg.report.findings import Finding, Report, Severity


class Health(StrEnum):
    OK = "ok"
    SUSPECT = "suspect"  # it is likely to fail, or it imports a package that does
    BROKEN = "broken"
    UNCHECKED = "unchecked"


@dataclass(frozen=True)
class PackageVerdict:
    name: str
    version: str
    verdict: Health = Health.OK
    reason: str | None = None  # why it could not be checked
    imports: bool | None = None  # what a real import showed. None: there was none


@dataclass(frozen=True)
class PackageFinding(Finding):
    packages: tuple[str, ...] = ()  # the names of those at fault
    commands: tuple[str, ...] = ()  # shell lines that cure it, in order
    affected: tuple[str, ...] = ()  # sound packages whose import it stops too, or may stop
    imports: tuple[str, ...] = ()  # the modules that show it, when imported in this order
    is_guess: bool = False  # nothing shows that the release in the commands exists, or mends it
    layers: tuple[str, ...] = ()  # for an image, the lines of the evidence that name its layers


@dataclass(frozen=True)
class EnvironmentReport(Report):
    findings: tuple[PackageFinding, ...] = ()
    packages: tuple[PackageVerdict, ...] = ()
    python: str = ""  # the interpreter's path
    python_version: str = ""
    platform: str = ""  # as in "x86_64, glibc 2.36"
    unavailable: tuple[str, ...] = ()  # the options that cannot serve this environment from here
    image: str | None = None  # the one that it lies in. The commands are then a Dockerfile's

    def named(self, verdict: Health) -> tuple[PackageVerdict, ...]:
        return tuple(package for package in self.packages if package.verdict is verdict)


def with_verdicts(report: EnvironmentReport) -> EnvironmentReport:
    """The verdicts follow from the findings, so one that is ignored takes its verdict with it."""
    grave = [finding for finding in report.findings if finding.severity is not Severity.NOTE]
    errors = [finding for finding in grave if finding.severity is Severity.ERROR]
    at_fault = {name for finding in errors for name in finding.packages}
    doubted = {name for finding in grave for name in (*finding.packages, *finding.affected)}

    def verdict_of(package: PackageVerdict) -> Health:
        if package.name in at_fault or (package.imports is False and package.name in doubted):
            return Health.BROKEN
        if package.name in doubted:
            return Health.SUSPECT
        return Health.UNCHECKED if package.reason else Health.OK

    packages = (dataclasses.replace(each, verdict=verdict_of(each)) for each in report.packages)
    return dataclasses.replace(report, packages=tuple(packages))
