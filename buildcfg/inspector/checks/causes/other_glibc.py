"""What brought a file of another glibc into the process, and how to drop it."""

import os
import shlex
from typing import NamedTuple

from buildcfg.inspector.checks.common.evidence import route_to
from buildcfg.inspector.checks.common.library_path import without_folder
from buildcfg.inspector.checks.context import Context
from buildcfg.inspector.loader import GlibcMix, LoadedObject, SearchRule
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import listing


class OtherGlibc(NamedTuple):
    mix: GlibcMix
    program: LoadedObject
    library_path: str
    own_loader: str | None  # the one beside a libc that is the stranger
    loaders_folder: str | None  # where a private loader's own libc lies

    def wording(self) -> Wording:
        stranger, release, partner, lacks, symbols, is_fatal = self.mix
        partner_name = os.path.basename(partner.path)
        evidence = [route_to(stranger), f"beside: {partner.path}, from {_glibc(partner.release)}"]
        evidence.append("glibc's files share private interfaces, which change with each release")
        if lacks:
            wanted = listing(lack.version.name for lack in lacks)
            evidence.append(f"effect: version {wanted} not found")
        elif symbols:
            first = symbols[0].wanted
            when = "" if is_fatal else "if that is called, "
            evidence.append(
                f"effect: {when}undefined symbol: {first.name}, version {first.version}"
            )
        else:
            evidence.append("effect: a crash at start-up, often with no message")
        summary = (
            f"{stranger.name} is from {_glibc(release, 'another glibc')}, "
            f"and {partner_name} is from {_glibc(partner.release, 'another glibc')}"
        )
        workarounds, fix = self._cures()
        if self.own_loader:
            folder = os.path.dirname(self.own_loader)
            workarounds.append(
                f"to use that glibc, start with its own loader: {self.own_loader} "
                f"--library-path {folder} {self.program.path}"
            )
        return Wording(summary, evidence, fix, workarounds)

    def _cures(self) -> tuple[list[str], list[str]]:
        stranger = self.mix.stranger
        rule, folder, owner = stranger.place
        remove = f"remove {stranger.path}, and the rest of that glibc beside it"
        if stranger.preloaded:
            return [f"take {stranger.name} out of LD_PRELOAD"], []
        if rule is SearchRule.LIBRARY_PATH:
            return [without_folder(self.library_path, folder), f"or {remove}"], []
        if self.loaders_folder:
            listed = self.program.file.runpath or self.program.file.rpath
            folders = shlex.quote(":".join(filter(None, (self.loaders_folder, listed))))
            patch = f"patchelf --force-rpath --set-rpath {folders} {self.program.path}"
            return [f"have the loader's own libc found first: {patch}"], [
                f"or link {self.program.name} for the system's loader"
            ]
        if owner:
            workarounds = [f"{remove}, so that the system's own is used"]
            if (opened := stranger.chain()[0]) is not self.program:
                workarounds.append(
                    f"or unset the variable or setting that makes {self.program.name} open "
                    f"{opened.path}, which was built for that glibc"
                )
            return workarounds, [
                f"take {folder} out of the {stranger.place}, or ship no glibc there"
            ]
        if stranger.from_system:
            return [f"{remove}, if it is a stray copy, and run ldconfig; or reinstall glibc"], []
        return [], [f"name {stranger.file.soname} without a folder, to get the system's own"]


def _glibc(
    release: tuple[int, ...], unknown: str = "a glibc that does not give its release"
) -> str:
    return f"glibc {'.'.join(map(str, release))}" if release else unknown


def other_glibc(context: Context, mix: GlibcMix) -> Fault:
    process = context.process
    files, loader = process.machine.files, process.system.interpreter_path
    is_usual = process.machine.system_for(process.program.file).is_usual
    own_loader = loaders_folder = None
    if mix.partner.path == loader:
        beside = os.path.join(mix.stranger.origin, os.path.basename(loader))
        if not mix.stranger.from_system and files.try_open(beside):
            own_loader = beside
        home = os.path.dirname(files.real_path(loader))
        if not is_usual and files.try_open(f"{home}/{mix.stranger.file.soname}"):
            loaders_folder = home
    library_path = process.environment.get("LD_LIBRARY_PATH", "")
    return Fault(
        "unloadable-library",
        Severity.ERROR if mix.is_fatal else Severity.WARNING,
        OtherGlibc(mix, process.program, library_path, own_loader, loaders_folder),
        (mix.stranger.path, mix.partner.path),
        symbols=tuple(dict.fromkeys(binding.wanted.name for binding in mix.symbols)),
        keys=tuple(dict.fromkeys(lack.version.name for lack in mix.lacks)),
        subject=(),
    )
