"""Which interpreter a request means."""

import os
import shutil
import sys
from collections.abc import Callable

from buildcfg.base.errors import BuildcfgError
from buildcfg.base.paths import native
from buildcfg.environments.request import DoctorRequest


def interpreter_for(request: DoctorRequest) -> str:
    """An environment's folder stands for its interpreter."""
    variables = request.variables
    if (given := request.python) is not None:
        if not given:
            raise BuildcfgError("--python is empty")
        return _python_in(given, os.path.lexists) or given
    if active := variables.get("VIRTUAL_ENV"):
        if not (inside := _python_in(active)):
            raise BuildcfgError(
                f"the active environment, {active}, has no Python that starts: it was moved, or "
                "its Python was removed. Create it again, or name another with --python"
            )
        return inside
    # A conda environment need not have a Python.
    if (active := variables.get("CONDA_PREFIX")) and (inside := _python_in(active)):
        return inside
    folders = variables.get("PATH", os.defpath).split(os.pathsep)
    if "UV" in variables:  # uvx puts the environment that it made for us first
        folders = [folder for folder in folders if folder != os.path.dirname(sys.executable)]
    # Windows' own python.exe only opens its store.
    folders = [folder for folder in folders if not folder.rstrip("\\").endswith("WindowsApps")]
    found = (shutil.which(name, path=os.pathsep.join(folders)) for name in ("python", "python3"))
    if first := next(filter(None, found), sys.executable):
        return first
    raise BuildcfgError("no Python is on PATH; name one with --python")


def _python_in(prefix: str, is_there: Callable[[str], bool] = os.path.exists) -> str | None:
    paths = (
        os.path.join(prefix, native(name))
        for name in ("python.exe", "Scripts/python.exe", "bin/python")
    )
    return next(filter(is_there, paths), None)
