"""State that two modules each hold a copy of, though the source meant there to be one.

Windows never merges two modules' variables. Names show such a pair where the files have them. In a
stripped file, the sign is a registry that constructors fill and nothing else in the module reads.
"""

import re
import weakref
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from buildcfg.base import host
from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.names import is_standard, parse, readable
from buildcfg.binaries.pe import PeFile
from buildcfg.binaries.pe.symbols import defined_symbols
from buildcfg.inspector.loader.windows import DllLoad
from buildcfg.inspector.startup._interpreter import Stop
from buildcfg.inspector.startup.windows.code import PeCode
from buildcfg.inspector.startup.windows.entries import Filled, filled_variables
from buildcfg.inspector.startup.windows.guest import WindowsGuest
from buildcfg.inspector.startup.windows.layout import PeModule
from buildcfg.inspector.startup.windows.timeline import WindowsTimeline, Work

# Guards, type information, names with internal linkage, and the toolchain's own.
_NEVER_SHARED = re.compile(
    r"_ZG|_ZT|_ZZ?(N\w*?)?L\d|.*(_GLOBAL__|\.|@\?A0x)|_[^Z]|\?\?_|\?\$T?S+\d"
)
_MSVC_FUNCTIONS_NAMESPACE = re.compile(r"`.*?__\w+ (\w+)::")
_BY_DESIGN = knowledge("symbols")["state_per_file"]
_PER_FILE_BY_DESIGN = {"std", *_BY_DESIGN["namespaces"], *_BY_DESIGN["windows_namespaces"]}
_STATIC_RUNTIME = re.compile(knowledge("symbols")["static_runtime"]["pattern"])
_LARGEST_CODE = 4 << 20
_MOST_NAMES, _MOST_REGISTRIES = 256, 8
_LONGEST_HEAD = 128  # of a variable, before the first word that a constructor writes


class SplitSign(Enum):
    VARIABLE = auto()  # both name it
    FUNCTION = auto()  # both name a function that uses it
    CODE = auto()  # both hold the code that uses it
    KEY = auto()  # the other holds a key as text
    NO_EFFECT = auto()  # the module does nothing else


class Split(NamedTuple):
    filler: PeModule  # whose initialisers put `keys` into its copy, if there are any
    other: PeModule
    sign: SplitSign
    names: tuple[str, ...]
    keys: tuple[str, ...]


_NAMES: weakref.WeakKeyDictionary[PeFile, dict[str, int]] = weakref.WeakKeyDictionary()
# Those whose registries were all read in some process. A folder's programs share many DLLs.
_SELF_SUFFICIENT: weakref.WeakSet[PeFile] = weakref.WeakSet()


