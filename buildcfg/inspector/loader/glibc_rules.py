"""glibc's loader: its names, versions, filters, lazy calls and reserve of static TLS."""

import copy
import re
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType

from buildcfg.binaries.elf import ElfError, ElfFile, Use
from buildcfg.binaries.elf import constants as c
from buildcfg.inspector.loader import refusals
from buildcfg.inspector.loader.elf_rules import ElfRules, Messages
from buildcfg.inspector.loader.glibc_releases import GlibcChange, tunable
from buildcfg.inspector.loader.host_driver import is_from_the_host
from buildcfg.inspector.loader.objects import (
    Binding,
    Load,
    LoadedObject,
    MissingVersion,
    Objection,
    Place,
    Scope,
)
from buildcfg.inspector.loader.order import initialisation_order, moved_behind_users
from buildcfg.inspector.loader.rules import Platform
from buildcfg.inspector.loader.search import Found, GlibcSearch, Search
from buildcfg.inspector.loader.static_tls import StaticTls
from buildcfg.inspector.loader.system import GlibcSystem


class GlibcRules(ElfRules):
    messages = Messages(
        "{name}: cannot open shared object file: No such file or directory",
        "undefined symbol: {name}{version}",
        "the program starts, and stops at the first call with {message}",
    )
    platforms = MappingProxyType(
        {c.EM_X86_64: Platform.LINUX_X86_64, c.EM_AARCH64: Platform.LINUX_AARCH64}
    )
    has_unique_symbols = has_deep_bind = True
    system: GlibcSystem
    _static_tls: StaticTls | None = None

    def search(self, program: LoadedObject, working_folder: str) -> Search:
        return GlibcSearch(self.system, program, self.environment, working_folder)

    def preloads(self) -> list[str]:
        named = re.findall("[^ :]+", self.environment.get("LD_PRELOAD", ""))
        return [*named, *self.system.preloads]

    def is_own_name(self, name: str) -> bool:
        return False  # it is known by its path and its soname, like any library

    def stands_in_for(self, file: ElfFile) -> bool:
        return False

    def names_of(self, member: LoadedObject, requested: str, place: Place) -> Iterable[str | None]:
        return requested, member.path, member.file.soname

    def dependencies(self, file: ElfFile) -> Iterable[tuple[str, bool]]:
        return (*((name, True) for name in file.needed), *file.filtees)

    def refusal(self, found: Found, load: Load, startup: Load) -> ElfError | None:
        return refusals.before_mapping(found, load, startup, self.system, self.environment)

    def search_list(self, breadth_first: list[LoadedObject]) -> list[LoadedObject]:
        """A library that a filter hands its symbols to goes just before the filter."""
        filters = {
            member.providers[name]: member
            for member in breadth_first
            for name, _ in member.file.filtees
            if name in member.providers
        }
        for filtee, its_filter in filters.items():
            if breadth_first.index(filtee) > (position := breadth_first.index(its_filter)) > 0:
                breadth_first.remove(filtee)
                breadth_first.insert(position, filtee)
        return breadth_first

    def scope(self, objects: Iterable[LoadedObject], earlier: Scope | None = None) -> Scope:
        return Scope(objects, earlier)

    def initialisation_order(self, search_list: Sequence[LoadedObject]) -> list[LoadedObject]:
        chosen = tunable(self.environment.get("GLIBC_TUNABLES", ""), "glibc.rtld.dynamic_sort", 2)
        is_new = self.system.has(GlibcChange.DEPTH_FIRST_SORT) or self.system.interpreter is None
        if is_new and chosen != 1:
            return initialisation_order(search_list)
        return moved_behind_users(search_list)

    def check_mapped(self, load: Load, startup: Load, named: Mapping[str, LoadedObject]) -> None:
        for user in load.objects:
            _check_versions(user, load, startup, named)
            if objection := refusals.after_mapping(user, self.system):
                load.refused[user] = objection

    def may_wait(self, load: Load, unresolved: Binding) -> bool:
        is_lazy = load.lazy and not self.environment.get("LD_BIND_NOW")
        return is_lazy and unresolved.use == Use.CALL and not unresolved.user.file.binds_now

    def check_bound(self, load: Load, startup: Load, named: Mapping[str, LoadedObject]) -> None:
        if load.bound and not self.system.has(GlibcChange.MOVED_SYMBOLS):
            is_lazy = load.lazy and not self.environment.get("LD_BIND_NOW")
            strict = (user for user in load.objects if refusals.moved_symbols(user, is_lazy))
            load.refused |= dict.fromkeys(strict, Objection.MOVED_SYMBOLS)
        libc = named.get("libc.so.6")
        if libc is None:
            return
        is_unusual = load.is_startup and not (self.system.is_usual and libc.from_system)
        unbound = (*load.unresolved, *load.unresolved_calls)
        if (
            is_unusual
            or load.missing_versions
            or any(b.user.file.defined_versions for b in unbound)
        ):
            from buildcfg.inspector.loader.glibc_parts import find_mix

            load.glibc_mix = find_mix(self.system, libc, load)

    def place_tls(self, load: Load, startup: Load, bindings: Iterable[Binding]) -> None:
        before = self._static_tls or StaticTls(startup.objects, self.environment, self.system)
        after = copy.copy(before)
        load.tls_overflow = after.place(bindings)
        self._static_tls = before if load.tls_overflow else after


def _check_versions(
    user: LoadedObject, load: Load, startup: Load, named: Mapping[str, LoadedObject]
) -> None:
    may_come_later = load.hostless or load.missing or startup.missing
    for version in user.file.version_needs:
        library = version.library or ""
        provider = user.providers.get(library) or named.get(library)
        if provider and version.name not in provider.file.defined_versions and not version.weak:
            # A library with no versions at all gets only a complaint from the loader.
            refused = bool(provider.file.defined_versions)
            record = load.missing_versions if refused else load.unversioned
            record.append(MissingVersion(user, provider, version))
        elif provider is None and not (may_come_later or is_from_the_host(library)):
            load.refused[user] = Objection.VERSIONS_FROM_NOWHERE
