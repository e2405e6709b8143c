"""A Windows process in lines of text: what it loads, and how one name binds."""

from collections.abc import Callable, Sequence

from buildcfg.binaries.names import readable
from buildcfg.binaries.pe import Imported
from buildcfg.inspector.loader.outlines import answers_to, indented, keyword_of
from buildcfg.inspector.loader.windows.objects import BoundImport, Dll, DllLoad, DllRule, OwnDll
from buildcfg.report.wording import listing

Resolve = Callable[[Dll, str, Imported], BoundImport | None]


def tree(loads: Sequence[DllLoad]) -> list[str]:
    """Each DLL stands once, under the file whose request loaded it."""
    return [line for load in loads for line in _load_tree(load)]


def _load_tree(load: DllLoad) -> list[str]:
    if load.root is None:
        fate = "does not load" if load.failed else "Windows' own"
        return [f"{load.requested}  [LoadLibrary: {fate}]"]
    if not load.objects:
        return [f"{load.root.path}  [LoadLibrary: already loaded]"]
    children: dict[Dll | None, list[Dll | str]] = {}
    for member in load.objects:
        children.setdefault(member.needed_by, []).append(member)
    for missing in load.missing:
        refusal = missing.stopped_at or next(iter(missing.passed_over), None)
        line = f"{missing.name} => {refusal.problem if refusal else 'not found'}"
        children.setdefault(missing.needed_by, []).append(line)
    shown: set[str] = set()
    for member in load.objects:
        for key, own in member.providers.items():
            if isinstance(own, OwnDll) and own.rule is not DllRule.API_SET and key not in shown:
                shown.add(key)
                children.setdefault(member, []).append(f"{own.name}  [{own.rule}]")
        delayed = (f"{each.name}  [delayed]" for each in member.file.delay_imports)
        children.setdefault(member, []).extend(delayed)
    title = load.root.path + ("" if load.is_startup else "  [LoadLibrary]")
    lines = indented(load.root, children, lambda m: f"{m.requested} => {m.path}  [{m.found_by}]")
    return [title, *lines]


def why(loads: Sequence[DllLoad], resolve: Resolve, text: str) -> list[str]:
    """`text` is a name as the files spell it, or demangled, with or without its parameters."""
    members = [member for load in loads for member in load.objects]
    keyword = keyword_of(text)
    names = (n for m in members for n in (*m.file.exports.names, *sorted(m.file.imported_names)))
    lines = []
    for name in dict.fromkeys(n for n in names if keyword in n and answers_to(n, text)):
        lines.append(name if readable(name) == name else f"{readable(name)}  ({name})")
        exporters = [f"  exported by {m.path}" for m in members if m.file.offers(name)]
        lines += exporters or ["  exported by none of the files"]
        lines += _uses(members, resolve, name) or ["  imported by nothing"]
    return lines or [f"{text}: nothing that {members[0].name} loads exports or imports it"]


def _uses(members: list[Dll], resolve: Resolve, name: str) -> list[str]:
    users: dict[str, list[str]] = {}
    for member in members:
        for imported in member.file.imports:
            for wanted in (symbol for symbol in imported.symbols if symbol.key == name):
                bound = resolve(member, imported.name, wanted)
                outcome = f"{imported.name} does not answer"
                if bound:
                    provider = bound.provider
                    outcome = (
                        f"{provider.path if isinstance(provider, Dll) else provider.name} wins"
                    )
                users.setdefault(outcome, []).append(member.name)
    return [f"  {outcome} for {listing(names, most=12)}" for outcome, names in users.items()]
