"""The records that describe an installed distribution."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple


class Installer(StrEnum):
    PIP = "pip"  # and any other that leaves a RECORD, but uv
    UV = "uv"
    CONDA = "conda"
    SYSTEM = "system"  # dpkg or rpm


class Origin(NamedTuple):
    """From direct_url.json: the distribution did not come from an index."""

    location: str  # a path on this machine, or a URL as pip takes it
    is_editable: bool = False


class RecordedFile(NamedTuple):
    size: int | None  # None: the installer did not record it, as with `digest`
    digest: str | None  # "sha256=" and then as the record spells it


@dataclass(eq=False)
class CondaPackage:
    name: str
    version: str
    build: str
    channel: str
    depends: tuple[str, ...]  # match specifications
    files: Mapping[str, RecordedFile] = field(repr=False)  # by absolute path
    record: str = ""  # its file in conda-meta
    problem: str | None = None  # why that cannot be read


@dataclass(eq=False)
class Distribution:
    name: str  # as its metadata spells it
    version: str
    installer: Installer
    site: str  # the folder of sys.path that holds its metadata
    metadata: str  # its .dist-info or .egg-info, or else its record in conda-meta
    # By absolute path, without bytecode. Empty if nothing lists them.
    files: Mapping[str, RecordedFile] = field(default_factory=dict, repr=False)
    # What it adds to the import system: top-level modules, or the first regular packages and
    # modules below a namespace, as in "google.protobuf".
    modules: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()  # Requires-Dist, with the markers
    requires_python: str = ""
    tags: tuple[str, ...] = ()  # of its wheel
    origin: Origin | None = None
    conda: CondaPackage | None = None
    system_package: str | None = None
    problem: str | None = None  # why it cannot be judged, such as damaged metadata

    @property
    def key(self) -> str:
        return normalised(self.name)

    @property
    def is_editable(self) -> bool:
        return self.origin is not None and self.origin.is_editable

    @property
    def is_built_here(self) -> bool:
        """No index takes a wheel with a plain Linux tag, though conda's packages have one."""
        is_plain = any("-linux_" in tag for tag in self.tags)
        if self.origin and not self.origin.location.endswith(".whl"):  # Windows has no such tag
            is_plain |= any("-win" in tag for tag in self.tags)
        return self.is_editable or (is_plain and self.installer in (Installer.PIP, Installer.UV))

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


def normalised(name: str) -> str:
    """As PEP 503 has it."""
    return re.sub(r"[-_.]+", "-", name).lower()


def is_native_code(path: str) -> bool:
    """By its name, for any system."""
    name = os.path.basename(path)
    return ".so" in name or name[-4:].lower() in (".pyd", ".dll")
