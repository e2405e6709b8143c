"""The folders that may hold an installation, best first, and the layouts inside them."""

import glob
import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from buildcfg.configure.probe.origins import INCLUDE_FLAG, LIBRARY_FLAG, SYSTEM, SearchOrigin
from buildcfg.configure.probe.results import Toolchain
from buildcfg.configure.request.facts import facts
from buildcfg.configure.request.flags import LAUNCHERS
from buildcfg.configure.request.model import ConfigureRequest
from buildcfg.configure.request.settings import PREFIX_VARIABLES

Place = tuple[Path, SearchOrigin]

_PKG_CONFIG_PATH = SearchOrigin("PKG_CONFIG_PATH")


@dataclass(frozen=True)
class SearchRoot:
    path: Path
    origin: SearchOrigin
    include_folders: tuple[Path, ...]
    library_folders: tuple[Path, ...]
    pkg_config_folders: tuple[Path, ...]


def root_at(path: Path, origin: SearchOrigin, multiarch: str) -> SearchRoot:
    cpu = multiarch.split("-")[0]
    targets = [f"targets/{name}-linux" for name in (cpu, *(["sbsa"] if cpu == "aarch64" else []))]
    includes = [*(f"{t}/include" for t in targets), f"include/{multiarch}", "include", "."]
    libraries = [*(f"{t}/lib" for t in targets), f"lib/{multiarch}", "lib64", "lib"]
    library_folders = existing(path / name for name in (*libraries, "lib/intel64", "."))
    return SearchRoot(
        path,
        origin,
        existing(path / name for name in includes),
        library_folders,
        existing(folder / "pkgconfig" for folder in (*library_folders, path / "share")),
    )


def existing(folders: Iterable[Path]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(folder for folder in folders if os.path.isdir(folder)))


def matching(folder: Path, pattern: str) -> list[Path]:
    """Sorted matches of a glob. A folder that is absent or unreadable has none."""
    if "**" not in pattern:  # several times faster than pathlib, but its ** follows links
        names = glob.glob(pattern, root_dir=folder, include_hidden=True)
        return sorted(folder / name for name in names)
    try:
        return sorted(folder.glob(pattern))
    except OSError:
        return []


def search_list(request: ConfigureRequest, variable: str) -> list[Path]:
    return [request.working_folder / entry for entry in request.value(variable).split(":") if entry]


def named_prefixes(request: ConfigureRequest, name: str) -> list[Place] | None:
    """The prefixes that `--with-NAME=DIR` allows; None if it was not given."""
    folder = request.folder(name) or request.folder(request.project.catalogue.dependency_of(name))
    if folder is None:
        return None
    folders = [folder, folder.parent] if folder.name in ("include", "lib", "lib64") else [folder]
    return _unique(
        (path, SearchOrigin(f"--with-{name}")) for each in folders for path in _within(each)
    )


def prefixes(request: ConfigureRequest, name: str, system: Iterable[Path]) -> list[Place]:
    """Every prefix to search for `name`, each with the reason for looking there."""
    if (named := named_prefixes(request, name)) is not None:
        return named
    stems = _folder_stems(request, name)
    # A folder given for one dependency joins the include path and the rpath, so it serves all.
    chosen = [
        (Path(setting.value), SearchOrigin(f"--{key}"))
        for key, setting in request.settings.items()
        if _is_folder(key, setting.value)
    ]
    for added in map(Path, request.values("add")):
        chosen += [(path, SearchOrigin("--add")) for path in (added, *_named_like(added, stems))]
    chosen += [
        (path, SearchOrigin(each))
        for each in PREFIX_VARIABLES
        for path in search_list(request, each)
    ]
    chosen += [(_prefix_of(p), _PKG_CONFIG_PATH) for p in search_list(request, "PKG_CONFIG_PATH")]
    usual = [
        *((path, SearchOrigin("PYTHONPATH")) for path in search_list(request, "PYTHONPATH")),
        *((path, SearchOrigin("pip")) for path in _python_prefixes(request)),
        *((path, SYSTEM) for path in _usual_places(stems)),
    ]
    return _unique(
        [
            *((path, origin) for folder, origin in chosen for path in _within(folder)),
            *((path, SYSTEM) for path in system),
            *((path, origin) for folder, origin in usual for path in _within(folder)),
        ]
    )


def system_prefixes(toolchain: Toolchain) -> list[Path]:
    # A compiler with its own sysroot, as conda's have, cannot use what is in /usr.
    own = [folder.parent for folder in toolchain.include_folders if folder.name == "include"]
    system = [path for path in own if (path / "lib").is_dir() or (path / "lib64").is_dir()]
    return system if toolchain.for_windows else [*system, toolchain.compiler.path.parent.parent]


