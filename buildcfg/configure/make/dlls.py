"""After a build for Windows: its own DLLs, and the others that must be shipped with it."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from buildcfg.binaries.pe import PeError


def folders_with_dlls(files: Iterable[Path | str]) -> list[Path]:
    return list(dict.fromkeys(path.parent for path in map(Path, files) if path.suffix == ".dll"))


def shipping_notes(binaries: Sequence[str], environment: Mapping[str, str]) -> Iterator[str]:
    """The inspection finds these on a PATH that the program's users will not have."""
    from buildcfg.inspector.loader.windows import WindowsProcess

    loaded: set[Path] = set()
    for path in binaries:
        with contextlib.suppress(PeError):  # the inspection says what is wrong with it
            loaded.update(Path(dll.path) for dll in WindowsProcess(path, environment).objects)
    others = sorted(loaded - set(map(Path, binaries)))
    for folder in folders_with_dlls(others):
        names = ", ".join(dll.name for dll in others if dll.parent == folder)
        yield f"ship these DLLs from {folder} with your programs: {names}"
