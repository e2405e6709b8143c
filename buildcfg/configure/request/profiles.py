"""Toolchain profiles: named sets of configure's arguments."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from buildcfg.base.errors import BuildcfgError
from buildcfg.base.spelling import spelling_advice
from buildcfg.base.tables import Table, read_table
from buildcfg.base.user_cache import cache_folder
from buildcfg.configure.request.settings import VARIABLES


@dataclass(frozen=True)
class Profile:
    name: str
    path: Path
    description: str
    arguments: tuple[str, ...]
    apt: tuple[str, ...]  # the Debian packages that provide what it names
    folder: Path  # what {folder} stands for
    install_command: tuple[str, ...]  # fills that folder
    up_front: bool  # --install-missing installs all of it before anything is probed
    # What a matrix may assume, without probing.
    compiler: str  # "gcc 12", "clang", or empty
    cuda: str  # "12.0", or empty
    native_only: bool


def profile_paths(source_folder: Path) -> dict[str, Path]:
    """A project's own toolchains/ folder wins over the profiles that come with buildcfg."""
    bundled = [Path(str(entry)) for entry in (resources.files("buildcfg") / "toolchains").iterdir()]
    paths = [*bundled, *(source_folder / "toolchains").glob("*.toml")]
    return dict(sorted({path.stem: path for path in paths if path.suffix == ".toml"}.items()))


def read_profile(name: str, source_folder: Path, working_folder: Path) -> Profile:
    if "/" in name or name.endswith(".toml"):
        path = working_folder / name
        if not path.is_file():
            raise BuildcfgError(f"--toolchain={name}: no such file")
    else:
        known = profile_paths(source_folder)
        if name not in known:
            raise BuildcfgError(
                f"--toolchain={name}: no such profile; {spelling_advice(name, known)}"
            )
        path = known[name]
    top = read_table(path)
    top.allow("schema", "description", "flags", "variables", "install", "provides")
    variables, install, provides = map(top.table, ("variables", "install", "provides"))
    variables.allow(*VARIABLES)
    install.allow("apt", "command", "folder", "up-front")
    provides.allow("compiler", "cuda", "native-only")
    folder = tools_folder() / _matching(install, "folder", r"\w[\w.+-]*", "mkl", path.stem)
    assignments = [f"{key}={variables.get(key, str, '')}" for key in variables.values]

    def filled(words: Iterable[str]) -> tuple[str, ...]:
        places = {"{folder}": str(folder), "{here}": str(path.parent)}
        return tuple(re.sub(r"{folder}|{here}", lambda m: places[m[0]], word) for word in words)

    return Profile(
        name=path.stem,
        path=path,
        description=top.get("description", str, ""),
        arguments=filled((*top.words("flags"), *assignments)),
        apt=install.packages("apt"),
        folder=folder,
        install_command=filled(install.words("command")),
        up_front=install.get("up-front", bool, False),
        compiler=_matching(provides, "compiler", r"(gcc|clang)( \d{1,3})?", "gcc 12"),
        cuda=_matching(provides, "cuda", r"\d+\.\d+", "12.0"),
        native_only=provides.get("native-only", bool, False),
    )


def _matching(table: Table, key: str, pattern: str, example: str, default: str = "") -> str:
    value = table.get(key, str, default)
    if key in table.values and not re.fullmatch(pattern, value):
        table.fail(key, f'expected something like "{example}", found {value!r}')
    return value


def tools_folder() -> Path:
    return Path(os.environ.get("BUILDCFG_TOOLCHAINS") or cache_folder("toolchains")).absolute()
