"""Which loader a Python's extensions are for."""

from buildcfg.inspector.installed.python import Interpreter
from buildcfg.inspector.loader import Machine
from buildcfg.inspector.loader.glibc_rules import GlibcRules
from buildcfg.inspector.loader.rules import LoaderRules


def rules_for(python: Interpreter, machine: Machine) -> LoaderRules:
    """Their `start(python.program, ...)` gives the interpreter's process."""
    if not python.is_for_windows:
        return GlibcRules(machine)
    from buildcfg.inspector.loader.windows import Host, WindowsRules

    return WindowsRules(machine, Host(python.dll_folders, python=python.unseen_release))
