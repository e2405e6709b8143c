"""Which Visual C++ runtime a file was linked with, from the DLLs that it imports."""

import re
from typing import NamedTuple

from buildcfg.binaries.pe import PeFile
from buildcfg.inspector.installed.dlls import known_dll, original_name

_RUNTIME = re.compile(r"(?:vcruntime|msvc[pr])(\d+)\w*\.dll|ucrtbased?\.dll|api-ms-win-crt-.*")
_UNIVERSAL = "140"  # Visual Studio 2015 and all since


class Runtime(NamedTuple):
    generation: str
    is_debug: bool

    def __str__(self) -> str:
        flavour = "debug runtime (/MDd)" if self.is_debug else "release runtime (/MD)"
        return flavour if self.generation == _UNIVERSAL else f"{flavour} of msvcr{self.generation}"


def is_debug_runtime(name: str) -> bool:
    known = known_dll(original_name(name))
    return known is not None and known.key == "debug-runtime"


def is_runtime(name: str) -> bool:
    return _RUNTIME.fullmatch(original_name(name)) is not None


def runtime_of(file: PeFile) -> Runtime | None:
    """None if it has none, or holds its own (/MT)."""
    found = [match for name in file.needed if (match := _RUNTIME.fullmatch(original_name(name)))]
    if not found:
        return None
    generation = next((match[1] for match in found if match[1]), _UNIVERSAL)
    return Runtime(generation, any(is_debug_runtime(match[0]) for match in found))