def roots(request: ConfigureRequest, name: str, toolchain: Toolchain) -> list[SearchRoot]:
    system = system_prefixes(toolchain)
    found = [
        root_at(path, origin, toolchain.multiarch)
        for path, origin in prefixes(request, name, system)
    ]
    if named_prefixes(request, name) is not None:
        return found
    system_roots = [root for root in found if root.path in system]
    listed = [*search_list(request, "PKG_CONFIG_PATH"), *search_list(request, "PKG_CONFIG_LIBDIR")]
    return [
        *_flag_roots(request, system_roots, toolchain.multiarch),
        *(SearchRoot(_prefix_of(f), _PKG_CONFIG_PATH, (), (), (f,)) for f in existing(listed)),
        *found,
    ]


def conda_environments() -> list[Path]:
    """The environments that conda and mamba have registered, active or not."""
    registry = Path.home() / ".conda/environments.txt"
    if not os.access(registry, os.R_OK):
        return []
    return list(existing(map(Path, filter(None, os.fsdecode(registry.read_bytes()).splitlines()))))


def _flag_roots(
    request: ConfigureRequest, system: list[SearchRoot], multiarch: str
) -> Iterator[SearchRoot]:
    """The folders of -I and -L flags, each paired with the system's and with its own prefix."""
    includes = existing(
        [
            *_flag_folders(request.flags("CPPFLAGS", "CXXFLAGS"), "-I", "-isystem"),
            *search_list(request, "CPATH"),
            *search_list(request, "CPLUS_INCLUDE_PATH"),
        ]
    )
    libraries = existing(
        [*_flag_folders(request.flags("LDFLAGS"), "-L"), *search_list(request, "LIBRARY_PATH")]
    )
    all_libraries = (*libraries, *(f for root in system for f in root.library_folders))
    system_includes = tuple(f for root in system for f in root.include_folders)
    for folder in includes:
        yield SearchRoot(_prefix_of(folder), INCLUDE_FLAG, (folder,), all_libraries, ())
        yield root_at(_prefix_of(folder), INCLUDE_FLAG, multiarch)
    for folder in libraries:
        yield SearchRoot(_prefix_of(folder), LIBRARY_FLAG, system_includes, (folder,), ())
        yield root_at(_prefix_of(folder), LIBRARY_FLAG, multiarch)


def _flag_folders(words: tuple[str, ...], *flags: str) -> list[Path]:
    return [
        Path(word.removeprefix(flag) or following)
        for word, following in pairwise((*words, ""))
        for flag in flags
        if word.startswith(flag)
    ]


def _is_folder(key: str, value: str) -> bool:
    others = ("build-top", "emulator", *LAUNCHERS)
    name = key.removeprefix("with-")
    return name != key and name not in others and os.path.isabs(value)


def _within(folder: Path) -> list[Path]:
    patterns = facts("search")["nested-prefixes"]
    return [folder, *(path for pattern in patterns for path in matching(folder, pattern))]


def _folder_stems(request: ConfigureRequest, name: str) -> tuple[str, ...]:
    provider = request.project.catalogue.providers.get(name)
    return name, f"lib{name}", *(provider.folder_names if provider else ())


def _named_like(folder: Path, stems: tuple[str, ...]) -> list[Path]:
    """Subfolders such as cuda-12.4 or OpenBLAS, the highest name first."""
    names = glob.glob("*", root_dir=folder)
    return [folder / name for name in sorted(names, reverse=True) if name.lower().startswith(stems)]


def _usual_places(stems: tuple[str, ...]) -> list[Path]:
    parents = (Path(parent).expanduser() for parent in facts("search")["usual-parents"])
    return [
        *(path for parent in parents for path in _named_like(parent, stems)),
        *(Path(prefix).expanduser() for prefix in facts("search")["usual-prefixes"]),
    ]


def _python_prefixes(request: ConfigureRequest) -> list[Path]:
    python = shutil.which("python3", path=request.value("PATH", os.defpath))
    prefix = [Path(python).parent.parent] if python else []
    return [
        *(path for path in prefix if path not in (Path("/"), Path("/usr"))),
        Path.home() / ".local",
    ]


def _prefix_of(folder: Path) -> Path:
    for path in (folder, *folder.parents[:2]):
        if path.name in ("include", "lib", "lib64", "share"):
            return path.parent
    return folder


def _unique(found: Iterable[Place]) -> list[Place]:
    seen: dict[str, Place] = {}
    for path, origin in found:
        if os.path.isdir(path):
            seen.setdefault(os.path.realpath(path), (Path(os.path.normpath(path)), origin))
    return list(seen.values())
