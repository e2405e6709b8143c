"""What probes find: compilers, toolkits and libraries, and why some cannot be used."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import NamedTuple

from buildcfg.binaries.names.cxx_abi import CxxAbi
from buildcfg.configure.probe.cache.inputs import Footprint
from buildcfg.configure.probe.origins import SearchOrigin
from buildcfg.configure.request.model import Edit

STDLIB_FLAG = "^-stdlib="  # a value for Rejection.flags


class InstallationKey(NamedTuple):
    """Candidates with the same key differ only in how headers and libraries were paired."""

    provider: str
    prefix: Path
    variant: str


@dataclass(frozen=True)
class Rejection:
    """Why one candidate cannot be used.

    `subject`, `reason`, `evidence` and `advice` are for people. Code decides by the other fields,
    so a message can be reworded without changing what configure does.
    """

    code: str  # of the Finding that it becomes if no other candidate works
    subject: str  # "OpenBLAS in /usr"
    reason: str  # a clause that stands alone
    evidence: tuple[str, ...] = ()
    _: KW_ONLY
    advice: tuple[str, ...] = ()  # cures that no command line of configure can make
    keys: tuple[str, ...] = ()  # the settings to blame
    flags: str = ""  # a regular expression for the words to blame in CXXFLAGS and the like
    edits: tuple[Edit, ...] = ()  # changes to try, besides withdrawing what is blamed
    installation: InstallationKey | None = None  # set if it is about a Candidate
    path: Path | None = None  # the file or folder at fault, if no Candidate came of it
    compiler_absent: bool = False  # there was no such program to try
    packages: tuple[str, ...] = ()  # system packages that have a missing tool

    @property
    def depends_on_compiler(self) -> bool:
        """Whether another compiler might get past this."""
        return "CXX" in self.keys

    @property
    def is_absence(self) -> bool:
        """Whether something is not installed, as opposed to installed and unusable."""
        return self.compiler_absent or self.code == "missing-dependency"

    @property
    def how_to_install(self) -> str | None:
        return self.advice[0] if self.code == "missing-dependency" and self.advice else None


@dataclass(frozen=True)
class Compiler:
    path: Path
    origin: SearchOrigin
    arguments: tuple[str, ...] = ()  # the rest of CXX="g++ -m64"


@dataclass(frozen=True)
class Toolchain:
    """A compiler with all its flags, which has linked a program."""

    compiler: Compiler
    family: str  # "gcc" or "clang"
    version: str
    target: str  # as the compiler spells it
    abi: CxxAbi
    standard: str
    compile_flags: tuple[str, ...]
    link_flags: tuple[str, ...]
    include_folders: tuple[Path, ...]  # searched with no flag at all
    c_compiler: tuple[str, ...] = ()  # empty if there is none
    added_flags: tuple[str, ...] = ()  # the part of compile_flags that configure chose
    runtime: Path | None = None  # its own libstdc++.so; None if it has no such ELF file
    openmp_runtimes: frozenset[str] = frozenset()  # sonames that the user's flags bring
    notes: tuple[str, ...] = ()
    footprint: Footprint | None = None  # None: its probes are not cached

    @property
    def release(self) -> tuple[str, str]:
        """Equal for two names of one compiler."""
        return self.family, self.version

    @property
    def title(self) -> str:
        return f"{self.family} {self.version}"

    @property
    def for_windows(self) -> bool:
        return self.target.endswith(("-mingw32", "-windows-gnu"))  # as gcc and clang spell it

    @property
    def multiarch(self) -> str:
        """Debian's folder name for the target."""
        parts = self.target.split("-")
        if self.for_windows:
            return f"{parts[0]}-w64-mingw32"
        return f"{parts[0]}-linux-{parts[-1] if parts[-1].startswith('gnu') else 'gnu'}"


@dataclass(frozen=True)
class Toolkit:
    nvcc: Path
    version: str
    origin: SearchOrigin
    prefixes: tuple[Path, ...]  # where its headers and libraries may be, its own folder first
    architectures: tuple[int, ...]  # in rising order

    @property
    def title(self) -> str:
        return f"CUDA {self.version} in {self.prefixes[0]}"


@dataclass(frozen=True)
class Candidate:
    """Files that look like a dependency. Nothing has been compiled yet."""

    provider: str  # the X of --with-X
    title: str
    prefix: Path
    origin: SearchOrigin
    header: Path | None = None
    files: tuple[Path, ...] = ()  # libraries, its own first
    extension_files: tuple[Path, ...] = ()  # further libraries, which load only inside Python
    compile_flags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()  # these name `files` too
    run_folders: tuple[Path, ...] = ()  # for the rpath
    variant: str = ""
    declared_version: str = ""  # what its .pc file says
    programs: Mapping[str, Path] = field(default_factory=dict)  # for Meson's find_program
    variables: Mapping[str, str] = field(default_factory=dict)  # for its .pc file

    @property
    def subject(self) -> str:
        variant = f" ({self.variant})" if self.variant else ""
        return f"{self.title}{variant} in {self.prefix}"

    @property
    def installation(self) -> InstallationKey:
        return InstallationKey(self.provider, self.prefix, self.variant)

    @property
    def all_link_flags(self) -> tuple[str, ...]:
        return (*self.link_flags, *(f"-Wl,-rpath,{folder}" for folder in self.run_folders))

    def rejected(self, code: str, reason: str, *evidence: str) -> Rejection:
        return Rejection(code, self.subject, reason, evidence, installation=self.installation)


@dataclass(frozen=True)
class Library:
    """A candidate that compiled, linked and, unless cross compiling, ran."""

    candidate: Candidate
    version: str  # empty if unknown
    openmp_runtimes: frozenset[str] = frozenset()  # sonames
    notes: tuple[str, ...] = ()


def numbers(version: str) -> tuple[int, ...]:
    """The first dotted number in a text: (0, 3, 21) for "OpenBLAS 0.3.21 Haswell"."""
    match = re.search(r"\d+(\.\d+)*", version)
    return tuple(map(int, match[0].split("."))) if match else ()


def dotted(parts: tuple[int, ...]) -> str:
    return ".".join(map(str, parts))


def words_pattern(words: Iterable[str]) -> str:
    """A value for Rejection.flags that matches exactly these words."""
    return "|".join(f"^{re.escape(word)}$" for word in words)
