"""`doctor --image`: the doctor's usual consultation, inside the image."""

import dataclasses
import os
from collections.abc import Callable

from buildcfg.base.errors import BuildcfgError
from buildcfg.environments.consultation import consult
from buildcfg.environments.request import DoctorRequest
from buildcfg.images.advice import dockerfile
from buildcfg.images.advice.history import LayerHistory
from buildcfg.images.container import Container, container_of
from buildcfg.images.pythons import python_of
from buildcfg.images.reading.image import Meter, no_meter, open_image
from buildcfg.images.request import ImageRequest
from buildcfg.images.view import inside
from buildcfg.inspector.installed.python import ask_interpreter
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
    removals = [history.removal_on_the_way(path) for path in finding.objects]
    if finding.code == "missing-library":
        removals += (history.removal_of(os.path.basename(name)) for name in finding.keys)
    layers = history.origins(finding.objects, filter(None, removals)).lines()
    lines = dockerfile.as_root(dockerfile.from_shell(finding.commands), container.plain_user)
    return dataclasses.replace(
        finding,
        evidence=(*finding.evidence, *layers),
        commands=tuple(lines),
        layers=tuple(layers),
    )
