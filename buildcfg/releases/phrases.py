"""What to say about each way of changing, and how to make that change compatibly."""

from typing import NamedTuple

from buildcfg.binaries.names.cxx_abi import DEBUG_MODE_MACRO, StringAbi
from buildcfg.binaries.names.differences import Difference, Kind
from buildcfg.releases.changes import Doubt, How


class Phrase(NamedTuple):
    headline: str
    line: str  # of evidence, for each edit
    cure: str
    explains: bool = False  # it heads the finding even if its effects are worse than it


_NEW_FUNCTION = (
    "keep {title} as it was, and add the new form under another name or a new symbol version"
)
_NEW_MEMBERS = (
    "keep the layout: put new data in reserved space or behind a pointer, or in a new type with "
    "functions of its own"
)
_OLD_PLACES = "keep every member at its old offset"
_NEW_VIRTUALS = (
    "leave the virtual functions as they were; add a non-virtual one, or a derived interface"
)

PHRASES = {
    How.LIBRARY_GONE: Phrase(
        "{library} is not in the new release",
        "effect: what was linked with it, or opens it, no longer loads",
        "keep shipping it, if only as a library that needs its successor",
    ),
    How.OTHER_MACHINE: Phrase(
        "{library} was built for {before}, and now for {after}",
        "effect: the loader passes over it",
        "compare two builds for one processor",
    ),
    How.NEW_SONAME: Phrase(
        "{before} is now {after}",
        "programs that were built against the old release must keep it, or be rebuilt",
        "",
    ),
    How.NEW_DEPENDENCY: Phrase(
        "{library} now needs {part}, which is neither in the new release nor on this machine",
        "effect: wherever {part} is absent, no client loads",
        "ship {part}, or make the package depend on it",
    ),
    How.VERSIONS_DROPPED: Phrase(
        "{library} has lost its symbol versions",
        "effect: each old client starts with the complaint: no version information available",
        "link it with its version script again",
    ),
    How.VERSION_GONE: Phrase(
        "the version {title} is gone",
        "old clients ask for {part} in that version",
        "keep the node {title} in the version script, with its symbols; new ones go in a new node",
    ),
    How.OTHER_VERSION: Phrase(
        "{parts} moved from {before} to {after}",
        "{part} is only in {after}",
        "keep {it} in {before}, or export {it} in both versions with __attribute__((symver))",
    ),
    How.RESPELT: Phrase("", "{part} is now {after}", ""),
    How.REDECLARED: Phrase(
        "{parts} {is} declared differently, and so linked by another name",
        "{part} is now {after}",
        "keep the old declaration as an overload that calls the new one",
    ),
    How.HIDDEN: Phrase(
        "{parts} {is} no longer exported",
        "{part} is still defined, but hidden or local",
        "export {it} again: look at the visibility attribute, -fvisibility and the version script",
    ),
    How.MOVED_AWAY: Phrase(
        "{parts} moved to {after}, which it does not load",
        "{part} is now in {after}",
        "link {library} with {after}, after -Wl,--no-as-needed",
    ),
    How.OTHER_KIND: Phrase(
        "{title} was {before}, and is now {after}",
        "{part} was {before} and is {after}",
        "keep {title} as {before}, and give the new thing another name",
    ),
    How.BOUND_LOCALLY: Phrase(
        "it no longer shares {parts} with its clients",
        "a program has its own copy of {part}, and the library now keeps to the original",
        "drop -Bsymbolic or the protected visibility; -Bsymbolic-functions is safe",
    ),
    How.READ_ONLY: Phrase(
        "{title} is now read-only",
        "a library that writes to {part} crashes",
        "keep {title} writable",
    ),
    How.REDEFINED: Phrase(
        "{title} has another meaning",
        "it was {before} and is {after}",
        "keep the typedef, and add a new one with new functions that use it",
    ),
    How.BECAME_POLYMORPHIC: Phrase(
        "{title} gained a vtable pointer",
        "it now has a virtual function or base",
        "keep the class without virtual functions; put them in a new class that holds it",
    ),
    How.BASE_ADDED: Phrase("{title} gained the base {parts}", "{part} is a new base", _NEW_MEMBERS),
    How.BASE_REMOVED: Phrase(
        "{title} no longer derives from {parts}",
        "{part} is no longer a base",
        "keep {parts} among its bases, in the same place",
    ),
    How.BASE_VIRTUAL: Phrase(
        "{title} inherits in another way",
        "{part} was {before} and is {after}",
        "keep each base virtual or not, as it was",
    ),
    How.MEMBER_ADDED: Phrase(
        "{title} gained {parts}", "{part} ({after}) is new, at {before}", _NEW_MEMBERS
    ),
    How.MEMBER_REMOVED: Phrase(
        "{title} lost {parts}",
        "{part} was at {before}, and is gone",
        "keep the member in its place, and mark it as unused",
    ),
    How.MEMBER_RETYPED: Phrase(
        "{title} has another type for {parts}",
        "{part} was {before} and is {after}",
        "keep the member's type; a wider one must be a new member, in reserved space or a new type",
        explains=True,
    ),
    How.MEMBER_RETIRED: Phrase(
        "{title} no longer has {parts}",
        "{part} is gone, though its room is kept",
        "see that the library still honours what old clients store there",
    ),
    How.PADDING_USED: Phrase(
        "{title} gained {parts} in its padding",
        "{part} ({after}) is new at {before}, which old clients leave unset",
        "read {parts} only in objects that the library has initialised",
    ),
    How.TAIL_USED: Phrase(
        "{title} gained {parts} in the padding at its end",
        "{part} ({after}) is new at {before}, where a client's subclass keeps its own first member",
        _NEW_MEMBERS,
    ),
    How.REORDERED: Phrase("{title} has its members in another order", "", _OLD_PLACES),
    How.REALIGNED: Phrase(
        "{title} now needs an alignment of {after}",
        "it must be aligned to {after}, which old clients do not ensure",
        "keep the old alignment, and let the library copy it or use unaligned loads",
    ),
    How.REPACKED: Phrase(
        "{title} has other padding",
        "its members and their order are the same: look for `packed`, `#pragma pack` or `alignas`",
        _OLD_PLACES,
    ),
    How.MEMBER_MOVED: Phrase(
        "{title} has moved {parts}", "{part} moved from {before} to {after}", _OLD_PLACES
    ),
    How.PASSING: Phrase(
        "{title} {after}, so calls pass it in another way",
        "it {after}",
        "keep its destructor and its copy and move constructors as they were: one with a body, "
        "even an empty one, makes calls pass the class by address",
    ),
    How.OTHER_REGISTERS: Phrase(
        "{title} is passed in other registers",
        "integers and floating-point numbers now share its words differently",
        "keep its members as they were, or pass the new form by pointer to new functions",
    ),
    How.VIRTUAL_ADDED: Phrase(
        "{title} gained the virtual {parts}", "{part} is new, in {after}", _NEW_VIRTUALS
    ),
    How.VIRTUAL_REMOVED: Phrase(
        "{title} lost the virtual {parts}",
        "{part} had {before}, and is gone",
        "keep the virtual function in its place, if only as a stub",
    ),
    How.VIRTUAL_MOVED: Phrase(
        "{title} has its virtual functions in other slots",
        "{part} moved from {before} to {after}",
        "declare the virtual functions in their old order",
    ),
    How.VTABLE_RESIZED: Phrase(
        "{title} has another number of virtual functions",
        "its vtable had {before} and has {after}",
        _NEW_VIRTUALS,
    ),
    How.ENUMERATOR_ADDED: Phrase(
        "{title} gained {parts}",
        "{part} is new, and takes the number {after}",
        "add enumerators at the end, or give each its number",
    ),
    How.ENUMERATOR_REMOVED: Phrase(
        "{title} lost {parts}",
        "{part} was {before}, and old clients may still use that number",
        "keep the enumerator and its number, and mark it as deprecated",
        explains=True,
    ),
    How.RENUMBERED: Phrase(
        "{title} has other numbers for {parts}",
        "{part} was {before} and is {after}",
        "give each enumerator its old number",
    ),
    How.COUNT_GREW: Phrase(
        "{title} has another value for {parts}",
        "{part} was {before} and is {after}; that hurts only where it sizes a client's array",
        "",
    ),
    How.ENUM_RESIZED: Phrase(
        "{title} has another size",
        "it had {before} and has {after}",
        "keep its underlying type: do not name another, add a number that needs a wider one, or "
        "change -fshort-enums",
    ),
    How.THIS: Phrase(
        "{title} {after}",
        "its symbol is the same, but each argument is now in another register",
        "keep the old member function, and give the new one another name",
    ),
    How.CONVENTION: Phrase(
        "{title} has another calling convention", "its attribute changed", _NEW_FUNCTION
    ),
    How.PARAMETER_ADDED: Phrase(
        "{title} gained {parts}",
        "{part} ({after}) is new, and old code knows nothing of it",
        _NEW_FUNCTION,
    ),
    How.PARAMETER_REMOVED: Phrase(
        "{title} lost {parts}", "{part} is gone", _NEW_FUNCTION, explains=True
    ),
    How.PARAMETER_RETYPED: Phrase(
        "{title} has another type for {parts}", "{part} was {before} and is {after}", _NEW_FUNCTION
    ),
    How.RESULT_RETYPED: Phrase(
        "{title} returns {after} instead of {before}",
        "{part} was {before} and is {after}",
        _NEW_FUNCTION,
    ),
    How.PARAMETER_MOVED: Phrase(
        "{title} has its parameters in another order",
        "{part} moved from {before} to {after}",
        _NEW_FUNCTION,
    ),
    How.PASSED: Phrase(
        "{title} passes {parts} in another way",
        "{part} was passed {before}, and now {after}",
        _NEW_FUNCTION,
    ),
    How.RETYPED: Phrase(
        "{title} has another type",
        "its type was {before} and is {after}",
        "keep {title} as it was, and add a new variable, or better a function that returns it",
    ),
    How.RESIZED: Phrase(
        "{title} has another size",
        "the size was {before} and is {after}",
        "keep the size, and offer the new form through a function that returns a pointer",
    ),
    How.REMOVED: Phrase(
        "{parts} {is} gone",
        "{part} is not exported any more",
        "keep {it}, if only as a deprecated stub that calls what replaces {it}",
    ),
    How.INSTANCE_GONE: Phrase(
        "it no longer instantiates {parts}",
        "{part} is gone",
        "clients make their own copies, unless a header says `extern template`; --headers or "
        "--used-by settles that",
    ),
    How.UNDECLARED_GONE: Phrase(
        "{parts} {is} gone, but the public headers gave no access to {it}", "{part} is gone", ""
    ),
}

