"""Toolchain profiles: named sets of configure's arguments, and the data files beside them."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from buildcfg.errors import BuildcfgError
from buildcfg.request.settings import VARIABLES
from buildcfg.request.tables import read_table, spelling_advice


@dataclass(frozen=True)
class Profile:
    name: str
    path: Path
    description: str
    arguments: tuple[str, ...]
    apt: tuple[str, ...]  # the Debian packages that provide what it names


@cache
def facts(name: str) -> dict[str, Any]:
    """One of the tables in toolchains/facts."""
    data = resources.files("buildcfg") / "toolchains" / "facts" / f"{name}.toml"
    return tomllib.loads(data.read_text(encoding="utf-8"))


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
    top.allow("schema", "description", "flags", "variables", "install")
    variables, install = top.table("variables"), top.table("install")
    variables.allow(*VARIABLES)
    install.allow("apt")
    assignments = [f"{key}={variables.get(key, str, '')}" for key in variables.values]
    return Profile(
        name=path.stem,
        path=path,
        description=top.get("description", str, ""),
        arguments=(*top.words("flags"), *assignments),
        apt=install.words("apt"),
    )