class Holder:
    """One module's names, code and registries, each worked out when first needed."""

    def __init__(self, guest: WindowsGuest, module: PeModule, work: Work | None) -> None:
        self._guest, self.module, self._file = guest, module, module.loaded.file
        self._is_small = module.code_size <= _LARGEST_CODE
        self._work = work or Work(is_known=self._is_small)
        self._code = PeCode(guest.machine, module)

    @cached_property
    def _symbols(self) -> dict[str, int]:
        if self._file not in _NAMES:
            _NAMES[self._file] = defined_symbols(self._file)
        return _NAMES[self._file]

    @cached_property
    def _names(self) -> set[str]:
        return {*self._symbols, *self._file.exports.names} if self._is_small else set()

    def _address_of(self, name: str) -> int:
        export = self._file.exports.find(name)
        offset = export.address if export and not export.forwarder else self._symbols.get(name, 0)
        return self.module.base + offset

    @cached_property
    def _filled(self) -> list[Filled]:
        return filled_variables(self._guest, self.module, self._work.private | self._work.shared)

    def _has_handled(self, key: str) -> bool:
        in_variables = any(key in each.keys for each in self._filled)
        return in_variables or host.as_bytes(key) in self._work.strings

    def _keys_at(self, addresses: set[int]) -> list[str]:
        near = (
            f
            for f in self._filled
            for at in addresses
            if f.place.start - _LONGEST_HEAD // 4 <= at < f.place.stop
        )
        return list(dict.fromkeys(key for each in near for key in each.keys))

    # By name.

    def named_split(self, other: "Holder") -> Split | None:
        common = sorted(filter(_may_be_shared, self._names & other._names))[:_MOST_NAMES]
        variables = [n for n in common if _is_cxx(n) and self._is_state(n) and other._is_state(n)]
        sign, names = (
            (SplitSign.VARIABLE, variables)
            if variables
            else (SplitSign.FUNCTION, self._common_users(other, common))
        )
        if not names:
            return None
        ours, theirs = (each._keys_at(each._state_behind(names)) for each in (self, other))
        # Two copies with the same entries are a table that each module has for itself.
        if set(ours) == set(theirs) and (ours or not are_connected(self.module, other.module)):
            return None
        filler, reader = (self, other) if set(ours) - set(theirs) else (other, self)
        keys = [key for key in (*ours, *theirs) if (key in ours) != (key in theirs)]
        return Split(
            filler.module,
            reader.module,
            sign,
            tuple(names),
            tuple(key for key in keys if filler._has_handled(key)),
        )

    def _is_state(self, name: str) -> bool:
        return self.module.holds_state(self._address_of(name))

    def _state_behind(self, names: list[str]) -> set[int]:
        found = set()
        for name in names:
            address = self._address_of(name)
            is_variable = self._is_state(name)
            found |= (
                {address}
                if is_variable
                else self._code.variables_of(self._code.function_from(address))
            )
        return found

    def _common_users(self, other: "Holder", common: list[str]) -> list[str]:
        """Functions of a static library in both. A C name alone is often a coincidence."""
        functions = [
            name for name in common if not self._is_state(name) and not other._is_state(name)
        ]
        exported = [
            n for n in functions if _is_cxx(n) or self._file.offers(n) or other._file.offers(n)
        ]
        state = {name: self._state_behind([name]) - self._toolchains_state for name in exported}
        users = [
            name
            for name in exported
            if state[name] and other._state_behind([name]) - other._toolchains_state
        ]
        return [
            name
            for name in users
            if _is_cxx(name) or any(state[name] & state[each] for each in users if each != name)
        ]

    @cached_property
    def _toolchains_state(self) -> set[int]:
        """The variables of the C and C++ libraries, where MinGW's symbols name them."""
        named = {
            at for name, at in self._symbols.items() if is_standard(name) or re.match("_[^Z]", name)
        }
        return {self.module.base + offset for offset in named}

    # By use.

    def unread_split(self, others: list["Holder"]) -> Split | None:
        """`others` are the rest of the process, the likeliest owners first."""
        if not (self._work.private and self._work.is_known) or self._file in _SELF_SUFFICIENT:
            return None
        candidates = [each for each in self._filled if each.has_code or each.has_nodes]
        all_are_read = True
        for registry in sorted(candidates, key=lambda each: not each.has_code)[:_MOST_REGISTRIES]:
            keys = tuple(registry.keys)
            lacking = [o for o in others if o._work.is_known and not any(map(o._has_handled, keys))]
            holders = [each for each in self._filled if keys[0] in each.keys]
            if lacking and not all(self._is_unread(each, others) for each in holders):
                continue
            all_are_read = False
            for other, sign in self._owners(holders, lacking, others) if lacking else ():
                return Split(self.module, other.module, sign, (), keys)
        if all_are_read:
            _SELF_SUFFICIENT.add(self._file)
        return None

    def _extent(self, variable: Filled) -> range:
        return range(self._code.start_of(variable.place.start, _LONGEST_HEAD), variable.place.stop)

    def _is_unread(self, variable: Filled, others: list["Holder"]) -> bool:
        if not self._work.shared.isdisjoint(variable.place):
            return False
        paused = self._guest.state.paused.get(self.module)
        constructors = set(paused.constructors if paused else ())
        return self._code.only_start_up_uses(
            self._extent(variable), constructors, self._entries(others)
        )

    def _entries(self, others: list["Holder"]) -> set[int]:
        """The exports that another module imports, or has the name of for GetProcAddress."""
        exports, own = self._file.exports, self.module.loaded
        process = self._guest.layout.process
        keys: list[str | int] = [
            symbol.key
            for other in others
            for dll in other._file.imports
            if other.module.loaded.provider_of(dll.name) is own
            for symbol in dll.symbols
        ]
        if own.needed_by is None:
            hosts = [each._file for each in others if each.module.loaded not in own.dependencies]
            keys += (
                name
                for name in exports.names[:_MOST_NAMES]
                if process.hostless
                or name.startswith("PyInit_")
                or any(file.constant(host.as_bytes(name) + b"\0") for file in hosts)
            )
            keys += exports.names[_MOST_NAMES:]
        return {self.module.base + export.address for key in keys if (export := exports.find(key))}

    def _owners(
        self, holders: list[Filled], lacking: list["Holder"], others: list["Holder"]
    ) -> Iterator[tuple["Holder", SplitSign]]:
        users = {
            function for each in holders for function in self._code.users_of(self._extent(each))
        }
        shapes = list(
            filter(None, map(self._code.shape_of, sorted(users, key=len)[:_MOST_REGISTRIES]))
        )
        yield from (
            (other, SplitSign.CODE) for other in lacking if any(map(other._code.has, shapes))
        )
        is_idle = not (self._work.reaches_out or self._entries(others) or self._file.is_program)
        has_code = any(each.has_code for each in holders)
        connected = [other for other in lacking if are_connected(self.module, other.module)]
        # A plain array may have started before the words written, and be read from there.
        if is_idle or any(each.has_code and each.has_nodes for each in holders):
            texts = [host.as_bytes(key) + b"\0" for key in holders[0].keys]
            yield from ((o, SplitSign.KEY) for o in connected if any(map(o._file.constant, texts)))
        if has_code and is_idle:
            yield from (
                (other, SplitSign.NO_EFFECT) for other in connected if other._file.is_program
            )


