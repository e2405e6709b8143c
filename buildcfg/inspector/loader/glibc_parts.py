"""glibc's loader, libc, libpthread and the rest are one program in several files.

They share private functions and structures, under the version GLIBC_PRIVATE, which change with
every release. A libc of another release than its loader's fails, often with no message. The
smaller parts fail only when something that they use is gone.
"""

import os
import re
from collections.abc import Callable

from buildcfg.binaries.elf import ElfFile
from buildcfg.inspector.loader.files import Files
from buildcfg.inspector.loader.objects import (
    Binding,
    GlibcMix,
    GlibcPart,
    Load,
    LoadedObject,
    SearchRule,
)
from buildcfg.inspector.loader.system import GlibcSystem, release_in_name

_LIBC, _THREADS = "libc.so.6", "libpthread.so.0"
_PRIVATE = "GLIBC_PRIVATE"
_FIRST_LOADER_TO_STATE_ITS_RELEASE = (2, 33)
_BANNER = re.compile(rb"release version (\d{1,4})\.(\d{1,4})")


def find_mix(system: GlibcSystem, libc: LoadedObject, load: Load) -> GlibcMix | None:
    """Takes the complaints that the mix explains out of `load`."""
    if load.root and load.hostless and _is_part(load.root.file):
        return None
    return _libc_and_loader(system, libc, load) or _part_and_libc(system.files, libc, load)


def _is_part(file: ElfFile) -> bool:
    """Only glibc's files define no versions but those such as GLIBC_2.2.5."""
    versions = file.defined_versions
    return not file.is_program and bool(versions) and all(v.startswith("GLIBC_") for v in versions)


def _libc_and_loader(system: GlibcSystem, libc: LoadedObject, load: Load) -> GlibcMix | None:
    # An unknown host has its libc already. A live process may have been started by another loader.
    seen_running = load.observed_paths and libc.place.rule is SearchRule.PATH
    if load.hostless or seen_running or libc not in load.objects or system.interpreter is None:
        return None
    files = system.files
    ours = _release_of(files, libc.file, libc.path)
    loaders = _release_of(files, system.interpreter, system.interpreter_path)
    differs = ours and loaders and ours != loaders
    is_silent = not loaders and _PRIVATE in system.interpreter.defined_versions
    if not (differs or (is_silent and ours >= _FIRST_LOADER_TO_STATE_ITS_RELEASE)):
        return None
    lacks = [lack for lack in load.missing_versions if _is_part(lack.provider.file)]
    load.missing_versions = [lack for lack in load.missing_versions if lack not in lacks]
    load.refused = {m: why for m, why in load.refused.items() if not _is_part(m.file)}
    symbols = _take(load, lambda b: (b.wanted.version or "").startswith("GLIBC_"))
    loader = GlibcPart(system.interpreter_path, loaders)
    return GlibcMix(libc, ours, loader, tuple(lacks), symbols, is_fatal=True)


def _part_and_libc(files: Files, libc: LoadedObject, load: Load) -> GlibcMix | None:
    home = os.path.dirname(files.real_path(libc.path))
    libcs = _release_of(files, libc.file, libc.path)
    for member in load.objects:
        if member is libc or member.place.rule is SearchRule.INTERPRETER:
            continue
        if not _is_part(member.file) or os.path.dirname(files.real_path(member.path)) == home:
            continue
        release = _release_of(files, member.file, member.path)
        if release and release == libcs:
            continue
        if mix := _effects_of(member, release, GlibcPart(libc.path, libcs), load):
            return mix
    return None


def _effects_of(
    part: LoadedObject, release: tuple[int, ...], libc: GlibcPart, load: Load
) -> GlibcMix | None:
    def is_from_there(member: LoadedObject) -> bool:
        return member.origin == part.origin and _is_part(member.file)

    def is_effect(binding: Binding) -> bool:
        return is_from_there(binding.user) and binding.wanted.version is not None

    own = [lack for lack in load.missing_versions if is_from_there(lack.user)]
    at_once = bool(own) or any(map(is_effect, load.unresolved))
    users = [b.user for b in (*load.unresolved, *load.unresolved_calls) if is_effect(b)]
    if part not in (*users, *(lack.user for lack in own)):
        return None
    lacks = own + [lack for lack in load.missing_versions if is_from_there(lack.provider)]
    load.missing_versions = [lack for lack in load.missing_versions if lack not in lacks]
    # libpthread makes its private calls as it starts, so lazy binding does not save it.
    is_fatal = at_once or bool(lacks) or any(user.file.soname == _THREADS for user in users)
    return GlibcMix(part, release, libc, tuple(lacks), _take(load, is_effect), is_fatal)


def _take(load: Load, is_effect: Callable[[Binding], bool]) -> tuple[Binding, ...]:
    taken = tuple(filter(is_effect, (*load.unresolved, *load.unresolved_calls)))
    load.unresolved = [b for b in load.unresolved if not is_effect(b)]
    load.unresolved_calls = [b for b in load.unresolved_calls if not is_effect(b)]
    return taken


def _release_of(files: Files, file: ElfFile, path: str) -> tuple[int, ...]:
    """Empty if unknown. Only libc and newer loaders say; the rest go by the libc beside them."""
    real_path = files.real_path(path)
    if release := _banner(file) or release_in_name(real_path):
        return release
    if file.soname == _LIBC or (file.soname or "").startswith("ld-"):
        return ()
    beside = files.try_open(os.path.join(os.path.dirname(real_path), _LIBC))
    return _banner(beside) if beside else ()


def _banner(file: ElfFile) -> tuple[int, ...]:
    stated = _BANNER.search(file.data)
    return tuple(map(int, stated.groups())) if stated else ()
