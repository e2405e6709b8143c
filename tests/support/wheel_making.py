"""Wheels made of a test's own files, and environments that pip has installed them in."""

import platform
import sys
import zipfile
from pathlib import Path

PYTHON_TAG = f"cp{sys.version_info[0]}{sys.version_info[1]}"


def make_wheel(folder, version="1.0", tags=None, requires=()):
    """Of everything in `folder`, whose name starts with the distribution's."""
    folder = Path(folder)
    stem = f"{folder.name.partition('-')[0]}-{version}"
    tags = tags or f"{PYTHON_TAG}-{PYTHON_TAG}-linux_{platform.machine()}"
    members = {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
    headers = ["Metadata-Version: 2.1", f"Name: {stem.partition('-')[0]}", f"Version: {version}"]
    headers += (f"Requires-Dist: {each}" for each in requires)
    members[f"{stem}.dist-info/METADATA"] = "\r\n".join([*headers, ""])
    members[f"{stem}.dist-info/WHEEL"] = (
        f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tags}\n"
    )
    record = f"{stem}.dist-info/RECORD"
    members[record] = "".join(f"{name},,\n" for name in [*members, record])
    wheel = folder.parent / f"{stem}-{tags}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, contents in members.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o100755 << 16
            archive.writestr(member, contents)
    return str(wheel)