class Splits:
    def __init__(self, timeline: WindowsTimeline) -> None:
        self._timeline = timeline
        self._holders: list[Holder] = []

    def added_by(self, load: DllLoad) -> list[Split]:
        """Call once for each load, when its initialisers have run."""
        if (guest := self._timeline.guest) is None:
            return []
        modules = filter(None, map(guest.layout.image_of, load.objects))
        work = self._timeline.work
        new = [Holder(guest, each, work.get(each)) for each in modules if not each.is_runtime]
        found: list[Split] = []
        with suppress(Stop):  # a damaged file, whose initialisers are reported as unchecked
            for holder in new:
                found += filter(None, map(holder.named_split, self._holders))
                self._holders.append(holder)
            named = {module for split in found for module in (split.filler, split.other)}
            for holder in (each for each in new if each.module not in named):
                others = [each for each in self._holders if each is not holder]
                found += filter(None, [holder.unread_split(others)])
        return found


def are_connected(one: PeModule, other: PeModule) -> bool:
    """One imports from the other, or is the program that the other runs in."""
    pair = (one.loaded, other.loaded)
    return any(a in b.dependencies or a.file.is_program for a, b in (pair, pair[::-1]))


def _is_cxx(name: str) -> bool:
    return name.startswith(("_Z", "?"))


def _may_be_shared(name: str) -> bool:
    if _NEVER_SHARED.match(name) or _STATIC_RUNTIME.match(name) or is_standard(name):
        return False
    in_function = name.startswith("?") and _MSVC_FUNCTIONS_NAMESPACE.search(readable(name))
    outermost = in_function[1] if in_function else parse(name).bare_path[0]
    return outermost not in _PER_FILE_BY_DESIGN and not outermost.startswith("__")  # the runtime's
