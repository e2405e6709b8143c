"""A wheel's native files, laid out as pip would install them."""

import os
import re
import shutil
import zipfile
import zlib

from buildcfg.base.errors import BuildcfgError
from buildcfg.base.host import ON_WINDOWS
from buildcfg.binaries.binary import WINDOWS_NAME
from buildcfg.binaries.elf.constants import LIBRARY_NAME, MAGIC

_MOST_BYTES = 32 << 30
# Native code shrinks to about a third. Only a small wheel may exceed this ratio.
_MOST_EXPANSION, _ALWAYS_ALLOWED = 100, 256 << 20
_INSTALLED_AT_ROOT = re.compile(r"[^/]+\.data/(?:pure|plat)lib/")
_RECORDS = re.compile(r"[^/]+\.dist-info/(?:RECORD|METADATA)")
_REQUIREMENT = re.compile(rb"^Requires-Dist:(?!.*extra *==)", re.MULTILINE | re.IGNORECASE)


def unpack(wheel: str, folder: str) -> bool:
    """Returns whether the wheel requires other packages."""
    os.makedirs(folder)
    try:
        with zipfile.ZipFile(wheel) as archive:
            members = [m for m in archive.infolist() if not m.is_dir() and _matters(archive, m)]
            _refuse_if_unsafe(wheel, archive, members, folder)
            requires = False
            for member in members:
                name = member.filename
                if prefix := _INSTALLED_AT_ROOT.match(name):
                    name = name[prefix.end() :].lstrip("/")
                path = os.path.join(folder, name)
                os.makedirs(os.path.dirname(path), exist_ok=True)
                # zipfile stops at the declared size, whatever the stream holds.
                with archive.open(member) as source, open(path, "wb") as copy:
                    shutil.copyfileobj(source, copy)
                if name.endswith("/METADATA"):
                    with open(path, "rb") as metadata:
                        requires = any(map(_REQUIREMENT.match, metadata))
            return requires
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as problem:
        raise BuildcfgError(f"{wheel} is not a readable wheel: {problem}") from None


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
