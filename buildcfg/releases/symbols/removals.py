"""Exported names that an old client asks for, and that the loader no longer finds."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from buildcfg.binaries.dwarf.spelling import source_name
from buildcfg.binaries.elf import FUNCTIONS, VARIABLES, Symbol
from buildcfg.binaries.elf.constants import STB_LOCAL
from buildcfg.binaries.names import Name, parse
from buildcfg.binaries.names.differences import Difference, Kind, c_spellings, compare, release_stem
from buildcfg.releases.changes import AbiChange, AbiTopic, Changes, Doubt, Edit, How, Subject
from buildcfg.releases.interface.audience import UNDECLARED, Audience, Standing, is_template
from buildcfg.releases.interface.exports import Exports, is_vague
from buildcfg.releases.libraries import Shipped
from buildcfg.releases.symbols.binding import Rebinding
from buildcfg.report import Severity

_MOST_APART = 5  # more losses of one kind than this share one finding
_MOST_CANDIDATES = 200
_VIRTUALS = {How.VIRTUAL_ADDED, How.VIRTUAL_REMOVED, How.VIRTUAL_MOVED}


class _Loss(NamedTuple):
    subject: Subject
    title: str
    edit: Edit
    kind: Subject | None = None  # what it shares with losses that may have other causes


def report_removals(
    audience: Audience, new: Exports, rebinding: Rebinding, others: list[Shipped], changes: Changes
) -> None:
    """`others` are the new release's other libraries."""
    reasons = _Reasons(audience, new, others, changes)
    losses = []
    for symbol in rebinding.lost:
        standing = audience.of_symbol(symbol)
        is_undeclared = standing == UNDECLARED
        if standing.is_public and audience.needs_the_librarys_copy(symbol):
            doubt = audience.doubt_about_loss(symbol) or (
                Doubt.DEPENDENCY_ABSENT if rebinding.absent else None
            )
            losses.append((reasons.loss_of(symbol), doubt))
        elif is_undeclared and not is_vague(symbol) and reasons.has_newer_headers:
            losses.append((reasons.loss_of(symbol), Doubt.NEWER_HEADERS))
        elif how := _unimportant(symbol, standing, audience):
            subject = Subject(AbiTopic.SYMBOLS, how.name)
            changes.add(
                AbiChange(subject, "", edits=[_edit(how, symbol)._replace(harm=Severity.NOTE)])
            )

    of_kind: dict[Subject | None, set[Subject]] = {}
    for loss, _ in losses:
        of_kind.setdefault(loss.kind, set()).add(loss.subject)
    for (subject, title, edit, kind), doubt in losses:
        if kind and len(of_kind[kind]) > _MOST_APART:
            subject, title = kind._replace(key=f"{kind.key} {doubt}"), ""
        changes.add(AbiChange(subject, title, edits=[edit]), doubt)


def _unimportant(symbol: Symbol, standing: Standing, audience: Audience) -> How | None:
    """What deserves a note, since our grounds for passing over it may be wrong."""
    name = parse(symbol.name)
    if name.special:
        return None
    if is_template(name):
        return How.INSTANCE_GONE if standing.is_public and not audience.headers else None
    return How.UNDECLARED_GONE if standing == UNDECLARED else None


def _edit(how: How, symbol: Symbol, before: str = "", after: str = "") -> Edit:
    return Edit(how, Severity.ERROR, source_name(symbol.name), before, after, symbol=symbol.name)


