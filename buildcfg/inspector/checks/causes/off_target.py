"""What a shipped file needs, and a class of machines does not promise."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.elf import Version, machine_name
from buildcfg.binaries.elf import constants as c
from buildcfg.binaries.elf.notes import isa_level_needed
from buildcfg.binaries.names.releases import numbers_in, split_version
from buildcfg.binaries.python_extensions import is_extension
from buildcfg.inspector.checks.common.versions import for_symbols, symbols_needing, with_release
from buildcfg.inspector.checks.context import Context
from buildcfg.inspector.installed.known_libraries import recognise
from buildcfg.inspector.installed.libraries import family
from buildcfg.inspector.installed.targets import Target
from buildcfg.inspector.installed.wheel import UnpackedWheel, canonical
from buildcfg.inspector.loader import Load, LoadedObject, SearchRule
from buildcfg.inspector.loader.libc import Libc
from buildcfg.report import Cause, Fault, Severity, Wording
from buildcfg.report.wording import listing

_RELR_FROM = {Libc.GLIBC: (2, 36), Libc.MUSL: (1, 2, 4)}


def _build_there(target: Target) -> list[str]:
    release = ".".join(map(str, target.release))
    return [
        f"build it in the {target.name} image, or against a sysroot with {target.libc} "
        f"{release} or older",
        "or raise the target",
    ]


class OtherProcessor(NamedTuple):
    member: LoadedObject

    def wording(self) -> Wording:
        machine = machine_name(self.member.file.machine)
        return Wording(f"{self.member.name} is built for {machine}, unlike the target")


class NotPromised(NamedTuple):
    member: LoadedObject
    target: Target
    sonames: tuple[str, ...]
    may_come_from: str | None

    def wording(self) -> Wording:
        member, target, sonames, may_come_from = self
        found = (member.providers[name] for name in sonames if name in member.providers)
        evidence = [f"found here: {provider.path}" for provider in found]
        fix = ["bundle it, as auditwheel repair does, or link it statically"]
        if may_come_from:
            evidence.append(f"it may come from {may_come_from}")
            fix = ["check it where it will be installed: add --python", f"or {fix[0]}"]
        if any(name.startswith("libpython") for name in sonames):
            fix.insert(0, "do not link libpython (CMake: Python::Module): Python has its symbols")
        summary = f"{member.name} needs {listing(sonames)}, which {target.name} does not promise"
        return Wording(summary, evidence, fix)


class OtherInterpreter(NamedTuple):
    member: LoadedObject
    target: Target

    def wording(self) -> Wording:
        member, target = self
        usual = target.interpreter(member.file.machine)
        return Wording(
            f"{member.name} needs the loader {member.file.interpreter}, which {target.name} "
            "does not promise",
            fix=[f"link it with -Wl,--dynamic-linker={usual}"],
        )


class SymbolsNotPromised(NamedTuple):
    member: LoadedObject
    target: Target
    names: tuple[str, ...]

    def wording(self) -> Wording:
        member, target, names = self
        return Wording(
            f"{member.name} uses {listing(names)}, which some {target.name} machines lack",
            fix=["do without it, or bundle the library that has it", "or build in a newer image"],
        )


class NewerThanTarget(NamedTuple):
    member: LoadedObject
    target: Target
    feature: str
    release: tuple[int, ...]

    def wording(self) -> Wording:
        member, target, feature, release = self
        needed, oldest = (".".join(map(str, each)) for each in (release, target.release))
        return Wording(
            f"{member.name} needs {target.libc} {needed}, for {feature}, and {target.name} "
            f"starts at {oldest}",
            fix=_build_there(target),
        )


class NewerProcessor(NamedTuple):
    member: LoadedObject
    target: Target
    level: int

    def wording(self) -> Wording:
        member, target, level = self
        return Wording(
            f"{member.name} is marked as needing x86-64-v{level}, which {target.name} does not "
            "promise",
            ["effect: on an older processor, CPU ISA level is lower than required"],
            ["build it with -march=x86-64, on a distribution whose own libraries are built so"],
        )


class VersionsNeeded(NamedTuple):
    member: LoadedObject
    target: Target
    symbols: dict[Version, list[str]]  # the newest version first
    fits: bool

    def wording(self) -> Wording:
        member, target, symbols, fits = self
        evidence = [f"wanted: {with_release(v.name)}{for_symbols(s)}" for v, s in symbols.items()]
        newest = {split_version(version.name)[0]: version.name for version in reversed(symbols)}
        needs = listing(sorted(newest.values()))
        if fits:
            summary = f"{member.name} fits {target.name}: the newest that it needs is {needs}"
            return Wording(summary, evidence)
        limits = listing(
            filter(None, (target.newest(s, member.file.machine) for s in sorted(newest)))
        )
        has = f"stops at {limits}" if limits else "does not promise that"
        fix = _build_there(target)
        if any(version.name.startswith("GLIBC_ABI_GNU2_TLS") for version in symbols):
            fix.insert(0, "compile it with -mtls-dialect=gnu")
        return Wording(f"{member.name} needs {needs}, and {target.name} {has}", evidence, fix)


class FitsMusl(NamedTuple):
    member: LoadedObject
    target: Target

    def wording(self) -> Wording:
        return Wording(f"{self.member.name} fits {self.target.name}")


def judge_files(context: Context, target: Target, load: Load) -> Iterator[Fault]:
    for member in load.objects:
        is_installed = context.surroundings.unpacked and not context.surroundings.in_scan(
            member.path
        )
        if is_installed or not all(_is_shipped(context, link) for link in member.chain()):
            continue
        if not target.suits(member.file.machine):
            yield _fault("unloadable-library", OtherProcessor(member), member)
            continue
        borrowed = [name for name in member.file.needed if not _travels(context, member, name)]
        faults = [
            *_libraries(context, target, member, borrowed),
            *_symbols(target, member, borrowed),
            *_features(target, member),
        ]
        yield from faults
        yield from _versions(target, member, borrowed, is_sound=not faults)


def _fault(code: str, cause: Cause, member: LoadedObject, *symbols: str) -> Fault:
    return Fault(code, Severity.ERROR, cause, (member.path,), symbols)


def _is_shipped(context: Context, member: LoadedObject) -> bool:
    """Whether the file travels with what is inspected, or only happens to be on this machine."""
    surroundings, (rule, folder, owner) = context.surroundings, member.place
    if member.needed_by is None or surroundings.in_scan(member.path):
        return True
    if surroundings.unpacked and "-packages/" in member.path:
        return True  # another package of the environment has brought it
    if owner is None:
        return rule is SearchRule.PATH and "ORIGIN" in member.requested
    entries = owner.file.search_path.split(":")
    if context.process.libc is Libc.MUSL:
        entries = list(filter(None, entries))
    places = context.process.search.own_places(owner)
    return any("ORIGIN" in e and p.folder == folder for e, p in zip(entries, places, strict=False))


def _travels(context: Context, member: LoadedObject, name: str) -> bool:
    """A library that the wheel holds and the search misses has a fault of its own."""
    provider = member.providers.get(name)
    if provider:
        return _is_shipped(context, provider)
    wheel = context.surroundings.wheel_of(member.path)
    return wheel is not None and wheel.holds(name)


def _libraries(
    context: Context, target: Target, member: LoadedObject, borrowed: list[str]
) -> Iterator[Fault]:
    interpreter = member.file.interpreter if member.file.is_program else None
    if interpreter not in (None, target.interpreter(member.file.machine)):
        yield _fault("missing-library", OtherInterpreter(member, target), member)
    wheel = context.surroundings.wheel_of(member.path)
    by_source: dict[str | None, list[str]] = {}
    for name in borrowed:
        # Outside a wheel, one that is missing here has a fault of its own.
        if not target.has_library(name) and (wheel or name in member.providers):
            source = _likely_source(context, wheel, member, name) if wheel else None
            by_source.setdefault(source, []).append(name)
    for source, names in by_source.items():
        # A wheel's tag is a promise. Other files may come with a list of what to install.
        severity = Severity.ERROR if wheel and not source else Severity.WARNING
        cause = NotPromised(member, target, tuple(names), source)
        yield Fault("missing-library", severity, cause, (member.path,), keys=cause.sonames)


def _likely_source(
    context: Context, wheel: UnpackedWheel, member: LoadedObject, name: str
) -> str | None:
    """What brings a library that the wheel leaves out on purpose, as by auditwheel --exclude."""
    known = recognise([name]).get(name)
    if known and known.key == "nvidia-driver":
        return "the GPU's driver, which no wheel can bundle"
    if wheel.holds(name) and not (member.file.is_program or is_extension(member.file)):
        return "the wheel itself, if its copy is loaded first"
    if context.surroundings.python:
        return None  # the environment has shown that no package brings it
    stem = canonical(family(name).removeprefix("lib"))
    required = [canonical(each.name) for each in wheel.requirements()]
    for package in required:
        is_named_so = stem.partition("-")[0] in package.split("-")
        if is_named_so or (known and known.package == package):
            return f"{package}, which the wheel requires"
    scratch = os.path.join(os.path.commonpath([wheel.site, member.path]), "")
    folders = [os.path.normpath(p.folder) for p in context.process.search.own_places(member)]
    if required and any(each.startswith(scratch) and not os.path.isdir(each) for each in folders):
        return "a package that the wheel requires, since its search path leads out of the wheel"
    return None


def _symbols(target: Target, member: LoadedObject, borrowed: list[str]) -> Iterator[Fault]:
    undefined = member.file.symbols.select(defined=False, bindings=[c.STB_GLOBAL])
    wanted = dict.fromkeys(symbol.name for symbol in undefined)
    unpromised = set(knowledge("manylinux")["unpromised"]["of_python"])
    unpromised.update(*(target.unpromised_symbols(name) for name in borrowed))
    if names := tuple(name for name in wanted if name in unpromised):
        yield _fault("undefined-symbol", SymbolsNotPromised(member, target, names), member, *names)
    added = target.newer_than_musl()
    bundled = [each.file for each in member.dependencies if not each.is_loader]
    if late := [n for n in wanted if n in added and not any(f.offers(n) for f in bundled)]:
        yield _newer(target, member, listing(late), max(numbers_in(added[name]) for name in late))


def _features(target: Target, member: LoadedObject) -> Iterator[Fault]:
    file = member.file
    if (level := isa_level_needed(file)) > 1 and "/glibc-hwcaps/" not in member.path:
        yield _fault("unloadable-library", NewerProcessor(member, target, level), member)
    is_marked = any(need.name == "GLIBC_ABI_DT_RELR" for need in file.version_needs)
    if c.DT_RELR in file.dynamic and not is_marked and target.release < _RELR_FROM[target.libc]:
        yield _newer(target, member, "packed relocations (DT_RELR)", _RELR_FROM[target.libc])


def _newer(target: Target, member: LoadedObject, feature: str, release: tuple[int, ...]) -> Fault:
    """musllinux_1_2 stands for every 1.2 release, and its own images are on a late one."""
    severity = Severity.NOTE if release[:2] == target.release else Severity.ERROR
    cause = NewerThanTarget(member, target, feature, release)
    return Fault("missing-version", severity, cause, (member.path,), subject=feature)


def _versions(
    target: Target, member: LoadedObject, borrowed: list[str], is_sound: bool
) -> Iterator[Fault]:
    if target.libc is Libc.MUSL:
        if is_sound:
            yield Fault("missing-version", Severity.NOTE, FitsMusl(member, target), (member.path,))
        return
    needs = sorted(member.file.version_needs, key=lambda v: split_version(v.name), reverse=True)
    floors: dict[str, Version] = {}
    too_new = []
    for version in (v for v in needs if v.library in borrowed and not v.weak):
        is_there = target.has_version(version.name, member.file.machine)
        if is_there:
            floors.setdefault(split_version(version.name)[0], version)
        elif is_there is not None:
            too_new.append(version)
    if versions := too_new or (list(floors.values()) if is_sound else []):
        symbols = {version: symbols_needing(member.file, version) for version in versions}
        yield Fault(
            "missing-version",
            Severity.ERROR if too_new else Severity.NOTE,
            VersionsNeeded(member, target, symbols, fits=not too_new),
            (member.path,),
            tuple(name for names in symbols.values() for name in names),
            subject=tuple(version.name for version in versions),
        )
