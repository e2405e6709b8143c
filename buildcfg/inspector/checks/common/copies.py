"""Other copies of a library, and why the loader did not take them."""

import os
import shlex
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from buildcfg.binaries.elf import ElfFile
from buildcfg.inspector.checks.common.arrivals import arrivals_of
from buildcfg.inspector.checks.common.library_path import with_folder, without_folder
from buildcfg.inspector.checks.context import Context
from buildcfg.inspector.installed.libraries import is_other_major, package_folder
from buildcfg.inspector.loader import LoadedObject, SearchRule
from buildcfg.inspector.loader.libc import Libc, built_for


class WonBy(Enum):
    """Why the loader took the wrong copy."""

    EARLIER_LOAD = auto()
    LIBRARY_PATH = auto()
    EMBEDDED_PATH = auto()  # an RPATH or a RUNPATH
    SYSTEM_PATH = auto()


class Disguise(NamedTuple):
    """A file with the needed name, which is a link to or a copy of a library with another."""

    path: str
    soname: str
    link_target: str | None  # None: a copy

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    def evidence(self) -> str:
        if self.link_target:
            return f"{self.path} is a link to {self.link_target}, whose soname is {self.soname}"
        return f"{self.path} is a renamed copy of {self.soname}"

    def cure(self, real_one: str | None) -> str:
        remove = f"remove the {'link' if self.link_target else 'copy'} {self.path}"
        if real_one:
            return f"{remove}, so that {real_one} can be found"
        return f"{remove}, and install the real {self.name}"


class Shadowing(NamedTuple):
    user: LoadedObject
    loaded: LoadedObject  # lacks what the user needs
    good_path: str  # has it
    won_by: WonBy
    disguise: Disguise | None
    library_path: str
    order: str | None  # the advice to load the user first
    lost_link: str | None  # by which the loader would know the good copy
    libc: Libc
    wheels: tuple[str, ...]  # where those under inspection are unpacked

    def evidence(self) -> list[str]:
        lines = [f"shadowed: {self.good_path} has what is needed"]
        place = self.loaded.place
        if self.disguise:
            lines.append(self.disguise.evidence())
        elif self.won_by is WonBy.EARLIER_LOAD:
            if self.libc is Libc.GLIBC and self.loaded.file.soname not in (None, self.loaded.name):
                lines.append(f"{self.loaded.name} answers to its soname, {self.loaded.file.soname}")
            lines.append(
                f"{self.loaded.chain()[0].name} brought in the other copy first, and the loader "
                "reuses a loaded library for every later request of its name"
            )
        elif self.won_by is WonBy.LIBRARY_PATH:
            lines.append("LD_LIBRARY_PATH is searched before any RUNPATH and the system's folders")
            if self.libc is Libc.MUSL:
                lines.append("musl searches it before any RPATH too")
        elif self.won_by is WonBy.EMBEDDED_PATH:
            lines.append(f"the {place} leads to {place.folder} first")
        return lines

    def cures(self) -> list[str]:
        if not self.user.path.startswith(self.wheels):
            return self._cures_here()
        # This machine's other files will not go with the wheel.
        is_by_setting = self.won_by in (WonBy.LIBRARY_PATH, WonBy.EARLIER_LOAD)
        here = self._cures_here()[:1] if is_by_setting and not self.lost_link else []
        return [self._cure_for_the_wheel(), *(f"or, on this machine, {cure}" for cure in here)]

    def _cure_for_the_wheel(self) -> str:
        wanted = f"the {self.loaded.name} that {self.user.name} was built against"
        if self.loaded.path.startswith(self.wheels):
            return f"put {wanted} in the wheel, in place of this one"
        if package_folder(self.loaded.path) and not self.good_path.startswith(self.wheels):
            return f"have the wheel require the release of the package with {wanted}"
        return (
            f"bundle {wanted} under a name of its own, as auditwheel repair does, "
            "or link it statically"
        )

    def _cures_here(self) -> list[str]:
        user, loaded = self.user, self.loaded
        folder = os.path.dirname(self.good_path)
        preload = f"or force the good copy: LD_PRELOAD={self.good_path}"
        if self.disguise and is_other_major(self.disguise.name, self.disguise.soname):
            return [self.disguise.cure(self.good_path)]
        if self.lost_link:
            link = shlex.join(["ln", "-s", os.path.basename(self.good_path), self.lost_link])
            return [f"give the good copy its name, in a folder that is searched: {link}", preload]
        put_first = f"put {folder} first: {with_folder(self.library_path, folder)}"
        if self.libc is Libc.MUSL:  # where a preload answers to no name, and this beats an RPATH
            preload = f"or {put_first}"
        match self.won_by:
            case WonBy.EARLIER_LOAD:
                order = f"load {user.chain()[0].name} before {loaded.chain()[0].name}"
                return [self.order or order, preload]
            case WonBy.LIBRARY_PATH:
                return [without_folder(self.library_path, loaded.place.folder), f"or {put_first}"]
            case WonBy.EMBEDDED_PATH:
                return [f"update or remove {loaded.path}", preload]
            case WonBy.SYSTEM_PATH:
                return [put_first]


