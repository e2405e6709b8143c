"""An environment for Linux, with glibc or musl."""

import os
from collections.abc import Hashable, Iterator
from typing import Any

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.binary import Binary
from buildcfg.binaries.elf import ElfError, ElfFile
from buildcfg.binaries.elf import constants as c
from buildcfg.environments.examine.model.target import TargetSystem
from buildcfg.environments.inventory.distributions import Distribution
from buildcfg.inspector.checks import Stage
from buildcfg.inspector.checks.common.interposition import is_runtime
from buildcfg.inspector.inputs.roots import why_not_modelled
from buildcfg.inspector.inputs.source.values import UNKNOWN
from buildcfg.inspector.loader import Load, Process
from buildcfg.report import Fault

_SMALLEST_REGISTRY = 24  # bytes: a vector
_LARGEST_BINDINGS = 16 << 20
_STANDARD = (
    *("_ZNSt", "_ZSt", "_ZZNSt", "_ZZNKSt", "_ZZSt", "_ZNSs", "_ZNSb"),
    *("_ZN9__gnu_cxx", "_ZZN9__gnu_cxx"),
)


class LinuxTarget(TargetSystem[Process, Load, ElfFile]):
    stages = (Stage.LOADING, Stage.FILES)
    stages_for_pairs = (Stage.LOADING,)
    clashes = ("duplicate-registration",)
    flags_of_ctypes, flags_to_preload = c.RTLD_LOCAL, c.RTLD_GLOBAL

    @property
    def description(self) -> str:
        release = ".".join(map(str, self.start.system.release))
        processor = self.environment.python.markers["platform_machine"]
        return f"{processor}, {self.start.libc} {release}"

    def why_not_modelled(self) -> str | None:
        try:
            return why_not_modelled(self.machine.files.open(self.environment.python.executable))
        except ElfError as problem:
            return problem.reason

    def libraries(self, distribution: Distribution) -> list[str]:
        paths = (path for path in distribution.files if ".so" in path or path.endswith(".pyd"))
        return [
            p for p in paths if c.LIBRARY_NAME.search(os.path.basename(p)) or p.endswith(".pyd")
        ]

    def find_library(self, name: str) -> Any:
        """The loader's cache, and then where the linker would look."""
        system, python, start = self.start.system, self.environment.python, f"lib{name}."
        if soname := next((each for each in system.libraries() if each.startswith(start)), ""):
            return soname
        lists = (self.environment.variables.get(k, "") for k in ("LD_LIBRARY_PATH", "LIBRARY_PATH"))
        folders = [
            *(folder for each in lists for folder in each.split(":")),
            *(f"{prefix}/lib" for prefix in (python.prefix, python.base_prefix)),
            *system.default_folders,
            "/usr/local/lib",
        ]
        paths = (f"{folder}/{start}{end}" for folder in folders if folder for end in ("so", "a"))
        return UNKNOWN if any(map(os.path.lexists, paths)) else None

    def needs(self, load: Load) -> dict[str, str]:
        needs = (item for member in load.search_list for item in member.providers.items())
        return {name: os.path.normpath(provider.path) for name, provider in needs}

    def own_files(self, load: Load) -> list[Binary]:
        return [member.file for member in load.search_list if not member.from_system]

    def leaves_something(self, load: Load) -> bool:
        return len(load.objects) > 1 or not all(map(is_runtime, load.search_list[1:]))

    def is_global(self, load: Load) -> bool:
        return load.global_scope

    def off_the_path(self, load: Load, faults: list[Fault]) -> list[str]:
        from buildcfg.inspector.checks.causes.absent_library import OffThePath

        causes = [fault.cause for fault in faults]
        return [path for cause in causes if isinstance(cause, OffThePath) for path in cause.copies]

    def is_cxx(self, file: ElfFile) -> bool:
        return any(name.startswith(("libstdc++", "libc++")) for name in file.needed)

    def shared_state(self, file: ElfFile) -> Iterator[Hashable]:
        """Unique symbols are shared even across RTLD_LOCAL."""
        for symbol in file.symbols.select(bindings=[c.STB_GNU_UNIQUE]):
            is_large = symbol.size >= _SMALLEST_REGISTRY and not symbol.name.startswith(_STANDARD)
            if is_large and file.offset_of(symbol.value) is None:  # it starts as zeros
                yield symbol.name
        for binder in knowledge("binders").values() if len(file.data) < _LARGEST_BINDINGS else ():
            if (address := file.constant(binder["registry_prefix"].encode())) is not None:
                yield file.read(address, 256).partition(b"\0")[0]

    def static_tls(self, file: ElfFile) -> int:
        segment = file.segment(c.PT_TLS)
        return segment.memory_size if segment and file.flags & c.DF_STATIC_TLS else 0
