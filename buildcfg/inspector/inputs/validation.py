"""Checking a request, and reading what its options name."""

import os
import re

from buildcfg.base.errors import BuildcfgError
from buildcfg.inspector.inputs.request import Dlopen, Import, InspectRequest
from buildcfg.inspector.installed.surroundings import Surroundings
from buildcfg.inspector.loader import Machine


def surroundings_for(request: InspectRequest) -> Surroundings:
    if not request.python and any(isinstance(load, Import) for load in request.loads):
        raise BuildcfgError("--import needs --python, to say whose modules to find")
    are_wheels = request.paths and all(path.lower().endswith(".whl") for path in request.paths)
    if bool(request.paths) == bool(request.python) and not are_wheels:
        raise BuildcfgError(
            "name either the files to inspect, or an interpreter with --python; "
            "only wheels go with both"
        )
    if strays := [load for load in request.loads if not isinstance(load, Dlopen | Import)]:
        raise BuildcfgError(f"loads takes Dlopen(...) and Import(...), not {strays[0]!r}")
    for folder in filter(None, (*request.search, request.sysroot)):
        if not os.path.isdir(folder):
            raise BuildcfgError(f"{folder} is not a folder")
    surroundings = Surroundings(Machine(request.sysroot), request.search)
    if request.python:
        from buildcfg.inspector.installed.python import ask_interpreter

        surroundings.python = ask_interpreter(request.python, request.environment)
        if request.sysroot and not surroundings.python.is_for_windows:
            raise BuildcfgError(
                "--python runs that interpreter, so it cannot be used with --sysroot"
            )
    if request.target and request.target.strip().lower() == "uwp":
        surroundings.targets_uwp = True
    elif request.target:
        from buildcfg.inspector.installed.targets import parse_target

        surroundings.target = parse_target(request.target)
        surroundings.machine.only_stands_in = True
    if request.model:
        from buildcfg.binaries.schemas.model_file import read_model

        surroundings.model = read_model(request.model)
    # Lists are spelled as for CMake and torch: "80;86" or "8.0 8.6+PTX".
    gpus = (gpu for text in request.gpus for gpu in re.split(r"[\s,;]+", text.strip()))
    surroundings.gpus = tuple(dict.fromkeys(map(_architecture, gpus)))
    return surroundings


def _architecture(text: str) -> int:
    parts = re.fullmatch(r"(?:sm_?|compute_)?([1-9]\d?)\.?(\d)[af]?(?:\+ptx)?", text.lower())
    if parts is None:
        raise BuildcfgError(f"unknown GPU {text!r}; give its architecture, as sm_86 or 8.6")
    return int(parts[1] + parts[2])
