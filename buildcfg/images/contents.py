"""Every program and library in an image."""

import contextlib
import json
import re
import stat
from typing import NamedTuple

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.elf.constants import LIBRARY_NAME, MAGIC
from buildcfg.images.reading.tree import FileTree, Inode
from buildcfg.inspector.installed.packages import Packages
from buildcfg.inspector.loader.files import Files
from buildcfg.inspector.loader.host_driver import is_from_the_host

_NEVER_ELF = (".py", ".pyc", ".pyi", ".h", ".hpp", ".gz", ".o", ".ko")
_LARGEST_RECORD = 64 << 20


class NativeFiles(NamedTuple):
    paths: list[str]
    unchecked: list[str]
    records: list[str]  # conda's and pip's lists of files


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
                elif _is_record(folder, name, inode):
                    found.records.append(path)
            elif _is_cached_conda_package(child):
                found.unchecked.append(f"conda's cache of packages in {folder}")
            elif not (child.children and never_loaded.fullmatch(path)):
                pending += [(path, child)] if child.children else []
            elif any(_is_native(p, each) for p, each in child.walk(path)):
                reason = next(why for each, why in reasons.items() if re.fullmatch(each, path))
                found.unchecked.append(f"{path}, which is {reason}")
    return NativeFiles(sorted(found.paths), sorted(set(found.unchecked)), found.records)


def as_packaged(tree: FileTree, files: NativeFiles) -> set[str]:
    """Those that published packages list, and that nothing wrote after the list."""
    names, found = {path.rpartition("/")[2] for path in files.paths}, set()
    listings = (
        *Packages(Files()).system_listings(),
        *(_listing(tree, each) for each in files.records),
    )
    for record, listed in listings:
        for path in (path for path in listed if path.rpartition("/")[2] in names):
            with contextlib.suppress(OSError):
                written, (real_path, file) = tree.find(record)[1], tree.find(path, follow=False)
                if (file.layer, file.entry.time) <= (written.layer, written.entry.time):
                    found.add(real_path)
    return found


def _is_record(folder: str, name: str, inode: Inode) -> bool:
    if name == "RECORD":  # a wheel that came from no index may be the user's own
        return folder.endswith(".dist-info") and "direct_url.json" not in inode.children
    return folder.endswith("/conda-meta") and name.endswith(".json")


def _listing(tree: FileTree, record: str) -> tuple[str, list[str]]:
    text, top = tree.text_of(record, _LARGEST_RECORD), record.rsplit("/", 2)[0]
    if record.endswith("/RECORD"):
        return record, [f"{top}/{line.partition(',')[0]}" for line in text.splitlines()]
    channels = knowledge("images")["conda-distributions"]["channels"]
    with contextlib.suppress(ValueError, KeyError, TypeError, RecursionError):
        about = json.loads(text)
        if any(f"/{channel}/" in about["url"] for channel in channels):
            return record, [f"{top}/{path}" for path in about["files"]]
    return record, []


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
