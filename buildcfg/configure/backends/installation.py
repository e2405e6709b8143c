"""Where `make install` puts things."""

import os
import re
from pathlib import Path

from buildcfg.configure.request.flags import MESON_FOLDERS
from buildcfg.configure.request.model import ConfigureRequest


def install_folders(request: ConfigureRequest) -> dict[str, str]:
    prefix = request.value("prefix", "/usr/local")
    programs = request.value("exec-prefix", prefix)
    data = request.value("datarootdir")
    folders = {"prefix": prefix, "bindir": f"{programs}/bin", "libdir": f"{programs}/lib"}
    folders |= {"datadir": data, "mandir": f"{data}/man"} if data else {}
    folders |= {name: request.value(name) for name in MESON_FOLDERS if request.value(name)}
    # Debian's packaging passes --libdir='${prefix}/lib/...', for make to expand.
    known = {"prefix": prefix, "exec_prefix": programs, "datarootdir": data or f"{prefix}/share"}
    pattern = re.compile(rf"\$[{{(]({'|'.join(known)})[)}}]")
    return {
        name: os.path.normpath(Path(prefix, pattern.sub(lambda match: known[match[1]], folder)))
        for name, folder in folders.items()
    }


def mirrored_folders(request: ConfigureRequest) -> dict[str, str]:
    """Folder in the build folder -> the installed one that it mirrors."""
    folders = install_folders(request)
    programs, libraries = Path(folders["bindir"]), Path(folders["libdir"])
    # With the same path from bin/ to lib/, one $ORIGIN rpath works in both places.
    beside = programs.parent in libraries.parents
    name = str(libraries.relative_to(programs.parent)) if beside else "lib"
    return {"bin": str(programs), name: str(libraries)}


def rpath_to_own_libraries(request: ConfigureRequest) -> tuple[str, ...]:
    """Installing strips the build's own rpaths, so programs need this folder to find lib/."""
    if request.for_windows:  # DLLs are installed beside the programs
        return ()
    if install_folders(request)["prefix"] == "/usr":  # the loader searches there anyway
        return ()
    return (f"$ORIGIN/../{list(mirrored_folders(request))[-1]}",)
