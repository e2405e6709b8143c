"""Where a project's settings may be. Most runs find none, and so never import a TOML parser."""

import os


def project_files(folder: str | os.PathLike[str]) -> list[str]:
    """Those in `folder` and above it within its repository, the nearest first."""
    home = os.path.abspath(folder)
    found: list[str] = []
    while True:
        paths = (os.path.join(home, name) for name in ("buildcfg.toml", "pyproject.toml"))
        found += filter(os.path.isfile, paths)
        if os.path.exists(os.path.join(home, ".git")) or home == (home := os.path.dirname(home)):
            return found
