"""Windows' loader, as a model: search orders, imports, forwarders and the order of start-up."""

from buildcfg.inspector.loader.windows.objects import (
    BoundImport,
    Dll,
    DllLoad,
    DllPlace,
    DllRefusal,
    DllRule,
    LoadFlags,
    MissingDll,
    MissingExport,
    OwnDll,
    key_of,
)
from buildcfg.inspector.loader.windows.process import WindowsProcess
from buildcfg.inspector.loader.windows.rules import WindowsRules
from buildcfg.inspector.loader.windows.search import Host
from buildcfg.inspector.loader.windows.system import WindowsSystem, windows_of

__all__ = [
    "BoundImport",
    "Dll",
    "DllLoad",
    "DllPlace",
    "DllRefusal",
    "DllRule",
    "Host",
    "LoadFlags",
    "MissingDll",
    "MissingExport",
    "OwnDll",
    "WindowsProcess",
    "WindowsRules",
    "WindowsSystem",
    "key_of",
    "windows_of",
]
