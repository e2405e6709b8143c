"""No file has the symbol. What is defined around it shows which one should."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.elf.constants import STB_GLOBAL
from buildcfg.binaries.names import Name, parse
from buildcfg.inspector.checks.causes.unbound import Explained, SymbolDiagnosis, UnboundSymbols
from buildcfg.inspector.checks.common.interposition import is_runtime
from buildcfg.inspector.loader import LoadedObject
from buildcfg.report import Wording
from buildcfg.report.wording import listing

_VTABLE, _TYPEINFO = "_ZTV", "_ZTI"
_SIBLINGS_SHOWN = 3
_TEMPLATE_CURE = "a template needs an explicit instantiation, or its definition in the header"


class BuiltWithoutRtti(NamedTuple):
    user: LoadedObject
    library: LoadedObject

    def wording(self) -> Wording:
        user, library = self.user.name, self.library.name
        return Wording(
            f"{library} was compiled with -fno-rtti, and {user} needs its typeinfo",
            fix=[f"compile {user} with -fno-rtti too", f"or rebuild {library} with -frtti"],
        )


class OnlyVtable(NamedTuple):
    library: LoadedObject

    def describe(self) -> str:
        return f"only the vtable, in {self.library.name}"


def no_rtti(unbound: UnboundSymbols) -> Iterator[Explained]:
    """The compiler emits a class's typeinfo beside its vtable, unless told not to."""
    for symbol in list(unbound.unexplained):
        if not symbol.name.startswith(_TYPEINFO):
            continue
        vtable = _VTABLE + symbol.name.removeprefix(_TYPEINFO)
        if member := next((m for m in unbound.in_scope if m.file.find(vtable)), None):
            diagnosis = SymbolDiagnosis(
                BuiltWithoutRtti(unbound.user, member), member, conclusive=True
            )
            yield Explained(symbol, diagnosis, OnlyVtable(member))


class NoKeyFunction(NamedTuple):
    class_name: str
    home: LoadedObject | None  # has the class's other members
    home_is_user: bool = False
    home_may_lack_rtti: bool = False

    def wording(self) -> Wording:
        if self.home is None:
            return Wording(
                f"no loaded file has the vtable or typeinfo of {self.class_name}",
                fix=[
                    "define the class's first non-inline virtual function, or link the library "
                    "that does",
                    "if that library is built with -fno-rtti or hidden visibility, match its flags",
                ],
            )
        name, home = self.class_name, self.home.name
        fix = [f"define the first virtual function of {name} in {home}, or make it pure"]
        if not self.home_is_user:
            fix.append(f"or, if {home} has it, export the whole class and not only its members")
        if self.home_may_lack_rtti:
            fix.append(f"or, if {home} is built with -fno-rtti, use that flag here too")
        return Wording(
            f"{home} has members of {name}, but not its vtable or typeinfo",
            ["they are emitted only where the first non-inline virtual function is defined"],
            fix,
        )


def no_key_function(unbound: UnboundSymbols) -> Iterator[Explained]:
    """A vtable is emitted with the class's first virtual function that is not inline or pure."""
    tables = [s for s in unbound.unexplained if s.name.startswith((_VTABLE, _TYPEINFO))]
    homes = _homes(unbound, [parse(symbol.name) for symbol in tables])
    for symbol in tables:
        name = parse(symbol.name)
        home, _ = homes.get(name.owner, (None, []))
        is_elsewhere = home is not None and home is not unbound.user
        may_lack_rtti = is_elsewhere and symbol.name.startswith(_TYPEINFO)
        cause = NoKeyFunction(name.qualified, home, home is unbound.user, may_lack_rtti)
        subject = (name.qualified, home is None)
        yield Explained(
            symbol, SymbolDiagnosis(cause, home, subject=subject, host_may_cure=home is None)
        )


class MissingMember(NamedTuple):
    user: LoadedObject
    home: LoadedObject  # has the rest of the class, the namespace or the C prefix
    is_template: bool

    def wording(self) -> Wording:
        user, home = self.user.name, self.home.name
        if self.home is self.user:
            summary = f"{user} uses symbols of its own that were never defined or linked in"
            fix = ["define it, or add its source file to the build; -Wl,-z,defs catches this"]
        else:
            summary = f"{home} does not export all the symbols that {user} expects from it"
            fix = [
                f"if {home} is another release than {user} was built for, match the two",
                "if it is built with -fvisibility=hidden or a version script, export the symbol",
            ]
        if self.is_template:
            fix.append(_TEMPLATE_CURE)
        return Wording(summary, fix=fix)


class Neighbours(NamedTuple):
    names: list[Name]
    home: LoadedObject

    def describe(self) -> str:
        names = listing(name.qualified for name in self.names[:_SIBLINGS_SHOWN])
        return f"its neighbours {names} in {self.home.name}"


def missing_member(unbound: UnboundSymbols) -> Iterator[Explained]:
    user = unbound.user
    names = {symbol: parse(symbol.name) for symbol in unbound.unexplained}
    homes = _homes(unbound, list(names.values()))
    for symbol, name in names.items():
        home, siblings = homes.get(_owner(name), (None, []))
        if symbol.version_library in user.providers:
            home = user.providers[symbol.version_library or ""]
        if home is None:
            continue
        diagnosis = SymbolDiagnosis(
            MissingMember(user, home, _is_template(name)),
            home,
            conclusive=symbol.version is not None,
            host_may_cure=not name.is_cxx,
        )
        yield Explained(symbol, diagnosis, Neighbours(siblings, home) if siblings else None)


