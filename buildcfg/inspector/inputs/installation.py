"""Wheels as if they were installed in a Python environment, which is left as it is.

They are unpacked into a scratch copy of the environment's prefix, and the rest of that copy is
filled with links. Every folder on the way to a library is a real one, so that $ORIGIN/../torch/lib
leads from the wheel to the environment's torch, and from another package to the wheel. The files
of an installed release of the same distribution get no link, as pip would remove them.
"""

import contextlib
import csv
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from buildcfg.base.errors import BuildcfgError
from buildcfg.base.mapped_files import scratch_folder
from buildcfg.binaries.elf.constants import LIBRARY_NAME
from buildcfg.inspector.inputs import wheels
from buildcfg.inspector.inputs.modules import Finder
from buildcfg.inspector.inputs.package_libraries import PackageLibraries
from buildcfg.inspector.inputs.request import Import
from buildcfg.inspector.inputs.roots import Roots
from buildcfg.inspector.installed.python import Interpreter
from buildcfg.inspector.installed.redirects import Redirect
from buildcfg.inspector.installed.wheel import UnpackedWheel, canonical
from buildcfg.inspector.loader.files import Files


class Installation(NamedTuple):
    python: Interpreter  # as it would be afterwards
    roots: Roots
    imports: list[Import]  # of the wheels' packages that hold native code


@contextlib.contextmanager
def install(paths: Sequence[str], python: Interpreter, files: Files) -> Iterator[Installation]:
    if python.is_for_windows:
        raise BuildcfgError("a wheel with --python is modelled only for Linux; inspect it alone")
    site = _site_of(python)
    prefix = _prefix_of(site)
    with scratch_folder() as top:
        copy = os.path.join(os.path.realpath(top), "prefix")
        new_site = os.path.join(copy, os.path.relpath(site, prefix))
        roots = Roots(files)
        roots.unpacked = [wheels.unpack(os.path.abspath(p), copy, new_site) for p in paths]
        if len({wheel.name for wheel in roots.unpacked}) < len(paths):  # as renamed files may be
            raise BuildcfgError("two of these wheels hold one distribution; inspect each by itself")
        roots.add_folder(copy)
        roots.folders.clear()  # most of that folder will be the environment's
        roots.refuse_if_empty(paths)

        replaced = _files_of({wheel.name for wheel in roots.unpacked}, python, files)
        own = {path: wheel for wheel in roots.unpacked for path in wheel.files}
        real = _ancestors([*replaced, *_libraries_in(site), f"{site}/"])
        _link_the_rest(prefix, copy, real, replaced)
        for part, wheel in _own_parts(copy, own):
            roots.wheels[part] = wheel.path
            roots.aliases[part] = wheels.name_inside(wheel, part, copy)
        roots.aliases[copy] = prefix.rstrip("/")

        python = _with_site(python, site, new_site, replaced, roots.unpacked)
        names = (
            name for wheel in roots.unpacked for name in _native_packages(wheel, python, files)
        )
        yield Installation(python, roots, list(map(Import, dict.fromkeys(names))))


def _site_of(python: Interpreter) -> str:
    """Where pip would put a wheel."""
    sites = [folder for folder in python.package_folders if folder.endswith("-packages")]
    inside = (folder for folder in sites if folder.startswith(os.path.join(python.prefix, "")))
    return next(inside, f"{python.prefix}/lib/python{python.release}/site-packages")


def _prefix_of(site: str) -> str:
    """Not always sys.prefix: Debian's pip installs in /usr/local."""
    return os.path.dirname(os.path.dirname(os.path.dirname(site)))


def _files_of(names: set[str], python: Interpreter, files: Files) -> set[str]:
    """What the installed releases of those distributions have recorded."""
    found = set()
    for folder in python.package_folders:
        for entry in _entries(folder):
            stem, _, kind = entry.name.rpartition(".")
            if kind in ("dist-info", "egg-info") and canonical(stem.partition("-")[0]) in names:
                record = os.fsdecode(files.read_bytes(f"{entry.path}/RECORD")).splitlines()
                found.add(entry.path)
                with contextlib.suppress(csv.Error):
                    for row in filter(None, csv.reader(record)):
                        found.add(os.path.normpath(os.path.join(folder, row[0])))
    return found


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as scan:
            return [entry for entry in scan if entry.name != "__pycache__"]
    except OSError:
        return []


