"""A process as Windows' loader would build it.

Each import names its DLL, so there are no scopes and no interposition. A name is first tried as an
API set, among the DLLs that are loaded and among the KnownDLLs; only then are folders searched.
Every import is bound at once, and one that is missing fails the whole load.
"""

import copy
import os
from collections.abc import Iterator, Mapping
from typing import Self

from buildcfg.binaries.pe import Architecture, Imported, ImportedDll, PeFile
from buildcfg.inspector.loader.files import Files
from buildcfg.inspector.loader.rules import Platform
from buildcfg.inspector.loader.system import Machine
from buildcfg.inspector.loader.windows.objects import (
    BoundImport,
    Dll,
    DllLoad,
    DllPlace,
    DllRule,
    LoadFlags,
    MissingDll,
    MissingExport,
    OwnDll,
    key_of,
)
from buildcfg.inspector.loader.windows.search import DllSearch, FoundDll, Host
from buildcfg.inspector.loader.windows.system import windows_of

_PLATFORMS = {
    Architecture.X64: Platform.WINDOWS_X64,
    Architecture.X86: Platform.WINDOWS_X86,
    Architecture.ARM64: Platform.WINDOWS_ARM64,
    Architecture.ARM: Platform.WINDOWS_ARM,
}
_LONGEST_FORWARDING = 32


