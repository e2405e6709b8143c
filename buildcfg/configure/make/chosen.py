"""Whether a file is the library that configure chose, or a rival of it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from buildcfg.configure.probe.loading import same_content


def link_name(path: Path) -> str:
    """The NAME of libNAME.so.1, libNAME.a, libNAME.dll.a or NAME.lib."""
    return re.sub(r"^lib|\.(so(\..*)?|(dll\.)?a|lib)$", "", path.name)


@dataclass(frozen=True)
class ChosenLibrary:
    """Stored in plan.json. The patterns are regular expressions for link names."""

    name: str  # of the dependency
    subject: str  # "MKL in /opt/mkl"; empty if the user has turned the dependency off
    files: Sequence[str]
    family: str  # any library that does its job
    companions: str  # those that belong to it if they are in its folder
    symbols: Sequence[str]

    def is_of_family(self, path: Path) -> bool:
        return bool(re.fullmatch(self.family, link_name(path)))

    def includes(self, path: Path) -> bool:
        if not path.is_file():
            return False
        files, name = list(map(Path, self.files)), link_name(path)
        homes = {folder for file in files for folder in (file.parent, file.resolve().parent)}
        if path.resolve().parent in homes and (
            name in map(link_name, files) or re.fullmatch(self.companions, name)
        ):
            return True
        return any(file.is_file() and same_content(path, file) for file in files)

    def rival_among(self, libraries: Iterable[Path]) -> Path | None:
        """The first library of a family gets every call, so a later one is no rival."""
        first = next(filter(self.is_of_family, libraries), None)
        return None if first is None or self.includes(first) else first
