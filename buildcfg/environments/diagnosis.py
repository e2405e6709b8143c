"""A fault, with the packages that it concerns. It is plain data, so a worker can hand it over."""

from typing import NamedTuple

from buildcfg.environments.remedies import Remedy
from buildcfg.report import Fault, Severity


class Diagnosis(NamedTuple):
    fault: Fault
    culprits: tuple[str, ...]  # the metadata folders of the distributions at fault
    remedies: tuple[Remedy, ...] = ()  # all of them are needed
    affected: tuple[str, ...] = ()  # those of sound distributions whose import it stops too
    imports: tuple[str, ...] = ()  # the modules that show it, when imported in this order
    outsiders: tuple[str, ...] = ()  # the names of packages at fault that are no distributions

    def with_severity(self, severity: Severity) -> "Diagnosis":
        return self._replace(fault=self.fault.with_severity(severity))
