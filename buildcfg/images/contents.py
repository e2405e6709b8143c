"""Every program and library in an image."""

import contextlib
import json
import re
import stat
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.elf.constants import LIBRARY_NAME, MAGIC
from buildcfg.images.reading.tree import FileTree, Inode
from buildcfg.inspector.installed.packages import Packages
from buildcfg.inspector.loader.files import Files
from buildcfg.inspector.loader.host_driver import is_from_the_host

_NEVER_ELF = (".py", ".pyc", ".pyi", ".h", ".hpp", ".gz", ".o", ".ko")


class NativeFiles(NamedTuple):
    paths: list[str]
    unchecked: list[str]
    conda_records: list[str]


def native_files(tree: FileTree) -> NativeFiles:
    """In the order of their paths. Links are left out, since their targets are listed."""
    reasons = knowledge("images")["never-loaded"]["folders"]
    never_loaded = re.compile("|".join(reasons))
    found = NativeFiles([], [], [])
    pending = [("", tree.root)]
    while pending:
        folder, inode = pending.pop()
        for name, child in inode.children.items():
            path = f"{folder}/{name}"
            if child.kind == stat.S_IFREG:
                if _is_native(name, child):
                    found.paths.append(path)
                elif folder.endswith("/conda-meta") and name.endswith(".json"):
                    found.conda_records.append(path)
            elif _is_cached_conda_package(child):
                found.unchecked.append(f"conda's cache of packages in {folder}")
            elif not (child.children and never_loaded.fullmatch(path)):
                pending += [(path, child)] if child.children else []
            elif any(_is_native(p, each) for p, each in child.walk(path)):
                reason = next(why for each, why in reasons.items() if re.fullmatch(each, path))
                found.unchecked.append(f"{path}, which is {reason}")
    return NativeFiles(sorted(found.paths), sorted(set(found.unchecked)), found.conda_records)


def as_packaged(tree: FileTree, files: NativeFiles) -> set[str]:
    """Those that a distribution's packages list, and that nothing wrote after the list."""
    names, found = {path.rpartition("/")[2] for path in files.paths}, set()
    listings = (*Packages(Files()).system_listings(), *_conda_listings(tree, files.conda_records))
    for record, listed in listings:
        for path in (path for path in listed if path.rpartition("/")[2] in names):
            with contextlib.suppress(OSError):
                written, (real_path, file) = tree.find(record)[1], tree.find(path, follow=False)
                if (file.layer, file.entry.time) <= (written.layer, written.entry.time):
                    found.add(real_path)
    return found


def _conda_listings(tree: FileTree, records: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Of the channels that build all their packages for each other."""
    channels = knowledge("images")["conda-distributions"]["channels"]
    for record in records:
        with contextlib.suppress(ValueError, KeyError, TypeError, RecursionError):
            about, prefix = json.loads(tree.text_of(record, 64 << 20)), record.rsplit("/", 2)[0]
            if any(f"/{channel}/" in about["url"] for channel in channels):
                yield record, [f"{prefix}/{path}" for path in about["files"]]


def _is_native(name: str, inode: Inode) -> bool:
    if inode.kind != stat.S_IFREG or name.endswith(_NEVER_ELF):
        return False
    contents = inode.entry.contents
    if ".so" in name and LIBRARY_NAME.search(name):
        # `docker commit` keeps the empty files over which the driver was mounted.
        return bool(contents.size) or not is_from_the_host(name)
    return contents.read(0, len(MAGIC)) == MAGIC


def _is_cached_conda_package(folder: Inode) -> bool:
    info = folder.children.get("info")
    return info is not None and {"index.json", "paths.json"} <= info.children.keys()
