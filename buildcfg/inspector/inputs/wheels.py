"""A wheel's native files, laid out as pip would install them."""

import os
import re
import shutil
import zipfile
import zlib

from buildcfg.base.errors import BuildcfgError, why_unreadable
from buildcfg.base.host import ON_WINDOWS
from buildcfg.binaries.binary import WINDOWS_NAME
from buildcfg.binaries.elf.constants import LIBRARY_NAME, MAGIC
from buildcfg.inspector.installed.wheel import Tags, UnpackedWheel, canonical

_MOST_BYTES = 32 << 30
# Native code shrinks to about a third. Only a small wheel may exceed this ratio.
_MOST_EXPANSION, _ALWAYS_ALLOWED = 100, 256 << 20
_DATA = re.compile(r"[^/]+\.data/(purelib|platlib|scripts|headers|data)/+(.*)", re.DOTALL)
_IN_PREFIX = {"scripts": "bin", "headers": "include", "data": ""}
_RECORDS = re.compile(r"[^/]+\.dist-info/(?:RECORD|METADATA|WHEEL)")
_REQUIREMENT = re.compile(r"^Requires-Dist:(?!.*extra *==)(.*)", re.MULTILINE | re.IGNORECASE)
_LONGEST_METADATA = 1 << 20


def unpack(wheel: str, prefix: str, site: str | None = None) -> UnpackedWheel:
    """Without `site`, its packages go where its tags suggest."""
    os.makedirs(prefix, exist_ok=True)
    try:
        with zipfile.ZipFile(wheel) as archive:
            members = [m for m in archive.infolist() if not m.is_dir() and _matters(archive, m)]
            _refuse_if_unsafe(wheel, archive, members, prefix)
            site = site or _usual_site(Tags.of(wheel), members, prefix)
            paths = [_destination(member.filename, prefix, site) for member in members]
            for member, path in zip(members, paths, strict=True):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                # zipfile stops at the declared size, whatever the stream holds.
                with archive.open(member) as source, open(path, "wb") as copy:
                    shutil.copyfileobj(source, copy)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as problem:
        raise BuildcfgError(f"{wheel} is not a readable wheel: {problem}") from None
    except (FileNotFoundError, PermissionError) as problem:
        raise BuildcfgError(f"{wheel} {why_unreadable(problem)}") from None
    except (FileExistsError, IsADirectoryError, NotADirectoryError):
        raise BuildcfgError(f"{wheel} is refused: a file and a folder have one name") from None
    name, requires = os.path.basename(wheel), []
    for path in paths:
        if path.endswith(".dist-info/METADATA") and os.path.dirname(os.path.dirname(path)) == site:
            name = os.path.basename(os.path.dirname(path))
            with open(path, encoding="utf-8", errors="replace") as metadata:
                headers = metadata.read(_LONGEST_METADATA).partition("\n\n")[0]
            requires = [line.strip() for line in _REQUIREMENT.findall(headers)]
    return UnpackedWheel(
        wheel, canonical(name.partition("-")[0]), tuple(requires), site, tuple(paths)
    )


def _usual_site(tags: Tags, members: list[zipfile.ZipInfo], prefix: str) -> str:
    """Windows' wheels are left flat: nothing in them is found by a path relative to the prefix."""
    is_for_linux = any("linux" in tag for tag in tags.platforms)
    if not is_for_linux and any(WINDOWS_NAME.search(member.filename) for member in members):
        return prefix
    is_for_one = len(tags.releases) == 1 and "abi3" not in tags.abis
    release = ".".join(map(str, tags.releases[0])) if is_for_one else "3"
    return os.path.join(prefix, "lib", f"python{release}", "site-packages")


def _destination(name: str, prefix: str, site: str) -> str:
    parts = _DATA.fullmatch(name)
    if parts and parts[1] not in _IN_PREFIX:
        name = parts[2]
    elif parts and site != prefix:
        return os.path.normpath(os.path.join(prefix, _IN_PREFIX[parts[1]], parts[2]))
    return os.path.normpath(os.path.join(site, name))


def name_inside(wheel: UnpackedWheel, path: str, prefix: str) -> str:
    """What a report calls that unpacked file or folder: the wheel, and the place in it."""
    if f"{path}/".startswith(os.path.join(wheel.site, "")):
        return wheel.path + path.removeprefix(wheel.site)
    data = "-".join(os.path.basename(wheel.path).removesuffix(".whl").split("-")[:2])
    inner = path.removeprefix(prefix)
    place = f"scripts{inner[4:]}" if f"{inner}/".startswith("/bin/") else f"data{inner}"
    return f"{wheel.path}/{data}.data/{place}"


def _matters(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bool:
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        # zipfile puts no bound on one read from the other methods, and no wheel builder uses them.
        raise ValueError(f"{member.filename} is neither stored nor deflated")
    if _RECORDS.fullmatch(member.filename) or LIBRARY_NAME.search(member.filename):
        return True
    if WINDOWS_NAME.search(member.filename):
        return True
    if member.filename.endswith(".py"):
        return True  # its imports tell a main extension from an optional one
    with archive.open(member) as source:
        return source.read(len(MAGIC)) == MAGIC


def _refuse_if_unsafe(
    wheel: str, archive: zipfile.ZipFile, members: list[zipfile.ZipInfo], folder: str
) -> None:
    for name in archive.namelist():
        if name.startswith("/") or ".." in name.split("/") or (ON_WINDOWS and ":" in name):
            raise BuildcfgError(f"{wheel} is refused: its member {name} lies outside the wheel")
    size = sum(member.file_size for member in members)
    most = min(max(_ALWAYS_ALLOWED, _MOST_EXPANSION * os.path.getsize(wheel)), _MOST_BYTES)
    if size > most:
        raise BuildcfgError(
            f"{wheel} is refused: it would expand to {size:,} bytes, and its limit is {most:,}"
        )
    if size > shutil.disk_usage(folder).free:
        raise BuildcfgError(
            f"no room to unpack {wheel}, {size:,} bytes; set TMPDIR to a larger disk"
        )
