"""What a probe for Windows does differently: finding libraries and their DLLs, and running Wine.

A program for Windows has no rpath. Its DLLs are beside it, or on PATH. So an archive is preferred
to an import library, and the folders of any DLLs that remain go on PATH for tests and inspections.
"""

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from buildcfg.base.user_cache import cache_folder
from buildcfg.binaries.elf.constants import MAGIC
from buildcfg.binaries.elf.header import map_file
from buildcfg.configure.probe.cache.inputs import search_folders
from buildcfg.configure.probe.results import Toolchain
from buildcfg.configure.probe.roots import existing, matching
from buildcfg.configure.probe.runner import ProbeRunner

_LIBRARY_NAMES = ("lib{}.a", "lib{}.dll.a", "{}.dll.a", "{}.lib", "lib{}.lib")
_ELF_OBJECT = b"`\n" + MAGIC  # the end of a member's header in an archive, then its first bytes
# Without these, a new prefix asks to download Mono and Gecko, and a crash waits in a debugger.
_NO_DIALOGS = "mscoree,mshtml,winedbg.exe,winemenubuilder.exe="


def find_library(folders: Iterable[Path], name: str) -> Path | None:
    """Linux's archives have the same names, and are passed over."""
    paths = (folder / pattern.format(name) for folder in folders for pattern in _LIBRARY_NAMES)
    return next((path for path in paths if _is_for_windows(path)), None)


def _is_for_windows(path: Path) -> bool:
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    return map_file(str(path)).find(_ELF_OBJECT) < 0


def dll_folders(
    runner: ProbeRunner, toolchain: Toolchain, libraries: Sequence[Path]
) -> tuple[Path, ...]:
    """Where the DLLs of those libraries are, and then the compiler's."""
    question = [str(toolchain.compiler.path), *toolchain.link_flags, "-print-search-dirs"]
    own = search_folders(runner.run(question, log_stdout=False), "libraries")
    homes = [*(file.parent for file in libraries), *(Path(os.path.normpath(f)) for f in own)]
    folders = existing(folder for home in homes for folder in (home.parent / "bin", home))
    return tuple(folder for folder in folders if matching(folder, "*.dll"))


def search_path(folders: Iterable[Path | str]) -> str:
    return ";".join(map(str, folders))


def wine_variables(dll_folders: Iterable[Path | str], given: Mapping[str, str]) -> dict[str, str]:
    """A quiet Wine that leaves ~/.wine alone. The user's own settings, in `given`, win."""
    prefix = Path(cache_folder("wine"))
    with contextlib.suppress(OSError):  # Wine makes only the last folder, or says why it cannot
        prefix.parent.mkdir(parents=True, exist_ok=True)
    defaults = {
        "WINEPREFIX": str(prefix),
        "WINEDEBUG": "-all,err+module",  # which names a missing DLL
        "WINEDLLOVERRIDES": _NO_DIALOGS,
    }
    path = search_path(filter(None, (*dll_folders, given.get("WINEPATH", ""))))
    return {name: given.get(name, value) for name, value in defaults.items()} | {"WINEPATH": path}
