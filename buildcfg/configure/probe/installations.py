"""Finding a dependency's header and libraries under one root, with its .pc file if it has one."""

import importlib.util
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from buildcfg.binaries.elf import starts_like_elf
from buildcfg.binaries.elf.constants import EM_AARCH64, EM_X86_64
from buildcfg.configure.probe import windows
from buildcfg.configure.probe.origins import SYSTEM
from buildcfg.configure.probe.results import Candidate, Rejection, Toolchain, Toolkit, numbers
from buildcfg.configure.probe.roots import (
    SearchRoot,
    existing,
    matching,
    root_at,
    search_list,
    system_prefixes,
)
from buildcfg.configure.probe.runner import ProbeRunner, why_it_failed
from buildcfg.configure.request.facts import facts
from buildcfg.configure.request.model import ConfigureRequest

_TOOLCHAIN_LIBRARIES = re.compile(facts("runtimes")["link-flag"])
_ELF_MACHINES = {"x86_64": EM_X86_64, "aarch64": EM_AARCH64}
_ELF_MACHINE_OFFSET = 18
_RPATH = re.compile(r"-Wl,-rpath[,=]([^,]+)")


@dataclass(frozen=True)
class ProbeContext:
    """What every probe of a library depends on."""

    runner: ProbeRunner
    request: ConfigureRequest
    toolchain: Toolchain
    toolkit: Toolkit | None = None


@dataclass(frozen=True)
class PackageFlags:
    """What a .pc file or a compiler wrapper says."""

    compile: Sequence[str] = ()
    link: Sequence[str] = ()
    version: str = ""


def pkg_config_program() -> str | None:
    """PyPI's if it is installed beside us, or else the system's."""
    if importlib.util.find_spec("pkgconf"):
        return str(importlib.import_module("pkgconf").get_executable())
    # The system's own comes first, since conda's is a script that adds its environment's folders.
    return shutil.which("pkg-config", path=os.defpath) or shutil.which("pkg-config")


class _PkgConfigError(Exception):
    pass


def system_pkg_config_folders(toolchain: Toolchain) -> list[Path]:
    usual = [Path("/usr/local"), Path("/usr")]
    prefixes = system_prefixes(toolchain) if toolchain.for_windows else usual
    roots = (root_at(prefix, SYSTEM, toolchain.multiarch) for prefix in prefixes)
    return [folder for root in roots for folder in root.pkg_config_folders]


def _read_pkg_config(context: ProbeContext, file: Path, *, static: bool) -> PackageFlags:
    if (program := pkg_config_program()) is None:
        raise _PkgConfigError("pkg-config is not installed; install pkgconf, with apt or pip")
    folders = [file.parent, *search_list(context.request, "PKG_CONFIG_PATH")]
    folders += search_list(context.request, "PKG_CONFIG_LIBDIR")
    folders += system_pkg_config_folders(context.toolchain)
    variables = {"PKG_CONFIG_LIBDIR": ":".join(map(str, folders))}
    variables |= {"PKG_CONFIG_ALLOW_SYSTEM_CFLAGS": "1", "PKG_CONFIG_ALLOW_SYSTEM_LIBS": "1"}
    options = ["--static"] if static else []
    said = []
    for question in ("--cflags", "--libs", "--modversion"):
        command = [program, question, *options, file.stem]
        if not (result := context.runner.run(command, variables)).ok:
            raise _PkgConfigError(why_it_failed(result))
        if "\ufffd" in result.stdout:
            raise _PkgConfigError(
                f"{program} spoils paths that are not ASCII; pip install pkgconf has a newer one"
            )
        said.append(result.stdout.strip())
    return PackageFlags(shlex.split(said[0]), shlex.split(said[1]), said[2])


def find_library(folders: Iterable[Path], name: str, request: ConfigureRequest) -> Path | None:
    """Search as the linker does, but also accept libNAME.so.1, since wheels have no libNAME.so."""
    if request.for_windows:
        return windows.find_library(folders, name)
    for folder in folders:
        versioned = [p for p in matching(folder, f"lib{name}.so.*") if p.name[-1].isdigit()]
        versioned.sort(key=lambda path: numbers(path.name.partition(".so.")[2]), reverse=True)
        for path in (folder / f"lib{name}.so", *versioned, folder / f"lib{name}.a"):
            if os.path.isfile(path) and not _for_other_cpu(path, request.cpu):
                return path
    return None


