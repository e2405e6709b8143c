"""Why a DLL lacks what is imported from it: another copy was found first, or the builds differ."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.binaries.names import parse, readable
from buildcfg.binaries.names.decorations import (
    Decoration,
    Redecorated,
    compare_decorated,
    keyword_of,
)
from buildcfg.binaries.names.differences import Difference, release_stem
from buildcfg.binaries.pe import PeFile
from buildcfg.inspector.checks.causes.name_difference import code_of, describe_difference, essence
from buildcfg.inspector.checks.windows import WindowsContext
from buildcfg.inspector.checks.windows.causes.decoration import describe_decoration
from buildcfg.inspector.checks.windows.causes.evidence import dotted, other_copies, route_to
from buildcfg.inspector.installed.dlls import KnownDll, known_dll, original_name
from buildcfg.inspector.loader.windows import Dll, DllLoad, DllRule, MissingExport, OwnDll
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import count, listing

_MOST_DIAGNOSED = 24  # of one DLL's missing names; the others take their cause
_MOST_RELATIVES = 200
_MOST_SHOWN = 3
# By whether the program is starting, and the type of the import's key.
_EFFECTS = {
    (True, str): 'the program does not start: "Entry Point Not Found", status 0xc0000139',
    (True, int): 'the program does not start: "Ordinal Not Found", status 0xc0000138',
    (False, str): 'error 127, "The specified procedure could not be found"',
    (False, int): 'error 182, "The operating system cannot run %1"',
}


class NearMiss(NamedTuple):
    name: str
    difference: Redecorated | Difference


class Shadowed(NamedTuple):
    """Another copy of the DLL has all that is wanted."""

    path: str
    version: tuple[int, ...]
    loaded_earlier: bool  # the copy that lacks it came with an earlier load


class ExportsLacking(NamedTuple):
    lacks: list[MissingExport]  # of one provider
    near_misses: dict[str | int, NearMiss]
    shadowed: Shadowed | None
    moved_to: Dll | None  # another DLL of the process that exports the first
    known: KnownDll | None
    at_startup: bool

    @property
    def provider(self) -> Dll | OwnDll:
        return self.lacks[0].provider

    @property
    def difference(self) -> Redecorated | Difference | None:
        return next((near.difference for near in self.near_misses.values()), None)

    def wording(self) -> Wording:
        first, provider = self.lacks[0], self.provider
        users = listing(lack.user.name for lack in self.lacks)
        wording = self._headline(users)
        evidence = [*self._symbols(), *wording.evidence]
        if first.forwarders:
            via = " -> ".join(each.name for each in (*first.forwarders[:4], provider))
            evidence.append(f"forwarded: {first.user.name} imports {first.wanted}, through {via}")
        if self.moved_to:
            evidence.append(f"{self.moved_to.name} exports it, but an import names one DLL")
        evidence.append(route_to(first.user))
        if isinstance(provider, Dll):
            evidence.append(route_to(provider))
        evidence.append(f"effect: {_EFFECTS[self.at_startup, type(first.key)]}")
        wording = wording._replace(evidence=evidence)
        return self._with_shadowed(wording, users) if self.shadowed else wording

    def _headline(self, users: str) -> Wording:
        first, library, difference = self.lacks[0], self.provider.name, self.difference
        both = f"{users} and {library}"
        if isinstance(difference, Redecorated):
            return describe_decoration(difference, both, users, library)
        if difference:
            return describe_difference(essence(difference), both, users, library)
        summary = f"{library} does not export {_shown(first.key)}, which {users} imports"
        other_release = f"install the release of {library} that {users} was built for"
        rebuild = f"or relink {users} with the import library of this {library}"
        if first.is_loop:
            summary = f"{_shown(first.wanted.key)}, which {users} imports, is forwarded in a circle"
            return Wording(summary, fix=["install DLLs of one release, so that one defines it"])
        if isinstance(self.provider, OwnDll):
            return Wording(summary, fix=[f"run {users} on a newer Windows, or use an older build"])
        if self.known and self.known.key in ("runtime", "mingw-runtime"):
            machine = str(self.provider.file.machine).lower()
            newer = self.known.workaround.replace("{machine}", machine)
            evidence = [f"{library} is older than the compiler that built {users}, or is another's"]
            return Wording(
                summary, evidence, [], [f"replace or remove {self.provider.path}", newer]
            )
        if isinstance(first.key, int):
            ordinals = listing(map(str, self.provider.file.exports.ordinals), most=8) or "none"
            pin = f"keep each ordinal in the .def file of {library} fixed, or export by name"
            return Wording(summary, [f"its ordinals: {ordinals}"], [rebuild, pin], [other_release])
        export = (
            f"if {library} has the code, mark it __declspec(dllexport) or list it in the .def file"
        )
        return Wording(summary, [], [rebuild, export], [other_release])

    def _symbols(self) -> Iterator[str]:
        keys = list(dict.fromkeys(lack.key for lack in self.lacks))
        for key in keys[:_MOST_SHOWN]:
            yield f"wanted: {_shown(key)}"
            if near := self.near_misses.get(key):
                yield f"found: {readable(near.name)}"
        if len(keys) > _MOST_SHOWN:
            yield f"and {count(len(keys) - _MOST_SHOWN, 'more import')} (-v lists them)"

    def _with_shadowed(self, wording: Wording, users: str) -> Wording:
        provider, shadowed = self.provider, self.shadowed
        assert shadowed
        assert isinstance(provider, Dll)
        good, bad = os.path.dirname(shadowed.path), os.path.dirname(provider.path)
        line = f"shadowed: {shadowed.path} has all that is wanted"
        if shadowed.version and provider.file.version:
            line += f"; it is {dotted(shadowed.version)}, not {dotted(provider.file.version)}"
        cures = [f"replace {provider.path} with {shadowed.path}, or remove it"]
        if shadowed.loaded_earlier:
            line += f", but {provider.chain()[0].name} has loaded the other, and the first wins"
            cures = [
                f"load {users} first, if {provider.chain()[0].name} works with the other copy",
                "or give the two DLLs different names, as delvewheel repair does",
            ]
        elif provider.place.rule is DllRule.PATH:
            cures = [
                f"put {good} before {bad} on PATH, or take {bad} off it",
                f"or copy {shadowed.path} beside the program, whose folder comes before PATH",
            ]
        if self.difference is None:
            summary = f"{users} gets another {provider.name} than it needs, from {bad}"
            wording = wording._replace(summary=summary, fix=(), workarounds=())
        return wording.with_evidence(line).with_first_cures(*cures)


def _shown(key: str | int) -> str:
    return readable(key) if isinstance(key, str) else f"ordinal {key}"


def export_faults(context: WindowsContext, load: DllLoad) -> Iterator[Fault]:
    """One for each DLL that lacks something, and each way in which its names differ."""
    by_provider: dict[Dll | OwnDll, list[MissingExport]] = {}
    for lack in load.unresolved:
        by_provider.setdefault(lack.provider, []).append(lack)
    members = load.search_list
    for number, (provider, lacks) in enumerate(by_provider.items()):
        assert provider.file
        names = (lack.key for lack in lacks if isinstance(lack.key, str) and not lack.is_loop)
        diagnosed = list(dict.fromkeys(names))[:_MOST_DIAGNOSED]
        found = {name: _nearest(name, provider.file) for name in diagnosed}
        near_misses: dict[str | int, NearMiss] = {name: n for name, n in found.items() if n}
        shadowed = _shadowed(context, load, provider, lacks) if isinstance(provider, Dll) else None
        # Several kinds of difference mean another release; the closest stands for them all.
        ranked = dict(sorted(near_misses.items(), key=lambda entry: _distance(entry[1])))
        lacks.sort(key=lambda lack: lack.key not in ranked)
        others = members if isinstance(lacks[0].key, str) and number < _MOST_DIAGNOSED else ()
        moved_to = next((each for each in others if _defines(each, lacks[0].key)), None)
        known = known_dll(original_name(provider.name))
        at_startup = load.is_startup and not load.hostless
        yield _fault(ExportsLacking(lacks, ranked, shadowed, moved_to, known, at_startup))


def _defines(member: Dll, key: str | int) -> bool:
    export = member.file.exports.find(key)
    return export is not None and export.forwarder is None


def _fault(cause: ExportsLacking) -> Fault:
    provider, difference = cause.provider, cause.difference
    paths = [cause.lacks[0].user.path]
    paths += [provider.path] if isinstance(provider, Dll) else []
    paths += [lack.user.path for lack in cause.lacks]
    is_guess = (
        isinstance(provider, Dll) and provider.place.rule is DllRule.ASSUMED and cause.shadowed
    )
    return Fault(
        code_of(difference) if isinstance(difference, Difference) else "undefined-symbol",
        Severity.WARNING if is_guess else Severity.ERROR,
        cause,
        tuple(dict.fromkeys(paths)),
        tuple(
            dict.fromkeys(k if isinstance(k := lack.key, str) else f"#{k}" for lack in cause.lacks)
        ),
        subject=provider.name.lower(),
    )


def _nearest(wanted: str, provider: PeFile) -> NearMiss | None:
    keyword = release_stem(keyword_of(wanted)) or keyword_of(wanted)
    relatives = [name for name in provider.exports.names if keyword in name.lower()]
    scoped = wanted.partition("@@")[0]  # an MSVC name, without its type
    relatives.sort(key=lambda name: (not name.startswith(scoped), abs(len(name) - len(wanted))))
    misses = (
        NearMiss(name, difference)
        for name in relatives[:_MOST_RELATIVES]
        if (difference := compare_decorated(parse(wanted), parse(name)))
    )
    return min(misses, key=_distance, default=None)


def _distance(near: NearMiss) -> tuple[int, int]:
    kind, wanted, found = near.difference
    is_decoration = isinstance(kind, Decoration)
    return kind.value + (0 if is_decoration else len(Decoration)), (wanted + found).count(",")


def _shadowed(
    context: WindowsContext, load: DllLoad, provider: Dll, lacks: list[MissingExport]
) -> Shadowed | None:
    for path, file in other_copies(context, load, provider.name, lacks[0].user).items():
        if file is not provider.file and all(file.exports.find(lack.key) for lack in lacks):
            is_the_programs = provider.chain()[0] is context.process.program
            return Shadowed(
                path, file.version, provider not in load.objects and not is_the_programs
            )
    return None
