"""Whether a value of one type can stand where one of another did.

Only the layout counts, so a new name or typedef changes nothing. A record that both sides name is
not opened here: it is handed to `meet`, and becomes a change of its own.
"""

from collections.abc import Callable, Hashable

from buildcfg.binaries.dwarf import types as t
from buildcfg.binaries.dwarf.spelling import comparable, spelt, tidied
from buildcfg.releases.changes import (
    AbiChange,
    AbiTopic,
    Changes,
    Doubt,
    Edit,
    How,
    Subject,
    change_of,
    worst,
)
from buildcfg.releases.conventions import RESERVED, SOURCE_FILE
from buildcfg.releases.interface.audience import PUBLIC, Audience, Standing
from buildcfg.releases.interface.exports import Exports
from buildcfg.releases.types.calls import CallComparison
from buildcfg.releases.types.foreign import compare_foreign, is_standard, template_of
from buildcfg.releases.types.leaves import Leaf, leaves_of
from buildcfg.releases.types.ownership import is_sealed
from buildcfg.releases.types.reach import Giver, Hold, Mismatch, TypeReach
from buildcfg.releases.types.scalars import Scalar, scalar_harm
from buildcfg.report import Severity

Meet = Callable[[t.NamedType, t.NamedType, TypeReach], None]
_INDIRECT = (Hold.POINTER, Hold.ARRAY)


