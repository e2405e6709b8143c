"""Which C library a file was built for, and whose loader it will meet."""

import os
from collections.abc import Mapping
from enum import StrEnum

from buildcfg.binaries.elf import ElfFile
from buildcfg.inspector.loader.elf_rules import ElfRules
from buildcfg.inspector.loader.glibc_rules import GlibcRules
from buildcfg.inspector.loader.system import MUSL_INTERPRETERS, USUAL_INTERPRETERS, Machine

_GCOMPAT_BANNER = b"gcompat ELF interpreter stub"


class Libc(StrEnum):
    GLIBC = "glibc"
    MUSL = "musl"


def built_for(file: ElfFile) -> Libc | None:
    """None for a file that does not show it, as one that calls nothing in the C library."""
    if "ld-musl" in (file.interpreter or "") or is_musl(file):
        return Libc.MUSL
    if "libc.so.6" in file.needed or any(v.name.startswith("GLIBC_") for v in file.version_needs):
        # GCC's libgcc_s for aarch64 has a version GLIBC_2.0, even when it is built for musl.
        return Libc.MUSL if any(n.startswith("libc.musl") for n in file.needed) else Libc.GLIBC
    # Alpine renames musl's libc. Elsewhere it is libc.so, which glibc's never is.
    if any(name == "libc.so" or name.startswith(("libc.musl", "ld-musl")) for name in file.needed):
        return Libc.MUSL
    return Libc.MUSL if file.path.endswith("-linux-musl.so") else None


def is_musl(file: ElfFile) -> bool:
    """Whether this is musl itself, which is its loader and its C library in one file."""
    return file.offers("__dls3")


def is_gcompat(loader: ElfFile) -> bool:
    """A stand-in for glibc's loader, which starts the program again under musl's."""
    return not loader.defined_versions and loader.constant(_GCOMPAT_BANNER) is not None


def installed(machine: Machine, processor: int) -> set[Libc]:
    """The C libraries whose loaders are in their usual places."""
    paths = (USUAL_INTERPRETERS[processor], MUSL_INTERPRETERS[processor])
    loaders = (machine.files.try_open(machine.files.inside(path)) for path in paths)
    return {_libc_of_loader(loader) for loader in loaders if loader}


def _libc_of_loader(loader: ElfFile) -> Libc:
    return Libc.MUSL if is_musl(loader) or is_gcompat(loader) else Libc.GLIBC


def loaded_by(file: ElfFile, machine: Machine, if_unmarked: Libc | None = None) -> Libc:
    """A program names its loader. A library gets its own, unless the system has only the other."""
    own = built_for(file)
    if file.is_program and file.interpreter:
        loader = machine.files.try_open(machine.files.inside(file.interpreter))
        if loader:
            return _libc_of_loader(loader)
        return Libc.MUSL if "musl" in os.path.basename(file.interpreter) else Libc.GLIBC
    own = own or if_unmarked
    present = installed(machine, file.machine)
    # With no sysroot, a library for musl is taken to be on its way to another system.
    is_leaving = own is Libc.MUSL and not machine.files.sysroot
    return present.pop() if len(present) == 1 and not is_leaving else own or Libc.GLIBC


def elf_rules(
    libc: Libc, file: ElfFile, machine: Machine, environment: Mapping[str, str]
) -> ElfRules:
    """For the process that `file` starts."""
    if libc is Libc.GLIBC:
        return GlibcRules(machine.system_for(file), environment)
    from buildcfg.inspector.loader.musl.rules import MuslRules
    from buildcfg.inspector.loader.musl.system import MuslSystem

    stated = file.interpreter if file.is_program else None
    loader = machine.files.try_open(machine.files.inside(stated)) if stated else None
    has_gcompat = loader is not None and is_gcompat(loader)
    path = MUSL_INTERPRETERS[file.machine] if has_gcompat else stated
    is_leaving = machine.only_stands_in or (
        not (stated or machine.files.sysroot) and Libc.GLIBC in installed(machine, file.machine)
    )
    system = machine.system(MuslSystem, file.machine, path)
    return MuslRules(system, environment, has_gcompat, is_leaving)
