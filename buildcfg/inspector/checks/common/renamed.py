"""Wheels bundle a library under a new name, such as libgomp-a34b3233.so.1, to keep it private."""

import re

from buildcfg.inspector.loader import LoadedObject

_HASH = r"-[0-9a-f]{8}"


def is_renamed(name: str) -> bool:
    return re.search(rf"{_HASH}\.(?:[\d.]+\.)?so|-[0-9a-f]{{32}}\.dll", name) is not None


def original_name(member: LoadedObject) -> str:
    """The soname that it had before, if it is renamed; otherwise its soname."""
    return re.sub(rf"{_HASH}|(?<=\d)(\.\d+){{2}}$", "", member.file.soname or member.name)
