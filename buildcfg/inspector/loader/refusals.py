"""Why the loader refuses a file that is sound in itself."""

from collections.abc import Mapping

from buildcfg.binaries.elf import Defect, ElfError, ElfFile
from buildcfg.binaries.elf import constants as c
from buildcfg.binaries.elf.notes import isa_level_needed
from buildcfg.inspector.loader import processor
from buildcfg.inspector.loader.objects import Load, LoadedObject, Objection
from buildcfg.inspector.loader.search import Found
from buildcfg.inspector.loader.system import GlibcSystem

_ISA_LEVEL_FROM = (2, 33)
_RELR_FROM = (2, 36)
NO_EXECUTABLE_STACK_FROM = (2, 41)
_RELR_MARK = "GLIBC_ABI_DT_RELR"
_GNU_ABI, _GNU_ABI_VERSIONS = 3, 4


def before_mapping(
    found: Found, load: Load, startup: Load, system: GlibcSystem, environment: Mapping[str, str]
) -> ElfError | None:
    """These end the search for a library. The kernel, which maps the program, checks none."""
    file, path, _ = found
    if file.header.type == c.ET_EXEC or file.flags_1 & c.DF_1_PIE:
        reason = "is a program (an executable), not a shared library"
        return ElfError(path, reason, Defect.PROGRAM)
    if file.segment(c.PT_DYNAMIC) is None:
        return ElfError(path, "has no dynamic section")
    abi, abi_version, *padding = file.data[7:16]
    if abi_version >= (_GNU_ABI_VERSIONS if abi == _GNU_ABI else 1) or any(padding):
        return ElfError(path, "has an ABI version or padding in its header that the loader refuses")
    if load.is_startup:
        return None
    if file.flags_1 & c.DF_1_NOOPEN:
        return ElfError(path, "was linked with -z nodlopen", Defect.NO_DLOPEN)
    if system.release >= NO_EXECUTABLE_STACK_FROM and wants_executable_stack(file):
        allowed = "glibc.rtld.execstack=2" in environment.get("GLIBC_TUNABLES", "")
        if not (allowed or any(wants_executable_stack(m.file) for m in startup.objects)):
            reason = "asks for an executable stack, which dlopen refuses since glibc 2.41"
            return ElfError(path, reason, Defect.EXECUTABLE_STACK)
    return None


def wants_executable_stack(file: ElfFile) -> bool:
    stack = file.segment(c.PT_GNU_STACK)
    return bool(stack.flags & c.PF_X) if stack else file.machine == c.EM_X86_64


def after_mapping(member: LoadedObject, system: GlibcSystem) -> Objection | None:
    """These apply to the program too."""
    file = member.file
    if file is system.interpreter or system.interpreter is None:
        return None
    level = isa_level_needed(file)
    is_judged = level > 1 and file.machine == processor.HOST_MACHINE
    if is_judged and level > processor.isa_level() and system.release >= _ISA_LEVEL_FROM:
        return Objection.ISA_LEVEL
    if c.DT_RELR in file.dynamic and all(v.name != _RELR_MARK for v in file.version_needs):
        if system.release < _RELR_FROM:
            return None if system.mentions(b"DT_RELR") else Objection.RELR_IGNORED
        if file.version_needs and any(name.startswith("libc.so.") for name in file.needed):
            return Objection.RELR_UNMARKED
    return None