def _libraries_in(folder: str) -> Iterator[str]:
    for entry in _entries(folder):
        if entry.is_dir(follow_symlinks=False):
            yield from _libraries_in(entry.path)
        elif ".so" in entry.name and LIBRARY_NAME.search(entry.name):
            yield entry.path


def _ancestors(paths: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for path in paths:
        while (path := os.path.dirname(path)) not in found:
            found.add(path)
    return found


def _link_the_rest(source: str, copy: str, real: set[str], replaced: set[str]) -> None:
    """A folder is made only if something goes in it: an empty one would be a namespace package."""
    for entry in _entries(source):
        path = os.path.join(copy, entry.name)
        if entry.path in replaced or os.path.isfile(path):
            continue
        if entry.path in real or os.path.isdir(path):
            _link_the_rest(entry.path, path, real, replaced)
        else:
            os.makedirs(copy, exist_ok=True)
            os.symlink(entry.path, path)


def _own_parts(folder: str, own: dict[str, UnpackedWheel]) -> list[tuple[str, UnpackedWheel]]:
    """The files, and the largest folders with their slash, that hold one wheel and nothing else."""

    def parts_of(folder: str) -> tuple[list[tuple[str, UnpackedWheel]], bool]:
        parts, is_whole = [], True
        for entry in _entries(folder):
            if entry.path in own:
                parts.append((entry.path, own[entry.path]))
            elif entry.path in holders:
                inner, is_inner_whole = parts_of(entry.path)
                parts += inner
                is_whole &= is_inner_whole
            else:
                is_whole = False
        is_above_a_site = any(f"{wheel.site}/".startswith(f"{folder}/") for _, wheel in parts)
        if is_whole and len({wheel.path for _, wheel in parts}) == 1 and not is_above_a_site:
            return [(f"{folder}/", parts[0][1])], True
        return parts, False

    holders = _ancestors(own)
    return parts_of(folder)[0]


def _with_site(
    python: Interpreter, site: str, new_site: str, replaced: set[str], unpacked: list[UnpackedWheel]
) -> Interpreter:
    # The wheel's packages come first, even where the working folder is their source tree.
    first = Redirect(new_site, is_first=True)
    for wheel in unpacked:
        for path in wheel.files:
            if top := os.path.relpath(path, new_site).partition("/")[0].partition(".")[0]:
                first.stems[top] = os.path.join(new_site, top)
    folders = tuple(new_site if folder == site else folder for folder in python.path)
    kept = (redirect for redirect in python.redirects if redirect.source not in replaced)
    return python._replace(
        path=tuple(dict.fromkeys((*folders, new_site))), redirects=(first, *kept)
    )


def _native_packages(wheel: UnpackedWheel, python: Interpreter, files: Files) -> Iterator[str]:
    """For each library, the outermost package that has source of its own, or else its module."""
    finder, libraries, own = Finder(python), PackageLibraries(python, files), set(wheel.files)
    names = []
    for path in filter(LIBRARY_NAME.search, wheel.files):
        *folders, file = os.path.relpath(path, wheel.site).split("/")
        parts = [*folders, file.partition(".")[0]]
        depths = range(1, len(parts))
        starts = (n for n in depths if os.path.join(wheel.site, *parts[:n], "__init__.py") in own)
        depth = next(starts, len(parts) - (parts[-1] == "__init__"))
        if all(part.isidentifier() for part in parts[:depth]):
            names.append(".".join(parts[:depth]))
    for name in filter(None, dict.fromkeys(names)):
        module = finder.find(name)
        if module and module.is_extension:
            file = module.file or ""
            opened = files.try_open(file)
            if opened is None or opened.offered("PyInit_") or opened.offered("PyModExport_"):
                yield name
        elif module and libraries.outermost(module):
            yield name
