"""The DLLs of the Visual C++ runtime, which neither Windows nor most wheels bring."""

import re

from buildcfg.base.knowledge import knowledge


def is_redistributable(name: str) -> bool:
    return name.lower().endswith(".dll") and redistributable_with(name) is not None


def redistributable_with(name: str) -> dict[str, str] | None:
    """Its entry in knowledge/library-packages.toml."""
    entries: list[dict[str, str]] = knowledge("library-packages")["redistributables"]["entries"]
    return next((each for each in entries if re.fullmatch(each["dlls"], name.lower())), None)