def _for_other_cpu(path: Path, cpu: str) -> bool:
    if cpu not in _ELF_MACHINES or not os.access(path, os.R_OK) or not starts_like_elf(path):
        return False
    with path.open("rb") as stream:
        stream.seek(_ELF_MACHINE_OFFSET)
        return int.from_bytes(stream.read(2), "little") != _ELF_MACHINES[cpu]


def find_header(folders: Iterable[Path], header: str) -> Path | None:
    """The first of the folders that has the header."""
    return next((folder for folder in folders if os.path.isfile(folder / header)), None)


def include_flags(folders: Iterable[Path], toolchain: Toolchain) -> tuple[str, ...]:
    return tuple(f"-I{f}" for f in existing(folders) if f not in toolchain.include_folders)


def run_folders(files: Iterable[Path], toolchain: Toolchain) -> tuple[Path, ...]:
    """The folders of those shared libraries that the loader would not search by itself."""
    names = ("lib", "lib64", f"lib/{toolchain.multiarch}")
    trusted = {Path(top, name) for top in ("/", "/usr") for name in names}
    folders = (file.parent for file in files if file.suffix not in (".a", ".lib"))
    return existing(
        folder
        for folder in folders
        if folder not in trusted and not {"stubs", "sysroot"} & set(folder.parts[-3:])
    )


def assemble(
    context: ProbeContext, root: SearchRoot, blank: Candidate, header: str, flags: PackageFlags
) -> Candidate | None:
    """Fill in `blank` with full paths. None if the header or the first library is not there."""
    named = [Path(os.path.normpath(f[2:])) for f in flags.compile if f.startswith("-I")]
    home = find_header((*named, *root.include_folders), header) if header else None
    if header and home is None:
        return None
    folders = [Path(os.path.normpath(f[2:])) for f in flags.link if f.startswith("-L")]
    files: list[Path] = []
    link: list[str] = []
    for flag in flags.link:
        if flag.startswith("-l") and not _TOOLCHAIN_LIBRARIES.fullmatch(flag):
            file = find_library((*folders, *root.library_folders), flag[2:], context.request)
            if file is None and not files:
                return None
        else:
            file = Path(flag) if os.path.isabs(flag) and os.path.isfile(flag) else None
        if file:
            files.append(file)
        if not flag.startswith("-L"):
            link.append(str(file or flag))
    includes = include_flags([*named, *([home] if home else [])], context.toolchain)
    link, rpaths = _split_rpaths(link)
    return replace(
        blank,
        header=home / header if home else None,
        files=tuple(files),
        compile_flags=(*includes, *(flag for flag in flags.compile if not flag.startswith("-I"))),
        link_flags=tuple(link),
        run_folders=existing([*run_folders(files, context.toolchain), *rpaths]),
        declared_version=flags.version,
    )


def _split_rpaths(flags: Sequence[str]) -> tuple[list[str], list[Path]]:
    """The flags without their rpaths, and the rpaths' folders. We write the rpath ourselves."""
    words: list[str] = []
    for flag in flags:
        if words[-1:] == ["-Wl,-rpath"] and flag.startswith("-Wl,"):  # one option in two words
            words[-1] += flag.removeprefix("-Wl")
        else:
            words.append(flag)
    others = [w for w in words if not _RPATH.fullmatch(w) and w != "-Wl,--enable-new-dtags"]
    return others, [Path(os.path.normpath(m[1])) for w in words if (m := _RPATH.fullmatch(w))]


def with_pkg_config(
    context: ProbeContext, root: SearchRoot, blank: Candidate, header: str, file: Path
) -> Candidate | Rejection | None:
    """Asks again with --static if the library turns out to be an archive."""
    found = None
    for static in (False, True):
        try:
            flags = _read_pkg_config(context, file, static=static)
        except _PkgConfigError as problem:
            reason = f"pkgconf cannot use {file}"
            return replace(blank.rejected("unusable-dependency", reason, str(problem)), path=file)
        found = assemble(context, root, blank, header, flags)
        if not (found and found.files and found.files[0].suffix == ".a"):
            break
    return found
