"""Which interpreter a request means."""

import os
import shutil
import sys

from buildcfg.base.errors import BuildcfgError
from buildcfg.environments.request import DoctorRequest


def interpreter_for(request: DoctorRequest) -> str:
    """An environment's folder stands for its interpreter."""
    variables = request.variables
    if given := request.python:
        inside = os.path.join(given, "bin", "python")
        return inside if os.path.exists(inside) else given
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if variables.get(name) and os.path.exists(active := f"{variables[name]}/bin/python"):
            return active
    folders = variables.get("PATH", os.defpath).split(os.pathsep)
    if "UV" in variables:  # uvx puts the environment that it made for us first
        folders = [folder for folder in folders if folder != os.path.dirname(sys.executable)]
    found = (shutil.which(name, path=os.pathsep.join(folders)) for name in ("python", "python3"))
    if first := next(filter(None, found), sys.executable):
        return first
    raise BuildcfgError("no Python is on PATH; name one with --python")
