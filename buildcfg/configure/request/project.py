"""A project's buildcfg.toml."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from buildcfg.base.errors import BuildcfgError
from buildcfg.base.spelling import nearest, spelling_advice
from buildcfg.base.tables import Table, read_table
from buildcfg.configure.request.catalogue import CUDA, DependencyCatalogue
from buildcfg.configure.request.sizes import parse_size

FILE_NAME = "buildcfg.toml"
STANDARDS = tuple(f"{kind}++{year}" for kind in ("c", "gnu") for year in (11, 14, 17, 20, 23))

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_+-]*")
_DECLARATION_KEYS = ("pkg-config", "header", "library", "header-version", "library-version", "apt")


class ProjectKind(StrEnum):
    """Who builds it. The values are stored in build folders."""

    DECLARED = "declared"  # Meson, with the dependencies that buildcfg.toml lists
    MESON = "meson"
    CMAKE = "cmake"
    UNKNOWN = "unknown"  # the user's own command, under `buildcfg env`


BUILD_FILES = {ProjectKind.MESON: "meson.build", ProjectKind.CMAKE: "CMakeLists.txt"}


@dataclass(frozen=True)
class LibraryDeclaration:
    """How to find a library that buildcfg does not know."""

    pkg_config: str
    headers: tuple[str, ...]
    libraries: tuple[str, ...]
    header_version: tuple[str, ...]  # macros, from the major number down
    library_version: str  # a C++ expression
    apt: tuple[str, ...]


@dataclass(frozen=True)
class Dependency:
    name: str
    required: bool = False
    version: str = ""  # a range such as ">=3.12,<4"; empty allows any
    components: tuple[str, ...] = ()
    integer_bits: int = 32  # the width of the sizes that the project passes to BLAS
    declaration: LibraryDeclaration | None = None
    asked_by: str = FILE_NAME  # or the line of a project's own build files
    providers: tuple[str, ...] = ()  # those that the project asks for by name; empty allows any
    on_windows: str = ""  # "required", "optional" or "no", where that differs

    def allows(self, provider: str) -> bool:
        return not self.providers or provider in self.providers


@dataclass(frozen=True)
class ProjectOption:
    name: str
    help: str
    default: bool
    requires: tuple[str, ...]  # dependencies
    meson_option: str  # the Meson option that receives it, if any
    only_with: tuple[str, ...] = ()  # dependencies without which it is off, and that is no error


@dataclass(frozen=True)
class Project:
    folder: Path
    catalogue: DependencyCatalogue  # the names that it may use without declaring them
    standard: str = ""  # empty: meson.build decides, and probes assume C++17
    compiler_ranges: Mapping[str, str] = field(default_factory=dict)  # by family
    dependencies: Mapping[str, Dependency] = field(default_factory=dict)
    options: Mapping[str, ProjectOption] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)  # a flag -> the flag that it means
    ignored: Mapping[str, str] = field(default_factory=dict)  # a flag -> why it means nothing
    memory_per_job: int | None = None  # bytes; None: not measured by the project
    kind: ProjectKind = ProjectKind.DECLARED
    wheel_folder: Path | None = None  # has the pyproject.toml that `make wheel` builds


def in_range(version: str, wanted: str) -> bool:
    if not wanted:
        return True
    from packaging.specifiers import SpecifierSet

    return SpecifierSet(wanted).contains(version, prereleases=True)


def open_project(folder: Path, catalogue: DependencyCatalogue, kind: ProjectKind) -> Project:
    """A project with no buildcfg.toml, which may use any library that buildcfg knows."""
    dependencies = {name: Dependency(name) for name in catalogue.dependencies}
    return Project(folder, catalogue, dependencies=dependencies, kind=kind)


def read_project_if_any(folder: Path, catalogue: DependencyCatalogue) -> Project:
    """A folder with no buildcfg.toml gives a project that asks for nothing."""
    if (folder / FILE_NAME).is_file():
        return read_project(folder, catalogue)
    return Project(folder, catalogue)


def read_or_open_project(folder: Path, catalogue: DependencyCatalogue) -> Project:
    if (folder / FILE_NAME).is_file():
        return read_project(folder, catalogue)
    return open_project(folder, catalogue, ProjectKind.UNKNOWN)


def read_project(folder: Path, catalogue: DependencyCatalogue) -> Project:
    path = folder / FILE_NAME
    if not path.is_file():
        raise BuildcfgError(
            f"{folder} has no {FILE_NAME}; name the source folder with --srcdir=DIR, "
            "or write the file with `buildcfg init`"
        )
    top = read_table(path)
    tables = ("compiler", "dependencies", "options", "aliases", "ignored", "build", "wheel")
    top.allow("schema", *tables, "inspect")  # the inspector reads its own
    compiler = top.table("compiler")
    compiler.allow("standard", "gcc", "clang")
    dependencies = _dependencies(top.table("dependencies"), catalogue)
    options = top.table("options")
    return Project(
        folder=folder,
        catalogue=catalogue,
        standard=compiler.choice("standard", STANDARDS, ""),
        compiler_ranges={family: _range(compiler, family) for family in ("gcc", "clang")},
        dependencies=dependencies,
        options={name: _option(options, name, dependencies) for name in options.values},
        aliases=_by_flag(top.table("aliases")),
        ignored=_by_flag(top.table("ignored")),
        memory_per_job=_memory_per_job(top.table("build")),
        wheel_folder=_wheel_folder(top.table("wheel"), folder) if "wheel" in top.values else None,
    )


def _range(table: Table, key: str) -> str:
    wanted = table.get(key, str, "")
    try:
        in_range("0", wanted)
    except ValueError:
        table.fail(key, f'{wanted!r} is not a range of versions, such as ">=1.2" or ">=3,<5"')
    return wanted


def _dependencies(table: Table, catalogue: DependencyCatalogue) -> dict[str, Dependency]:
    dependencies = {name: _dependency(table, name, catalogue) for name in table.values}
    for name in catalogue.cuda_libraries:
        if name in dependencies and CUDA not in dependencies:
            table.fail(name, 'needs CUDA; add cuda = "required" or cuda = "optional"')
    return dependencies


def _dependency(parent: Table, name: str, catalogue: DependencyCatalogue) -> Dependency:
    _check_name(parent, name)
    if (provided := catalogue.dependency_of(name)) != name:
        parent.fail(name, f"write {provided} here; --with-{name} then chooses it")
    if isinstance(parent.values[name], dict):
        table = parent.table(name)
    else:
        need = parent.choice(name, ("required", "optional"), "")
        table = Table(parent.path, f"{parent.prefix}{name}.", {"need": need})
    # A project's own declaration stands, even if buildcfg has since learnt that name.
    is_declared = {"pkg-config", "header"} & set(table.values) and catalogue.is_python_package(name)
    providers = [] if is_declared else catalogue.providers_of(name)
    own_keys = dict.fromkeys(key for provider in providers for key in provider.table_keys)
    table.allow("need", "windows", "version", *(own_keys if providers else _DECLARATION_KEYS))
    if (bits := table.get("integer", int, 32)) not in (32, 64):
        table.fail("integer", f"expected 32 or 64, found {bits}")
    return Dependency(
        name=name,
        required=table.choice("need", ("required", "optional"), "required") == "required",
        version=_range(table, "version"),
        components=table.words("components"),
        integer_bits=bits,
        on_windows=table.choice("windows", ("required", "optional", "no"), ""),
        declaration=None if providers else _declaration(parent, name, table, catalogue),
    )


def _declaration(
    parent: Table, name: str, table: Table, catalogue: DependencyCatalogue
) -> LibraryDeclaration:
    declaration = LibraryDeclaration(
        pkg_config=table.get("pkg-config", str, ""),
        headers=table.words("header"),
        libraries=table.words("library"),
        header_version=table.words("header-version"),
        library_version=table.get("library-version", str, ""),
        apt=table.packages("apt"),
    )
    if not declaration.pkg_config and not declaration.headers:
        match = nearest(name, catalogue.dependencies)
        advice = f"did you mean {match}? If not, declare it" if match else "declare it"
        forms = f'{{ pkg-config = "{name}" }} or {{ header = "{name}.h", library = "{name}" }}'
        parent.fail(name, f"unknown dependency; {advice} as {forms}")
    return declaration


def _option(parent: Table, name: str, dependencies: Mapping[str, Dependency]) -> ProjectOption:
    _check_name(parent, name)
    if name in dependencies:
        parent.fail(name, "a dependency has this name too")
    table = parent.table(name)
    table.allow("help", "default", "requires", "only-with", "meson-option")
    for key in ("requires", "only-with"):
        for needed in table.words(key):
            if needed not in dependencies:
                advice = spelling_advice(needed, dependencies) if dependencies else "it is empty"
                table.fail(key, f"{needed} is not in [dependencies]; {advice}")
    return ProjectOption(
        name=name,
        help=table.get("help", str, ""),
        default=table.get("default", bool, False),
        requires=table.words("requires"),
        meson_option=table.get("meson-option", str, ""),
        only_with=table.words("only-with"),
    )


def _check_name(table: Table, name: str) -> None:
    if not _NAME.fullmatch(name):
        table.fail(name, "a name may hold only letters, digits, _, + and -")


def _by_flag(table: Table) -> dict[str, str]:
    for flag in table.values:
        if not flag.startswith("--"):
            table.fail(flag, f'expected a flag; did you mean "--{flag.lstrip("-")}"?')
    return {flag: table.get(flag, str, "") for flag in table.values}


def _wheel_folder(table: Table, source_folder: Path) -> Path:
    table.allow("folder")
    return source_folder / table.get("folder", str, "python")


def _memory_per_job(table: Table) -> int | None:
    table.allow("memory-per-job")
    if "memory-per-job" not in table.values:
        return None
    try:
        return parse_size(table.get("memory-per-job", str, ""))
    except ValueError as problem:
        table.fail("memory-per-job", str(problem))
