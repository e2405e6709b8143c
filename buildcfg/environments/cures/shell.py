"""Words for a shell line. Whatever a path or a name holds, it stays one word of text."""

import os
import re
import shlex

from buildcfg.base.text import has_control

# As PEP 508 has it. It also keeps out what an installer would take for an option, a path or a URL.
_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?")


def is_package_name(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def quoted(word: str) -> str:
    if not has_control(word):
        return shlex.quote(word)
    # A command stays on one line, and sends nothing to the terminal. POSIX has $'...' since 2024.
    plain = set(range(0x20, 0x7F)) - set(b"\\'")
    return "$'" + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in os.fsencode(word)) + "'"


def shell_line(*words: str) -> str:
    return " ".join(map(quoted, words))


def as_root(*words: str) -> tuple[str, ...]:
    return ("sudo", *words) if os.geteuid() else words
