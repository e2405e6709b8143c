"""What CMake is told: one toolchain file.

Each setting is a cache entry that is not forced, so that the user's -D flags win over ours.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from buildcfg.configure.backends import tools
from buildcfg.configure.backends.steering import Steering
from buildcfg.configure.backends.variables import cmake_architectures
from buildcfg.configure.build_folder import GENERATED_MARK
from buildcfg.configure.probe.installations import system_pkg_config_folders
from buildcfg.configure.probe.roots import system_prefixes
from buildcfg.configure.request.catalogue import CUDA

TOOLCHAIN_FILE = "toolchain.cmake"
# What CMake links by default, which setting CMAKE_CXX_STANDARD_LIBRARIES would take away.
_WINDOWS_LIBRARIES = (
    *("-lkernel32", "-luser32", "-lgdi32", "-lwinspool", "-lshell32", "-lole32", "-loleaut32"),
    *("-luuid", "-lcomdlg32", "-ladvapi32"),
)

Entry = tuple[str, Sequence[str | Path]]  # a variable, and the items of its list


def toolchain_file(steering: Steering) -> str:
    entries = [*_compilers(steering), *_cuda(steering), *_libraries(steering)]
    lines = [f"# {GENERATED_MARK}"]
    lines += [f'set({name} {_quoted(items)} CACHE STRING "")' for name, items in entries if items]
    # These lists are shared with the user and with tools such as scikit-build-core.
    searched = {
        "CMAKE_PREFIX_PATH": [steering.view, *(root.path for root in steering.added)],
        "CMAKE_INCLUDE_PATH": steering.include_folders,
        "CMAKE_LIBRARY_PATH": steering.library_folders,
    }
    toolchain = steering.configuration.toolchain
    if toolchain.for_windows:
        searched["CMAKE_SYSTEM_PREFIX_PATH"] = system_prefixes(toolchain)
        searched["CMAKE_SYSTEM_IGNORE_PREFIX_PATH"] = [Path("/"), Path("/usr"), Path("/usr/local")]
        folders = ":".join(map(str, [*system_pkg_config_folders(toolchain), steering.view]))
        lines.append(f"set(ENV{{PKG_CONFIG_LIBDIR}} {_quoted([folders])})")
    lines += [f"list(PREPEND {name} {_quoted(items)})" for name, items in searched.items() if items]
    path = _quoted([":".join(steering.pkg_config_path)])
    return "\n".join([*lines, f"set(ENV{{PKG_CONFIG_PATH}} {path})"]) + "\n"


def _compilers(steering: Steering) -> Iterator[Entry]:
    configuration = steering.configuration
    request, toolchain = configuration.request, configuration.toolchain
    if request.host:
        yield "CMAKE_SYSTEM_NAME", ["Windows" if request.for_windows else "Linux"]
        yield "CMAKE_SYSTEM_PROCESSOR", [request.cpu]
        yield "CMAKE_CROSSCOMPILING_EMULATOR", configuration.emulator
    # As part of the compiler's name, the ABI's flags survive a project that resets CMAKE_CXX_FLAGS.
    yield "CMAKE_CXX_COMPILER", [toolchain.compiler.path, *tools.abi_flags(configuration)]
    yield "CMAKE_C_COMPILER", toolchain.c_compiler
    for name, path in tools.binary_tools(configuration).items():
        yield "CMAKE_RC_COMPILER" if name == "windres" else f"CMAKE_{name.upper()}", [path]
    shared = (*request.flags("CPPFLAGS"), *tools.build_type_flags(configuration))
    for language in ("C", "CXX"):
        flags = (*shared, *request.flags(f"{language}FLAGS"), *steering.last_include_flags)
        yield f"CMAKE_{language}_FLAGS_INIT", _command(flags)
    # Many projects overwrite CMAKE_CXX_FLAGS and the linker's flags. They leave these alone.
    for language in ("C", "CXX", "Fortran"):
        yield f"CMAKE_{language}_STANDARD_INCLUDE_DIRECTORIES", steering.include_folders
        libraries = (*steering.link_flags, *request.flags("LIBS"))
        libraries += _WINDOWS_LIBRARIES if request.for_windows else ()
        yield f"CMAKE_{language}_STANDARD_LIBRARIES", _command(libraries)
    for language in ("C", "CXX", "CUDA") if configuration.launcher else ():
        yield f"CMAKE_{language}_COMPILER_LAUNCHER", [str(configuration.launcher)]
    link_flags = (*tools.linker_flags(configuration), *steering.link_flags)
    for kind in ("EXE", "SHARED", "MODULE"):
        yield f"CMAKE_{kind}_LINKER_FLAGS_INIT", _command(link_flags)


def _cuda(steering: Steering) -> Iterator[Entry]:
    configuration = steering.configuration
    if configuration.request.forbids(CUDA):
        yield "CMAKE_CUDA_COMPILER", ["NOTFOUND"]  # which check_language takes for its answer
    if not (cuda := configuration.cuda):
        return
    host, home = [configuration.toolchain.compiler.path], cuda.toolkit.prefixes[:1]
    yield "CMAKE_CUDA_COMPILER", [cuda.toolkit.nvcc]
    yield "CMAKE_CUDA_HOST_COMPILER", host
    yield "CMAKE_CUDA_ARCHITECTURES", cmake_architectures(cuda) or ["OFF"]
    flags = (*tools.cuda_flags(configuration), *(f"-I{f}" for f in steering.include_folders))
    yield "CMAKE_CUDA_FLAGS_INIT", _command(flags)
    # For the older FindCUDA.
    yield "CUDA_TOOLKIT_ROOT_DIR", home
    yield "CUDA_HOST_COMPILER", host
    yield "CUDA_NVCC_FLAGS", cuda.compile_flags


def _libraries(steering: Steering) -> Iterator[Entry]:
    # Without this, a project written for an older CMake ignores NAME_ROOT.
    yield "CMAKE_POLICY_DEFAULT_CMP0074", ["NEW"]
    for shown in steering.libraries:
        for table in shown.tables:
            yield from shown.filled(table.cmake_variables)
        if not shown.library.candidate.header:
            continue
        for package in shown.tables[-1].cmake:
            if folder := shown.config_folder(package):
                yield f"{package}_DIR", [folder]
            # NAME_ROOT is searched before the view, which must answer for an alias.
            if not shown.aliases:
                yield f"{package}_ROOT", [shown.library.candidate.prefix]
    for package in (package for table in steering.ruled_out for package in table.cmake):
        if package == "CUDA":
            # Projects call FindCUDA's macros even if it fails, so it must run and find no nvcc.
            yield "CUDA_TOOLKIT_ROOT_DIR", [steering.view]
            yield "CUDA_TOOLKIT_ROOT_DIR_INTERNAL", [steering.view]
            yield "CUDA_NVCC_EXECUTABLE", ["OFF"]
        else:
            yield f"CMAKE_DISABLE_FIND_PACKAGE_{package}", ["ON"]


def _command(flags: Sequence[str]) -> list[str]:
    return [shlex.join(flags)] if flags else []


def _quoted(items: Sequence[str | Path]) -> str:
    return '"' + ";".join(re.sub(r'[\\"$]', r"\\\g<0>", str(item)) for item in items) + '"'
