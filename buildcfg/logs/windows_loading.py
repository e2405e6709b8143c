"""Which file a message of Windows' loader is about. Windows names none, so its callers do."""

import re

from buildcfg.logs.hints import find_hint
from buildcfg.logs.rules import Hit
from buildcfg.logs.scan import KnownError

_FILE = r"(?<![\w.+-])([\w.+-]{1,100}\.(?:dll|pyd|exe|node))\b"
_IN_THE_MESSAGE = (r"while importing (\w+)", _FILE)
_IN_THE_LINES_BEFORE = re.compile(
    rf"{_FILE}|^\W*(?:from \.*([\w.]+) import |import ([\w.]+))|Test +#\d+: (\S+)", re.I
)
_LINES_BEFORE = 12


def with_file(error: KnownError) -> Hit:
    """The first hit, with `file` and the `hint` for that file."""
    hit = error.hits[0]
    named = (re.search(pattern, hit.line, re.IGNORECASE) for pattern in _IN_THE_MESSAGE)
    earlier = map(_IN_THE_LINES_BEFORE.search, error.leading_up.split("\n")[:-_LINES_BEFORE:-1])
    found = next(filter(None, [*named, *earlier]), None)
    values = hit.values.copy()
    values["file"] = found[found.lastindex or 0] if found else "a program or DLL"
    if hint := find_hint("windows/dlls", values["file"]):
        values["hint"] = hint.text
    return hit._replace(values=values)
