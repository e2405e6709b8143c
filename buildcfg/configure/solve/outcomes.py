"""The solver's results: a Configuration, or the Conflict that prevents one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from buildcfg.configure.match.model import Matched
from buildcfg.configure.probe.dependencies import recipe_of
from buildcfg.configure.probe.recipe import Recipe
from buildcfg.configure.probe.results import Library, Rejection, Toolchain, Toolkit
from buildcfg.configure.request.model import ConfigureRequest


@dataclass(frozen=True)
class Failure:
    """One thing that the request needs and cannot have."""

    name: str  # a dependency, or "" for the compiler and the request as a whole
    rejections: tuple[Rejection, ...]  # of every candidate, the preferred one first

    @property
    def cause(self) -> Rejection:
        return self.rejections[0]


@dataclass(frozen=True)
class Conflict:
    """Why a request is impossible."""

    failures: tuple[Failure, ...]
    toolchain: Toolchain | None = None  # the compiler that was being tried
    also_tried: tuple[Toolchain, ...] = ()  # other compilers, none of which helped

    @staticmethod
    def of(
        *rejections: Rejection, name: str = "", toolchain: Toolchain | None = None
    ) -> "Conflict":
        return Conflict((Failure(name, rejections),), toolchain)

    @property
    def cause(self) -> Rejection:
        return self.failures[0].cause

    @property
    def compiler_matters(self) -> bool:
        """Whether another compiler might cure every failure."""
        return all(
            any(r.depends_on_compiler for r in failure.rejections) for failure in self.failures
        )


@dataclass(frozen=True)
class CudaChoice:
    toolkit: Toolkit
    architectures: tuple[str, ...]  # those that get machine code
    ptx: tuple[str, ...]  # those that get PTX, which drivers compile for later GPUs
    compile_flags: tuple[str, ...]
    link_flags: tuple[str, ...]


@dataclass(frozen=True)
class LibraryChoice:
    """The libraries chosen for some of the project's dependencies."""

    libraries: Mapping[str, Library] = field(default_factory=dict)
    rejections: Mapping[str, tuple[Rejection, ...]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Configuration:
    request: ConfigureRequest
    toolchain: Toolchain
    cuda: CudaChoice | None
    libraries: Mapping[str, Library]
    rejections: Mapping[str, tuple[Rejection, ...]]  # by dependency, used or not
    notes: tuple[str, ...]  # what was repaired or passed over, and why
    launcher: Path | None = None  # ccache or sccache
    emulator: tuple[str, ...] = ()  # runs cross-compiled programs
    dll_folders: tuple[Path, ...] = ()  # a program for Windows has these on PATH, for an rpath
    unchecked: tuple[str, ...] = ()
    matched: tuple[Matched, ...] = ()

    def enabled(self, option: str) -> bool:
        return self.request.enabled(option) and not self.lacking_for(option)

    def lacking_for(self, option: str) -> list[str]:
        """The dependencies whose absence turns one of the project's options off."""
        wanted = self.request.project.options[option].only_with
        return [name for name in wanted if name not in self.libraries]

    def recipe(self, name: str) -> Recipe:
        """The recipe of the library that was chosen for a dependency."""
        provider = self.libraries[name].candidate.provider
        return recipe_of(self.request.project.dependencies[name], provider)
