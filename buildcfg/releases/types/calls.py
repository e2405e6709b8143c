"""Whether a call that was compiled for one signature works with another."""

from collections.abc import Iterator

from buildcfg.binaries.dwarf import types as t
from buildcfg.binaries.dwarf.spelling import comparable, spelt, tidied
from buildcfg.releases.changes import Edit, How, Subject, TypeRoute, change_of
from buildcfg.releases.conventions import LENGTH, PLURAL
from buildcfg.releases.types.passing import (
    Carrier,
    described,
    passing_of,
    places_of,
    why_non_trivial,
)
from buildcfg.releases.types.reach import Comparer, Giver, Hold, TypeReach
from buildcfg.report import Severity

_Pairs = list[tuple[int | None, int | None]]  # positions in the old list, and in the new


class CallComparison:
    """`client_calls` is False for a callback: there the library calls, and the client answers."""

    def __init__(
        self,
        comparer: Comparer,
        old: t.FunctionType,
        new: t.FunctionType,
        reach: TypeReach,
        client_calls: bool,
    ) -> None:
        self._comparer, self._old, self._new = comparer, old, new
        self._reach, self._client_calls = reach, client_calls
        self._machine = comparer.audience.old.file.machine

    def edits(self) -> list[Edit]:
        old, new = self._old, self._new
        edits = list(self._result())
        if old.convention != new.convention:
            edits.append(Edit(How.CONVENTION, Severity.WARNING))
        if old.has_this != new.has_this:
            is_shifted = new.has_this or len(old.parameters) > 1
            role = "is no longer static" if new.has_this else "is now static"
            return [*edits, Edit(How.THIS, Severity.ERROR if is_shifted else None, after=role)]
        pairs = _paired(old.parameters, new.parameters)
        for before, after in pairs:
            edits += self._parameter(before, after)
        is_explained = any(e.how in (How.PARAMETER_RETYPED, How.PASSED) for e in edits)
        if any(before != after for before, after in pairs) and not is_explained:
            edits += self._moves(pairs)
        return edits

    def _result(self) -> Iterator[Edit]:
        old, new = self._old.result, self._new.result
        if (t.bare(old) is t.VOID) != (t.bare(new) is t.VOID):
            is_added = t.bare(old) is t.VOID
            passing = passing_of(new if is_added else old, self._machine, is_result=True)
            # Nobody reads it, and it takes nothing from the caller.
            is_idle = is_added == self._client_calls
            is_free = passing is not None and not {Carrier.MEMORY, Carrier.X87} & set(passing)
            harm = None if is_idle and is_free else Severity.ERROR
            yield Edit(How.RESULT_RETYPED, harm, "the result", spelt(old), spelt(new))
            return
        held = t.bare(old)
        giver = Giver.LIBRARY if self._client_calls else Giver.CLIENT
        if self._client_calls and isinstance(held, t.PointerType):
            taken = (t.bare(parameter.type) for parameter in self._old.parameters)
            targets = [t.bare(each.target) for each in taken if isinstance(each, t.PointerType)]
            giver = Giver.LOAN if held.sigil != "*" or t.bare(held.target) in targets else giver
        depth = int(any(map(_returns_a_count, self._old.parameters)))
        yield from self._value(How.RESULT_RETYPED, "the result", old, new, giver, depth)

    def _parameter(self, before: int | None, after: int | None) -> Iterator[Edit]:
        old, new = self._old, self._new
        if before is None:
            assert after is not None
            is_open = old.is_variadic  # callers may have passed it all along
            harm = (Severity.WARNING if is_open else Severity.ERROR) if self._client_calls else None
            yield Edit(
                How.PARAMETER_ADDED,
                harm,
                _label(new, after),
                after=spelt(new.parameters[after].type),
            )
        elif after is None:
            harm = Severity.WARNING if self._client_calls else Severity.ERROR
            yield Edit(
                How.PARAMETER_REMOVED, None if new.is_variadic else harm, _label(old, before)
            )
        elif before or not old.has_this or _class_of(old) == _class_of(new):
            giver = Giver.THIS if old.has_this and before == 0 else Giver.CLIENT
            yield from self._value(
                How.PARAMETER_RETYPED,
                _label(old, before),
                old.parameters[before].type,
                new.parameters[after].type,
                giver if self._client_calls else Giver.CALLBACK,
                _array_depth(old.parameters, before),
            )

    def _value(
        self, how: How, label: str, old: t.AnyType, new: t.AnyType, giver: Giver, array_depth: int
    ) -> Iterator[Edit]:
        route = TypeRoute(label, self._reach.route)
        reach = TypeReach(route, giver, Hold.VALUE, self._reach.doubt, array_depth=array_depth)
        if mismatch := self._comparer.compare(old, new, reach):
            yield Edit(how, mismatch.harm, label, spelt(old), spelt(new), mismatch.because)
        record, successor = t.bare(old), t.bare(new)
        if mismatch or not (
            isinstance(record, t.RecordType) or isinstance(successor, t.RecordType)
        ):
            return
        was, now = (
            passing_of(each, self._machine, how is How.RESULT_RETYPED) for each in (old, new)
        )
        if was is None or now is None or was == now:
            return
        because = None
        if isinstance(record, t.RecordType) and isinstance(successor, t.RecordType):
            because = self._blame(record, successor, route)
            if because is None and comparable(record.name) == comparable(successor.name):
                return  # two compilers describe one standard type differently
        yield Edit(How.PASSED, Severity.ERROR, label, described(was), described(now), because)

    def _blame(self, old: t.RecordType, new: t.RecordType, route: TypeRoute) -> Subject | None:
        """Records the change to the class that made the difference."""
        is_foreign = self._comparer.audience.is_foreign
        gained, lost = why_non_trivial(new), why_non_trivial(old)
        why = gained or lost
        culprit = why.record if why and not is_foreign(why.record) else old
        if is_foreign(culprit):
            return None
        change = change_of(culprit, route)
        if why:
            has = (
                why.obstacle
                if why.record is culprit
                else f"a member of type {tidied(why.record.name)}"
            )
            change.edits.append(
                Edit(How.PASSING, None, after=f"{'now has' if gained else 'no longer has'} {has}")
            )
        else:
            change.edits.append(Edit(How.OTHER_REGISTERS, None))
        self._comparer.changes.add(change)
        return change.subject

    def _moves(self, pairs: _Pairs) -> Iterator[Edit]:
        lists = (self._old.parameters, self._new.parameters)
        was, now = (places_of((p.type for p in each), self._machine) for each in lists)
        for before, after in pairs:
            if before is None or after is None:
                continue
            places = (f"position {before + 1}", f"position {after + 1}")
            if was and now:
                places = (was[before], now[after])
            if places[0] != places[1]:
                yield Edit(How.PARAMETER_MOVED, Severity.ERROR, _label(self._old, before), *places)