DOUBTS = {
    Doubt.PRIVATE_HEADER: "its header may not be installed; --headers says which are",
    Doubt.PRIVATE_MEMBER: "only a private member leads to it, and no inline code uses that",
    Doubt.PRIVATE_CLASS: "the class is private to another, so only inline code can use it",
    Doubt.NOT_DECLARED: "the headers do not spell the name out, so clients may never use it",
    Doubt.NEWER_HEADERS: "the headers lack it, but look like the new release's; give the old ones",
    Doubt.INLINE: "only inline code leads to it, and a client may keep to its own copy of that",
    Doubt.EXTERN_TEMPLATE: "that hurts only if an `extern template` means this instance",
    Doubt.UNREACHED: "it is in a public header, but no exported function names it",
    Doubt.WEAK_REFERENCE: "the client's reference is weak, so it loads, and may do without",
    Doubt.PYTHON_MODULE: "this is a Python module, which other files seldom link with",
    Doubt.NO_DEBUG_INFO: "only DWARF or --headers can show whether clients know the class",
    Doubt.DEPENDENCY_ABSENT: "it may have moved to a library that cannot be found here",
    Doubt.WHO_ALLOCATES: "that is safe if the library allocates it, or is told its size",
    Doubt.WHO_DERIVES: "that is safe unless clients derive from the class",
}


