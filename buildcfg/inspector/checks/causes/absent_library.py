"""Why the search found no library: it is not installed, or it lies in a folder not searched."""

import os
import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.elf import ElfError, ForeignElf, machine_name
from buildcfg.inspector.checks.causes.other_libc import installed_for_glibc
from buildcfg.inspector.checks.common.copies import relatives
from buildcfg.inspector.checks.common.evidence import paths_of, route_to
from buildcfg.inspector.checks.common.grammar import with_verb
from buildcfg.inspector.checks.common.library_path import with_folder
from buildcfg.inspector.checks.common.renamed import is_renamed
from buildcfg.inspector.checks.context import Context
from buildcfg.inspector.installed.known_libraries import KnownLibrary, recognise
from buildcfg.inspector.installed.libraries import package_folder
from buildcfg.inspector.loader import Load, LoadedObject, MissingLibrary, SearchRule
from buildcfg.inspector.loader.libc import Libc
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import listing

if TYPE_CHECKING:
    from buildcfg.inspector.checks.causes.musl_search import MuslReason

# libboost_regex.so.1.74.0 and libboost_thread.so.1.74.0 come together.
_COMPONENT = re.compile(r"(lib[A-Za-z0-9]+)[-_][\w-]+\.so\.([\d.]+)")
_OPENS_LIBRARIES = re.compile(rb"(?i)cdll|load_?library|dlopen|LD_LIBRARY_PATH")


class Absence(NamedTuple):
    missing: MissingLibrary
    user: LoadedObject
    elsewhere: str | None  # the same library, in a folder that is not searched
    other_releases: dict[str, str]  # their folders, by soname
    dangling_links: dict[str, str]  # their targets, by path
    effect: str  # in the loader's words
    for_other_machines: tuple[ElfError, ...] = ()
    for_glibc: str | None = None  # its path, where musl's loader is looking

    def search_evidence(self) -> list[str]:
        by_rule: dict[str, list[str]] = {}
        for place in self.missing.searched:
            if place.rule is not SearchRule.PATH:
                by_rule.setdefault(str(place), []).append(place.folder)
        lines = [route_to(self.user)]
        for rule, folders in by_rule.items():
            where = f": {listing(folders, most=6)}" if folders[0] else ""
            lines.append(f"searched: {rule}{where}")
        for link, target in self.dangling_links.items():
            lines.append(f"{link} is a link to {target}, which does not exist")
        lines += (f"found: {problem}" for problem in self.for_other_machines)
        if self.for_glibc:
            lines.append(f"found: {self.for_glibc} is built for glibc, and this process uses musl")
        return [*lines, f"effect: {self.effect}"]


class NotInstalled(NamedTuple):
    absences: list[Absence]
    known: KnownLibrary | None
    in_wheel: bool
    wheel_has_requirements: bool

    @property
    def was_bundled(self) -> bool:
        """A name with a wheel builder's hash can come only from the package that needs it."""
        return any(is_renamed(absence.missing.name) for absence in self.absences)

    def wording(self) -> Wording:
        users, names = _users_and_names(self.absences)
        first = self.absences[0].missing
        summary = f"{users} cannot find {names}" if first.needed_by else f"{names} is not found"
        evidence = self.absences[0].search_evidence()
        workarounds, fix = self._cures(names), []
        if self.known:
            sonames = [absence.missing.name for absence in self.absences]
            need = with_verb((absence.user.name for absence in self.absences), "needs")
            summary = f"{need} {self.known.subject}"
            evidence.insert(0, f"missing: {names}")
            if release := self.known.release_of(sonames):
                workarounds[-1:] = [
                    f"install {release}, and if need be add its folder to LD_LIBRARY_PATH",
                    "or install a build that was made for what this machine has",
                ]
        elif self.in_wheel and "/" not in first.name:
            workarounds, fix = [], [_bundling(names)]
        others = [
            f"{n} in {folder}" for a in self.absences for n, folder in a.other_releases.items()
        ]
        if others:
            evidence.append(f"installed instead: {listing(others)}")
            fix.append(
                f"or rebuild {users} against the installed release; a link from one name to the "
                "other is unsafe, since the number changes when the interface does"
            )
        if "/" in first.name and first.needed_by:
            evidence.append("the linker recorded a path, as it does for a library with no soname")
        if self.wheel_has_requirements:
            evidence.append("one of the packages that the wheel requires may bring it")
        return Wording(summary, evidence, fix, workarounds)

    def _cures(self, names: str) -> list[str]:
        first = self.absences[0]
        cures = [
            f"{link} is a dangling link: restore {target}, or reinstall what brought the link"
            for link, target in first.dangling_links.items()
        ]
        if self.known:
            return [*cures, self.known.cure]
        if "/" in first.missing.name:
            return [*cures, "correct the path: a name with a slash is not searched for"]
        if self.was_bundled:
            return [*cures, f"reinstall the package that has {first.user.name}: it bundles {names}"]
        if first.for_glibc:
            return [*cures, f"install or build {names} for musl"]
        if first.for_other_machines:
            return [*cures, f"install the {machine_name(first.user.file.machine)} build of {names}"]
        return [*cures, f"install {names}, or add the folder that has it to LD_LIBRARY_PATH"]


