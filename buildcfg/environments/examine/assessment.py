"""What examining one distribution found, as plain data that a worker can hand over."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.inventory.redistributables import is_redistributable
from buildcfg.environments.remedies import SystemLibraries
from buildcfg.inspector.checks.package_cures import PackageCure
from buildcfg.inspector.inputs.steps import Call
from buildcfg.report import InspectedObject, Wording

_EXTENSIONS_CONFIRMED = 3


class Worded(NamedTuple):
    """A cause whose record has been put into words, since it holds open files."""

    text: Wording

    def wording(self) -> Wording:
        return self.text


class OwnLoad(NamedTuple):
    call: Call  # as likely as it is that importing the distribution makes it
    libraries: dict[str, str]  # the paths of all that it needs, by the names that it asks for


@dataclass
class Assessment:
    metadata: str
    diagnoses: list[Diagnosis] = field(default_factory=list)
    why_unchecked: str | None = None
    unchecked: list[str] = field(default_factory=list)
    objects: list[InspectedObject] = field(default_factory=list)
    modules: tuple[str, ...] = ()  # those that users import
    # The distributions that its import reaches and cannot do without, in the order reached.
    uses: list[str] = field(default_factory=list)
    touches: list[str] = field(default_factory=list)  # with those that it can do without
    preloads: list[Call] = field(default_factory=list)  # what those load for it
    loads: list[OwnLoad] = field(default_factory=list)  # its own that succeed

    def to_confirm(self) -> tuple[str, ...]:
        """Importing a front such as PyQt5 shows nothing, so its simplest extensions are added."""
        is_a_front = all(load.call.trial for load in self.loads)
        public = (
            load for load in self.loads if is_a_front and "._" not in (load.call.module or "._")
        )
        simplest = sorted(public, key=lambda load: len(load.libraries))[:_EXTENSIONS_CONFIRMED]
        return (*self.modules, *(load.call.module for load in simplest if load.call.module))


def in_words(diagnosis: Diagnosis, cause: Hashable = None) -> Diagnosis:
    """Diagnoses with one identity have one cause: the same fault of the same package, one cure."""
    fault = diagnosis.fault
    identity: Hashable = (diagnosis.culprits, diagnosis.remedies or fault.keys)
    if any(isinstance(remedy, SystemLibraries) for remedy in diagnosis.remedies):
        identity = (diagnosis.culprits, fault.severity)  # one command installs them all
        if fault.keys and all(map(is_redistributable, fault.keys)):
            identity = fault.severity  # for every package that needs it
    if diagnosis.outsiders or not diagnosis.culprits:
        identity = (diagnosis.outsiders, fault.keys[:1])
    # The doctor's own commands take the place of the inspector's advice on packages.
    kept = tuple(each for each in fault.remarks if not isinstance(each, PackageCure))
    worded = fault._replace(
        cause=Worded(fault._replace(remarks=kept).wording()),
        remarks=(),
        subject=None,
        group=cause or identity,
    )
    return diagnosis._replace(fault=worded)