class WindowsProcess:
    """Starts the program at `path`. A DLL is taken to be opened with its own folder first.

    Raises PeError or OSError if that one file cannot be read; every other failure is recorded in
    a DllLoad.
    """

    def __init__(
        self,
        path: str,
        environment: Mapping[str, str],
        machine: Machine | None = None,
        working_folder: str | None = None,
        host: Host = Host(),  # noqa: B008
    ) -> None:
        self.machine = machine or Machine()
        self.system = windows_of(self.machine)
        self.environment = self.variables = environment
        folder = working_folder or os.getcwd()
        path = os.path.normpath(os.path.join(folder, path))
        found = FoundDll(self.system.open(path), path, DllPlace(DllRule.ARGUMENT))
        self.hostless = not found.file.is_program
        self.platform = _PLATFORMS[found.file.machine]
        self.search = DllSearch(self.system, found, environment, folder, host)
        self.added_folders = list(host.added_folders)
        self.assumed_folders = list(host.assumed_folders)
        self.objects: list[Dll] = []  # in load order, without those of failed loads
        self.loads: list[DllLoad] = []
        self._by_name: dict[str, Dll] = {}
        self._by_file: dict[PeFile, Dll] = {}
        self._assemblies: list[DllPlace] = []

        flags = LoadFlags.PYTHON if self.hostless and host.python is not None else LoadFlags(0)
        load = self._begin(path, flags)
        load.is_startup = True
        self.program = load.root = self._add(found, path, None, load)
        self._link(load)

    @property
    def files(self) -> Files:
        return self.machine.files

    def dlopen(self, name: str, flags: int = 0) -> DllLoad:
        """LoadLibraryExW. As with the real call, a failure leaves the process as it was."""
        has_folder = "/" in name or "\\" in name
        path = self.system.local_path(name, self.search.working_folder) if has_folder else None
        load = self._begin(name, LoadFlags(flags), os.path.dirname(path or ""))
        root = self._at_path(name, path, load) if has_folder else self._obtain(name, None, load)
        if isinstance(root, MissingDll):
            load.missing.append(root)
        elif isinstance(root, Dll):
            load.root = root
            self._link(load)
        if load.failed:
            self._unmap(load)
        return load

    def open(self, library: str, flags: int, as_module: bool = False) -> DllLoad:
        return self.dlopen(library, flags)

    def flags_for(self, library: str, global_scope: bool) -> int:
        calls = self.program.file.imported_names
        if library.lower().endswith(".pyd") or "Py_Main" in calls:
            return LoadFlags.PYTHON
        # A host that never calls the plain function must want some flag, and this is the usual one.
        has_flags = calls & {"LoadLibraryExA", "LoadLibraryExW"}
        is_plain = calls & {"LoadLibraryA", "LoadLibraryW"} or not has_flags
        return 0 if is_plain else LoadFlags.ALTERED_SEARCH_PATH

    def add_folder(self, folder: str, is_assumed: bool = False) -> DllLoad:
        folder = self.system.local_path(folder, self.search.working_folder) or folder
        if not (is_assumed or os.path.isdir(folder)):
            return DllLoad(folder, is_absent_folder=True)
        (self.assumed_folders if is_assumed else self.added_folders).append(folder)
        return DllLoad(folder, hostless=self.hostless)

    def load_delayed(self, user: Dll, delayed: ImportedDll) -> DllLoad:
        """What the first calls of delayed imports do: a plain LoadLibrary, and GetProcAddress."""
        load = self._begin(delayed.name, LoadFlags(0))
        provider = self._obtain(delayed.name, user, load)
        if isinstance(provider, MissingDll):
            load.missing.append(provider)
            return load
        load.root = provider if isinstance(provider, Dll) else None
        self._link(load)
        for symbol in delayed.symbols:
            self._bind(user, provider, symbol, load)
        return load

    def fork(self) -> Self:
        child = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, list | dict):
                setattr(child, name, value.copy())
        return child

    def restarted(self) -> Self:
        folder, host = self.search.working_folder, self.search.host
        return type(self)(self.program.path, self.environment, self.machine, folder, host)

    def object_at(self, path: str) -> Dll | None:
        file = self.system.try_open(path)
        return self._by_file.get(file) if file else None

    def calls_supplied_later(self) -> set[str]:
        return set()  # nothing is bound lazily

    def resolve(self, user: Dll, dll_name: str, wanted: Imported) -> BoundImport | None:
        """What one import of `user` is bound to. None if it could not be."""
        provider = user.provider_of(dll_name)
        found = provider and self._follow(user, provider, wanted, None)
        return found if isinstance(found, BoundImport) else None

    def tree(self) -> list[str]:
        from buildcfg.inspector.loader.windows import listings

        return listings.tree(self.loads)

    def why(self, symbol: str) -> list[str]:
        from buildcfg.inspector.loader.windows import listings

        return listings.why(self.loads, self.resolve, symbol)

    def _begin(self, requested: str, flags: LoadFlags, opened: str = "") -> DllLoad:
        places = self.search.order(flags, opened, self.added_folders)
        places += tuple(DllPlace(DllRule.ASSUMED, folder) for folder in self.assumed_folders)
        load = DllLoad(requested, flags=flags, hostless=self.hostless, places=places)
        self.loads.append(load)
        return load

    def _add(self, found: FoundDll, requested: str, needed_by: Dll | None, load: DllLoad) -> Dll:
        if found.file in self._by_file:
            return self._by_file[found.file]
        member = Dll(found.file, found.path, found.place, requested, needed_by)
        member.passed_over = found.passed_over
        self._by_file[member.file] = member
        self._by_name.setdefault(member.name.lower(), member)
        self.objects.append(member)
        load.objects.append(member)
        if member.file.is_program or b"dependentAssembly" in member.file.manifest:
            from buildcfg.inspector.loader.windows.assemblies import private_assemblies

            folders = private_assemblies(self.system, member.file, member.path)
            self._assemblies += (DllPlace(DllRule.MANIFEST, folder) for folder in folders)
        return member

    def _at_path(self, name: str, path: str | None, load: DllLoad) -> Dll | MissingDll:
        """A DLL that is named by its path is loaded even if another of that name is."""
        place = DllPlace(DllRule.FULL_PATH)
        folder, base = os.path.split(path or "")
        spelt = self.system.find(folder, base) or self.system.find(folder, key_of(base))
        found = self.search.try_file(spelt, place) if path and spelt else None
        if isinstance(found, FoundDll):
            return self._add(found, name, None, load)
        return MissingDll(name, None, (place,), stopped_at=found)

    def _obtain(self, name: str, asker: Dll | None, load: DllLoad) -> Dll | OwnDll | MissingDll:
        own = self.search.before_any_folder(name)
        # Windows 10 has loaded its own UCRT and kernel32 before any other file can take the name.
        if known := own or self._by_name.get(key_of(name)):
            return known
        places = load.places
        if asker and (flags := asker.file.dependent_load_flags):
            places = self.search.order(
                LoadFlags(flags), os.path.dirname(asker.path), self.added_folders
            )
        if asker and asker.place.rule is DllRule.ASSUMED:
            # If it was found there, the code did add that folder, and later than Python's own.
            ahead = (DllRule.OWN_FOLDER, DllRule.PROGRAM_FOLDER)
            places = (*(each for each in places if each.rule in ahead), asker.place, *places)
            places = tuple(dict.fromkeys(places))
        found = self.search.find(name, (*self._assemblies, *places))
        if isinstance(found, FoundDll):
            return self._add(found, name, asker, load)
        return found._replace(needed_by=asker) if isinstance(found, MissingDll) else found

    def _link(self, load: DllLoad) -> None:
        """Depth first. A DLL starts after those that it imports, unless they import it too."""
        entered = 0
        pending: list[tuple[Dll, Iterator[None]]] = []
        while pending or entered < len(load.objects):
            if entered < len(load.objects):
                member = load.objects[entered]
                pending.append((member, self._import_all(member, load)))
                entered += 1
            member, steps = pending[-1]
            if next(steps, True):
                load.initialisation_order.append(pending.pop()[0])

    def _import_all(self, user: Dll, load: DllLoad) -> Iterator[None]:
        """Pauses whenever it may have added a DLL, whose own imports come first."""
        for position, imported in enumerate(user.file.imports):
            provider = self._obtain(imported.name, user, load)
            if isinstance(provider, MissingDll):
                if not self.search.may_be_installed(provider):
                    load.missing.append(provider)
                    continue
                # An app's package names its runtime, and the Store installs that.
                load.presumed += [] if self.search.host.is_packaged else [provider]
                provider = OwnDll(imported.name, DllRule.REDISTRIBUTABLE)
            user.providers[key_of(imported.name)] = provider
            yield
            if provider.file is None:
                continue
            for symbol in self.system.unsettled(user.file, position, provider.file):
                count = len(load.objects)
                self._bind(user, provider, symbol, load)
                if len(load.objects) > count:
                    yield

    def _bind(self, user: Dll, provider: Dll | OwnDll, wanted: Imported, load: DllLoad) -> None:
        found = self._follow(user, provider, wanted, load)
        if isinstance(found, MissingExport):
            load.unresolved.append(found)
        elif isinstance(found, MissingDll) and all(each[:2] != found[:2] for each in load.missing):
            load.missing.append(found._replace(forwarded=(user, wanted)))

    def _follow(
        self, user: Dll, provider: Dll | OwnDll, wanted: Imported, load: DllLoad | None
    ) -> BoundImport | MissingExport | MissingDll:
        """A forwarder's DLL is loaded only now, as part of `load`."""
        key, hint = wanted.key, wanted.hint
        forwarders: list[Dll] = []
        while provider.file and len(forwarders) < _LONGEST_FORWARDING:
            export = provider.file.exports.find(key, hint)
            if export is None:
                return MissingExport(user, wanted, provider, key, tuple(forwarders))
            if export.forwarder is None or isinstance(provider, OwnDll):
                return BoundImport(provider, key, export)
            forwarders.append(provider)
            name, key = _forwarded_to(export.forwarder)
            following = self._obtain(name, provider, load) if load else provider.provider_of(name)
            if following is None or isinstance(following, MissingDll):
                return following or MissingDll(name, provider, ())
            provider.providers[key_of(name)] = following
            provider = following
        if provider.file:
            return MissingExport(user, wanted, provider, key, tuple(forwarders), is_loop=True)
        return BoundImport(provider, key, None)

    def _unmap(self, load: DllLoad) -> None:
        gone = set(load.objects)
        self.objects = [member for member in self.objects if member not in gone]
        self._by_name = {name: each for name, each in self._by_name.items() if each not in gone}
        self._by_file = {file: each for file, each in self._by_file.items() if each not in gone}


def _forwarded_to(forwarder: str) -> tuple[str, str | int]:
    """The DLL's name may have dots of its own."""
    name, _, symbol = forwarder.rpartition(".")
    is_ordinal = symbol[:1] == "#" and symbol.isascii() and symbol[1:6].isdigit()
    return name if "." in name else f"{name}.dll", int(symbol[1:6]) if is_ordinal else symbol
