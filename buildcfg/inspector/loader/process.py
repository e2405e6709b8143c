"""A process as a loader of ELF files would build it.

Each load maps its libraries breadth first, checks them, then binds their symbols. A lookup
asks the global scope first: the program, what it needs, and whatever was opened with
RTLD_GLOBAL. For an object that dlopen brought, it then asks that call's own libraries.
Whatever glibc and musl do differently is asked of `rules`.
"""

import copy
import os
from collections.abc import Iterable, Mapping
from typing import Self

from buildcfg.base.image_view import in_image
from buildcfg.binaries.elf import ElfFile, Lookup, Use
from buildcfg.binaries.elf import constants as c
from buildcfg.binaries.elf.symbols import use_of_relocation
from buildcfg.inspector.loader.files import Files
from buildcfg.inspector.loader.host_driver import is_from_the_host, may_be_the_drivers
from buildcfg.inspector.loader.libc import Libc, elf_rules, loaded_by
from buildcfg.inspector.loader.objects import (
    Binding,
    Definition,
    Load,
    LoadedObject,
    MissingLibrary,
    Objection,
    Place,
    Refusal,
    Scope,
    SearchRule,
)
from buildcfg.inspector.loader.search import Found
from buildcfg.inspector.loader.system import Machine


class Process:
    """Starts the program at `path`. For a library, the host program is unknown: see `hostless`.

    `libc` says whose loader it meets, where the files do not.
    Raises ElfError or OSError if that one file cannot be read; every other failure is recorded
    in a Load.
    """

    def __init__(
        self,
        path: str,
        environment: Mapping[str, str],
        machine: Machine | None = None,
        working_folder: str | None = None,
        libc: Libc | None = None,
    ) -> None:
        self.machine = machine or Machine()
        self.environment = environment  # at the start, which is all that the loader reads
        self.variables = environment  # what getenv finds; a live process may replace them
        folder = working_folder or os.getcwd()
        path = os.path.join(folder, path)
        files = self.machine.files
        file = files.open(path)
        self.hostless = not file.is_program
        self.libc = libc or loaded_by(file, self.machine)
        self.rules = elf_rules(self.libc, file, self.machine, environment)
        self.platform = self.rules.platforms[file.machine]
        self.system = self.rules.system
        # The kernel tells the loader a program's real path, but a library keeps the name used.
        origin = os.path.dirname(path if self.hostless else files.real_path(path))
        shown = os.path.normpath(path)
        self.program = LoadedObject(file, shown, origin, Place(SearchRule.ARGUMENT), shown, None)
        self.search = self.rules.search(self.program, folder)

        self.objects: list[LoadedObject] = []  # in load order, without those of failed dlopens
        self.global_scope: list[LoadedObject] = []
        self.loads: list[Load] = []
        self._by_name: dict[str, LoadedObject] = {}
        self._by_file: dict[ElfFile, LoadedObject] = {}
        self._unique: dict[str, tuple[LoadedObject, int]] = {}
        self._loads_in_unique = 0
        self._loader: LoadedObject | None = None
        self._latest_scope: Scope | None = None  # after RTLD_GLOBAL, the next one extends it
        self._start()

    @property
    def files(self) -> Files:
        return self.machine.files

    def open(self, library: str, flags: int, as_module: bool = False) -> Load:
        is_global, is_deep = bool(flags & c.RTLD_GLOBAL), bool(flags & c.RTLD_DEEPBIND)
        # ctypes adds RTLD_NOW to whatever it is given.
        is_lazy = as_module and flags & (c.RTLD_LAZY | c.RTLD_NOW) == c.RTLD_LAZY
        return self.dlopen(library, global_scope=is_global, lazy=is_lazy, deep_bind=is_deep)

    def flags_for(self, library: str, global_scope: bool) -> int:
        return c.RTLD_GLOBAL * global_scope

    def add_folder(self, folder: str, is_assumed: bool = False) -> Load:
        return Load(folder)  # the loader reads its search path once, at the start

    def dlopen(
        self,
        name: str,
        *,
        caller: LoadedObject | None = None,
        global_scope: bool = False,
        lazy: bool = False,
        deep_bind: bool = False,
        observed_paths: tuple[str, ...] = (),
    ) -> Load:
        """Extend the process. As with the real call, a failure leaves it as it was."""
        deep_bind = deep_bind and self.rules.has_deep_bind
        load = Load(
            name,
            global_scope=global_scope,
            lazy=lazy,
            deep_bind=deep_bind,
            observed_paths=observed_paths,
            hostless=self.hostless,
        )
        self.loads.append(load)
        root = self._obtain(name, caller or self.program, load, typed=True)
        if isinstance(root, MissingLibrary):
            (load.from_the_host if is_from_the_host(name) else load.missing).append(root)
            return load
        load.root = root
        self._map_closure(load, [root])
        self._link(load)
        if not load.failed:
            self._place_tls(load)
        if load.failed:
            self._unmap(load)
        elif global_scope:
            # A new library's own scope is this very list, unless it binds deep.
            joined = root.scope.objects if root in load.objects and not deep_bind else ()
            members = joined or dict.fromkeys([*self.global_scope, *load.search_list])
            self.global_scope = list(members)
        return load

    def fork(self) -> Self:
        """A copy, in which a load can be tried without changing this process."""
        child = copy.copy(self)
        child.rules = copy.copy(self.rules)
        for name, value in vars(self).items():
            if isinstance(value, list | dict | set):
                setattr(child, name, value.copy())
        return child

    def restarted(self) -> Self:
        return type(self)(self.program.path, self.environment, self.machine, libc=self.libc)

    def tree(self) -> list[str]:
        from buildcfg.inspector.loader import listings

        return listings.tree(self.loads)

    def why(self, symbol: str) -> list[str]:
        from buildcfg.inspector.loader import listings

        return listings.why(self.loads, self.settle, symbol)

    def change_folder(self, folder: str) -> None:
        """As chdir: later loads resolve relative paths from there."""
        self.search.working_folder = folder

    def set_global_scope(self, libraries: Iterable[LoadedObject]) -> None:
        """For a live process, which shows its global scope but not the flags of each dlopen."""
        self.global_scope = [self.program, *libraries]

    def object_at(self, path: str) -> LoadedObject | None:
        """The loaded object for that file, whatever name it was loaded by."""
        file = self.machine.files.try_open(path)
        return self._by_file.get(file) if file else None

    def resolve(self, user: LoadedObject, index: int, relocation_type: int) -> Definition | None:
        """What one relocation of `user` binds to."""
        use = use_of_relocation(user.file.machine, relocation_type) or Use.ADDRESS
        binding = user.scope.resolve(user, index, use)
        found = binding.definition
        is_unique = found is not None and found.symbol.binding == c.STB_GNU_UNIQUE
        return self.settle(binding).definition if is_unique else found

    def bindings(self, user: LoadedObject, uses: int = Use.ANY) -> list[Binding]:
        """Every reference of `user` that binds."""
        plain = user.scope.bind(user, Lookup.OWN | Lookup.FOREIGN, uses)
        return plain + [self.settle(b) for b in user.scope.bind(user, Lookup.UNIQUE, uses)]

    def settle(self, binding: Binding) -> Binding:
        """A unique symbol has one winner in the whole process: the first that a lookup met."""
        found = binding.definition if self.rules.has_unique_symbols else None
        if found is None or found.symbol.binding != c.STB_GNU_UNIQUE or binding.use == Use.COPY:
            return binding
        self._record_unique_symbols()
        provider, index = self._unique.get(found.symbol.name, binding[3:])
        return binding._replace(provider=provider, provider_index=index)

    def calls_supplied_later(self) -> set[str]:
        """Lazy calls that start-up left open, and that a library opened globally now answers."""
        scope = self.rules.scope(self.global_scope)
        open_calls = self.loads[0].unresolved_calls
        return {b.wanted.name for b in open_calls if scope.resolve(*b[:3]).provider}

    def _record_unique_symbols(self) -> None:
        for load in self.loads[self._loads_in_unique :]:
            if load.failed and not load.is_startup:
                continue
            for user in load.initialisation_order:
                for binding in user.scope.bind(user, Lookup.UNIQUE):
                    winner = (binding.provider or user, binding.provider_index)
                    if binding.use == Use.COPY:
                        winner = (user, binding.symbol_index)
                    self._unique.setdefault(binding.wanted.name, winner)
        self._loads_in_unique = len(self.loads)

    def _start(self) -> None:
        program = self.program
        lazy = not self.hostless
        load = Load(program.path, is_startup=True, global_scope=True, lazy=lazy, root=program)
        load.hostless = self.hostless
        self.loads.append(load)
        self._add(program, load)
        self._add_interpreter(load)
        roots = [program]
        for name in self.rules.preloads():
            preload = self._obtain(name, None, load, typed=True)
            if isinstance(preload, MissingLibrary):
                load.ignored_preloads.append(preload)
            elif preload not in roots:
                preload.needed_by, preload.preloaded = program, True
                roots.append(preload)
        self._map_closure(load, roots)
        is_libc = self._loader and self.rules.stands_in_for(self._loader.file)
        if self._loader and is_libc and self.hostless and self._loader not in load.search_list:
            load.search_list.append(self._loader)  # every host has it
        # The loader was there first, but joins the scope only where something asks for it.
        load.objects = list(load.search_list)
        self.objects = list(load.search_list)
        self._link(load)
        self.global_scope = list(load.search_list)
        self._forget_all_but(self.objects)

    def _add_interpreter(self, load: Load) -> None:
        file, path = self.system.interpreter, self.system.interpreter_path
        place = Place(SearchRule.INTERPRETER)
        if file is None:
            if not self.hostless:
                load.missing.append(MissingLibrary(path, self.program, (place,), (), None))
        elif file is not self.program.file:
            folder = os.path.dirname(path)
            self._loader = LoadedObject(file, path, folder, place, path, self.program)
            self._add(self._loader, load)

    def _add(self, member: LoadedObject, load: Load) -> None:
        self._by_file[member.file] = member
        self._name(member, member.requested, member.place)
        self.objects.append(member)
        load.objects.append(member)

    def _name(self, member: LoadedObject, requested: str, place: Place) -> None:
        for name in self.rules.names_of(member, requested, place):
            if name:
                self._by_name.setdefault(name, member)

    def _obtain(
        self, name: str, asker: LoadedObject | None, load: Load, typed: bool = False
    ) -> LoadedObject | MissingLibrary:
        """A loaded object that answers to the name wins, wherever the search would have led."""
        needed_by = None if typed else asker
        if self.rules.is_own_name(name):
            return self._the_loader(name, needed_by)
        if name in self._by_name and "$" not in name:
            return self._by_name[name]
        found = self._find(name, asker, load, typed)
        if isinstance(found, MissingLibrary):
            return found
        if found.file in self._by_file:
            self._name(self._by_file[found.file], name, found.place)
            return self._by_file[found.file]
        if self.rules.stands_in_for(found.file):
            return self._the_loader(name, needed_by)
        if problem := self.rules.refusal(found, load, self.loads[0]):
            refusal = Refusal(found.place, problem)
            return MissingLibrary(name, needed_by, (found.place,), (), refusal)
        folder = os.path.dirname(found.path)
        member = LoadedObject(found.file, found.path, folder, found.place, name, needed_by)
        self._add(member, load)
        return member

    def _the_loader(
        self, name: str, needed_by: LoadedObject | None
    ) -> LoadedObject | MissingLibrary:
        if self.system.interpreter is self.program.file:
            return self.program
        place = Place(SearchRule.INTERPRETER)
        return self._loader or MissingLibrary(name, needed_by, (place,), (), None)

    def _find(
        self, name: str, asker: LoadedObject | None, load: Load, typed: bool
    ) -> Found | MissingLibrary:
        found = self.search.find(name, asker, typed)
        seen = next((path for path in load.observed_paths if os.path.basename(path) == name), None)
        if seen and not (
            isinstance(found, Found) and found.file is self.machine.files.try_open(seen)
        ):
            return self.search.find(seen, asker, typed=True)
        return found

    def _map_closure(self, load: Load, roots: list[LoadedObject]) -> None:
        queue = list(roots)
        queued = set(queue)
        new: set[LoadedObject] = set()
        for member in queue:
            new.update(load.objects[len(new) :])
            if member in new:
                self._map_dependencies(member, load)
            for dependency in member.providers.values():
                if dependency not in queued:
                    queued.add(dependency)
                    queue.append(dependency)
        load.search_list = self.rules.search_list(queue)

    def _map_dependencies(self, member: LoadedObject, load: Load) -> None:
        for name, required in self.rules.dependencies(member.file):
            dependency = self._obtain(name, member, load)
            if isinstance(dependency, LoadedObject):
                member.providers[name] = dependency
            elif is_from_the_host(name):
                load.from_the_host.append(dependency)
            elif required:
                load.missing.append(dependency)

    def _link(self, load: Load) -> None:
        rules, startup = self.rules, self.loads[0]
        if load.deep_bind:
            scope = rules.scope([*load.search_list, *self.global_scope])
        else:
            scope = rules.scope([*self.global_scope, *load.search_list], self._latest_scope)
        self._latest_scope = scope
        for member in load.objects:
            member.scope = scope
        new, order = set(load.objects), rules.initialisation_order(load.search_list)
        load.initialisation_order = [member for member in order if member in new]
        rules.check_mapped(load, startup, self._by_name)
        lacks_one = load.missing or Objection.VERSIONS_FROM_NOWHERE in load.refused.values()
        load.bound = not lacks_one and not startup.missing
        has_driver = in_image() and any(each.from_the_host for each in self.loads)
        for user in load.objects if load.bound else ():
            for binding in scope.bind(user, Lookup.UNRESOLVED):
                if has_driver and may_be_the_drivers(binding.wanted.name):
                    continue
                waits = rules.may_wait(load, binding)
                (load.unresolved_calls if waits else load.unresolved).append(binding)
        rules.check_bound(load, startup, self._by_name)

    def _place_tls(self, load: Load) -> None:
        if self.hostless:
            return  # the reserve is the host's
        uses = Use.STATIC_TLS | Use.TLS_DESCRIPTOR
        bindings = [b for m in load.initialisation_order for b in m.scope.bind(m, uses=uses)]
        self.rules.place_tls(load, self.loads[0], map(self.settle, bindings))

    def _unmap(self, load: Load) -> None:
        gone = set(load.objects)
        self.objects = [member for member in self.objects if member not in gone]
        self._forget_all_but(self.objects)

    def _forget_all_but(self, objects: list[LoadedObject]) -> None:
        kept = set(objects)
        self._by_name = {name: member for name, member in self._by_name.items() if member in kept}
        self._by_file = {file: member for file, member in self._by_file.items() if member in kept}
        self._unique = {name: winner for name, winner in self._unique.items() if winner[0] in kept}