class TypeComparison:
    def __init__(self, audience: Audience, new: Exports, changes: Changes, meet: Meet) -> None:
        self.audience, self.changes = audience, changes
        self._new, self._meet = new, meet
        self.only_declared: dict[str, None] = {}  # classes that clients see and DWARF does not
        self.entry_points: dict[t.NamedType, dict[str, None]] = {}
        self._known: dict[Hashable, Mismatch | None] = {}

    def compare(self, old: t.AnyType, new: t.AnyType, reach: TypeReach) -> Mismatch | None:
        before, after = t.bare(old), t.bare(new)
        if named := [alias for alias in t.aliases(old) if alias.name]:
            reach = reach._replace(typedef=named[-1])
        if isinstance(before, t.NamedType):
            self.entry_points.setdefault(before, {})[reach.route.steps()[0]] = None
        mismatch = self._compare(before, after, reach)
        if mismatch and mismatch.because is None:
            return mismatch._replace(because=self._redefined(old, new, reach))
        return mismatch

    def _compare(self, old: t.BareType, new: t.BareType, reach: TypeReach) -> Mismatch | None:
        if isinstance(old, t.PointerType) and isinstance(new, t.PointerType):
            return self._pointers(old, new, reach)
        if isinstance(old, t.EnumType) and isinstance(new, t.EnumType):
            return self._enums(old, new, reach)
        if isinstance(old, Scalar) and isinstance(new, Scalar):
            harm = scalar_harm(old, new, reach)
            return Mismatch(harm) if harm else None
        if isinstance(old, t.ArrayType) and isinstance(new, t.ArrayType):
            return self._arrays(old, new, reach)
        # Each of the rest can take long, and a type may name one many times over.
        key = (old, new, *reach._replace(typedef=None)[1:], reach.typedef and reach.typedef.name)
        if key not in self._known:
            self._known[key] = None
            self._known[key] = self._compounds(old, new, reach)
        return self._known[key]

    def _compounds(self, old: t.BareType, new: t.BareType, reach: TypeReach) -> Mismatch | None:
        if isinstance(old, t.RecordType) and isinstance(new, t.RecordType):
            return self._records(old, new, reach)
        if isinstance(old, t.FunctionType) and isinstance(new, t.FunctionType):
            client_calls = not reach.is_from_client
            edits = CallComparison(self, old, new, reach, client_calls).edits()
            harm = worst(edit.harm for edit in edits)
            return next((Mismatch(harm, e.because) for e in edits if harm and e.harm is harm), None)
        if isinstance(old, t.FunctionType) or isinstance(new, t.FunctionType):
            return Mismatch(Severity.ERROR)
        return self._by_leaves(old, new, reach)

    def _redefined(self, old: t.AnyType, new: t.AnyType, reach: TypeReach) -> Subject | None:
        """The innermost typedef that both sides use is where the source changed."""
        theirs = {alias.name: alias for alias in t.aliases(new) if alias.name}
        alias = next((a for a in reversed(list(t.aliases(old))) if a.name in theirs), None)
        if alias is None:
            return None
        subject = Subject(AbiTopic.TYPEDEF, comparable(alias.name))
        edit = Edit(How.REDEFINED, None, "", spelt(alias.target), spelt(theirs[alias.name].target))
        self.changes.add(
            AbiChange(subject, f"typedef {tidied(alias.name)}", reach.route, edits=[edit])
        )
        return subject

    def _pointers(
        self, old: t.PointerType, new: t.PointerType, reach: TypeReach
    ) -> Mismatch | None:
        targets = (t.bare(old.target), t.bare(new.target))
        if t.VOID in targets:
            return None
        inner = reach._replace(
            hold=Hold.ARRAY if reach.array_depth == 1 else Hold.POINTER,
            is_writable=reach.is_from_client and not t.is_const(old.target),
            array_depth=max(reach.array_depth - 1, 0),
            is_held=False,
        )
        is_data = not isinstance(targets[0], t.FunctionType)
        if reach.is_writable and is_data and targets[0] is not reach.holder:
            filled_in = inner._replace(giver=Giver.LIBRARY, is_writable=False)
            self.compare(old.target, new.target, filled_in)
        mismatch = self.compare(old.target, new.target, inner)
        if mismatch is None or mismatch.harm is None:
            return None
        # Bytes may stand for any record, much as void does.
        has_bytes = any(isinstance(each, t.ScalarType) and each.size == 1 for each in targets)
        is_loose = has_bytes and any(isinstance(each, t.RecordType) for each in targets)
        return mismatch._replace(harm=Severity.WARNING) if is_loose else mismatch

    def _arrays(self, old: t.ArrayType, new: t.ArrayType, reach: TypeReach) -> Mismatch | None:
        if old.is_vector or new.is_vector:
            is_same = old.is_vector == new.is_vector and t.size_of(old) == t.size_of(new)
            return None if is_same else Mismatch(Severity.ERROR)
        is_last_rank = not isinstance(t.bare(old.element), t.ArrayType)
        several = Hold.MEMBER if old.count == 1 and reach.hold is Hold.MEMBER else Hold.ARRAY
        is_held = reach.hold is Hold.MEMBER
        inner = reach._replace(hold=several, is_held=is_held or reach.is_held, array_depth=0)
        if mismatch := self.compare(old.element, new.element, inner):
            return mismatch if is_last_rank else mismatch._replace(harm=Severity.ERROR)
        if old.count == new.count:
            return None
        if not old.count or not new.count:  # a flexible array, however it is written
            return Mismatch(None)
        is_tolerable = new.count > old.count and reach.hold in (Hold.MEMBER, Hold.VARIABLE)
        return Mismatch(None if is_tolerable else Severity.ERROR)

    def _enums(self, old: t.EnumType, new: t.EnumType, reach: TypeReach) -> Mismatch | None:
        harm = scalar_harm(old, new, reach)
        if self._is_replaced(old, new):
            return Mismatch(harm) if harm else None
        standing = self._standing(old, reach)
        if standing.is_public and not self.audience.is_foreign(old):
            self._meet(old, new, reach._replace(doubt=reach.doubt or standing.doubt))
        return Mismatch(harm, change_of(old, reach.route).subject) if harm else None

    def _records(self, old: t.RecordType, new: t.RecordType, reach: TypeReach) -> Mismatch | None:
        if SOURCE_FILE.search(old.file) and not self._standing(old, reach).is_public:
            return None
        are_foreign = [self.audience.is_foreign(each) for each in (old, new)]
        if all(are_foreign) and (is_standard(old) or template_of(old) == template_of(new)):
            return compare_foreign(self, old, new, reach)
        standing = self._standing(old, reach)
        if old.size is None or new.size is None:
            self._note_if_public(old, standing, reach)
            return None
        if not standing.is_public:
            return None
        reach = reach._replace(doubt=reach.doubt or standing.doubt)
        if any(are_foreign) or self._is_replaced(old, new):
            return self._by_leaves(old, new, reach)
        self._meet(old, new, reach)
        return Mismatch(None, change_of(old, reach.route).subject) if old.size != new.size else None

    def _note_if_public(self, old: t.RecordType, standing: Standing, reach: TypeReach) -> None:
        headers = self.audience.headers
        is_defined = headers and headers.defines(old.path[-1])
        is_needed = reach.hold is not Hold.POINTER or reach.giver is Giver.THIS or is_defined
        may_be_public = old.size is None or standing.is_public
        if is_needed and may_be_public and not self.audience.is_foreign(old):
            self.only_declared[tidied(old.name)] = None

    def _standing(self, old: t.NamedType, reach: TypeReach) -> Standing:
        audience, holder, member = self.audience, reach.holder, reach.member
        if reach.hold is Hold.MEMBER or reach.is_held:
            standing = PUBLIC
        elif reach.hold is Hold.VALUE:  # whoever calls it has the definition
            is_seen = audience.demands is not None or audience.of_type(old) == PUBLIC
            return Standing(True, None if is_seen else Doubt.PRIVATE_HEADER)
        else:
            standing = audience.of_type(old, reach.typedef.file() if reach.typedef else "")
        if not holder or not member or member.access is not t.Access.PRIVATE:
            return standing
        if is_sealed(holder, member, audience):
            return standing._replace(doubt=standing.doubt or Doubt.PRIVATE_MEMBER)
        is_pointed_to = reach.hold is not Hold.MEMBER and not reach.is_held
        if is_pointed_to and old.file != holder.file and not audience.headers:
            return standing._replace(doubt=Doubt.PRIVATE_HEADER)
        return standing

    def _is_replaced(self, old: t.NamedType, new: t.NamedType) -> bool:
        """Another type took its place, which is not the same as its having a new name."""
        if not old.name or not new.name or comparable(old.name) == comparable(new.name):
            return False
        sides = ((self._new.debug, old), (self.audience.old.debug, new))
        is_instance = "<" in old.name and "<" in new.name
        return is_instance or any(debug and debug.type_named(each.path) for debug, each in sides)

    def _by_leaves(self, old: t.BareType, new: t.BareType, reach: TypeReach) -> Mismatch | None:
        if isinstance(old, t.RecordType) and reach.hold in _INDIRECT:
            standing = self._standing(old, reach)
            if not standing.is_public or standing.doubt:
                return None
        before, after = t.size_of(old), t.size_of(new)
        if before is None or after is None:
            return None
        # Clients may go on reading the start of a longer thing that the library owns.
        is_prefix = reach.hold is Hold.POINTER and not reach.is_from_client and before < after
        if before != after and not is_prefix:
            return Mismatch(Severity.ERROR)
        offered: dict[tuple[int, int], list[Leaf]] = {}
        for leaf in leaves_of(new) or ():
            offered.setdefault((leaf.bit_offset, leaf.bits), []).append(leaf)
        inner = reach._replace(hold=Hold.MEMBER, array_depth=0, typedef=None)
        harms = []
        for leaf in (leaves_of(old) or ()) if offered else ():
            if RESERVED.search(leaf.name):
                continue
            choices = offered.get((leaf.bit_offset, leaf.bits), ())  # several, in a union
            found = [self.compare(leaf.type, each.type, inner) for each in choices]
            if all(found):
                harms += [each.harm for each in found if each] or [Severity.ERROR]
        harm = worst(harms)
        return Mismatch(harm) if harm else None
