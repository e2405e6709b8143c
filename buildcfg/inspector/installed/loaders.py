"""Which loader a Python's extensions are for."""

import os

from buildcfg.inspector.installed.python import Interpreter
from buildcfg.inspector.loader import Machine
from buildcfg.inspector.loader.linux_rules import LinuxRules
from buildcfg.inspector.loader.rules import LoaderRules


def rules_for(python: Interpreter, machine: Machine) -> LoaderRules:
    """Their `start(python.program, ...)` gives the interpreter's process."""
    if not python.is_for_windows:
        return LinuxRules(machine)
    from buildcfg.inspector.loader.windows import Host, WindowsRules

    # conda installs the Visual C++ runtime as a package. Other Pythons count on the machine's.
    is_conda = os.path.isdir(os.path.join(python.base_prefix, "conda-meta"))
    host = Host(python.dll_folders, python=python.unseen_release, may_have_runtime=not is_conda)
    return WindowsRules(machine, host)
