"""A fault of the inspector's, with the layers behind it and its cure as a line of a Dockerfile."""

import glob
import os
import re
import shlex
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.elf import Defect
from buildcfg.binaries.names.releases import split_version
from buildcfg.images.advice import dockerfile
from buildcfg.images.advice.history import LayerHistory
from buildcfg.images.advice.suppliers import Suppliers
from buildcfg.images.container import Container
from buildcfg.images.contents import native_files
from buildcfg.images.entry_point import CannotStart, EntryPoint, Obstacle
from buildcfg.images.reading.tree import Removal
from buildcfg.inspector.checks.causes.absent_library import Absence, NotInstalled, OffThePath
from buildcfg.inspector.checks.causes.other_libc import NoInterpreter
from buildcfg.inspector.checks.causes.out_of_reach import WrongCopy
from buildcfg.inspector.checks.causes.unusable_file import DamagedFile, UnusableLibrary
from buildcfg.inspector.checks.common.copies import Shadowing, WonBy
from buildcfg.inspector.checks.loading.missing_version import TooOld
from buildcfg.inspector.checks.package_cures import InstallAgain, RequirementBroken
from buildcfg.inspector.checks.rival_copies import CopyLacksSymbols
from buildcfg.inspector.installed.libraries import package_folder
from buildcfg.inspector.loader import SearchRule
from buildcfg.inspector.loader.files import Files
from buildcfg.inspector.loader.libc import Libc
from buildcfg.inspector.shared_causes import OnlyOptional
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import listing

_ADD = "add to the Dockerfile"
_BUILT_ELSEWHERE = ("missing-version", "undefined-symbol")


class DockerfileCure(NamedTuple):
    purpose: str
    line: str | None  # None: the image has no way to do it


class DockerfileCures(NamedTuple):
    cures: list[DockerfileCure]
    user: str | None  # the image's, if that is not root

    def amend(self, wording: Wording) -> Wording:
        def told(purpose: str, line: str) -> str:
            needs_root = self.user and dockerfile.needs_root(line)
            return f"{purpose}{', after USER root' * bool(needs_root)}: {line}"

        return wording.with_first_cures(*(told(why, line) for why, line in self.cures if line))


class Elsewhere(NamedTuple):
    paths: list[str]

    def amend(self, wording: Wording) -> Wording:
        return wording.with_evidence(
            *(f"found: {path}, which is not searched" for path in self.paths)
        )


class SetByEntryPoint(NamedTuple):
    def amend(self, wording: Wording) -> Wording:
        return wording.with_evidence("the image's entry point may set LD_LIBRARY_PATH for it")


