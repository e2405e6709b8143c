"""A class's vtable and bases, from the relocations that build them."""

from functools import cached_property

from buildcfg.binaries.dwarf.spelling import comparable
from buildcfg.binaries.elf import FUNCTIONS, Symbol
from buildcfg.binaries.elf import constants as c
from buildcfg.binaries.elf.pointers import Relocated, relocations, words_of
from buildcfg.binaries.names import parse
from buildcfg.releases.interface.exports import Exports

VTABLE, TYPEINFO = "_ZTV", "_ZTI"
_PURE = "__cxa_pure_virtual"


def overridden(symbol: str) -> str:
    """What a virtual function shares with those that override it."""
    name = parse(symbol)
    if name.path[-1].startswith("~"):
        return "~"
    return f"{name.bare_path[-1]}({', '.join(name.parameters or ())}){name.qualifiers}"


class ClassData:
    """Classes go by their mangled names, as these follow the two prefixes above."""

    def __init__(self, exports: Exports) -> None:
        self._exports = exports
        self._file = exports.file
        self._read: dict[str, list[list[Symbol]]] = {}

    @cached_property
    def _relocated(self) -> dict[int, Relocated]:
        return relocations(self._file)

    @cached_property
    def _by_address(self) -> dict[int, list[Symbol]]:
        symbols: dict[int, list[Symbol]] = {}
        for symbol in self._exports.symbols:
            if symbol.type in FUNCTIONS or symbol.name.startswith(TYPEINFO):
                symbols.setdefault(symbol.value, []).append(symbol)
        return symbols

    def _targets(self, word: Relocated) -> list[Symbol]:
        """Several, where a linker has folded identical functions. None for a hidden one."""
        if word.symbol_index:
            return [self._file.symbols[word.symbol_index]]
        return self._by_address.get(word.addend, []) if word.addend > 0 else []

    def _words(self, name: str) -> list[list[Symbol]]:
        if name not in self._read:
            symbol = self._file.find(name)
            words = words_of(self._file, self._relocated, symbol) if symbol else []
            self._read[name] = list(map(self._targets, words))
        return self._read[name]

    def slots(self, mangled: str) -> list[list[Symbol]]:
        """Those of the primary vtable, which come after the first pointer to the typeinfo."""
        words = self._words(VTABLE + mangled)
        marks = [at for at, word in enumerate(words) if word and word[0].name.startswith(TYPEINFO)]
        start = marks[0] + 1 if marks else 2
        return words[start : marks[1] - 1 if len(marks) > 1 else None]

    def bases(self, mangled: str) -> list[str]:
        named = (word[0].name for word in self._words(TYPEINFO + mangled)[2:] if word)
        return [name.removeprefix(TYPEINFO) for name in named if name.startswith(TYPEINFO)]

    def ancestors(self, mangled: str) -> list[str]:
        found = self.bases(mangled)
        for base in found:
            found += [each for each in self.bases(base) if each not in found]
        return found

    def defines(self, mangled: str) -> bool:
        return self._file.offers(TYPEINFO + mangled)

    def mangled_name(self, class_name: str) -> str | None:
        return self._by_name.get(comparable(class_name))

    @cached_property
    def _by_name(self) -> dict[str, str]:
        names = (name for name in self._exports.by_name if name.startswith((VTABLE, TYPEINFO)))
        return {comparable(parse(name).qualified): name[len(VTABLE) :] for name in names}

    def has_unnamed_base(self, mangled: str) -> bool:
        """A hidden one. The typeinfo of a class with no base has just two words."""
        return len(self._words(TYPEINFO + mangled)) > 2 and not self.bases(mangled)

    def is_abstract(self, mangled: str) -> bool:
        return any(each.name == _PURE for word in self._words(VTABLE + mangled) for each in word)

    def has_key_function(self, mangled: str) -> bool:
        """Such a class has its vtable and typeinfo in one file, and clients emit none."""
        own = mangled[1:-1] if mangled.startswith("N") else mangled
        return any(
            symbol.defined and symbol.binding == c.STB_GLOBAL and own in symbol.name
            for word in self._words(VTABLE + mangled)
            for symbol in word
        ) or self._has_strong_destructor(own)

    def _has_strong_destructor(self, own: str) -> bool:
        """GCC leaves the destructor's slots empty in an abstract class."""
        found = self._file.find(f"_ZN{own}D0Ev")
        return found is not None and found.binding == c.STB_GLOBAL

    def has_subclass(self, mangled: str) -> bool:
        """Hidden ones count too: each typeinfo points to that of its base."""
        symbol, vtable = self._file.find(TYPEINFO + mangled), self._file.find(VTABLE + mangled)
        return symbol is not None and any(
            not (vtable and 0 <= at - vtable.value < vtable.size)
            for at in self._pointers_to_typeinfo.get(symbol.name, ())
        )

    @cached_property
    def _pointers_to_typeinfo(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for at, word in self._relocated.items():
            for symbol in self._targets(word):
                if symbol.name.startswith(TYPEINFO):
                    places.setdefault(symbol.name, []).append(at)
        return places