class _Reasons:
    def __init__(
        self, audience: Audience, new: Exports, others: list[Shipped], changes: Changes
    ) -> None:
        self._audience, self._new, self._others, self._changes = audience, new, others, changes

    def loss_of(self, symbol: Symbol) -> _Loss:
        new, version, name = self._new, symbol.version, parse(symbol.name)
        if version and version not in new.file.defined_versions:
            now = ", ".join(each.version or "" for each in new.by_name.get(symbol.name, ()))
            return _Loss(
                Subject(AbiTopic.VERSION, version),
                version,
                _edit(How.VERSION_GONE, symbol, after=now),
            )
        if kept := new.by_name.get(symbol.name):
            now = ", ".join(each.version or "" for each in kept)
            edit = _edit(How.OTHER_VERSION, symbol, version or "no version", now)
            return _Loss(Subject(AbiTopic.VERSION, f"{version} {now}"), version or "", edit)
        if other := next((each for each in self._others if each.file.offers(symbol.name)), None):
            edit = _edit(How.MOVED_AWAY, symbol, after=other.name)
            return _Loss(Subject(AbiTopic.SYMBOLS, other.name), other.name, edit)
        if symbol.name in self._still_defined:
            return _Loss(Subject(AbiTopic.SYMBOLS, How.HIDDEN.name), "", _edit(How.HIDDEN, symbol))
        if nearest := min(self._near_misses(name), default=None, key=lambda each: each[0]):
            return self._renamed(symbol, *nearest)
        return self._removed(symbol, name)

    def _renamed(self, symbol: Symbol, difference: Difference, found: Name) -> _Loss:
        after = source_name(found.mangled)
        if difference.kind in (Kind.PARAMETERS, Kind.CONST):
            name = parse(symbol.name)
            # One type that was renamed or redefined changes many names in the same way.
            words = [Counter(re.findall(r"\w+", each.text)) for each in (name, found)]
            gone, come = (" ".join(one - other) for one, other in (words, words[::-1]))
            kind = Subject(AbiTopic.SYMBOLS, f"{gone} to {come}")
            subject = kind if gone and come else Subject(AbiTopic.SYMBOLS, name.qualified)
            return _Loss(subject, name.qualified, _edit(How.REDECLARED, symbol, after=after), kind)
        subject = Subject(AbiTopic.SYMBOLS, "", difference)
        return _Loss(subject, "", _edit(How.RESPELT, symbol, after=after))

    def _removed(self, symbol: Symbol, name: Name) -> _Loss:
        edit = _edit(How.REMOVED, symbol)
        owner = "::".join(name.path[: len(name.owner)])
        as_type = Subject.of_type(owner)
        ways = self._changes.ways(as_type)
        if ways and (name.special or (ways & _VIRTUALS and symbol.name in self._in_vtables)):
            return _Loss(as_type, owner, edit)
        if name.owner and name.owner not in self._new.strong_members:  # a whole class
            return _Loss(Subject(AbiTopic.SYMBOLS, owner), owner, edit)
        kind = Subject(AbiTopic.SYMBOLS, How.REMOVED.name)
        return _Loss(Subject(AbiTopic.SYMBOLS, edit.part), "", edit, kind)

    @cached_property
    def has_newer_headers(self) -> bool:
        """They declare a name that only the new release has."""
        headers, old = self._audience.headers, self._audience.old
        known = {parse(name).keyword for name in old.by_name}
        added = (
            parse(s.name)
            for s in self._new.symbols
            if s.name not in old.by_name and not is_vague(s)
        )
        return bool(headers and any(n.keyword not in known and headers.declares(n) for n in added))

    @cached_property
    def _in_vtables(self) -> set[str]:
        classes = (name[4:] for name in self._audience.old.by_name if name.startswith("_ZTV"))
        slots = (slot for each in classes for slot in self._audience.classes.slots(each))
        return {symbol.name for slot in slots for symbol in slot}

    @cached_property
    def _still_defined(self) -> set[str]:
        """Only a file that has not been stripped shows them."""
        table = self._new.file.all_symbols
        local = table.select(bindings=[STB_LOCAL], types=(*FUNCTIONS, *VARIABLES)) if table else ()
        return {symbol.name for symbol in local}

    @cached_property
    def _added(self) -> dict[tuple[str, ...], list[Name]]:
        added: dict[tuple[str, ...], list[Name]] = {}
        for mangled in sorted(self._new.by_name.keys() - self._audience.old.by_name.keys()):
            name = parse(mangled)
            for key in {name.bare_path[-2:], (name.keyword,), (release_stem(mangled) or mangled,)}:
                added.setdefault(key, []).append(name)
        return added

    def _near_misses(self, name: Name) -> Iterator[tuple[Difference, Name]]:
        keys: Iterable[tuple[str, ...]] = [name.bare_path[-2:], (name.keyword,)]
        if not name.is_cxx:
            spellings = (
                name.mangled,
                release_stem(name.mangled),
                *sorted(c_spellings(name.mangled)),
            )
            keys = [(spelling,) for spelling in spellings if spelling]
        for key in keys:
            for found in self._added.get(key, [])[:_MOST_CANDIDATES]:
                difference = compare(name, found)
                if difference and difference.kind not in (Kind.INSTANTIATION, Kind.NESTED_LINKAGE):
                    yield difference, found
