"""Makes a build that does its own searching find the libraries that we chose.

Builds search by name: find_library(blas), -lcudnn, pkg-config's openblas. So we write a small
prefix, the view, that is searched first. It answers the names that the chosen installations lack
or share with a rival, using linker scripts, .pc files and one-line headers. What is built refers
to the real libraries, and does not need the view in order to run.
"""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from buildcfg.binaries import archives
from buildcfg.binaries.elf import ElfFile, starts_like_elf
from buildcfg.binaries.elf.header import map_file
from buildcfg.configure.backends import pkg_config_files
from buildcfg.configure.backends.names import LibraryNames, names_of, tables_for
from buildcfg.configure.build_folder import GENERATED_MARK
from buildcfg.configure.make.chosen import link_name
from buildcfg.configure.probe.installations import run_folders
from buildcfg.configure.probe.origins import SearchOrigin
from buildcfg.configure.probe.results import Library
from buildcfg.configure.probe.roots import SearchRoot, existing, matching, root_at, search_list
from buildcfg.configure.solve.outcomes import Configuration

_LINKER_SETTINGS = ("-Wl,--disable-new-dtags",)  # a repair that holds for the whole link


@dataclass(frozen=True)
class ShownLibrary:
    """One chosen library, by the names that builds know."""

    library: Library
    header_name: str  # as in #include; empty if it has none
    tables: list[LibraryNames]

    @property
    def files(self) -> tuple[Path, ...]:
        return self.library.candidate.files

    @property
    def include_folder(self) -> Path | None:
        header = self.library.candidate.header
        return header and header.parents[self.header_name.count("/")]

    @property
    def other_link_flags(self) -> list[str]:
        """Those that are not simply its files, such as -lm."""
        files = set(map(str, self.files))
        return [flag for flag in self.library.candidate.link_flags if flag not in files]

    @property
    def other_libraries(self) -> list[str]:
        """The -l flags among those, even inside a -Wl."""
        words = (word for flag in self.other_link_flags for word in flag.split(","))
        return [word for word in words if word.startswith("-l")]

    @property
    def link_words(self) -> list[str]:
        files = list(map(str, self.files))
        if len(files) > 1 and files[0].endswith(".a"):
            files = ["-Wl,--start-group", *files, "-Wl,--end-group"]
        return [*files, *self.other_link_flags]

    @cached_property
    def aliases(self) -> list[str]:
        wanted = {name: symbol for table in self.tables for name, symbol in table.aliases.items()}
        defined = _defined(self.files[0], set(wanted.values())) if wanted else set()
        return [name for name, symbol in wanted.items() if symbol in defined]

    def filled(self, templates: Mapping[str, str]) -> Iterator[tuple[str, list[str]]]:
        """The variables of lookups.toml that have a value for this library."""
        candidate = self.library.candidate
        single = {
            "prefix": candidate.prefix,
            "include": self.include_folder,
            "library": self.files[0] if self.files else None,
            **candidate.programs,
            **candidate.variables,
        }
        values = {name: [str(value)] for name, value in single.items() if value}
        values |= dict.fromkeys(self.aliases, self.link_words)
        for variable, template in templates.items():
            if words := values.get(template.strip("{}")):
                yield variable, words

    def config_folder(self, package: str) -> Path | None:
        """Where its own CMake config file is."""
        libraries = [file.parent for file in self.files[:1]]
        for folder in (*libraries, self.library.candidate.prefix / "lib"):
            for name in (f"{package}Config.cmake", f"{package.lower()}-config.cmake"):
                if found := matching(folder, f"cmake/*/{name}"):
                    return found[0].parent
        return None