class Unsearched(Enum):
    """Why the search misses a library that is installed."""

    NO_SONAME_LINK = auto()
    NAMED_DIRECTLY = auto()  # by dlopen, or by a path
    RUNPATH_NOT_INHERITED = auto()
    RPATH_TURNED_OFF = auto()
    NOT_IN_CACHE = auto()
    ON_NO_PATH = auto()


class OffThePath(NamedTuple):
    absences: list[Absence]
    copies: tuple[str, ...]
    why: Unsearched
    path_owner: LoadedObject | None  # whose RPATH or RUNPATH names the folder in vain
    may_be_loaded_already: bool
    in_wheel: bool
    library_path: str
    on_musl: "MuslReason | None" = None  # it says more than `why`

    def wording(self) -> Wording:
        users, names = _users_and_names(self.absences)
        reasons, fix = self._reasons_and_cures()
        evidence = [f"found: {listing(self.copies)}", *reasons, *self.absences[0].search_evidence()]
        if self.may_be_loaded_already:
            evidence.append("it loads if its package or program has loaded that library already")
        summary = f"{users} cannot find {names}, installed outside the search path"
        folder, (missing, user, *_) = os.path.dirname(self.copies[0]), self.absences[0]
        if self.in_wheel and _rpath_entry(user, folder) == folder and "/" not in missing.name:
            return Wording(summary, evidence, [_bundling(names)])  # only this machine has the copy
        if self.in_wheel:
            return Wording(summary, evidence, fix[:1])  # the others name the scratch folder
        if "/" in missing.name or any(place.folder == folder for place in missing.searched):
            return Wording(summary, evidence, fix)
        setting = f"set {with_folder(self.library_path, folder)}"
        if self.why in (Unsearched.NO_SONAME_LINK, Unsearched.NOT_IN_CACHE):
            also = "and" if self.why is Unsearched.NO_SONAME_LINK else "or"
            return Wording(summary, evidence, [fix[0], f"{also} {setting}", *fix[1:]])
        return Wording(summary, evidence, fix, [setting])

    def _reasons_and_cures(self) -> tuple[list[str], list[str]]:
        missing, user, *_ = self.absences[0]
        folder, name = os.path.split(self.copies[0])
        relink = f"link {user.name} with -Wl,-rpath,'{_rpath_entry(user, folder)}'"
        owner = self.path_owner.name if self.path_owner else ""
        if self.on_musl:
            return self.on_musl.advice(relink)
        match self.why:
            case Unsearched.NO_SONAME_LINK:
                soname = os.path.basename(missing.name)
                cure = f"add the link that ldconfig would: {os.path.join(folder, soname)} -> {name}"
                return [f"its soname is {soname}, but no file has that name"], [cure]
            case Unsearched.NAMED_DIRECTLY if missing.needed_by:
                reason = "the linker recorded a path, as it does for a library with no soname"
                patch = f"patchelf --replace-needed {missing.name} {name} {user.path}"
                return [reason], [
                    f"have it searched for: {patch}",
                    f"or link {name} with -Wl,-soname,{name}, and then {relink}",
                ]
            case Unsearched.NAMED_DIRECTLY:
                return [], [f"name it by its path, {self.copies[0]}"]
            case Unsearched.RUNPATH_NOT_INHERITED:
                reason = (
                    f"the RUNPATH of {owner} names that folder, but a RUNPATH serves only the "
                    "file's direct dependencies"
                )
                make_rpath = (
                    f"or link {owner} with -Wl,--disable-new-dtags, which records an RPATH: "
                    "that is inherited"
                )
                return [reason], [relink, make_rpath]
            case Unsearched.RPATH_TURNED_OFF:
                reason = (
                    f"the RPATH of {owner} names that folder, but {user.name} has a RUNPATH, "
                    "which turns inherited RPATHs off"
                )
                return [reason], [relink]
            case Unsearched.NOT_IN_CACHE:
                return ["ld.so.cache does not list it"], ["run ldconfig as root", f"or {relink}"]
            case Unsearched.ON_NO_PATH:
                return [], [relink]


