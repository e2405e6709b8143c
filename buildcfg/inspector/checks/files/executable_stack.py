"""A library that asks for an executable stack, on its way to a glibc whose dlopen refuses that."""

from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.binaries.elf.constants import PT_GNU_STACK
from buildcfg.binaries.python_extensions import is_extension
from buildcfg.inspector.checks import Check, Context, Stage
from buildcfg.inspector.checks.common.evidence import route_to
from buildcfg.inspector.loader import Load, LoadedObject
from buildcfg.inspector.loader.glibc_releases import GlibcChange
from buildcfg.inspector.loader.refusals import wants_executable_stack
from buildcfg.inspector.loader.rules import GLIBC
from buildcfg.report import Fault, Severity, Wording


class ExecutableStack(NamedTuple):
    member: LoadedObject

    def wording(self) -> Wording:
        name, evidence = self.member.name, [route_to(self.member)]
        if self.member.file.segment(PT_GNU_STACK) is None:
            evidence.append("it has no PT_GNU_STACK, which on x86-64 means the same")
        return Wording(
            f"{name} asks for an executable stack, which dlopen refuses since glibc 2.41",
            [*evidence, "effect: cannot enable executable stack as shared object requires"],
            [
                "link it with -Wl,-z,noexecstack; the usual cause is assembly with no "
                ".note.GNU-stack section",
                "or run patchelf --clear-execstack on it, with patchelf 0.18 or later",
            ],
        )


def find(context: Context, load: Load) -> Iterator[Fault]:
    """Where the process has a host and such a glibc, the load itself has failed."""
    surroundings, root = context.surroundings, load.root
    if root is None or root.file.is_program:
        return
    for member in load.objects:
        if member.from_system or not wants_executable_stack(member.file):
            continue
        in_wheel = member.path.startswith(surroundings.wheels)
        is_opened = not load.is_startup or is_extension(root.file)
        is_refused_here = load.hostless and context.process.system.has(
            GlibcChange.KEEPS_STACK_UNEXECUTABLE
        )
        # Every manylinux class takes in the newest glibc.
        is_proven = is_opened and (surroundings.target is not None or is_refused_here)
        if is_proven or in_wheel:
            severity = Severity.ERROR if is_proven else Severity.WARNING
            yield Fault("unloadable-library", severity, ExecutableStack(member), (member.path,))


CHECK = Check(find, ("unloadable-library",), Stage.FILES, GLIBC, rank=15)
