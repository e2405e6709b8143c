"""conda-meta, which has one JSON record for each package that conda or mamba has installed.

It knows a package's files better than the RECORD inside it, which dates from before conda-build
patched the binaries.
"""

import json
import os
from typing import Any

from buildcfg.base.paths import under
from buildcfg.environments.inventory.distributions import CondaPackage, RecordedFile
from buildcfg.environments.inventory.metadata import UNRECORDED, DamagedMetadata, is_bytecode, read
from buildcfg.environments.inventory.spelling import as_on_disk
from buildcfg.inspector.installed.python import Interpreter


def conda_prefix_of(python: Interpreter) -> str | None:
    """A virtual environment that was made with conda's Python is pip's, not conda's."""
    return python.prefix if os.path.isdir(f"{python.prefix}/conda-meta") else None


def read_conda_packages(prefix: str, python: Interpreter) -> list[CondaPackage]:
    try:
        names = sorted(name for name in os.listdir(f"{prefix}/conda-meta"))
    except OSError:
        return []
    packages = [_package(prefix, name) for name in names if name.endswith(".json")]
    for package in packages if python.is_for_windows else ():
        package.files = as_on_disk(package.files, prefix)
    return packages


def _package(prefix: str, file_name: str) -> CondaPackage:
    record = under(prefix, f"conda-meta/{file_name}")
    try:
        about = json.loads(read(record) or "")
        return CondaPackage(
            str(about["name"]),
            str(about["version"]),
            str(about.get("build", "")),
            str(about.get("channel") or ""),
            tuple(map(str, about.get("depends") or ())),
            _files(prefix, about),
            record,
        )
    except DamagedMetadata as damage:
        problem = str(damage)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        problem = f"{record} is damaged"
    name, version, build = [*file_name.removesuffix(".json").rsplit("-", 2), "", ""][:3]
    return CondaPackage(name, version, build, "", (), {}, record, problem)


def _files(prefix: str, about: dict[str, Any]) -> dict[str, RecordedFile]:
    details = {each["_path"]: each for each in (about.get("paths_data") or {}).get("paths", ())}
    files = {}
    for name in about["files"]:
        if not is_bytecode(path := under(prefix, name)):
            # For a noarch package, conda gives the details under the name in the archive.
            detail = details.get(name) or details.get(name[name.find("site-packages/") :])
            files[path] = _recorded(detail) if detail else UNRECORDED
    return files


def _recorded(detail: dict[str, Any]) -> RecordedFile:
    if detail.get("path_type") != "hardlink":  # a link, or a script that the installer wrote
        return UNRECORDED
    packed, installed = detail.get("sha256"), detail.get("sha256_in_prefix")
    if "prefix_placeholder" in detail or (installed and installed != packed):
        # The prefix was written into it, and the size is that of the file before.
        return RecordedFile(None, installed and f"sha256={installed}")
    size = detail.get("size_in_bytes")
    return RecordedFile(None if size is None else int(size), packed and f"sha256={packed}")