def _bundling(names: str) -> str:
    return f"bundle {names} in the wheel, as auditwheel repair does, or link it statically"


def _users_and_names(absences: list[Absence]) -> tuple[str, str]:
    users = listing(absence.user.name for absence in absences)
    return users, listing((absence.missing.name for absence in absences), most=8)


def _rpath_entry(user: LoadedObject, folder: str) -> str:
    """Relative to $ORIGIN, unless the two have hardly a folder in common."""
    if os.path.commonpath([folder, user.origin]).count("/") < 2:
        return folder
    relative = os.path.relpath(folder, user.origin)
    return "$ORIGIN" if relative == "." else f"$ORIGIN/{relative}"


def look_around(context: Context, missing: MissingLibrary) -> Absence:
    user = missing.needed_by or context.process.program
    name = os.path.basename(missing.name)
    tried = (os.path.join(place.folder, missing.name) for place in missing.searched)
    links = {path: os.readlink(path) for path in tried if os.path.islink(path)}
    stubs = knowledge("libraries")["stubs"]["folder"]
    others: dict[str, str] = {}
    copies = {}
    for path, file in relatives(context, name, user):
        # A wheel's private copy is no cure for another environment, or for another name.
        is_at_home = package_folder(path) in (None, package_folder(user.path))
        if is_renamed(os.path.basename(path)) and not (is_at_home and file.soname == name):
            continue
        if name in (os.path.basename(path), file.soname) and f"/{stubs}/" not in path:
            copies[path] = file
        elif (file.soname or path) != name:
            others.setdefault(file.soname or os.path.basename(path), os.path.dirname(path))
    effect = context.process.rules.messages.missing_library.format(name=missing.name)
    if not copies:
        for_glibc = installed_for_glibc(context.process, name)
        foreign = () if for_glibc else _for_other_machines(context, name, user)
        return Absence(missing, user, None, others, links, effect, foreign, for_glibc)
    wanted = user.file.symbols.select(defined=False) if len(copies) > 1 else []

    def merit(path: str) -> tuple[int, bool]:
        return sum(map(copies[path].exports, wanted)), os.path.basename(path) == name

    return Absence(missing, user, max(copies, key=merit), {}, links, effect)


def _for_other_machines(context: Context, name: str, user: LoadedObject) -> tuple[ElfError, ...]:
    found = []
    for path in context.surroundings.libraries.relatives(name, context.process, user):
        try:
            if os.path.basename(path) == name:
                machine = context.process.machine.files.open(path).machine
                if machine != user.file.machine:
                    found.append(ElfError(path, f"is built for {machine_name(machine)}"))
        except ForeignElf as problem:
            found.append(problem)
        except (ElfError, OSError):
            continue
    return tuple(found)


def _product(name: str) -> str:
    parts = _COMPONENT.fullmatch(name)
    return f"{parts[1]} {parts[2]}" if parts else name


def absences_to_faults(context: Context, load: Load, absences: list[Absence]) -> Iterator[Fault]:
    """One for each folder that is not searched, and one for each product that is not installed."""
    known = recognise([absence.missing.name for absence in absences if not absence.elsewhere])
    groups: dict[KnownLibrary | str, list[Absence]] = {}
    for absence in absences:
        name, elsewhere = absence.missing.name, absence.elsewhere
        shared = os.path.dirname(elsewhere) if elsewhere else known.get(name) or _product(name)
        groups.setdefault(shared, []).append(absence)
    for group in groups.values():
        if group[0].elsewhere:
            yield _off_the_path(context, load, group)
        else:
            yield _not_installed(context, group, known.get(group[0].missing.name))


