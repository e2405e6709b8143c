"""A file meets the other C library: glibc's on musl, or a program whose loader is not there."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.elf import Symbol
from buildcfg.binaries.python_extensions import is_extension
from buildcfg.inspector.checks.common.evidence import route_to
from buildcfg.inspector.checks.context import Context
from buildcfg.inspector.loader import LoadedObject, MissingLibrary, Process
from buildcfg.inspector.loader.libc import Libc, built_for, installed
from buildcfg.inspector.loader.system import MUSL_INTERPRETERS, USUAL_INTERPRETERS, GlibcSystem
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import listing


def cures_for_glibc_build(user: LoadedObject) -> tuple[list[str], list[str]]:
    """The fixes, and the workarounds."""
    is_python = any(is_extension(link.file) for link in user.chain())
    build = "its musllinux wheel" if is_python else "a build of it for musl"
    return (
        [f"or build {user.name} for musl: on Alpine, or with musl-gcc"],
        [f"install {build}", "or use a system with glibc, such as a Debian image"],
    )


def installed_for_glibc(process: Process, name: str) -> str | None:
    """The library's path, if a system that has musl too has it for glibc."""
    if process.libc is Libc.GLIBC:
        return None
    usual = USUAL_INTERPRETERS[process.system.machine]
    return process.machine.system(GlibcSystem, process.system.machine, usual).cached_path(name)


def is_only_for_glibc(process: Process, missing: MissingLibrary) -> bool:
    """A part of glibc, or a library that a file built for glibc expects beside it."""
    if re.fullmatch(knowledge("musl")["glibc_libraries"]["pattern"], missing.name):
        return True
    user = missing.needed_by
    is_for_glibc = user is not None and built_for(user.file) is Libc.GLIBC
    return is_for_glibc and installed_for_glibc(process, missing.name) is not None


def is_versioned_by_glibc(symbol: Symbol) -> bool:
    return (symbol.version or "").startswith("GLIBC_") and symbol.version_library != "libgcc_s.so.1"


class NeedsGlibc(NamedTuple):
    lacks: list[MissingLibrary]
    user: LoadedObject
    effect: str

    def wording(self) -> Wording:
        names = listing(missing.name for missing in self.lacks)
        evidence = [
            route_to(self.user),
            f"missing: {names}, which this system does not have for musl",
        ]
        fix, workarounds = cures_for_glibc_build(self.user)
        workarounds.append("or try Alpine's gcompat, which imitates a part of glibc")
        summary = f"{self.user.name} is built for glibc, and this process uses musl"
        return Wording(summary, [*evidence, f"effect: {self.effect}"], fix, workarounds)


def parts_of_glibc(context: Context, lacks: list[MissingLibrary]) -> Iterator[Fault]:
    users = list(dict.fromkeys(m.needed_by or context.process.program for m in lacks))
    if lacks:
        effect = context.process.rules.messages.missing_library.format(name=lacks[0].name)
        names = tuple(dict.fromkeys(missing.name for missing in lacks))
        cause, paths = NeedsGlibc(lacks, users[0], effect), tuple(user.path for user in users)
        yield Fault("missing-library", Severity.ERROR, cause, paths, keys=names)


class NoInterpreter(NamedTuple):
    program: LoadedObject
    loader: str
    usual: str | None  # this system's own, if it is of the program's C library
    wanted: Libc | None
    present: Libc | None  # the other, if the system has only that

    def wording(self) -> Wording:
        program, loader, usual, wanted, present = self
        summary = f"{program.name} needs the loader {loader}, which is not there"
        effect = 'effect: starting it fails with "No such file or directory", though it exists'
        fix = ["install the C library that it was built for, or rebuild it on this system"]
        workarounds = []
        if usual:
            workarounds = [
                f"use this system's loader: patchelf --set-interpreter {usual} "
                f"{program.path}, or make {loader} a link to it"
            ]
        elif present:
            summary += f": it is built for {wanted}, and this system has {present}"
            if present is Libc.MUSL:
                fix, workarounds = cures_for_glibc_build(program)
                workarounds.append("or try apk add gcompat, which imitates a part of glibc")
            else:
                fix = [f"or build {program.name} on this system, or link it with -static"]
                workarounds = [
                    "install a build of it for glibc",
                    "or install musl (Debian: apt install musl), and musl builds of its libraries",
                ]
        return Wording(summary, [effect], fix, workarounds)


def no_interpreter(context: Context, loader: str) -> Fault:
    program, machine = context.process.program, context.process.machine
    wanted, present = built_for(program.file), installed(machine, program.file.machine)
    usual = (MUSL_INTERPRETERS if wanted is Libc.MUSL else USUAL_INTERPRETERS)[program.file.machine]
    other = next(iter(present)) if wanted and present and wanted not in present else None
    cause = NoInterpreter(program, loader, usual if wanted in present else None, wanted, other)
    return Fault("missing-library", Severity.ERROR, cause, (program.path,))
