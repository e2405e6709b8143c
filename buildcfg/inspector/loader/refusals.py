"""Why the loader refuses a file that is sound in itself."""

from collections.abc import Mapping

from buildcfg.binaries.elf import Defect, ElfError, ElfFile, Lookup, Use
from buildcfg.binaries.elf import constants as c
from buildcfg.binaries.elf.notes import isa_level_needed
from buildcfg.inspector.loader.glibc_releases import GlibcChange, tunable
from buildcfg.inspector.loader.objects import Binding, Load, LoadedObject, Objection
from buildcfg.inspector.loader.search import Found
from buildcfg.inspector.loader.system import GlibcSystem

_RELR_MARK = "GLIBC_ABI_DT_RELR"
_GNU_ABI, _GNU_ABI_VERSIONS = 3, 4


def before_mapping(
    found: Found, load: Load, startup: Load, system: GlibcSystem, environment: Mapping[str, str]
) -> ElfError | None:
    """These end the search for a library. The kernel, which maps the program, checks none."""
    file, path, _ = found
    if file.header.type == c.ET_EXEC or (
        file.flags_1 & c.DF_1_PIE and system.has(GlibcChange.REFUSES_PIE)
    ):
        reason = "is a program (an executable), not a shared library"
        return ElfError(path, reason, Defect.PROGRAM)
    if file.segment(c.PT_DYNAMIC) is None:
        return ElfError(path, "has no dynamic section")
    abi, abi_version, *padding = file.data[7:16]
    if abi_version >= (_GNU_ABI_VERSIONS if abi == _GNU_ABI else 1) or any(padding):
        return ElfError(path, "has an ABI version or padding in its header that the loader refuses")
    if (
        not system.has(GlibcChange.ALIGNS_TO_PAGES)
        and (align := _broken_alignment(file)) is not None
    ):
        reason = f"has a segment off its own alignment of {align:#x}, which needs glibc 2.35"
        return ElfError(path, reason, Defect.BREAKS_OWN_ALIGNMENT)
    if load.is_startup:
        return None
    if file.flags_1 & c.DF_1_NOOPEN:
        return ElfError(path, "was linked with -z nodlopen", Defect.NO_DLOPEN)
    if system.has(GlibcChange.KEEPS_STACK_UNEXECUTABLE) and wants_executable_stack(file):
        allowed = tunable(environment.get("GLIBC_TUNABLES", ""), "glibc.rtld.execstack", 1) == 2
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
    # A sysroot says nothing of the processor that it will meet.
    level = isa_level_needed(file)
    is_judged = (
        level > 1 and system.has(GlibcChange.CHECKS_ISA_LEVEL) and not system.processor.is_assumed
    )
    if is_judged and level > system.processor.level:
        return Objection.ISA_LEVEL
    if c.DT_RELR in file.dynamic and all(v.name != _RELR_MARK for v in file.version_needs):
        if not system.has(GlibcChange.PACKED_RELOCATIONS):
            return Objection.RELR_IGNORED
        needs_libc = file.version_needs and any(name.startswith("libc.so.") for name in file.needed)
        if needs_libc and system.has(GlibcChange.REQUIRES_RELR_MARK):
            return Objection.RELR_UNMARKED
    return None


def _broken_alignment(file: ElfFile) -> int | None:
    loads = (segment for segment in file.segments if segment.type == c.PT_LOAD)
    broken = (s for s in loads if s.align % c.PAGE_SIZE or (s.address - s.offset) & (s.align - 1))
    return next((segment.align for segment in broken), None)


def moved_symbols(user: LoadedObject, is_lazy: bool) -> list[tuple[Binding, LoadedObject]]:
    """References whose lookup passes the library that their version names, and that library."""
    places = {member: place for place, member in enumerate(user.scope.objects)}
    uses = Use.ANY & ~Use.CALL if is_lazy and not user.file.binds_now else Use.ANY
    moved = []
    for binding in user.scope.bind(user, Lookup.FOREIGN, uses):
        named = user.providers.get(binding.wanted.version_library or "")
        if (
            named
            and named in places
            and binding.provider
            and places[named] < places[binding.provider]
        ):
            moved.append((binding, named))
    return moved
