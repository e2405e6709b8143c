"""Files that answer to a library's name and are not that library."""

import os
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.base.knowledge import knowledge
from buildcfg.inspector.checks.common.copies import Disguise, disguise_of, find_shadowing, relatives
from buildcfg.inspector.checks.common.evidence import route_to
from buildcfg.inspector.checks.common.library_path import without_folder
from buildcfg.inspector.checks.context import Context
from buildcfg.inspector.installed.known_libraries import recognise
from buildcfg.inspector.installed.libraries import family, is_other_major
from buildcfg.inspector.loader import Binding, Load, LoadedObject, SearchRule
from buildcfg.inspector.loader.libc import Libc
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import listing


class OtherMajor(NamedTuple):
    user: LoadedObject
    disguise: Disguise
    real_one: str | None
    lacking: tuple[str, ...]

    def wording(self) -> Wording:
        user, disguise, real_one, lacking = self
        evidence = [route_to(user), disguise.evidence()]
        if real_one:
            evidence.append(f"shadowed: {real_one} is the real {disguise.name}")
        if lacking:
            evidence.append(f"effect: undefined symbol: {listing(lacking)}")
        else:
            evidence.append("the number changes when the interface does, so calls may go wrong")
        return Wording(
            f"{user.name} needs {disguise.name}, and gets {disguise.soname} under that name",
            evidence,
            [f"or rebuild {user.name} against {disguise.soname}"],
            [disguise.cure(real_one)],
        )


def other_major(context: Context, load: Load, user: LoadedObject, name: str) -> Iterator[Fault]:
    provider = user.providers[name]
    if not is_other_major(name, provider.file.soname or ""):
        return
    disguise = disguise_of(context, user, provider)
    # For glibc, symbol versions settle whether the two agree, and a lacking one has its own fault.
    is_versioned = any(need.library == name for need in user.file.version_needs)
    if disguise is None or (is_versioned and context.process.libc is Libc.GLIBC):
        return
    shadowing = find_shadowing(context, user, provider, lambda file: file.soname == name)
    real_one = shadowing.good_path if shadowing else None
    fatal = _lacking(context, load, user, real_one, load.unresolved)
    lacking = fatal + _lacking(context, load, user, real_one, load.unresolved_calls)
    severity = Severity.ERROR if fatal else Severity.WARNING
    if not lacking and context.surroundings.packages.lists(disguise.path):
        severity = Severity.NOTE  # its packager vouches for it
    yield Fault(
        "missing-version",
        severity,
        OtherMajor(user, disguise, real_one, lacking),
        tuple(dict.fromkeys([user.path, provider.path, disguise.path])),
        symbols=lacking,
        keys=(name,),
        explains=("undefined-symbol",) if lacking else (),
    )


def _lacking(
    context: Context, load: Load, user: LoadedObject, real_one: str | None, unbound: list[Binding]
) -> tuple[str, ...]:
    """Without the real library to ask, any unversioned symbol that no host could supply."""
    wanted = [binding.wanted for binding in unbound if binding.user is user]
    if real := context.process.machine.files.try_open(real_one) if real_one else None:
        return tuple(symbol.name for symbol in wanted if real.exports(symbol))
    return () if load.hostless else tuple(s.name for s in wanted if s.version is None)


class CopyOfNeighbour(NamedTuple):
    member: LoadedObject
    neighbour: str
    real_one: str

    def wording(self) -> Wording:
        member, neighbour, real_one = self
        link = shlex.join(["ln", "-sf", os.path.basename(real_one), member.path])
        return Wording(
            f"{member.name} is a copy of {os.path.basename(neighbour)}, which is another library",
            [route_to(member), f"shadowed: {real_one} is the real one"],
            workarounds=[f"replace it: {link}", "or install it again"],
        )


def copy_of_neighbour(context: Context, member: LoadedObject) -> Iterator[Fault]:
    """Its soname is that of another file beside it, where the library of its own name lies too."""
    soname = member.file.soname or ""
    neighbour = os.path.join(member.origin, soname)
    twin = context.process.machine.files.try_open(neighbour)
    if twin is None or twin is member.file or family(soname) == family(member.name):
        return
    for path, file in relatives(context, member.name, member):
        if os.path.dirname(path) == member.origin and family(file.soname or "") == family(path):
            cause, paths = CopyOfNeighbour(member, neighbour, path), (member.path, neighbour, path)
            yield Fault("unloadable-library", Severity.WARNING, cause, paths)
            return


class Stub(NamedTuple):
    member: LoadedObject
    real_path: str
    real_one: str | None
    library_path: str

    def wording(self) -> Wording:
        member, real_path, real_one, library_path = self
        rule, folder, owner = member.place
        evidence = [route_to(member)]
        if real_path != member.path:
            evidence.append(f"it is a link to {real_path}")
        workarounds = [f"remove {member.path}"]
        if rule is SearchRule.LIBRARY_PATH:
            workarounds = [without_folder(library_path, folder), f"or {workarounds[0]}"]
        if real_one:
            evidence.append(f"shadowed: {real_one} is the real one")
        elif known := recognise([member.name]).get(member.name):
            workarounds.append(f"then {known.cure}")
        return Wording(
            f"this {member.name} is a stub, which is only for linking",
            [*evidence, f"effect: {knowledge('libraries')['stubs']['effect']}"],
            [f"take {folder} out of the {member.place}: -L is enough to link"] if owner else [],
            workarounds,
        )


def stub(context: Context, member: LoadedObject) -> Iterator[Fault]:
    files = context.process.machine.files

    def is_stub(path: str) -> bool:
        folder = os.path.basename(os.path.dirname(files.real_path(path)))
        return bool(folder == knowledge("libraries")["stubs"]["folder"])

    if member.place.rule is SearchRule.ARGUMENT or not is_stub(member.path):
        return
    user = member.needed_by or context.process.program
    shadowing = find_shadowing(context, user, member, lambda file: not is_stub(file.path))
    library_path = context.process.environment.get("LD_LIBRARY_PATH", "")
    real_one = shadowing.good_path if shadowing else None
    cause = Stub(member, files.real_path(member.path), real_one, library_path)
    yield Fault("unloadable-library", Severity.WARNING, cause, (member.path,))
