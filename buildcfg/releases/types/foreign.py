"""Types of the standard library and the system. Their insides vary with the compiler's release and
stay compatible, so only their names, sizes and template arguments are compared."""

from collections.abc import Iterator

from buildcfg.binaries.dwarf import types as t
from buildcfg.binaries.dwarf.spelling import comparable, spelt
from buildcfg.binaries.names.abi_markers import abi_in, uses_debug_mode, without_abi
from buildcfg.binaries.names.cxx_abi import DEBUG_MODE_MACRO, LIBCXX, StandardLibrary, StringAbi
from buildcfg.binaries.names.differences import Difference, Kind
from buildcfg.binaries.names.structure import template_arguments
from buildcfg.releases.changes import (
    AbiChange,
    AbiTopic,
    Edit,
    How,
    Subject,
    TypeRoute,
    change_of,
    in_bytes,
    worst,
)
from buildcfg.releases.conventions import STANDARD_NAMESPACES, STANDARD_POINTERS
from buildcfg.releases.types.reach import Comparer, Giver, Hold, Mismatch, TypeReach
from buildcfg.report import Severity


def is_standard(record: t.RecordType) -> bool:
    return record.path[0] in STANDARD_NAMESPACES


def template_of(record: t.RecordType) -> str:
    return "::".join(part.partition("<")[0] for part in record.path)


def compare_foreign(
    comparer: Comparer, old: t.RecordType, new: t.RecordType, reach: TypeReach
) -> Mismatch | None:
    before, after = template_of(old), template_of(new)
    if without_abi(before) != without_abi(after):
        return Mismatch(Severity.ERROR)
    if difference := _abi_difference(before, after):
        subject = Subject(AbiTopic.SYMBOLS, "", difference)
        edit = Edit(How.RESPELT, None, spelt(old), after=spelt(new))
        comparer.changes.add(AbiChange(subject, "", reach.route, edits=[edit]))
        return Mismatch(Severity.ERROR, subject)

    mismatches = list(_arguments(comparer, old, new, reach))
    if harm := worst(mismatch.harm for mismatch in mismatches):
        return next(mismatch for mismatch in mismatches if mismatch.harm is harm)
    if _numbers(old) != _numbers(new):  # the length of a std::array, or the unit of a duration
        is_longer = reach.hold is Hold.MEMBER and (old.size or 0) < (new.size or 0)
        is_same_room = old.size == new.size and bool(old.body.members)
        return Mismatch(None if is_longer else Severity.WARNING if is_same_room else Severity.ERROR)
    if old.size is None or new.size is None or old.size == new.size:
        return None
    if mismatches:  # it holds its argument, as std::optional does
        return mismatches[0]
    change = change_of(old, reach.route)
    harm = None if reach.hold is Hold.MEMBER else Severity.WARNING
    change.edits.append(Edit(How.RESIZED, None, "", in_bytes(old.size), in_bytes(new.size)))
    comparer.changes.add(change)
    return Mismatch(Severity.ERROR if reach.hold is Hold.VALUE else harm, change.subject)


def _numbers(record: t.RecordType) -> list[str]:
    return [
        each.rstrip("ULul") for each in template_arguments(record.path[-1]) if each[:1].isdigit()
    ]


def _abi_difference(before: str, after: str) -> Difference | None:
    names = (before, after)
    libraries = [
        StandardLibrary.LIBCXX if is_libcxx(n) else StandardLibrary.LIBSTDCXX for n in names
    ]
    if libraries[0] is not libraries[1]:
        return Difference(Kind.STANDARD_LIBRARY, *libraries)
    if uses_debug_mode(before) != uses_debug_mode(after):
        return Difference(Kind.DEBUG_MODE, *(DEBUG_MODE_MACRO * uses_debug_mode(n) for n in names))
    if ("__cxx11" in before) != ("__cxx11" in after):
        strings = StringAbi.NEW if "__cxx11" in before else StringAbi.OLD
        return Difference(Kind.STRING_ABI, strings, strings.other)
    return None


def is_libcxx(name: str) -> bool:
    return abi_in(name) == LIBCXX


def _arguments(
    comparer: Comparer, old: t.RecordType, new: t.RecordType, reach: TypeReach
) -> Iterator[Mismatch]:
    before, after = old.template_arguments, new.template_arguments
    pairs = list(zip(before, after, strict=False))
    if len(before) != len(after):  # one side has only a name to go by, or they really differ
        by_name = {comparable(spelt(each)): each for each in after}
        pairs = [
            (each, by_name[name]) for each in before if (name := comparable(spelt(each))) in by_name
        ]
    is_pointer = old.path[-1].partition("<")[0] in STANDARD_POINTERS
    inner = reach._replace(
        route=TypeRoute(spelt(old), reach.route),
        giver=Giver.CLIENT if reach.giver is Giver.THIS else reach.giver,
        hold=Hold.POINTER if is_pointer else Hold.ARRAY,
        array_depth=0,
        typedef=None,
        is_held=False,
    )
    for argument, successor in pairs:
        if t.VOID not in (argument, successor) and (
            mismatch := comparer.compare(argument, successor, inner)
        ):
            yield mismatch