def _paired(old: tuple[t.Parameter, ...], new: tuple[t.Parameter, ...]) -> _Pairs:
    """By name where the names show what went where, and otherwise by position."""
    before, after = ([parameter.name for parameter in each] for each in (old, new))
    if len(old) == len(new) and (sorted(before) != sorted(after) or before.count("") > 1):
        return [(position, position) for position in range(len(old))]
    pairs: _Pairs = []
    for position, name in enumerate(after):
        if name and before.count(name) == 1:
            pairs.append((before.index(name), position))
        else:
            is_renamed = position < len(old) and (
                not before[position] or before[position] not in after
            )
            pairs.append((position if is_renamed else None, position))
    kept = {pair[0] for pair in pairs}
    return pairs + [(position, None) for position in range(len(old)) if position not in kept]


def _class_of(method: t.FunctionType) -> str:
    """It differs only where a symbol has become an alias for another class's function."""
    this = t.bare(method.parameters[0].type)
    record = t.bare(this.target) if isinstance(this, t.PointerType) else None
    return comparable(record.name) if isinstance(record, t.RecordType) else ""


def _label(function: t.FunctionType, position: int) -> str:
    if function.has_this and position == 0:
        return "this"
    return f"parameter {function.parameters[position].name or position + 1 - function.has_this}"


def _is_integer(type_: t.AnyType) -> bool:
    held = t.bare(type_)
    return isinstance(held, t.ScalarType) and held.size > 1 and held.nature is not t.Nature.FLOAT


def _returns_a_count(parameter: t.Parameter) -> bool:
    held = t.bare(parameter.type)
    is_count = LENGTH.search(parameter.name) and "len" not in parameter.name.lower()
    return bool(is_count) and isinstance(held, t.PointerType) and _is_integer(held.target)


def _array_depth(parameters: tuple[t.Parameter, ...], position: int) -> int:
    """Only names can tell an array with its length from a handle with some number."""
    if not PLURAL.search(parameters[position].name):
        return 0
    for other in parameters[max(position - 1, 0) : position + 2]:
        if LENGTH.search(other.name) and _is_integer(other.type):
            return 1
        if _returns_a_count(other):
            pointer = t.bare(parameters[position].type)
            return 1 + (
                isinstance(pointer, t.PointerType)
                and isinstance(t.bare(pointer.target), t.PointerType)
            )
    return 0
