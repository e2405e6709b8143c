"""A variable that the source defines once, of which the process has two copies."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from buildcfg.base.file_facts import file_fact
from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.elf import FUNCTIONS, ElfFile, SymbolTable, Use
from buildcfg.binaries.elf.constants import STB_GLOBAL, STT_OBJECT
from buildcfg.binaries.names import is_standard, parse, readable
from buildcfg.inspector.checks import Check, Context, Stage
from buildcfg.inspector.checks.common.evidence import paths_of, route_to, short_names
from buildcfg.inspector.checks.common.file_facts import per_file
from buildcfg.inspector.checks.common.interposition import are_connected, is_runtime
from buildcfg.inspector.loader import Load, LoadedObject
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import listing

_LARGEST_SYMTAB = 4 << 20
# What the toolchain adds to every file; guards; names with internal linkage; C's local statics.
_NEVER_SHARED = re.compile(r"_ZG[VR]|_ZT|_ZZ?(N[\w]*?)?L\d|.*(_GLOBAL__N|\.)|_[^Z]")
_PER_FILE_BY_DESIGN = knowledge("symbols")["state_per_file"]["namespaces"]
_MOST_COPIES_COMPARED = 16
_LARGEST_CACHE = 4  # a pointer may be to the one instance of a class


class _Variable(NamedTuple):
    name: str
    size: int
    exported_index: int | None  # in .dynsym; None: only .symtab shows it
    inline: bool  # weak or unique, as the statics of templates and inline functions are


class _HeldVariable(NamedTuple):
    holder: LoadedObject
    variable: _Variable


class KeptApartBy(Enum):
    SEPARATE_SCOPES = auto()
    HIDDEN_VISIBILITY = auto()
    BSYMBOLIC = auto()
    STATIC_LINKING = auto()


class SplitVariables(NamedTuple):
    first: LoadedObject
    second: LoadedObject
    names: list[str]
    kept_apart_by: KeptApartBy
    private_in: Sequence[LoadedObject] = ()  # those of the two that do not export their copy
    copied_code: Sequence[str] = ()  # functions that were linked in statically with it

    def wording(self) -> Wording:
        one, other = short_names(self.first, self.second)
        reason, *fix = self._reason_and_cures()
        effect = "effect: what one file registers or sets, the other does not see"
        return Wording(
            f"{one} and {other} each have their own {listing(map(readable, self.names), most=3)}",
            [reason, route_to(self.first), route_to(self.second), effect],
            fix,
        )

    def _reason_and_cures(self) -> list[str]:
        pair = (self.first, self.second)
        shown = dict(zip(pair, short_names(*pair), strict=True))
        define_once = "or define it in one shared library that both link"
        match self.kept_apart_by:
            case KeptApartBy.SEPARATE_SCOPES if self.first.scope.is_musls:
                return [
                    "neither is in the other's scope, and musl has no unique symbols",
                    f"open {self.first.chain()[0].name} with RTLD_GLOBAL",
                    define_once,
                ]
            case KeptApartBy.SEPARATE_SCOPES:
                return [
                    "both export it as a weak symbol, but neither is in the other's scope",
                    "compile both with GCC and without -fno-gnu-unique, which makes it one across "
                    "scopes",
                    define_once,
                ]
            case KeptApartBy.HIDDEN_VISIBILITY:
                hiders = listing(shown[member] for member in self.private_in)
                return [
                    f"{hiders} does not export it, so the loader cannot merge the two",
                    'give it __attribute__((visibility("default"))), and link a program with '
                    "-rdynamic",
                    define_once,
                ]
            case KeptApartBy.BSYMBOLIC:
                name = shown[self.second]
                return [
                    f"{name} was linked with -Bsymbolic, so it keeps to its own copy",
                    f"link {name} with -Bsymbolic-functions instead, which leaves variables shared",
                ]
            case KeptApartBy.STATIC_LINKING:
                (holder,) = self.private_in
                library = self.second if holder is self.first else self.first
                export = "-rdynamic" if holder.file.is_program else "default visibility"
                code = listing(map(readable, self.copied_code), most=3)
                return [
                    f"{holder.name} has a private copy of {code}, which {library.name} exports",
                    f"link {holder.name} with {library.name} instead of a static copy of it",
                    f"or export that copy ({export}), unless its constructors must not run twice",
                ]


def find(context: Context, load: Load) -> Iterator[Fault]:
    known = context.state(_copies)
    splits: dict[tuple[LoadedObject, LoadedObject], list[tuple[_Variable, _Variable]]] = {}
    for member in load.objects:
        if member.file.all_symbols and not _small_symtab(member.file):
            context.unchecked.append(f"hidden variables of {member.name}: its .symtab is too large")
        for variable in () if is_runtime(member) else _variables(member.file):
            copies = known.setdefault((variable.name, variable.size), [])
            if not _is_in_use(context, member, variable):
                continue
            for holder, earlier in copies:
                splits.setdefault((holder, member), []).append((earlier, variable))
            if len(copies) < _MOST_COPIES_COMPARED:
                copies.append(_HeldVariable(member, variable))
    for (first, second), pairs in splits.items():
        if split := _judge(first, second, pairs):
            names, paths = tuple(split.names), paths_of(first, second)
            yield Fault("split-singleton", Severity.WARNING, split, paths, names, subject=names)


def _copies(_: Context) -> dict[tuple[str, int], list[_HeldVariable]]:
    return {}


@per_file
def _variables(file: ElfFile) -> list[_Variable]:
    rows = file_fact([file.identity], "variables", lambda: _read_variables(file))
    return list(map(_Variable._make, rows))


def _read_variables(file: ElfFile) -> list[tuple[str, int, int | None, bool]]:
    variables = {}
    for table in filter(None, (_small_symtab(file), file.symbols)):
        for between in file.mutable_ranges:
            for index in table.indices(types=[STT_OBJECT], between=between):
                name, _, size, binding, *_ = table[index]
                if size and not is_standard(name) and not _NEVER_SHARED.match(name):
                    exported = table is file.symbols
                    inline = binding != STB_GLOBAL
                    variables[name] = (name, size, index if exported else None, inline)
    return list(variables.values())


def _small_symtab(file: ElfFile) -> SymbolTable | None:
    return file.all_symbols if file.sections.get(".symtab", (0, 0))[1] <= _LARGEST_SYMTAB else None


def _is_in_use(context: Context, member: LoadedObject, variable: _Variable) -> bool:
    """False where the loader has merged this copy into an earlier one."""
    if variable.exported_index is None:
        return True
    binding = member.scope.resolve(member, variable.exported_index, Use.ADDRESS)
    winner = context.process.settle(binding).provider
    return winner is member


def _judge(
    first: LoadedObject, second: LoadedObject, pairs: list[tuple[_Variable, _Variable]]
) -> SplitVariables | None:
    pairs = [p for p in pairs if _is_library_state(p[0].name) and not _is_cache(first, p[0])]
    inline = [(a, b) for a, b in pairs if _is_inline(a) and _is_inline(b)]
    if names := _exported_by_both(inline):
        return SplitVariables(first, second, names, KeptApartBy.SEPARATE_SCOPES)
    if not are_connected(first, second):
        return None
    if names := [a.name for a, _ in inline]:
        sides = zip((first, second), inline[0], strict=True)
        hiders = [member for member, variable in sides if variable.exported_index is None]
        return SplitVariables(first, second, names, KeptApartBy.HIDDEN_VISIBILITY, hiders)
    if second.file.is_symbolic and (names := _exported_by_both(pairs)):
        return SplitVariables(first, second, names, KeptApartBy.BSYMBOLIC)
    for side, (holder, library) in enumerate([(first, second), (second, first)]):
        names = [pair[0].name for pair in pairs if pair[side].exported_index is None]
        if names and (code := _copied_code(holder, library)):
            return SplitVariables(first, second, names, KeptApartBy.STATIC_LINKING, [holder], code)
    return None


def _exported_by_both(pairs: list[tuple[_Variable, _Variable]]) -> list[str]:
    return [a.name for a, b in pairs if None not in (a.exported_index, b.exported_index)]


def _is_library_state(mangled: str) -> bool:
    return parse(mangled).bare_path[0] not in _PER_FILE_BY_DESIGN


def _is_cache(holder: LoadedObject, variable: _Variable) -> bool:
    """A number for each instance of a template, zero until it is fetched from a shared table."""
    if variable.size > _LARGEST_CACHE or not variable.name.startswith("_ZZ"):
        return False
    table = _small_symtab(holder.file) or holder.file.symbols
    has_guard = table.indices(prefix=f"_ZGV{variable.name[2:]}")
    return "<" in readable(variable.name).partition("(")[0] and not has_guard


def _is_inline(variable: _Variable) -> bool:
    if variable.exported_index is not None:
        return variable.inline
    # Hiding a symbol loses its binding. A C++ name without internal linkage is one entity anyway.
    return variable.name.startswith("_Z")


def _copied_code(holder: LoadedObject, library: LoadedObject) -> list[str]:
    """Functions that `library` exports and `holder` defines for itself."""
    table = _small_symtab(holder.file)
    if table is None or library.file.is_program:
        return []
    names = (symbol.name for symbol in table.select(types=FUNCTIONS))
    exported = ((name, library.file.find(name)) for name in names if name not in ("_init", "_fini"))
    return [n for n, s in exported if s and s.binding == STB_GLOBAL and not holder.file.find(n)]


CHECK = Check(find, ("split-singleton",), Stage.BINDING, rank=60)
