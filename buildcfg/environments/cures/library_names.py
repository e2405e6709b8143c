"""From the name of a shared library to that of its package."""

import re
from collections.abc import Collection

from buildcfg.base.knowledge import knowledge

_SONAME = re.compile(r"([A-Za-z0-9][\w.+-]*?)\.so(?:\.([\d.]+))?", re.ASCII)
_SHORT_NAME = re.compile(r"\w[\w.+-]*", re.ASCII)


def soname_for(name: str) -> str | None:
    """`name` may be what find_library was given. None: no library is called that."""
    if _SONAME.fullmatch(name):
        return name
    sonames = knowledge("library-packages")["short-names"]["sonames"]
    short = name.removeprefix("lib")
    return sonames.get(short, f"lib{short}.so") if _SHORT_NAME.fullmatch(name) else None


def listed_package(source: str, soname: str) -> str | None:
    """By a table of knowledge/library-packages.toml."""
    for pattern, package in knowledge("library-packages")[source]["packages"].items():
        if match := re.fullmatch(pattern, soname):
            return match.expand(package)
    return None


def debian_package(soname: str, offered: Collection[str] | None, *, any_number: bool) -> str | None:
    """`offered` is None if apt has no lists. With `any_number`, libfoo.so may be libfoo.so.N.

    Debian joins a library's name to its number, with a hyphen between two digits, in lower case
    and without underscores. It adds a suffix when the ABI changes and the soname does not.
    """
    parts = _SONAME.fullmatch(soname)
    if not parts:
        return None
    stem, number = parts[1].lower().replace("_", "-"), parts[2]
    if listed := listed_package("debian", soname):
        names = listed.split()
    elif number:
        hyphen = "-" if stem[-1].isdigit() else ""
        names = [f"{stem}{hyphen}{each}" for each in (number, number.partition(".")[0])]
        names += [re.sub(r"-(?=\d[\d.]*-\d+$)", "", name) for name in names]
    elif any_number and offered:
        numbered = re.compile(rf"{re.escape(stem)}-?(\d+)(t64|v5|[a-z])?")
        found = [(int(m[1]), m[0]) for m in map(numbered.fullmatch, offered) if m]
        names = [max(found)[1]] if found else []
    else:
        # A name with no number is a link for the linker, unless the number comes before ".so".
        names = [stem] if stem[-1].isdigit() else [f"{stem}-dev"]
    if offered is None:
        return names[0] if number or listed else None
    suffixes = ("", *knowledge("library-packages")["debian"]["suffixes"])
    return next((n + suffix for n in names for suffix in suffixes if n + suffix in offered), None)
