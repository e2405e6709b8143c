"""Wheels with --python: the interpreter imports them, in an environment that has them installed."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.inspector.checks.wheel_tags import check_installable
from buildcfg.inspector.inputs.installation import install
from buildcfg.inspector.inputs.roots import Roots
from buildcfg.inspector.installed.python import Interpreter
from buildcfg.inspector.installed.wheel import UnpackedWheel, canonical
from buildcfg.inspector.loader import Process
from buildcfg.inspector.scans.inspection import Inspection
from buildcfg.report import Fault, Severity, Wording


class RequirementUnmetHere(NamedTuple):
    wheel: UnpackedWheel
    requirement: str
    installed: str

    def wording(self) -> Wording:
        wheel, requirement, installed = self
        return Wording(
            f"{wheel.name} requires {requirement}, and the environment has {installed}",
            ["pip would replace it; the wheel was checked beside the one that is there"],
            [f"or build {wheel.name} for {installed}"],
            [f"install it: pip install '{requirement}'"],
        )


@contextlib.contextmanager
def installed_roots(inspection: Inspection, python: Interpreter) -> Iterator[Roots]:
    """The interpreter, and the wheels' files. None of them, if pip would refuse a wheel."""
    surroundings, request, collector = (
        inspection.surroundings,
        inspection.request,
        inspection.collector,
    )
    machine = surroundings.machine
    with install(request.paths, python, machine.files) as (afterwards, roots, imports):
        roots.add_file(python.program, named=True)
        if any(root.named for root in roots.roots):
            start = Process(python.program, request.environment, machine)
            refusals = [check_installable(wheel.path, python, start) for wheel in roots.unpacked]
            if any(refusals):
                collector.add_faults(filter(None, refusals))
                collector.unchecked.append("the files, since this Python does not take the wheel")
                inspection.has_checked = True
                yield Roots(machine.files)
                return
        surroundings.set_python(afterwards)
        inspection.loads += tuple(imports)
        unmet = list(_check_requirements(inspection, roots, afterwards))
        yield roots
        # An error names the requirement that it follows from.
        if not any(fault.severity is Severity.ERROR for fault in collector.faults()):
            collector.add_faults(unmet)


def _check_requirements(
    inspection: Inspection, roots: Roots, python: Interpreter
) -> Iterator[Fault]:
    from importlib.metadata import distributions

    from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
    from packaging.version import InvalidVersion

    for wheel in roots.unpacked:
        for wanted in wheel.requirements():
            # A requirement that cannot be judged only costs us the advice.
            with contextlib.suppress(InvalidVersion, UndefinedComparison, UndefinedEnvironmentName):
                if wanted.marker and not wanted.marker.evaluate({**python.markers, "extra": ""}):
                    continue
                name = canonical(wanted.name)
                found = next(iter(distributions(name=name, path=list(python.path))), None)
                if found is None:
                    line = f"{wheel.name} beside {name}, which it requires and is not installed"
                    inspection.collector.unchecked.append(line)
                    inspection.surroundings.absent_requirements.add(name)
                    roots.with_requirements += (
                        p for p, w in roots.wheels.items() if w == wheel.path
                    )
                elif found.version and not wanted.specifier.contains(found.version, True):
                    cause = RequirementUnmetHere(
                        wheel, f"{name}{wanted.specifier}", f"{name} {found.version}"
                    )
                    yield Fault(
                        "unmet-requirement", Severity.WARNING, cause, (wheel.path,), keys=(name,)
                    )
