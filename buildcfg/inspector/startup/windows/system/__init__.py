"""Stand-ins for Windows' own DLLs, which have no files: kernel32, ntdll, the UCRT and msvcrt.

There is one thread, and no file, registry or network. A function that is not here is not given a
made-up answer: the initialiser that calls it is abandoned.
"""

from buildcfg.inspector.startup.windows.system import (
    code_pages,
    exceptions,
    kernel,
    modules,
    numbers,
    runtime,
    streams,
    strings,
)
from buildcfg.inspector.startup.windows.system.table import CONSTANTS, MODELS, NATIVE, VARIABLES

# Each of these adds its functions to the tables.
_PARTS = (code_pages, exceptions, kernel, modules, numbers, runtime, streams, strings)

__all__ = ["CONSTANTS", "MODELS", "NATIVE", "VARIABLES"]
