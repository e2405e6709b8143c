"""Which interpreter a request means."""

import os
import shutil
import sys

from buildcfg.base.errors import BuildcfgError
from buildcfg.environments.request import DoctorRequest


def interpreter_for(request: DoctorRequest) -> str:
    """An environment's folder stands for its interpreter."""
    variables = request.variables
    if (given := request.python) is not None:
        if not given:
            raise BuildcfgError("--python is empty")
        inside = os.path.join(given, "bin", "python")
        return inside if os.path.lexists(inside) else given
    if active := variables.get("VIRTUAL_ENV"):
        if not os.path.exists(f"{active}/bin/python"):
            raise BuildcfgError(
                f"the active environment, {active}, has no Python that starts: it was moved, or "
                "its Python was removed. Create it again, or name another with --python"
            )
        return f"{active}/bin/python"
    # A conda environment need not have a Python.
    if (active := variables.get("CONDA_PREFIX")) and os.path.exists(f"{active}/bin/python"):
        return f"{active}/bin/python"
    folders = variables.get("PATH", os.defpath).split(os.pathsep)
    if "UV" in variables:  # uvx puts the environment that it made for us first
        folders = [folder for folder in folders if folder != os.path.dirname(sys.executable)]
    found = (shutil.which(name, path=os.pathsep.join(folders)) for name in ("python", "python3"))
    if first := next(filter(None, found), sys.executable):
        return first
    raise BuildcfgError("no Python is on PATH; name one with --python")