class Adviser:
    """Use it while the image is in view."""

    def __init__(self, container: Container, entry_point: EntryPoint, is_whole: bool) -> None:
        self._container = container
        self._entry_point = entry_point
        self._is_whole = is_whole  # every file was inspected, and none was named
        self._history = LayerHistory(container.image)
        self._suppliers = Suppliers(container)

    def advised(self, fault: Fault) -> Fault:
        cause = fault.cause
        absences = cause.absences if isinstance(cause, NotInstalled | OffThePath) else []
        by_name = {each.missing.name: each for each in reversed(absences)}
        removals = {name: r for name, each in by_name.items() if (r := self._removal_behind(each))}
        if isinstance(cause, NoInterpreter | CannotStart):
            name = cause.loader if isinstance(cause, NoInterpreter) else cause.name
            removals = {name: removal} if (removal := self._removal_of_program(name)) else {}
        copies = {name: self._copy_for(each) for name, each in by_name.items()}
        if isinstance(cause, NotInstalled) and any(copies.values()):
            fault = fault.with_remark(Elsewhere([path for path in copies.values() if path]))
        if absences:
            fault = self._regraded(fault, absences, bool(removals), all(copies.values()))
        if isinstance(cause, CopyLacksSymbols) and self._is_whole:
            sites = set(map(package_folder, fault.objects))
            if None in sites or len(sites) > 1:  # two JDKs, or two environments, share no process
                fault = fault.with_severity(Severity.NOTE)
        fault = fault.with_remark(self._history.origins(fault.objects, removals.values()))
        if fault.severity is Severity.NOTE:
            return fault
        cures = [cure for name, each in removals.items() for cure in self._restoring(name, each)]
        never_there = [each for name, each in by_name.items() if name not in removals]
        cures += self._supplying(never_there, copies)
        cures += () if removals else self._for_others(fault)
        usable = [cure for cure in dict.fromkeys(cures) if cure.line and cure.line.isprintable()]
        return fault.with_remark(DockerfileCures(usable, self._container.plain_user))

    def _regraded(
        self, fault: Fault, absences: list[Absence], was_removed: bool, has_copies: bool
    ) -> Fault:
        if was_removed:  # a plugin that worked a layer ago is not one that was never meant to
            is_mild = fault.severity is Severity.NOTE
            return fault.with_severity(Severity.WARNING) if is_mild else fault
        if self._is_left_to_the_system(fault, absences):
            return fault.with_severity(Severity.NOTE).with_remark(OnlyOptional())
        if has_copies and self._entry_point.sets_library_path:
            return fault.at_most(Severity.WARNING).with_remark(SetByEntryPoint())
        is_hostless = not any(each.user.chain()[0].file.is_program for each in absences)
        is_opened = any(each.missing.needed_by is None for each in absences)
        if has_copies and is_hostless and not is_opened:  # its host may have loaded that copy
            return fault.at_most(Severity.WARNING)
        return fault

    def _is_left_to_the_system(self, fault: Fault, absences: list[Absence]) -> bool:
        """Every conda environment with Python has Tk's wish, and hardly any image starts it."""
        known = fault.cause.known if isinstance(fault.cause, NotInstalled) else None
        entries = knowledge("images")["left-to-the-system"]["entries"]
        if not (self._is_whole and known and known.key in entries):
            return False
        for root in (each.user.chain()[0] for each in absences):
            owner = self._suppliers.packages.owner(root.path)
            is_wanted = root.path == self._entry_point.program or package_folder(root.path)
            if is_wanted or not (owner and owner.manager == "conda"):
                return False
        return True

    def _removal_behind(self, absence: Absence) -> Removal | None:
        missing = absence.missing
        folders = [*(place.folder for place in missing.searched), *self._configured_folders]
        paths = (os.path.join(folder or "/", missing.name) for folder in folders)
        found = next(filter(None, map(self._history.removal_on_the_way, paths)), None)
        # With a copy left, one that was removed from a folder off the path is beside the point.
        is_gone = not (found or self._copy_for(absence))
        return self._history.removal_of(missing.name) if is_gone else found

    def _removal_of_program(self, name: str) -> Removal | None:
        folders = [""] if "/" in name else self._container.variables["PATH"].split(":")
        paths = (os.path.abspath(os.path.join(folder, name)) for folder in folders)
        return next(filter(None, map(self._history.removal_on_the_way, paths)), None)

    def _restoring(self, name: str, removal: Removal) -> Iterator[DockerfileCure]:
        path, base = removal.path, os.path.basename(name)
        line = self._suppliers.restore(removal, self._history)
        yield DockerfileCure(f"leave {base} in place in layer {removal.layer}, or {_ADD}", line)
        if line:
            return
        target = removal.inode.entry.target
        if target and os.path.exists(os.path.join(os.path.dirname(path), target)):
            if not os.path.lexists(path):
                yield DockerfileCure(_ADD, dockerfile.run("ln", "-s", "--", target, path))
            return
        purpose = f"leave {base} in place in layer {removal.layer}, or copy it from a stage before"
        yield DockerfileCure(purpose, dockerfile.copy("build", path, path))

    def _supplying(
        self, absences: list[Absence], copies: dict[str, str | None]
    ) -> Iterator[DockerfileCure]:
        """One line installs all that can be installed, since the load needs every one."""
        wanted = {}
        for absence in (each for each in absences if "/" not in each.missing.name):
            name, places = absence.missing.name, absence.missing.searched
            listed = (f"{place.folder}/{name}" for place in places if place.folder)
            if line := next(filter(None, map(self._suppliers.reinstall, listed)), None):
                yield DockerfileCure(f"a package has lost {name}; {_ADD}", line)
            else:
                wanted[name] = absence
        users = {
            name: absence.user.path
            for name, absence in wanted.items()
            if not (copy := copies[name]) or package_folder(copy)
        }
        names, line = self._suppliers.install_libraries(users)
        verb = "are" if len(names) > 1 else "is"
        yield DockerfileCure(f"if {listing(names)} {verb} the distribution's, {_ADD}", line)
        for name, absence in wanted.items():
            if len(names) == 1 or name not in names:
                yield from self._placing(absence, copies[name])

    def _placing(self, absence: Absence, copy: str | None) -> Iterator[DockerfileCure]:
        name = absence.missing.name
        if not copy:
            path = f"{self._library_folder(absence)}/{name}"
            yield DockerfileCure(
                "copy it from the stage that has it", dockerfile.copy("build", path, path)
            )
            return
        folder, found_as = os.path.split(copy)
        is_searched = any(place.folder == folder for place in absence.missing.searched)
        if folder in self._configured_folders and self._has_ldconfig:
            yield DockerfileCure(f"ld.so.cache is out of date; {_ADD}", dockerfile.run("ldconfig"))
        elif found_as != name:
            yield DockerfileCure(
                _ADD, dockerfile.run("ln", "-s", "--", found_as, f"{folder}/{name}")
            )
            if not is_searched:
                yield DockerfileCure("and", self._searching(folder))
        elif not is_searched:
            yield DockerfileCure(_ADD, self._searching(folder))

    def _for_others(self, fault: Fault) -> Iterator[DockerfileCure]:
        suppliers = self._suppliers
        for remark in fault.remarks:
            if isinstance(remark, RequirementBroken):
                wanted = remark.provider.name + remark.constraint
                yield DockerfileCure(_ADD, suppliers.pip(remark.provider, wanted))
            elif isinstance(remark, InstallAgain):
                yield DockerfileCure(_ADD, suppliers.reinstall(fault.objects[0]))
        match cause := fault.cause:
            case CannotStart():
                yield DockerfileCure(_ADD, self._starting(cause))
            case NoInterpreter(wanted=Libc.MUSL, usual=None):
                yield DockerfileCure(f"for musl's loader, {_ADD}", suppliers.install("musl"))
            case NoInterpreter(usual=None, program=program):
                needs = (split_version(version.name) for version in program.file.version_needs)
                newest = max(
                    (numbers for series, numbers in needs if series == "GLIBC"), default=()
                )
                yield from self._rebasing(newest)
            case UnusableLibrary(refusal=refusal) if refusal.problem.defect is Defect.NO_PERMISSION:
                yield DockerfileCure(_ADD, self._opening_up(refusal.problem.path))
            case DamagedFile() | UnusableLibrary():
                yield DockerfileCure(_ADD, suppliers.reinstall(fault.objects[0]))
            case TooOld(shadowing=Shadowing() as shadowing) | WrongCopy(shadowing=shadowing):
                is_by_path = shadowing.won_by in (WonBy.LIBRARY_PATH, WonBy.SYSTEM_PATH)
                if is_by_path and not (shadowing.disguise or shadowing.lost_link):
                    yield DockerfileCure(
                        _ADD, self._searching(os.path.dirname(shadowing.good_path))
                    )
                return
            case TooOld(provider=provider):
                series, numbers = max(map(split_version, fault.keys), key=lambda pair: pair[1])
                if series == "GLIBC":
                    yield from self._rebasing(numbers)
                elif (
                    owner := suppliers.packages.owner(provider.path)
                ) and owner.manager == "conda":
                    newer = f"{owner.name}>{owner.version}"
                    yield DockerfileCure(_ADD, suppliers.conda(provider.path, newer))
        is_users_own = fault.objects and not suppliers.packages.owner(fault.objects[0])
        if fault.code in _BUILT_ELSEWHERE and is_users_own and suppliers.own_base:
            purpose = f"build {os.path.basename(fault.objects[0])} on the release that runs it"
            yield DockerfileCure(purpose, f"FROM {suppliers.own_base} AS build")

    def _rebasing(self, glibc: tuple[int, ...]) -> Iterator[DockerfileCure]:
        if base := self._suppliers.base_with_glibc(glibc):
            yield DockerfileCure("start from an image whose glibc suits it", f"FROM {base}")

    def _starting(self, cause: CannotStart) -> str | None:
        name = os.path.basename(cause.name)
        to_lf = ("sed", "-i", r"s/\r$//", cause.name)
        if cause.obstacle is Obstacle.NOT_EXECUTABLE and not os.path.isdir(cause.name):
            line = self._opening_up(cause.name)
            has_crlf = cause.behind is Obstacle.CARRIAGE_RETURN
            return f"{line} && {shlex.join(to_lf)}" if line and has_crlf else line
        if cause.obstacle is Obstacle.CARRIAGE_RETURN:
            return dockerfile.run(*to_lf)
        is_interpreter = cause.obstacle is Obstacle.ABSENT and cause.script
        if (
            is_interpreter
            and name in knowledge("images")["interpreters"]["named_as_their_packages"]
        ):
            return self._suppliers.install(name)
        return None

    def _opening_up(self, path: str) -> str | None:
        """The file, and each folder above it that the image's user may not search."""
        tree, account = self._container.image.tree, self._container.account
        try:
            parts = tree.find(path)[0].split("/")
        except OSError:
            return None
        *folders, file = ("/".join(parts[:n]) for n in range(2, max(len(parts), 2) + 1))
        closed = [each for each in folders if not tree.find(each)[1].allows(account, os.X_OK)]
        return dockerfile.run("chmod", "a+rx", *closed, file)

    def _searching(self, folder: str) -> str:
        current = self._container.variables.get("LD_LIBRARY_PATH", "").split(":")
        folders = dict.fromkeys(filter(None, (folder, *current)))
        return dockerfile.env("LD_LIBRARY_PATH", ":".join(folders))

    def _copy_for(self, absence: Absence) -> str | None:
        """The inspector looks near the user. In an image, every folder is at hand."""
        for path in () if absence.elsewhere else self._libraries.get(absence.missing.name, ()):
            file = self._files.try_open(path)
            if file and file.machine == absence.user.file.machine and "/stubs/" not in path:
                return path
        return absence.elsewhere

    @staticmethod
    def _library_folder(absence: Absence) -> str:
        defaults = (p.folder for p in absence.missing.searched if p.rule is SearchRule.DEFAULT)
        return next((f for f in defaults if f.startswith("/usr/")), "/usr/lib")

    @cached_property
    def _files(self) -> Files:
        return Files()

    @cached_property
    def _libraries(self) -> dict[str, list[str]]:
        """By name. Those that the loader could be told of most easily come first."""
        found: dict[str, list[str]] = {}
        tree, configured = self._container.image.tree, self._configured_folders
        folders = {os.path.dirname(path) for path in native_files(tree).paths}  # so, no caches
        for folder in sorted(folders, key=lambda folder: (folder not in configured, folder)):
            for name in tree.find(folder)[1].children:
                found.setdefault(name, []).append(os.path.join(folder, name))
        return found

    @cached_property
    def _configured_folders(self) -> list[str]:
        """What ldconfig would read."""
        folders, files = [], ["/etc/ld.so.conf"]
        for file in files:
            text = os.fsdecode(self._files.read_bytes(file))
            for line in (re.sub("#.*", "", line).strip() for line in text.splitlines()):
                if line.startswith("include "):
                    pattern = os.path.join(os.path.dirname(file), line.split(None, 1)[1])
                    files += sorted({os.path.realpath(p) for p in glob.glob(pattern)} - set(files))
                elif line.startswith("/"):
                    folders.append(os.path.normpath(line))
        return folders

    @cached_property
    def _has_ldconfig(self) -> bool:
        return any(os.path.isfile(f"{folder}/ldconfig") for folder in ("/sbin", "/usr/sbin"))
