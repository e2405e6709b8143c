"""Make the environments that environments.toml describes, once."""

import os
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "buildcfg-ci"
KEPT = CACHE / "environments"
UV = CACHE / "uv/bin/uv"
WHEELS_ONLY = ("-q", "--no-deps", "--only-binary", ":all:")


@dataclass(frozen=True)
class Recipe:
    name: str
    installer: str
    python: str = ""
    other_releases: Sequence[str] = ()
    profiles: Mapping[str, str] = field(default_factory=dict)

    @property
    def prefix(self) -> Path:
        return KEPT / self.name

    @property
    def copy(self) -> Path:
        return CACHE / "environment-copies" / self.name

    @property
    def packages(self) -> Path:
        return HERE / f"packages/{self.name}.txt"


def read_recipes() -> dict[str, Recipe]:
    tables = tomllib.loads((HERE / "environments.toml").read_text())
    return {name: Recipe(name, **table) for name, table in tables.items()}


def run(*command: str | Path) -> None:
    # uv has its own list of certificates unless it is told to use the system's.
    subprocess.run(command, check=True, env=os.environ | {"UV_SYSTEM_CERTS": "1"})


def conda_create(prefix: Path, *specs: str | Path) -> None:
    run("micromamba", "create", "-q", "-y", "-c", "conda-forge", "-p", prefix, *specs)


def find_python(release: str) -> Path:
    """Return pyenv's interpreter of that release, or else one from conda-forge."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    for python in sorted(pyenv.glob(f"versions/{release}.*/bin/python")):
        return python
    prefix = CACHE / f"python-{release}"
    if not (prefix / "bin/python").exists():
        conda_create(prefix, f"python={release}")
    return prefix / "bin/python"


def install(recipe: Recipe) -> bool:
    """Make the environment unless it holds this list already. Return whether it is new."""
    installed_list = KEPT / f"{recipe.name}.installed"
    if installed_list.exists() and installed_list.read_text() == recipe.packages.read_text():
        return False
    print(f"installing {recipe.prefix}", file=sys.stderr, flush=True)
    installed_list.unlink(missing_ok=True)
    shutil.rmtree(recipe.prefix, ignore_errors=True)
    shutil.rmtree(recipe.copy, ignore_errors=True)
    python = recipe.prefix / "bin/python"
    if recipe.installer == "micromamba":
        conda_create(recipe.prefix, "--file", recipe.packages)
    elif recipe.installer == "uv":
        run(UV, "venv", "-q", "--python", find_python(recipe.python), recipe.prefix)
        run(UV, "pip", "install", *WHEELS_ONLY, "--python", python, "-r", recipe.packages)
    else:
        run(find_python(recipe.python), "-m", "venv", recipe.prefix)
        run(python, "-m", "pip", "install", *WHEELS_ONLY, "--no-compile", "-r", recipe.packages)
    shutil.copy(recipe.packages, installed_list)
    return True


if __name__ == "__main__":  # for ci/environments/common.sh
    print(find_python(sys.argv[1]))
