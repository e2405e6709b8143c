"""`inspect --image`: open the image -> step inside -> inspect -> add layers and cures."""

import dataclasses
import os

from buildcfg.base.errors import BuildcfgError
from buildcfg.images.container import Container, container_of
from buildcfg.images.contents import as_packaged, native_files
from buildcfg.images.entry_point import EntryPoint, entry_point_of
from buildcfg.images.pythons import python_of
from buildcfg.images.reading.image import Meter, no_meter, open_image
from buildcfg.images.request import ImageRequest
from buildcfg.images.view import inside
from buildcfg.inspector.inputs.request import Import, InspectRequest
from buildcfg.inspector.inputs.roots import Unmodelled, why_not_modelled
from buildcfg.inspector.loader.files import Files
from buildcfg.inspector.pipeline import Observe, Track, find_faults
from buildcfg.report.collector import Collected, Collector

_ONLY_LOADED = (
    "duplicates and layouts within published packages (name a PATH, or use --import or doctor)"
)


def inspect_image(
    image: ImageRequest,
    request: InspectRequest,
    observe: Observe | None = None,
    track: Track = iter,
    meter: Meter = no_meter,
) -> Collected:
    """The request's paths lie inside the image, and its variables are added to the image's."""
    if request.sysroot:
        raise BuildcfgError("--image and --sysroot each name the system; give only one")
    if wheels := [path for path in request.paths if path.lower().endswith(".whl")]:
        raise BuildcfgError(f"{wheels[0]}: a wheel cannot be unpacked inside an image")
    with open_image(image, meter) as opened:
        container = container_of(opened, request.environment)
        with inside(container):
            request = dataclasses.replace(request, environment=container.variables)
            entry_point = entry_point_of(container)
            is_whole = not (request.paths or request.python or request.loads)
            if is_whole:
                found = _everything(request, container, entry_point, observe, track)
            else:
                found = find_faults(_completed(request, container, entry_point), observe, track)
            found.unchecked[:0] = opened.unchecked
            if found.faults():
                from buildcfg.images.advice.cures import Adviser

                found.revise(Adviser(container, entry_point, is_whole).advised)
            return found.collected()


def _completed(
    request: InspectRequest, container: Container, entry_point: EntryPoint
) -> InspectRequest:
    """With the program that makes its loads."""
    for path in request.paths:
        if not os.path.lexists(path):
            from buildcfg.images.advice.history import LayerHistory

            raise BuildcfgError(LayerHistory(container.image).why_absent(os.path.abspath(path)))
    if request.paths or request.python:
        return request
    if any(isinstance(load, Import) for load in request.loads):
        return dataclasses.replace(request, python=python_of(container))
    if not entry_point.program:
        raise BuildcfgError("the image starts no program to make that dlopen; name one inside it")
    return dataclasses.replace(request, paths=(entry_point.program,))


def _everything(
    request: InspectRequest,
    container: Container,
    entry_point: EntryPoint,
    observe: Observe | None,
    track: Track,
) -> Collector:
    files, program = native_files(container.image.tree), entry_point.program
    if files.paths:
        named = (program,) if program and os.access(program, os.R_OK) else ()
        packaged = as_packaged(container.image.tree, files)
        packaged -= set(map(os.path.realpath, named))
        whole = dataclasses.replace(
            request, paths=(*named, "/"), listed={"/": files.paths}, tested_together=packaged
        )
        found = find_faults(whole, observe, track)
        found.unchecked += [_ONLY_LOADED] * bool(packaged and not request.quick)
    else:
        found = Collector(request.ignore)
        found.undone.append("nothing to inspect: the image has no program or library")
    found.unchecked[:0] = files.unchecked
    found.add_faults([entry_point.fault] if entry_point.fault else [])
    started = Files().try_open(program) if program else None
    asks_more = request.gpus or request.model or request.target
    if started and why_not_modelled(started) is Unmodelled.STATIC and not asks_more:
        found.undone.clear()  # that it starts, and needs no loader, is the verdict on such an image
    return found
