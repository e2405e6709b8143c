"""Why musl misses a library that is installed, most often where glibc would find it."""

import os
import re
import shlex
from typing import NamedTuple

from buildcfg.inspector.loader import LoadedObject, MissingLibrary, Process
from buildcfg.inspector.loader.musl.search import unknown_token
from buildcfg.inspector.loader.musl.system import BUILT_IN_FOLDERS, MuslSystem

Advice = tuple[list[str], list[str]]  # the reasons, and the cures


class DroppedPath(NamedTuple):
    owner: LoadedObject
    token: str

    def advice(self, relink: str) -> Advice:
        owner, token = self
        reason = (
            f"musl knows no token but $ORIGIN, and for {token} drops the whole search path of "
            f"{owner.name}, {owner.file.search_path}"
        )
        return [reason], [f"write the folder out in place of {token}: {relink}"]


class TokenInName(NamedTuple):
    user: LoadedObject
    name: str

    def advice(self, relink: str) -> Advice:
        words = ["--replace-needed", self.name, os.path.basename(self.name), self.user.path]
        cure = f"ask for the plain name (patchelf {shlex.join(words)}), and {relink}"
        return ["musl does not expand $ORIGIN in the name of a library"], [cure]


class UnreadLibraryPath(NamedTuple):
    def advice(self, relink: str) -> Advice:
        reason = "in LD_LIBRARY_PATH, musl reads no $ORIGIN, no semicolon and no empty entry"
        return [reason], [relink]


class KnownByPathOnly(NamedTuple):
    member: LoadedObject

    def advice(self, relink: str) -> Advice:
        reason = (
            f"{self.member.name} is loaded already, but musl reads no soname: a library answers "
            "only to the file name under which a search found it"
        )
        return [reason], [relink]


class UnderPreload(NamedTuple):
    preload: LoadedObject

    def advice(self, relink: str) -> Advice:
        reason = f"musl does not pass the program's search path on to {self.preload.name}"
        return [f"{reason}, which is preloaded"], [relink]


class OpenedAsProgram(NamedTuple):
    copy: str

    def advice(self, relink: str) -> Advice:
        reason = "musl's dlopen searches the program's RPATH or RUNPATH, and never its caller's"
        return [reason], [f"name it by its path, {self.copy}", f"or {relink}"]


class NotInPathFile(NamedTuple):
    path_file: str
    folder: str
    exists: bool
    is_in_glibcs_list: bool

    def advice(self, relink: str) -> Advice:
        path_file, folder, exists, is_in_glibcs_list = self
        reasons = ["musl reads neither ld.so.conf nor ld.so.cache"] * is_in_glibcs_list
        reasons += [f"{path_file} replaces the built-in folders, and lacks {folder}"] * exists
        # A new file must repeat the folders that it replaces.
        lines = shlex.join(["", folder] if exists else [*BUILT_IN_FOLDERS, folder])
        command = f"printf '%s\\n' {lines} >> {shlex.quote(path_file)}"
        return reasons, [f"list the folder for musl, as root: {command}", f"or {relink}"]


MuslReason = (
    DroppedPath
    | TokenInName
    | UnreadLibraryPath
    | KnownByPathOnly
    | UnderPreload
    | OpenedAsProgram
    | NotInPathFile
)


def why_unsearched(
    process: Process, missing: MissingLibrary, user: LoadedObject, copy: str
) -> MuslReason | None:
    if "/" in missing.name:
        return TokenInName(user, missing.name) if "$" in missing.name else None
    folder, system = os.path.dirname(copy), process.system
    assert isinstance(system, MuslSystem)
    for owner in dict.fromkeys([*user.chain()[::-1], process.program]):
        if token := unknown_token(owner):
            return DroppedPath(owner, token)
    if preload := next((link for link in user.chain() if link.preloaded), None):
        return UnderPreload(preload)
    loaded = process.object_at(copy)
    if loaded and loaded.file.soname == missing.name:
        return KnownByPathOnly(loaded)
    if re.search(r"[$;]|^:|::|:$", process.environment.get("LD_LIBRARY_PATH", "")):
        return UnreadLibraryPath()
    inner = folder.removeprefix(process.files.sysroot)
    is_listed = inner in _listed_for_glibc(process)
    if is_listed or inner in (*BUILT_IN_FOLDERS, "/lib64", "/usr/lib64", "/usr/local/lib64"):
        return NotInPathFile(system.path_file, inner, system.has_path_file, is_listed)
    return None if missing.needed_by else OpenedAsProgram(copy)


def _listed_for_glibc(process: Process) -> list[str]:
    files = process.files
    paths = [files.inside("/etc/ld.so.conf")]
    if files.is_folder(more := f"{paths[0]}.d") and os.access(files.openable(more), os.R_OK):
        paths += (os.path.join(more, name) for name in os.listdir(files.openable(more)))
    return [os.fsdecode(word).rstrip("/") for p in paths for word in files.read_bytes(p).split()]