class Instrumented(NamedTuple):
    user: LoadedObject
    flag: str
    runtime: str

    def wording(self) -> Wording:
        user, flag, runtime = self.user.name, self.flag, self.runtime
        return Wording(
            f"{user} was compiled with {flag}, and nothing has loaded that runtime",
            fix=[f"or link the program with {flag} too, or rebuild {user} without it"],
            workarounds=[
                f"preload the runtime of the compiler that built it: LD_PRELOAD=$(clang "
                f"-print-file-name=libclang_rt.{runtime}-$(uname -m).so), or GCC's "
                f"lib{runtime.partition('_')[0]}.so"
            ],
        )


def sanitizer_runtime(unbound: UnboundSymbols) -> Iterator[Explained]:
    """Clang leaves a sanitizer's runtime to the program."""
    sanitizers = knowledge("symbols")["sanitizers"]["by_prefix"]
    wanted = [symbol for symbol in unbound.unexplained if symbol.name.startswith(tuple(sanitizers))]
    used = (entry for p, entry in sanitizers.items() if any(s.name.startswith(p) for s in wanted))
    if entry := next(used, None):
        diagnosis = SymbolDiagnosis(Instrumented(unbound.user, *entry), host_may_cure=True)
        yield from (Explained(symbol, diagnosis) for symbol in wanted)


class BuiltForOpenMpi(NamedTuple):
    user: LoadedObject
    library: LoadedObject

    def wording(self) -> Wording:
        user, library = self.user.name, self.library.name
        return Wording(
            f"{user} was compiled for Open MPI, and {library} is another MPI",
            fix=[f"or rebuild {user} with the mpicc of {library}"],
            workarounds=[f"have Open MPI found first, or install a build of {user} for this MPI"],
        )


def other_mpi(unbound: UnboundSymbols) -> Iterator[Explained]:
    """Open MPI's handles are variables, which no other implementation has."""
    mpi = knowledge("symbols")["mpi"]
    wanted = [s for s in unbound.unexplained if s.name.startswith(mpi["open_mpi_handles"])]
    library = next((m for m in unbound.in_scope if wanted and m.file.find(mpi["export"])), None)
    if library and not library.file.find(mpi["marks"]["Open MPI"]):
        diagnosis = SymbolDiagnosis(
            BuiltForOpenMpi(unbound.user, library), library, conclusive=True
        )
        yield from (Explained(symbol, diagnosis) for symbol in wanted)


class DefinedNowhere(NamedTuple):
    user: LoadedObject
    stripped_host: LoadedObject | None  # may define the symbols without exporting them
    has_templates: bool

    def wording(self) -> Wording:
        user, host = self.user.name, self.stripped_host
        fix = [_TEMPLATE_CURE] if self.has_templates else []
        fix.append(
            f"link {user} with the library that defines it; "
            "`buildcfg inspect --search DIR` looks for that library"
        )
        if host:
            fix.append(f"if {host.name} defines it, link that with -rdynamic, to export it")
        fix.append("-Wl,-z,defs makes the linker report this")
        linked = listing((m.name for m in self.user.dependencies if not is_runtime(m)), most=8)
        evidence = [f"it links {linked}, where the name may be hidden or gone"] if linked else []
        return Wording(f"{user} uses symbols that no loaded file defines", evidence, fix)


def unknown(unbound: UnboundSymbols) -> list[Explained]:
    program = unbound.context.process.program
    has_host = not unbound.load.hostless and unbound.user is not program
    cause = DefinedNowhere(
        unbound.user,
        program if has_host and program.file.all_symbols is None else None,
        any(_is_template(parse(symbol.name)) for symbol in unbound.unexplained),
    )
    diagnosis = SymbolDiagnosis(cause, host_may_cure=True)
    return [Explained(symbol, diagnosis) for symbol in unbound.unexplained]


def _is_template(name: Name) -> bool:
    return "<" in name.qualified


def _owner(name: Name) -> tuple[str, ...]:
    """A class or namespace; for a C name, the prefix that its library gives every name."""
    if name.is_cxx:
        return name.owner if name.owner != ("std",) else ()
    prefix = re.match(r"_*[A-Za-z][a-z0-9]+(?=[A-Z])|_*[A-Za-z0-9]{2,}_", name.mangled)
    return ("", prefix[0]) if prefix else ()


def _homes(
    unbound: UnboundSymbols, names: list[Name]
) -> dict[tuple[str, ...], tuple[LoadedObject, list[Name]]]:
    """For each owner, the suspect that exports most of it, and those exports."""
    owners = {owner for name in names if (owner := _owner(name))}
    homes: dict[tuple[str, ...], tuple[LoadedObject, list[Name]]] = {}
    for member in unbound.suspects if owners else ():
        table = member.file.symbols
        symbols = table.mentioning(owner[-1] for owner in owners if owner[0])
        prefixes = [owner[1] for owner in owners if not owner[0] and not is_runtime(member)]
        symbols += [symbol for prefix in prefixes for symbol in table.select(prefix=prefix)]
        siblings: dict[tuple[str, ...], list[Name]] = {}
        # The user has its own copies of the inline members, which say nothing of the home.
        for symbol in (s for s in symbols if member is not unbound.user or s.binding == STB_GLOBAL):
            name = parse(symbol.name)
            siblings.setdefault(_owner(name), []).append(name)
        for owner in owners & siblings.keys():
            if owner not in homes or len(siblings[owner]) > len(homes[owner][1]):
                homes[owner] = (member, siblings[owner])
    return homes