def _fault(severity: Severity, cause: NotInstalled | OffThePath) -> Fault:
    users = paths_of(*(absence.user for absence in cause.absences))
    copies = cause.copies if isinstance(cause, OffThePath) else ()
    names = tuple(dict.fromkeys(absence.missing.name for absence in cause.absences))
    return Fault("missing-library", severity, cause, users + copies, keys=names)


def _not_installed(context: Context, group: list[Absence], known: KnownLibrary | None) -> Fault:
    first = group[0]
    in_wheel = first.user.path.startswith(context.surroundings.wheels)
    has_requirements = first.user.path.startswith(context.surroundings.wheels_with_requirements)
    if context.surroundings.python and known and known.package:
        has_requirements &= known.package in context.surroundings.absent_requirements
    severity = Severity.WARNING if has_requirements else Severity.ERROR
    fault = _fault(severity, NotInstalled(group, known, in_wheel, has_requirements))
    return fault._replace(subject=known or _product(first.missing.name))


def _off_the_path(context: Context, load: Load, group: list[Absence]) -> Fault:
    user = group[0].user
    copies = tuple(dict.fromkeys(absence.elsewhere for absence in group if absence.elsewhere))
    in_wheel = user.path.startswith(context.surroundings.wheels)
    why, path_owner = _why_unsearched(context, group[0], copies[0])
    may_be_loaded = load.hostless or context.may_have_unseen_loads
    on_musl = None
    if context.process.libc is Libc.MUSL:
        from buildcfg.inspector.checks.causes.musl_search import KnownByPathOnly, why_unsearched

        on_musl = why_unsearched(context.process, group[0].missing, user, copies[0])
        if isinstance(on_musl, KnownByPathOnly):
            may_be_loaded = load.hostless  # it is loaded, and that has not helped
        if why is Unsearched.NO_SONAME_LINK:
            on_musl = None
    severity = Severity.ERROR
    if may_be_loaded:
        if in_wheel:
            is_usual = not context.is_bare_extension
        else:
            packaged = package_folder(user.path) and package_folder(copies[0])
            is_usual = bool(packaged) or context.surroundings.in_scan(user.path)
        severity = Severity.NOTE if is_usual else Severity.WARNING
        if not is_usual and context.surroundings.target and _nothing_preloads(context, group[0]):
            severity, may_be_loaded = Severity.ERROR, False
    library_path = context.process.environment.get("LD_LIBRARY_PATH", "")
    cause = OffThePath(
        group, copies, why, path_owner, may_be_loaded, in_wheel, library_path, on_musl
    )
    return _fault(severity, cause)


def _nothing_preloads(context: Context, absence: Absence) -> bool:
    """Whether the user lies in a wheel that has no other way to bring the library in."""
    user, name, files = absence.user, absence.missing.name, context.process.files
    wheel = context.surroundings.wheel_of(user.path)
    if wheel is None:
        return False
    for path in wheel.files:
        if path.endswith(".py"):
            if _OPENS_LIBRARIES.search(files.read_bytes(path)):
                return False
            continue
        other = files.try_open(path)
        searches = other and (os.path.dirname(path), other.search_path)
        if other and name in other.needed and searches != (user.origin, user.file.search_path):
            return False
    return True


def _why_unsearched(
    context: Context, absence: Absence, copy: str
) -> tuple[Unsearched, LoadedObject | None]:
    process, missing = context.process, absence.missing
    folder, name = os.path.split(copy)
    if name != os.path.basename(missing.name):
        return Unsearched.NO_SONAME_LINK, None
    if missing.needed_by is None or "/" in missing.name:
        return Unsearched.NAMED_DIRECTLY, None
    if process.libc is Libc.MUSL:
        return Unsearched.ON_NO_PATH, None
    for ancestor in dict.fromkeys([*absence.user.chain()[-2::-1], process.program]):
        for place in process.search.own_places(ancestor):
            if place.folder == folder and place.rule is SearchRule.RUNPATH:
                return Unsearched.RUNPATH_NOT_INHERITED, ancestor
            if place.folder == folder:
                return Unsearched.RPATH_TURNED_OFF, ancestor
    if folder == process.machine.files.inside("/usr/local/lib"):
        return Unsearched.NOT_IN_CACHE, None
    return Unsearched.ON_NO_PATH, None
