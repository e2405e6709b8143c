"""What clients can do with a record: allocate it, derive from it, or touch its private members."""

from collections import Counter

from buildcfg.binaries.dwarf import types as t
from buildcfg.binaries.names import parse
from buildcfg.releases.changes import Harm, capped
from buildcfg.releases.conventions import STATED_SIZE
from buildcfg.releases.interface.audience import Audience
from buildcfg.releases.types.passing import why_non_trivial
from buildcfg.releases.types.reach import Exposure
from buildcfg.report import Severity


def harm_of_growth(record: t.RecordType, exposure: Exposure, audience: Audience) -> Harm:
    """A longer record overruns the room that a client sets aside, if clients set any aside."""
    if exposure.is_copied or exposure.is_indexed:
        return Severity.ERROR
    if _has_only_private_constructors(record):
        return None
    is_taken = exposure.is_accepted or exposure.is_this
    if not is_taken:  # clients may still walk an array of them
        return Severity.NOTE
    if _states_its_size(record):
        return Severity.WARNING
    if not exposure.may_be_the_librarys:
        return Severity.ERROR
    is_open = any(m.access is t.Access.PUBLIC and not m.is_deleted for m in record.constructors)
    return Severity.ERROR if is_open and _is_constructed(record, audience) else Severity.WARNING


def harm_of_new_virtual(record: t.RecordType, exposure: Exposure, audience: Audience) -> Harm:
    """A class that a client derives from the old one has no such slot in its vtable."""
    if _has_only_private_constructors(record) or audience.is_final(record.path[-1]):
        return None
    mangled = audience.classes.mangled_name(record.name)
    if mangled and (derives := audience.clients_derive(mangled)) is not None:
        return Severity.ERROR if derives else None
    if exposure.is_returned:
        return Severity.WARNING
    if exposure.is_accepted:
        return Severity.ERROR
    is_the_librarys = exposure.is_lent or (mangled and audience.classes.has_subclass(mangled))
    return Severity.ERROR if exposure.is_this and not is_the_librarys else Severity.WARNING


def harm_of_filling_the_tail(record: t.RecordType, exposure: Exposure, audience: Audience) -> Harm:
    """A subclass puts its own members in the padding that ends its base, unless that is plain C."""
    members, methods, _ = record.body
    accesses = {each.access for each in members} | {each.access for each in methods}
    is_plain = not record.constructors and not any(method.is_virtual for method in methods)
    if is_plain and all(member.access is t.Access.PUBLIC for member in members):
        return None
    harm = harm_of_new_virtual(record, exposure, audience)
    # Most classes that could be a base never are.
    mangled = audience.classes.mangled_name(record.name)
    is_a_base = t.Access.PROTECTED in accesses or (mangled and audience.clients_derive(mangled))
    return harm if is_a_base else capped(harm, Severity.WARNING)


@t.per_record
def is_sealed(record: t.RecordType, member: t.DataMember, audience: Audience) -> bool:
    """Whether no code that a client compiles can touch that member."""
    if member.access is not t.Access.PRIVATE or not record.constructors:
        return False
    methods, held = record.body.methods, t.element_of(member.type)
    needs_destroying = isinstance(held, t.RecordType) and why_non_trivial(held)
    if needs_destroying and not any(method.name.startswith("~") for method in methods):
        return False
    exported = audience.old.strong_members.get(record.path, ())
    inline = Counter(
        method.name
        for method in methods
        if method.access is not t.Access.PRIVATE and not (method.is_deleted or method.is_virtual)
    ) - Counter(name.bare_path[-1] for name in exported)
    own, headers = record.path[-1], audience.headers
    # A constructor or a destructor can touch a member without naming it.
    if headers and own not in inline and f"~{own}" not in inline:
        return not inline or headers.mentions_only_once(own, member.name)
    return not inline


def _has_only_private_constructors(record: t.RecordType) -> bool:
    constructors = record.constructors
    return bool(constructors) and all(
        method.access is t.Access.PRIVATE or method.is_deleted for method in constructors
    )


def _is_constructed(record: t.RecordType, audience: Audience) -> bool:
    """False only if the named clients call none of its constructors, and none is inline."""
    if audience.demands is None:
        return True
    members = audience.old.strong_members.get(record.path, ())
    exported = [name for name in members if name.bare_path[-1] == record.path[-1]]
    is_inline = len(exported) < sum(not method.is_deleted for method in record.constructors)
    used = {parse(symbol.name).text for symbol in audience.demands}
    return is_inline or any(name.text in used for name in exported)


def _states_its_size(record: t.RecordType) -> bool:
    first, *rest = record.body.members or (None,)
    if first is None or not STATED_SIZE.search(first.name):
        return False
    # A plain `size` before a pointer or an array is that buffer's.
    follows = t.bare(rest[0].type) if rest else None
    is_buffer = first.name == "size" and isinstance(follows, t.PointerType | t.ArrayType)
    return isinstance(t.bare(first.type), t.ScalarType) and not is_buffer