def relatives(context: Context, name: str, user: LoadedObject) -> Iterator[tuple[str, ElfFile]]:
    """Usable libraries of `name`'s family, the nearest to `user` first."""
    process = context.process
    for path in context.surroundings.libraries.relatives(name, process, user):
        file = process.machine.files.try_open(path)
        if not file or file.machine != user.file.machine or file.is_program:
            continue
        # musl loads some libraries that were built for glibc, but a whole system's are no cure.
        is_of_the_system = path.removeprefix(process.files.sysroot).startswith(("/usr/", "/lib"))
        if not (process.libc is Libc.MUSL and is_of_the_system and built_for(file) is Libc.GLIBC):
            yield path, file


def find_shadowing(
    context: Context, user: LoadedObject, loaded: LoadedObject, suits: Callable[[ElfFile], bool]
) -> Shadowing | None:
    """Looks for another file with the same name as `loaded`, which has what `user` needs."""
    name = next((n for n, provider in user.providers.items() if provider is loaded), loaded.name)
    on_path = [path for _, path in context.process.search.candidates(name, user)]
    elsewhere = (p for p, _ in relatives(context, name, user) if os.path.basename(p) == name)
    unlinked = (p for p, file in relatives(context, name, user) if file.soname == name)
    for paths in (on_path, elsewhere, unlinked):
        for path in paths:
            file = context.process.machine.files.try_open(path)
            if file is None or file is loaded.file or file.machine != user.file.machine:
                continue
            if suits(file):
                won_by, disguise = (
                    _won_by(context, user, loaded),
                    disguise_of(context, user, loaded),
                )
                library_path = context.process.environment.get("LD_LIBRARY_PATH", "")
                later, earlier = arrivals_of(context, user, loaded)
                order = later.before(earlier)
                link = os.path.join(os.path.dirname(path), name)
                lost = None if os.path.lexists(link) or won_by is WonBy.EARLIER_LOAD else link
                return Shadowing(
                    user,
                    loaded,
                    path,
                    won_by,
                    disguise,
                    library_path,
                    order,
                    lost,
                    context.process.libc,
                    context.surroundings.wheels,
                )
    return None


def disguise_of(context: Context, user: LoadedObject, loaded: LoadedObject) -> Disguise | None:
    files, soname = context.process.machine.files, loaded.file.soname
    for name, provider in user.providers.items():
        if provider is loaded and soname and soname != os.path.basename(name):
            for _, path in context.process.search.candidates(name, user):
                if files.try_open(path) is loaded.file:
                    return Disguise(
                        path, soname, os.readlink(path) if os.path.islink(path) else None
                    )
    return None


def _won_by(context: Context, user: LoadedObject, loaded: LoadedObject) -> WonBy:
    candidates = context.process.search.candidates(loaded.requested, user)
    first_found = next((p for _, p in candidates if context.process.machine.files.try_open(p)), "")
    if loaded.chain()[0] is not user.chain()[0] and first_found != loaded.path:
        return WonBy.EARLIER_LOAD
    if loaded.place.rule is SearchRule.LIBRARY_PATH:
        return WonBy.LIBRARY_PATH
    return WonBy.EMBEDDED_PATH if loaded.place.owner else WonBy.SYSTEM_PATH
