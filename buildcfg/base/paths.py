"""Paths as text. They are keys of large tables, so each must have this machine's one spelling."""

import os

SEP = os.sep


def native(name: str) -> str:
    """From a record's or a pattern's slashes to this machine's separator."""
    return name if SEP == "/" else name.replace("/", SEP)


def slashed(path: str) -> str:
    """For matching against text that is written with slashes."""
    return path if SEP == "/" else path.replace(SEP, "/")


def under(folder: str, name: str = "") -> str:
    """`name` is relative, and may hold slashes. With none, what each path below starts with."""
    return f"{folder}/{name}" if SEP == "/" else folder.rstrip(SEP) + native(f"/{name}")


def below(folder: str, path: str) -> str:
    """The inverse of `under`, with slashes. A path that lies elsewhere stays whole."""
    return slashed(path.removeprefix(under(folder)))
