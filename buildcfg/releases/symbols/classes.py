"""Vtables and base classes, for those classes whose DWARF has not already told the story."""

import re
from collections.abc import Collection, Iterator

from buildcfg.binaries.dwarf.spelling import source_name, tidied
from buildcfg.binaries.elf import Symbol
from buildcfg.binaries.names import Name, demangle, parse
from buildcfg.releases.changes import AbiChange, Changes, Doubt, Edit, How, Subject
from buildcfg.releases.conventions import STANDARD_BASES
from buildcfg.releases.interface.audience import Audience
from buildcfg.releases.interface.exports import Exports
from buildcfg.releases.interface.vtables import TYPEINFO, VTABLE, ClassData, overridden
from buildcfg.releases.symbols.binding import Rebinding
from buildcfg.report import Severity

_SEEN_IN_DWARF = {How.VIRTUAL_ADDED, How.VIRTUAL_REMOVED, How.VIRTUAL_MOVED, How.BASE_REMOVED}


def compare_classes(
    audience: Audience,
    new: Exports,
    rebinding: Rebinding,
    judged: Collection[Subject],
    changes: Changes,
) -> None:
    """`judged`: the classes whose whole list of virtual functions DWARF has shown."""
    comparison = _Classes(audience, ClassData(new))
    for old, successor in rebinding.kept.items():
        if not old.name.startswith((VTABLE, TYPEINFO)):
            continue
        mangled = old.name[len(VTABLE) :]
        subject = _subject(mangled)
        if subject in judged or changes.ways(subject) & _SEEN_IN_DWARF:
            continue
        is_vtable = old.name.startswith(VTABLE)
        edits = list(
            comparison.slots(mangled, old, successor) if is_vtable else comparison.bases(mangled)
        )
        if not any(edit.harm for edit in edits) or not comparison.is_public(old):
            continue
        doubt = audience.of_symbol(old).doubt
        if not comparison.is_certainly_public(mangled, old):
            doubt = Doubt.NO_DEBUG_INFO  # it may as well be a class of the library's own sources
        if not any(edit.harm is Severity.ERROR for edit in edits):
            doubt = doubt or (Doubt.WHO_DERIVES if is_vtable else None)
        changes.add(AbiChange(subject, f"class {tidied(_name(mangled))}", edits=edits), doubt)


def _name(mangled: str) -> str:
    return parse(VTABLE + mangled).qualified


def _subject(mangled: str) -> Subject:
    return Subject.of_type(_name(mangled))


class _Classes:
    def __init__(self, audience: Audience, new: ClassData) -> None:
        self._audience = audience
        self._old, self._new = audience.classes, new

    def is_certainly_public(self, mangled: str, symbol: Symbol) -> bool:
        audience, name = self._audience, parse(symbol.name)
        if audience.demands is not None:
            return any(f"{len(name.keyword)}{name.keyword}" in s.name for s in audience.demands)
        is_defined = audience.headers and audience.headers.defines(name.keyword)
        return bool(is_defined) or self._old.has_key_function(mangled)

    def is_public(self, symbol: Symbol) -> bool:
        """A client can call virtual functions, and yet name nothing of their class."""
        return self._audience.of_symbol(symbol).is_public or self._audience.may_meet(symbol)

    def bases(self, mangled: str) -> Iterator[Edit]:
        """A `catch` or a dynamic_cast looks for its class among these."""
        ancestors = {_name(base): base for base in self._new.ancestors(mangled)}
        kept = set(ancestors).union(*(STANDARD_BASES.get(name, ()) for name in ancestors))
        # A hidden base, or one of another library, has ancestors that we cannot see.
        is_certain = not self._new.has_unnamed_base(mangled) and all(
            name in STANDARD_BASES or self._new.defines(base) for name, base in ancestors.items()
        )
        for name in (name for name in map(_name, self._old.bases(mangled)) if name not in kept):
            yield Edit(
                How.BASE_REMOVED, Severity.ERROR if is_certain else Severity.WARNING, tidied(name)
            )

    def slots(self, mangled: str, old: Symbol, new: Symbol) -> Iterator[Edit]:
        before, after = self._old.slots(mangled), self._new.slots(mangled)
        old_places, new_places = _places(before), _places(after)
        base = next(iter(self._old.bases(mangled)), None)
        inherited = len(self._old.slots(base)) if base else 0
        base_changed = base and len(self._new.slots(base)) != inherited
        cause = _subject(base) if base else None

        def edit(how: How, harm: Severity | None, symbol: str, *slots: int) -> Edit:
            because = cause if base_changed or min(slots) < inherited else None
            was, now = (f"slot {slot}" for slot in (slots[0], slots[-1]))
            return Edit(how, harm, source_name(symbol), was, now, because)

        has_moved = False
        for key, (slot, symbol) in old_places.items():
            # Folded functions share an address, so one that is still in its slot has not moved.
            if key in new_places and key not in _keys(after, slot):
                has_moved = True
                yield edit(How.VIRTUAL_MOVED, Severity.ERROR, symbol, slot, new_places[key][0])
            elif key not in new_places and len(after) < len(before):
                yield edit(How.VIRTUAL_REMOVED, Severity.ERROR, symbol, slot)
        for key, (slot, symbol) in new_places.items() if len(after) > len(before) else ():
            if key not in old_places:
                yield edit(How.VIRTUAL_ADDED, None, symbol, slot)
        if len(before) != len(after) and old.size != new.size and not has_moved:
            harm = (
                Severity.ERROR if len(after) < len(before) else self._harm_of_growth(mangled, old)
            )
            sizes = f"{len(before)} slots", f"{len(after)}"
            yield Edit(How.VTABLE_RESIZED, harm, "", *sizes, cause if base_changed else None)

    def _harm_of_growth(self, mangled: str, vtable: Symbol) -> Severity | None:
        """It hurts a client that derives from the class, or that has a copy of the vtable."""
        name = parse(vtable.name)
        if self._audience.is_final(name.path[-1]):
            return None
        if (derives := self._audience.clients_derive(mangled)) is not None:
            return Severity.ERROR if derives else None
        if self._old.has_subclass(mangled):
            return Severity.WARNING
        is_abstract = self._old.is_abstract(mangled)
        return Severity.ERROR if is_abstract or self._is_taken(name) else Severity.WARNING

    def _is_taken(self, name: Name) -> bool:
        """Clients can construct one, and hand it to a function outside the class."""
        old = self._audience.old
        if not any(
            each.bare_path[-1] == name.keyword for each in old.strong_members.get(name.owner, ())
        ):
            return False
        parameter = re.compile(rf"[(,] ?{re.escape(name.qualified)}( const)?[*&]")
        texts = (demangle(symbol) for symbol in old.by_name if name.keyword in symbol)
        return any(parameter.search(t) and not t.startswith(f"{name.qualified}::") for t in texts)


def _keys(slots: list[list[Symbol]], slot: int) -> list[str]:
    return [overridden(symbol.name) for symbol in slots[slot]] if slot < len(slots) else []


def _places(slots: list[list[Symbol]]) -> dict[str, tuple[int, str]]:
    """Each virtual function's first slot, and its symbol."""
    places: dict[str, tuple[int, str]] = {}
    for slot, symbols in enumerate(slots):
        if len(symbols) == 1 and symbols[0].name.startswith("_Z"):
            places.setdefault(overridden(symbols[0].name), (slot, symbols[0].name))
    # GCC leaves a destructor's slots empty in an abstract class, and clang does not.
    places.pop("~", None)
    return places