def respelling(difference: Difference) -> tuple[str, str]:
    """The headline and the cure, when one change gave many names another spelling."""
    kind, before, after = difference
    match kind:
        case Kind.STRING_ABI:
            return (
                f"it was built with libstdc++'s {before} std::string, and now with the {after} one",
                f"build it with {StringAbi(before).flag}",
            )
        case Kind.DEBUG_MODE:
            was = "with" if before else "without"
            return (
                f"only one release has {DEBUG_MODE_MACRO}",
                f"build it {was} -D{DEBUG_MODE_MACRO}",
            )
        case Kind.STANDARD_LIBRARY:
            return (
                f"it was built with {before}, and now with {after}",
                f"build it with -stdlib={before}",
            )
        case Kind.LINKAGE:
            cure = (
                'declare them extern "C" again'
                if before == "C"
                else "keep the C++ names as wrappers"
            )
            return f"names that had {before} linkage now have {after} linkage", cure
        case Kind.INTEGER_WIDTH:
            return (
                f"it had names for {before}-bit integers, and now for {after}",
                "export both sets",
            )
        case Kind.FORTRAN:
            return (
                "its names have another prefix, underscore or letter case",
                "export both spellings",
            )
    what = "ABI tag" if kind is Kind.ABI_TAG else "namespace or suffix"
    return (
        f"its names have another {what}: {after or 'none'} instead of {before or 'none'}",
        f"change the {what} only together with the soname",
    )
