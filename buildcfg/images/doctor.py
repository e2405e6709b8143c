"""`doctor --image`: the doctor's usual consultation, inside the image."""

import dataclasses
import os
from collections.abc import Callable

from buildcfg.base.errors import BuildcfgError
from buildcfg.environments.consultation import consult
from buildcfg.environments.request import DoctorRequest
from buildcfg.images.advice import dockerfile
from buildcfg.images.advice.history import LayerHistory
from buildcfg.images.advice.suppliers import Suppliers
from buildcfg.images.container import Container, container_of
from buildcfg.images.pythons import python_of
from buildcfg.images.reading.image import Meter, no_meter, open_image
from buildcfg.images.request import ImageRequest
from buildcfg.images.view import inside
from buildcfg.inspector.installed.python import ask_interpreter
from buildcfg.report import Severity
from buildcfg.report.packages import EnvironmentReport, PackageFinding


def examine_image(
    image: ImageRequest,
    request: DoctorRequest,
    progress: Callable[[int, int], None] = lambda done, total: None,
    meter: Meter = no_meter,
) -> EnvironmentReport:
    """The request's Python lies inside the image, and its variables are added to the image's."""
    if request.confirm or request.online:
        option = "--confirm" if request.confirm else "--online"
        raise BuildcfgError(
            f"{option} must start the image's Python, and nothing in an image is run"
        )
    with open_image(image, meter) as opened:
        container = container_of(opened, request.variables)
        with inside(container):
            python = ask_interpreter(request.python or python_of(container), container.variables)
            report = consult(request._replace(variables=container.variables), python, progress)
            history = LayerHistory(opened)
            return dataclasses.replace(
                report,
                findings=tuple(_advised(each, container, history) for each in report.findings),
                unchecked=(*opened.unchecked, *report.unchecked),
                unavailable=("--confirm", "--online"),
                image=image.path,
            )


def _advised(
    finding: PackageFinding, container: Container, history: LayerHistory
) -> PackageFinding:
    names = finding.keys if finding.code == "missing-library" else ()
    libraries = [history.removal_of(os.path.basename(name)) for name in names]
    removals = filter(None, (*map(history.removal_on_the_way, finding.objects), *libraries))
    layers = tuple(history.origins(finding.objects, removals).lines())
    lines = dockerfile.from_shell(finding.commands)
    if finding.severity is not Severity.NOTE and libraries and all(libraries):
        # The layers tell which package had the library, where the doctor can only guess.
        suppliers = Suppliers(container)
        known = [suppliers.restore(each, history) for each in filter(None, libraries)]
        lines = list(dict.fromkeys(filter(None, known))) if all(known) else lines
    commands = tuple(dockerfile.as_root(lines, container.plain_user))
    evidence = (*finding.evidence, *layers)
    return dataclasses.replace(finding, evidence=evidence, commands=commands, layers=layers)
