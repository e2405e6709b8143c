"""A process in lines of text: what it loads, and how one name binds."""

from collections.abc import Callable, Sequence

from buildcfg.binaries.elf import Lookup, Symbol
from buildcfg.binaries.elf import constants as c
from buildcfg.binaries.names import readable
from buildcfg.inspector.loader.objects import Binding, Load, LoadedObject
from buildcfg.inspector.loader.outlines import answers_to, indented, keyword_of
from buildcfg.report.wording import listing

Settle = Callable[[Binding], Binding]


def tree(loads: Sequence[Load]) -> list[str]:
    """Each library stands once, under the file whose request loaded it."""
    return [line for load in loads for line in _load_tree(load)]


def _load_tree(load: Load) -> list[str]:
    if load.root is None:
        return [f"{load.requested}  [dlopen: does not load]"]
    if not load.objects:
        return [f"{load.root.path}  [dlopen: already loaded]"]
    children: dict[LoadedObject | None, list[LoadedObject | str]] = {}
    for member in load.objects:
        children.setdefault(member.needed_by, []).append(member)
    for missing in load.missing:
        refusal = missing.stopped_at or next(iter(missing.passed_over), None)
        line = f"{missing.name} => {refusal.problem if refusal else 'not found'}"
        children.setdefault(missing.needed_by, []).append(line)

    scope = "RTLD_GLOBAL" if load.global_scope else "RTLD_LOCAL"
    title = load.root.path + ("" if load.is_startup else f"  [dlopen, {scope}]")
    return [title, *indented(load.root, children, _line_of)]


def _line_of(member: LoadedObject) -> str:
    rule = member.found_by if member.preloaded else member.place
    return f"{member.file.soname or member.name} => {member.path}  [{rule}]"


def why(loads: Sequence[Load], settle: Settle, text: str) -> list[str]:
    """`text` is a name as the files spell it, or demangled, with or without its parameters."""
    members = [member for load in loads for member in load.objects]
    lines = []
    for name in _spellings(members, text):
        lines.append(name if readable(name) == name else f"{readable(name)}  ({name})")
        definitions = [(m, symbol) for m in members for symbol in m.file.symbols.named(name)]
        lines += [f"  defined in {member.path}{_traits(symbol)}" for member, symbol in definitions]
        if not definitions:
            lines.append("  defined nowhere")
        lines += _uses(settle, members, name) or ["  used by nothing through the loader"]
    return lines or [f"{text}: nothing that {members[0].name} loads defines or uses it"]


def _spellings(members: list[LoadedObject], text: str) -> list[str]:
    keyword = keyword_of(text)
    names = (
        symbol.name
        for member in members
        for defined in (True, False)
        for symbol in member.file.symbols.select(defined=defined, containing=keyword)
    )
    return [name for name in dict.fromkeys(names) if answers_to(name, text)]


def _traits(symbol: Symbol) -> str:
    traits = [f"version {symbol.version}"] if symbol.version else []
    traits += [] if symbol.default_version else ["not the default"]
    traits += {c.STB_WEAK: ["weak"], c.STB_GNU_UNIQUE: ["unique"]}.get(symbol.binding, [])
    traits += ["protected"] if symbol.visibility == c.STV_PROTECTED else []
    return f" ({', '.join(traits)})" if traits else ""


def _uses(settle: Settle, members: list[LoadedObject], name: str) -> list[str]:
    users: dict[str, list[str]] = {}
    for member in members:
        table = member.file.symbols
        indices = {
            i for defined in (True, False) for i in table.indices(defined=defined, prefix=name)
        }
        for binding in member.scope.bind(member, Lookup.ANY) if indices else ():
            if binding.symbol_index in indices and binding.wanted.name == name:
                winner = settle(binding).definition
                if winner:
                    outcome = f"{winner.object.path}{_traits(winner.symbol)} wins"
                elif binding.wanted.binding == c.STB_WEAK:
                    outcome = "it stays null, which a weak reference allows,"
                else:
                    outcome = "nothing in scope answers"
                users.setdefault(outcome, []).append(member.name)
    return [f"  {outcome} for {listing(names, most=12)}" for outcome, names in users.items()]