class Steering:
    def __init__(
        self, configuration: Configuration, view: Path, headers: Path | None = None
    ) -> None:
        self.configuration = configuration
        self.view = view
        self.headers = headers or view / "include"
        self.libraries = [
            ShownLibrary(
                library,
                (*configuration.recipe(name).headers, "")[0],
                tables_for(library.candidate.provider),
            )
            for name, library in configuration.libraries.items()
        ]

    @cached_property
    def added(self) -> list[SearchRoot]:
        """The prefixes of --add, where the build may find libraries that we do not know."""
        multiarch, origin = self.configuration.toolchain.multiarch, SearchOrigin("--add")
        folders = existing(map(Path, self.configuration.request.values("add")))
        return [root_at(folder, origin, multiarch) for folder in folders]

    @property
    def ruled_out(self) -> list[LibraryNames]:
        """What the build must not find: rivals of a choice, and what is turned off or unfit."""
        configuration, request = self.configuration, self.configuration.request
        names = []
        for need in request.needs:
            rivals = request.project.catalogue.alternatives(need.name)
            rejections = configuration.rejections.get(need.name, ())
            if library := configuration.libraries.get(need.name):
                names += [name for name in rivals if name != library.candidate.provider]
            elif need.forbidden or not all(each.is_absence for each in rejections):
                names += [need.name, *rivals]
            else:
                names += filter(request.forbids, rivals)
        return [names_of(name) for name in names]

    @property
    def include_folders(self) -> list[Path]:
        flags = (f for shown in self.libraries for f in shown.library.candidate.compile_flags)
        folders = [Path(flag[2:]) for flag in flags if flag.startswith("-I")]
        folders += existing(root.path / "include" for root in self.added if _is_private(root))
        has_headers = any(table.headers for shown in self.libraries for table in shown.tables)
        return _unique([self.headers, *folders] if has_headers else folders)

    @property
    def library_folders(self) -> list[Path]:
        # As run_folders, but an archive's folder counts too.
        files = (file.with_suffix(".so") for shown in self.libraries for file in shown.files)
        chosen = run_folders(files, self.configuration.toolchain)
        return _unique([self.view / "lib", *chosen, *self._added_library_folders])

    @property
    def _added_library_folders(self) -> list[Path]:
        roots = filter(_is_private, self.added)
        return [folder for root in roots for folder in root.library_folders if folder != root.path]

    @property
    def include_flags(self) -> tuple[str, ...]:
        """After the project's own -I flags, and before the system's folders."""
        return *(f"-isystem{folder}" for folder in self.include_folders), *self.last_include_flags

    @property
    def last_include_flags(self) -> tuple[str, ...]:
        flags = (f for shown in self.libraries for f in shown.library.candidate.compile_flags)
        return tuple(flag for flag in flags if flag.startswith("-idirafter"))

    @property
    def link_flags(self) -> tuple[str, ...]:
        candidates = [shown.library.candidate for shown in self.libraries]
        chosen = (folder for each in candidates for folder in each.run_folders)
        folders = _unique([*chosen, *self._added_library_folders])
        if self.configuration.request.for_windows:  # which has no rpath
            folders = []
        return (
            *(f"-L{folder}" for folder in self.library_folders),
            *(f"-Wl,-rpath,{folder}" for folder in folders),
            # A linker with a sysroot, like conda's, needs these to find indirect dependencies.
            *(f"-Wl,-rpath-link,{folder}" for folder in folders),
            *(flag for flag in _LINKER_SETTINGS if any(flag in c.link_flags for c in candidates)),
        )

    @property
    def pkg_config_path(self) -> tuple[str, ...]:
        own = existing(folder / "pkgconfig" for folder in self.library_folders[1:])
        users = search_list(self.configuration.request, "PKG_CONFIG_PATH")
        users += [folder for root in self.added for folder in root.pkg_config_folders]
        return tuple(map(str, _unique([self.view / "lib/pkgconfig", *own, *users])))

    def view_files(self) -> dict[Path, str]:
        files = {
            f"lib/pkgconfig/{name}.pc": pkg_config_files.hiding(name)
            for table in self.ruled_out
            for name in (*table.pkg_config, *table.aliases)
        }
        for shown in self.libraries:
            files |= self._linker_scripts(shown) | self._pkg_config_files(shown)
            for table in shown.tables:
                files |= {
                    str(self.headers / name): f"/* {GENERATED_MARK} */\n#include <{own}>\n"
                    for name, own in table.headers.items()
                }
            for name, program in shown.library.candidate.programs.items():
                files[f"bin/{name}"] = f'#!/bin/sh\nexec {shlex.quote(str(program))} "$@"\n'
        return {self.view / name: text for name, text in files.items()}

    def _linker_scripts(self, shown: ShownLibrary) -> dict[str, str]:
        # Wheels have libNAME.so.1, and no libNAME.so for the linker to find.
        inputs = {
            link_name(file): [f'"{file}"']
            for file in shown.files
            if file.suffix != ".a" and not file.with_name(f"lib{link_name(file)}.so").exists()
        }
        everything = [*(f'"{file}"' for file in shown.files), *shown.other_libraries]
        # A linker cannot be made to miss a rival in the system's folders, so its name leads here.
        rivals = [name for table in shown.tables for name in table.stands_in_for]
        inputs |= dict.fromkeys((*shown.aliases, *rivals), everything)
        return {
            f"lib/lib{name}.so": f"/* {GENERATED_MARK} */\nGROUP({' '.join(words)})\n"
            for name, words in inputs.items()
        }

    def _pkg_config_files(self, shown: ShownLibrary) -> dict[str, str]:
        if not shown.files:
            return {}
        candidate = shown.library.candidate
        names = [name for table in shown.tables for name in table.pkg_config]
        if not shown.aliases:  # then its own file is right, and may say more than we know
            own = shown.files[0].parent / "pkgconfig"
            if any((own / f"{name}.pc").exists() for name in names):
                return {}
        includes = [f"-I{self.headers}" for table in shown.tables if table.headers]
        # Not full paths: CMake's pkg_check_modules takes only -l flags for libraries.
        links = [f"-L{folder}" for folder in self.library_folders]
        links += [f"-l{link_name(file)}" for file in shown.files]
        links += dict.fromkeys((*shown.other_link_flags, *shown.other_libraries))
        links += [f"-Wl,-rpath,{folder}" for folder in candidate.run_folders]
        return {
            f"lib/pkgconfig/{name}.pc": pkg_config_files.describing(
                name, shown.library, [*includes, *candidate.compile_flags], links
            )
            for name in (*names, *shown.aliases)
        }


def _is_private(root: SearchRoot) -> bool:
    """Naming the system's own folders would change the order in which they are searched."""
    return root.path not in (Path("/"), Path("/usr"))


def _unique(paths: Iterable[Path]) -> list[Path]:
    return list(dict.fromkeys(paths))


def _defined(path: Path, symbols: set[str]) -> set[str]:
    if starts_like_elf(path):
        file = ElfFile(str(path))
        return {name for name in symbols if file.find(name)}
    data = map_file(str(path))
    return symbols.intersection(archives.symbol_index(data)) if archives.is_archive(data) else set()
