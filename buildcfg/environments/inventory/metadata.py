"""The files of a .dist-info or .egg-info.

They are read here, and not with importlib.metadata, whose import alone takes longer than reading
those of a large environment, and which hides the damage that we want to report.
"""

import os
import re
import stat

from buildcfg.base.host import ON_WINDOWS
from buildcfg.base.paths import native, under
from buildcfg.environments.inventory.distributions import Origin, RecordedFile

UNRECORDED = RecordedFile(None, None)

_BYTECODE = native("/__pycache__")
_LARGEST = 64 << 20
_HEADER = re.compile(r"^([\w-]+):[ \t]*(.*(?:\n[ \t].*)*)", re.MULTILINE)


class DamagedMetadata(Exception):
    """Its text is a distribution's `problem`."""


def read(path: str) -> str | None:
    """None if there is no such file."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise DamagedMetadata(f"{path} is not a regular file")
        if status.st_size > _LARGEST:
            raise DamagedMetadata(f"{path} is larger than {_LARGEST >> 20} MB")
        with open(path, encoding="utf-8", errors="surrogateescape") as file:
            return file.read().removeprefix("\ufeff")
    except (FileNotFoundError, NotADirectoryError):
        if os.path.islink(path):
            raise DamagedMetadata(f"{path} is a dangling link") from None
        return None
    except OSError as problem:
        raise DamagedMetadata(f"{path} cannot be read: {problem.strerror}") from None


def lines_of(path: str) -> list[str]:
    return [line.strip() for line in (read(path) or "").splitlines() if line.strip()]


def headers_of(text: str) -> dict[str, list[str]]:
    """By their names in lower case."""
    headers: dict[str, list[str]] = {}
    for name, value in _HEADER.findall(text.lstrip("\n").partition("\n\n")[0]):
        headers.setdefault(name.lower(), []).append(" ".join(value.split()))
    return headers


def recorded_files(metadata: str, site: str, is_windows: bool = False) -> dict[str, RecordedFile]:
    """What RECORD, or an egg's installed-files.txt, lists. Nothing if there is neither."""
    if metadata.endswith(".egg-info"):
        listed = lines_of(f"{metadata}/installed-files.txt")
        listed = [line.replace("\\", "/") for line in listed] if is_windows else listed
        paths = (os.path.normpath(os.path.join(metadata, line)) for line in listed)
        return {path: UNRECORDED for path in paths if not is_bytecode(path)}
    text = read(record := under(metadata, "RECORD"))
    if text is None:
        return {}
    text = text.replace("\\", "/") if is_windows else text  # old releases of pip wrote these
    files = {}
    make = tuple.__new__  # twice as fast as the class, and torch alone lists 12,000 files
    try:
        if "\0" in text:
            raise ValueError
        for line in text.split("\n"):
            if "__pycache__/" in line or not line or line.isspace():
                continue
            name, digest, size = _quoted_row(line) if '"' in line else line.rsplit(",", 2)
            is_plain = name[0] not in "./" and "/." not in name and ":" not in name
            path = under(site, name) if is_plain else os.path.normpath(os.path.join(site, name))
            files[path] = make(RecordedFile, (int(size) if size else None, digest or None))
    except (ValueError, IndexError):
        raise DamagedMetadata(f"{record} is damaged: a line is not PATH,HASH,SIZE") from None
    if not files:
        raise DamagedMetadata(f"{record} is empty")
    return files


def _quoted_row(line: str) -> list[str]:
    import csv

    try:
        return next(csv.reader([line]))
    except csv.Error:
        return []


def is_bytecode(path: str) -> bool:
    """A .pyc outside __pycache__ is a module in its own right."""
    return _BYTECODE in path


def egg_requirements(metadata: str) -> list[str]:
    """requires.txt, in the form of Requires-Dist. Its sections are [EXTRA:MARKER]."""
    requirements, marker = [], ""
    for line in lines_of(f"{metadata}/requires.txt"):
        if line.startswith("["):
            extra, _, condition = line.strip("[]").partition(":")
            parts = [condition and f"({condition})", extra and f'extra == "{extra}"']
            marker = " and ".join(filter(None, parts))
        elif not line.startswith("#"):
            requirements.append(f"{line} ; {marker}" if marker else line)
    return requirements


def origin_of(metadata: str) -> Origin | None:
    text = read(path := f"{metadata}/direct_url.json")
    if text is None:
        return None
    import json
    from urllib.parse import unquote, urlsplit

    try:
        about = json.loads(text)
        url, inside = about["url"], about.get("subdirectory")
        if source := about.get("vcs_info"):
            url = f"{source['vcs']}+{url}@{source['commit_id']}"
        elif url.startswith("file:") and not (inside and "archive_info" in about):
            local = unquote(urlsplit(url).path, errors="surrogateescape")
            local = re.sub(r"^/(?=[A-Za-z]:)", "", local) if ON_WINDOWS else local
            is_editable = bool(about.get("dir_info", {}).get("editable"))
            return Origin(os.path.normpath(os.path.join(local, inside or "")), is_editable)
        return Origin(f"{url}#subdirectory={inside}" if inside else url)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise DamagedMetadata(f"{path} is damaged") from None
