"""The build folder's bin/ and lib/, and the record of what an installation holds.

With a buildcfg.toml, `meson install` into a private folder gives the files as they will be
installed, and bin/ and lib/ get hard links to those. Any other project's install scripts may do
anything, so they run only when the user asks, and bin/ and lib/ get symbolic links to what was
built. Those two may be folders of the project's own, so we only ever replace our own files there.
"""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from buildcfg.base import atomic, commands
from buildcfg.base.errors import BuildcfgError
from buildcfg.configure.build_folder import PRIVATE_FOLDER
from buildcfg.configure.make.drivers import driver_for
from buildcfg.configure.make.plan import MakePlan
from buildcfg.configure.request.project import ProjectKind

STAGE = "stage"
_INSTALLED = "installed.json"
_PUBLISHED = f"{PRIVATE_FOLDER}/published.json"


def stage(plan: MakePlan, folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        root = folder / STAGE if plan.kind == ProjectKind.DECLARED else Path(scratch)
        shutil.rmtree(root, ignore_errors=True)
        command = driver_for(plan, folder).install(strip=False)
        result = commands.run(
            command, env=plan.environment() | {"DESTDIR": str(root)}, timeout=3600
        )
        if not result.ok:
            raise BuildcfgError(f"installing failed:\n{result.stdout}{result.stderr}".rstrip())
        _write_list(folder / _INSTALLED, (f"/{path.relative_to(root)}" for path in _files(root)))


def publish(plan: MakePlan, folder: Path) -> tuple[list[Path], list[Path]]:
    """Fill bin/ and lib/. Returns the files put there, and the user's own that were in the way."""
    top = Path(plan.build_folder)
    unpublish(top)
    staged = dict(_staged(plan, folder)) if plan.kind == ProjectKind.DECLARED else {}
    sources = staged or dict(_built(plan, folder))
    in_the_way = [top / name for name in sources if os.path.lexists(top / name)]
    ours = [name for name in sources if top / name not in in_the_way]
    _write_list(top / _PUBLISHED, ours)
    for name in ours:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(sources[name], top / name, follow_symlinks=False)
        except OSError:  # a file system without hard links
            shutil.copy2(sources[name], top / name, follow_symlinks=False)
    return [top / name for name in ours], in_the_way


def unpublish(top: Path) -> None:
    for name in _read_list(top / _PUBLISHED):
        (top / name).unlink(missing_ok=True)
        for parent in Path(name).parents[:-1]:
            with contextlib.suppress(OSError):
                (top / parent).rmdir()
    (top / _PUBLISHED).unlink(missing_ok=True)


def is_staged(folder: Path) -> bool:
    return (folder / _INSTALLED).exists()


def forget_staged(folder: Path) -> None:
    (folder / _INSTALLED).unlink(missing_ok=True)


def check_writable(plan: MakePlan, folder: Path, destination: str) -> None:
    """Before anything is copied, so that no installation is left half done."""
    for installed in dict.fromkeys(driver_for(plan, folder).install_folders()):
        path = Path(f"{destination}{installed}")
        nearest = next(each for each in (path, *path.parents) if os.path.exists(each))
        if not os.access(nearest, os.W_OK):
            raise BuildcfgError(
                f"cannot install in {path}: you may not write to {nearest}; "
                "use `sudo make install`, or configure with --prefix=DIR"
            )


def uninstall(folder: Path, destination: str) -> list[Path]:
    """Remove what `make install` would write, and return what was there."""
    paths = [Path(destination + name) for name in _read_list(folder / _INSTALLED)]
    present = [path for path in paths if os.path.lexists(path)]
    for path in present:
        path.unlink()
    return present


def _staged(plan: MakePlan, folder: Path) -> Iterator[tuple[str, Path]]:
    for name, installed in plan.published.items():
        source = folder / STAGE / installed.lstrip("/")
        yield from ((f"{name}/{path.relative_to(source)}", path) for path in _files(source))


def _built(plan: MakePlan, folder: Path) -> Iterator[tuple[str, Path]]:
    """Links to the programs and libraries, where the build system left them."""
    for kind, path in driver_for(plan, folder).products():
        if path.exists():
            home = "bin" if path.suffix == ".dll" else kind  # Windows looks beside the program
            link = folder / STAGE / home / path.name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(path)
            yield f"{home}/{path.name}", link


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())


def _write_list(path: Path, names: Iterable[str]) -> None:
    atomic.write_text(str(path), json.dumps(list(names)))


def _read_list(path: Path) -> list[str]:
    return list(json.loads(path.read_bytes())) if path.exists() else []
