"""Which interpreter, and which of its distributions, a request means."""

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
    # Not simply the first on PATH: pipx and uvx put their own there, and so does nesting.
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if variables.get(name) and os.path.exists(active := f"{variables[name]}/bin/python"):
            return active
    found = (shutil.which(name, path=variables.get("PATH")) for name in ("python", "python3"))
    if first := next(filter(None, found), sys.executable):
        return first
    raise BuildcfgError("no Python is on PATH; name one with --python")
