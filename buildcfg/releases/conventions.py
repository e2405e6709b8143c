"""The patterns of knowledge/interfaces.toml."""

import re

from buildcfg.base.knowledge import knowledge

_TABLES = knowledge("interfaces")
_FILES, _NAMES = _TABLES["files"], _TABLES["names"]

TOOLCHAIN_SYMBOL = re.compile(_TABLES["toolchain_symbols"]["pattern"])
RUNTIME_SYMBOL = re.compile(_TABLES["static_runtimes"]["pattern"])
RUNTIMES = tuple(_TABLES["static_runtimes"]["sonames"])
ALWAYS_LOADED = _TABLES["static_runtimes"]["always_loaded"]
PRIVATE_VERSION = re.compile(_TABLES["private_versions"]["pattern"])

SOURCE_FILE = re.compile(_FILES["sources"])
HEADER_FILE = re.compile(_FILES["headers"])
SYSTEM_HEADER = re.compile(_FILES["system_headers"])
PRIVATE_HEADER = re.compile(_FILES["private_headers"])

STANDARD_NAMESPACES = frozenset(_TABLES["standard_library"]["namespaces"])
STANDARD_POINTERS = frozenset(_TABLES["standard_library"]["pointers"])

RESERVED = re.compile(_NAMES["reserved"])
SENTINEL = re.compile(_NAMES["sentinel"])
STATED_SIZE = re.compile(_NAMES["stated_size"])
LENGTH = re.compile(_NAMES["length"])
PLURAL = re.compile(_NAMES["plural"])
RELEASE_NUMBER = re.compile(_NAMES["release_number"])


def _ancestors(name: str) -> tuple[str, ...]:
    base = _TABLES["standard_library"]["exceptions"][name]
    return (f"std::{base}", *_ancestors(base)) if base else ()


STANDARD_BASES = {
    f"std::{name}": _ancestors(name) for name in _TABLES["standard_library"]["exceptions"]
}
