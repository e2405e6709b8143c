"""The symbol exists, but in a place where the lookup does not go."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.elf import ElfFile
from buildcfg.binaries.elf.constants import STB_LOCAL
from buildcfg.inspector.checks.causes.unbound import Explained, SymbolDiagnosis, UnboundSymbols
from buildcfg.inspector.checks.common.copies import Shadowing, find_shadowing
from buildcfg.inspector.checks.common.renamed import is_renamed
from buildcfg.inspector.installed.libraries import family, package_folder
from buildcfg.inspector.loader import LoadedObject
from buildcfg.report import Wording
from buildcfg.report.wording import listing

_MOST_LIBRARIES_OPENED = 5000


class InLocalScope(NamedTuple):
    user: LoadedObject
    library: LoadedObject
    in_wheel: bool

    def wording(self) -> Wording:
        user, library, opened = self.user.name, self.library.name, self.library.chain()[0].name
        summary = f"{user} uses {library} without linking it, and RTLD_LOCAL hides it"
        link, reopen = f"link {user} with {library}", f"or open {opened} with RTLD_GLOBAL"
        if self.in_wheel:
            return Wording(summary, fix=[link, reopen])
        preload = f"put it in the global scope: LD_PRELOAD={self.library.path}"
        return Wording(summary, fix=[f"or {link}", reopen], workarounds=[preload])


def _in_wheel(unbound: UnboundSymbols) -> bool:
    """Then the reader is its maker, and a setting on this machine is no cure."""
    return unbound.user.path.startswith(unbound.context.surroundings.wheels)


def local_scope(unbound: UnboundSymbols) -> Iterator[Explained]:
    in_scope = set(unbound.user.scope.objects)
    for member in unbound.context.process.objects:
        if member not in in_scope:
            diagnosis = SymbolDiagnosis(
                InLocalScope(unbound.user, member, _in_wheel(unbound)), member, host_may_cure=True
            )
            yield from _exported_by(unbound, member.file, diagnosis)


class WrongCopy(NamedTuple):
    shadowing: Shadowing

    def wording(self) -> Wording:
        user, loaded, *_ = self.shadowing
        summary = f"{user.name} gets a copy of {loaded.name} that lacks symbols it needs"
        return Wording(summary, self.shadowing.evidence(), workarounds=self.shadowing.cures())


def shadowed_copy(unbound: UnboundSymbols) -> Iterator[Explained]:
    """The library that loaded lacks the symbol, and another of the same name has it."""
    context, user = unbound.context, unbound.user

    def helps(file: ElfFile) -> bool:
        return any(file.exports(symbol) for symbol in unbound.unexplained)

    for member in unbound.in_scope:
        if not unbound.unexplained or member is user or member.needed_by is None:
            continue
        shadowing = find_shadowing(context, user, member, helps)
        if shadowing and (good := context.process.machine.files.try_open(shadowing.good_path)):
            diagnosis = SymbolDiagnosis(
                WrongCopy(shadowing), member, other_paths=(shadowing.good_path,)
            )
            for symbol, *_ in _exported_by(unbound, good, diagnosis):
                yield Explained(symbol, diagnosis._replace(conclusive=symbol.version is not None))


class UnderOtherVersion(NamedTuple):
    user: LoadedObject
    library: LoadedObject

    def wording(self) -> Wording:
        user, library = self.user.name, self.library.name
        return Wording(
            f"{library} has the symbols that {user} needs, but under another version",
            fix=[f"relink {user} against this {library}"],
        )


class OtherVersions(NamedTuple):
    versions: list[str]
    library: LoadedObject

    def describe(self) -> str:
        return f"only with version {listing(self.versions)}, in {self.library.name}"


def other_version(unbound: UnboundSymbols) -> Iterator[Explained]:
    for symbol in list(unbound.unexplained):
        for member in unbound.in_scope:
            if versions := [s.version for s in member.file.symbols.named(symbol.name) if s.version]:
                cause = UnderOtherVersion(unbound.user, member)
                diagnosis = SymbolDiagnosis(cause, member, conclusive=True)
                yield Explained(symbol, diagnosis, OtherVersions(versions, member))
                break


class NotExported(NamedTuple):
    user: LoadedObject
    definer: LoadedObject
    is_hidden: bool  # False: it is visible, in a program that exports nothing

    def wording(self) -> Wording:
        definer = self.definer.name
        fix = []
        if self.definer.file.is_program:
            fix.append(f"link {definer} with -rdynamic: a program exports nothing unless asked")
        if self.is_hidden:
            fix.append(
                f'mark it __attribute__((visibility("default"))) in {definer}, make sure that it '
                "is not static, and list it in any version script"
            )
        summary = f"{definer} defines a symbol that {self.user.name} needs, but does not export it"
        return Wording(summary, fix=fix)


def not_exported(unbound: UnboundSymbols) -> Iterator[Explained]:
    """Shown by .symtab, so only in files that are not stripped."""
    for member in unbound.suspects:
        table = member.file.all_symbols
        if table is None or not unbound.unexplained:
            continue
        present = {s.name: s for s in table.mentioning(s.name for s in unbound.unexplained)}
        for symbol in list(unbound.unexplained):
            if found := present.get(symbol.name):
                is_hidden = found.binding == STB_LOCAL or not member.file.is_program
                cause = NotExported(unbound.user, member, is_hidden)
                yield Explained(symbol, SymbolDiagnosis(cause, member))


class NotLinked(NamedTuple):
    user: LoadedObject
    path: str  # of the library that has the symbols
    soname: str
    other_release: LoadedObject | None  # of that library, which is loaded instead
    in_wheel: bool

    def wording(self) -> Wording:
        user = self.user.name
        evidence = [f"found: in {self.path}, which nothing loads"]
        if loaded := self.other_release:
            fix = [f"link {user} with {self.path}", f"or rebuild it for this {loaded.name}"]
            return Wording(f"{user} was built for another release of {loaded.name}", evidence, fix)
        fix = [
            f"link {user} with {self.soname}, after its object files: --as-needed drops a "
            "library that comes before them"
        ]
        if driver := knowledge("libraries")["drivers"]["by_runtime"].get(family(self.soname)):
            fix = [f"link {user} with {driver}, which adds the runtime that its code needs"]
        summary = f"{user} uses {self.soname}, but was not linked with it"
        preload = [] if self.in_wheel else [f"preload it: LD_PRELOAD={self.path}"]
        return Wording(summary, evidence, fix, preload)


def not_linked(unbound: UnboundSymbols) -> Iterator[Explained]:
    """Some library on the machine exports it, and nothing loads that library."""
    context, user = unbound.context, unbound.user
    if unbound.load.hostless and context.surroundings.in_scan(user.path):
        return  # a scan meets many plugins, and their hosts are the likely answer
    process = context.process
    loaded = {family(member.name): member for member in user.scope.objects}
    libraries = context.surroundings.libraries.everything(process, user)
    # A wheel's private copy is no cure for another environment.
    at_home = (None, package_folder(user.path))
    libraries = [
        p for p in libraries if package_folder(p) in at_home or not is_renamed(os.path.basename(p))
    ]
    for path, file in _best_providers(unbound, libraries[:_MOST_LIBRARIES_OPENED]):
        soname = file.soname or os.path.basename(path)
        sibling = loaded.get(family(soname))
        cause = NotLinked(user, path, soname, sibling, _in_wheel(unbound))
        diagnosis = SymbolDiagnosis(cause, sibling, other_paths=(path,), host_may_cure=True)
        yield from _exported_by(unbound, file, diagnosis)


def _best_providers(unbound: UnboundSymbols, paths: list[str]) -> list[tuple[str, ElfFile]]:
    """Those that export the most of what is wanted come first, and then the nearest."""
    counts = {}
    for path in paths:
        # Only lib*.so is meant to be linked; a plugin that happens to hold a copy is no cure.
        file = unbound.context.process.machine.files.try_open(path)
        if not (file and os.path.basename(path).startswith("lib")):
            continue
        if file.machine != unbound.user.file.machine or _only_stands_in(file):
            continue
        counts[path, file] = sum(map(file.exports, unbound.unexplained))
        if counts[path, file] == len(unbound.unexplained):
            break
    return sorted(filter(counts.get, counts), key=counts.__getitem__, reverse=True)


def _only_stands_in(file: ElfFile) -> bool:
    """Sanitizers and allocators export the runtimes' names in order to intercept them."""
    return bool(file.find("malloc") and file.find("_Znwm"))


def _exported_by(
    unbound: UnboundSymbols, file: ElfFile, diagnosis: SymbolDiagnosis
) -> list[Explained]:
    return [Explained(symbol, diagnosis) for symbol in unbound.unexplained if file.exports(symbol)]
