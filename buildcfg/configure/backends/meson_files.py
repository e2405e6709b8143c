"""What Meson is told: a machine file, and a .pc file for each dependency.

With a buildcfg.toml, Meson must search for nothing. Every program and library is a full path,
pkg-config sees only our folder, and the lists that Meson would fill from the environment are
given, even if empty. Any other project does its own searching, and finds our choices first.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from buildcfg.base.errors import BuildcfgError
from buildcfg.configure.backends.installation import install_folders, rpath_to_own_libraries
from buildcfg.configure.backends.pkg_config_files import escaped
from buildcfg.configure.backends.steering import Steering
from buildcfg.configure.backends.tools import binary_tools
from buildcfg.configure.build_folder import GENERATED_MARK, MACHINE_FILE
from buildcfg.configure.probe.cuda import device_standard, for_host
from buildcfg.configure.probe.installations import pkg_config_program, system_pkg_config_folders
from buildcfg.configure.probe.results import Library
from buildcfg.configure.request.catalogue import CUDA
from buildcfg.configure.request.flags import MESON_FOLDERS
from buildcfg.configure.request.project import ProjectKind
from buildcfg.configure.solve.outcomes import Configuration

Value = str | bool | Path | Sequence[str]

_PKG_CONFIG = "pkg-config.sh"
_BUILD_TYPES: dict[str, dict[str, Value]] = {
    "release": {"buildtype": "release", "b_ndebug": "true"},
    "debug": {"buildtype": "debug"},
    "noopt": {"buildtype": "debug", "b_ndebug": "true"},
}


def declared_inputs(configuration: Configuration) -> dict[str, str]:
    """For a project with a buildcfg.toml: file name -> text. None names the folder they go in."""
    script = Path(__file__).with_name(_PKG_CONFIG).read_text(encoding="utf-8")
    files = {MACHINE_FILE: machine_file(configuration), _PKG_CONFIG: script}
    for name, library in configuration.libraries.items():
        variables = {"provider": library.candidate.provider, **library.candidate.variables}
        if name == CUDA and configuration.cuda:
            variables["architectures"] = ",".join(configuration.cuda.architectures)
        files[f"pkgconfig/buildcfg-{name}.pc"] = _pkg_config_file(name, library, variables)
    return files


def setup_options(configuration: Configuration, steering: Steering | None = None) -> list[str]:
    """The -D flags for `meson setup`.

    The project's options go here because Meson rejects an unknown one only on its command line.
    So do the values that a machine file cannot hold.
    """
    request = configuration.request
    unfit = [
        _option(key, value)
        for key, value in _machine_options(configuration, steering).items()
        if not _fits_machine_file(value)
    ]
    options = [
        f"-D{option.meson_option}={str(configuration.enabled(option.name)).lower()}"
        for option in request.project.options.values()
        if option.meson_option
    ]
    typed = [f"{key}={value}" for key, value in request.definitions.items()]
    return [*unfit, *options, *typed]


def install_options(configuration: Configuration, steering: Steering | None) -> list[str]:
    """Meson reads a machine file only once, and these may change later."""
    options = _built_in_options(configuration, steering)
    return [_option(key, value) for key, value in options.items() if _follows_prefix(key)]


def _machine_options(configuration: Configuration, steering: Steering | None) -> dict[str, Value]:
    options = _built_in_options(configuration, steering)
    if configuration.request.project.kind is ProjectKind.UNKNOWN:
        return options
    return {key: value for key, value in options.items() if not _follows_prefix(key)}


def _follows_prefix(key: str) -> bool:
    return key in MESON_FOLDERS or key.endswith("_link_args")


def _option(key: str, value: Value) -> str:
    return f"-D{key}={list(value) if isinstance(value, tuple) else value}"


def _paths_for_the_linker(configuration: Configuration) -> list[str]:
    """A linker with a sysroot, like conda's, needs these to find indirect dependencies."""
    libraries = configuration.libraries.values()
    folders = dict.fromkeys(each for library in libraries for each in library.candidate.run_folders)
    return [f"-Wl,-rpath-link,{folder}" for folder in folders]


def machine_file(configuration: Configuration, steering: Steering | None = None) -> str:
    """`steering` is for a project that does its own searching."""
    request = configuration.request
    properties: dict[str, Value] = {
        name: configuration.enabled(name) for name in request.project.options
    }
    if steering is None:
        properties = {"pkg_config_libdir": ["@DIRNAME@/pkgconfig"], **properties}
    elif request.for_windows:  # pkg-config's own folders are Linux's
        folders = system_pkg_config_folders(configuration.toolchain)
        properties["pkg_config_libdir"] = [*map(str, folders), str(steering.view)]
    options = _machine_options(configuration, steering)
    sections: dict[str, Mapping[str, Value]] = {
        "binaries": _binaries(configuration, steering),
        "properties": properties,
        "built-in options": {
            key: value for key, value in options.items() if _fits_machine_file(value)
        },
    }
    if request.host:
        cpu = request.cpu
        system = "windows" if request.for_windows else "linux"
        machine = {"system": system, "cpu_family": cpu, "cpu": cpu, "endian": "little"}
        sections["host_machine"] = machine
    blocks = [
        f"[{title}]\n" + "".join(f"{key} = {_literal(value)}\n" for key, value in values.items())
        for title, values in sections.items()
    ]
    return f"# {GENERATED_MARK}\n" + "\n".join(blocks)


def _binaries(configuration: Configuration, steering: Steering | None) -> dict[str, Value]:
    toolchain = configuration.toolchain
    launcher = [str(configuration.launcher)] if configuration.launcher else []
    # Meson detects the compiler without cpp_args, so --target must be part of the command.
    target = [flag for flag in toolchain.added_flags if flag.startswith("--target=")]
    binaries: dict[str, Value] = {"cpp": [*launcher, str(toolchain.compiler.path), *target]}
    if steering is None:
        binaries["pkg-config"] = ["/bin/sh", f"@DIRNAME@/{_PKG_CONFIG}"]
    elif toolchain.for_windows and (pkg_config := pkg_config_program()):
        binaries["pkg-config"] = pkg_config
    if toolchain.c_compiler:
        binaries["c"] = [*launcher, *toolchain.c_compiler]
    if configuration.cuda:
        binaries["cuda"] = [*launcher, str(configuration.cuda.toolkit.nvcc)]
    binaries |= binary_tools(configuration)
    if configuration.emulator:
        binaries["exe_wrapper"] = configuration.emulator
    for library in configuration.libraries.values():
        binaries |= library.candidate.programs
    return binaries


def _built_in_options(configuration: Configuration, steering: Steering | None) -> dict[str, Value]:
    request, toolchain = configuration.request, configuration.toolchain
    includes = steering.include_flags if steering else ()
    own = steering.link_flags if steering else tuple(_paths_for_the_linker(configuration))
    options: dict[str, Value] = {}
    if request.project.kind is not ProjectKind.UNKNOWN:
        own = (*(f"-Wl,-rpath,{folder}" for folder in rpath_to_own_libraries(request)), *own)
        options |= install_folders(request) | _BUILD_TYPES[request.build_type]
    if steering and request.build_type == "release":
        options.pop("b_ndebug", None)  # many projects' tests are made of assertions
    options |= {
        "pkg_config_path": steering.pkg_config_path if steering else (),
        "cpp_args": (*toolchain.compile_flags, *includes),
        "cpp_link_args": (*toolchain.link_flags, *own),
        "c_args": (*request.flags("CPPFLAGS", "CFLAGS"), *includes),
        "c_link_args": (*request.flags("CFLAGS", "LDFLAGS", "LIBS"), *own),
    }
    if steering:
        options["fortran_link_args"] = (*request.flags("LDFLAGS", "LIBS"), *own)
    if request.project.standard:
        options["cpp_std"] = request.project.standard
    if request.value("with-code-coverage") == "yes":
        options["b_coverage"] = True
    if cuda := configuration.cuda:
        options["cuda_ccbindir"] = toolchain.compiler.path
        options["cuda_args"] = (*cuda.compile_flags, *includes)
        options["cuda_link_args"] = (*cuda.link_flags, *for_host(own))
        if request.project.standard:
            options["cuda_std"] = device_standard(toolchain)
    return options


def _fits_machine_file(value: Value) -> bool:
    """A machine file has no escapes. An apostrophe needs triple quotes, and those have limits."""
    if isinstance(value, bool):
        return True
    texts = [str(value)] if isinstance(value, str | Path) else value
    return not any("'" in text and re.search(r"\\|'$|'''", text) for text in texts)


def _literal(value: Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | Path):
        return f"[{', '.join(map(_literal, value))}]"
    text = str(value)
    if not _fits_machine_file(text):
        raise BuildcfgError(f"{text}: Meson's machine file has no way to quote this apostrophe")
    # @DIRNAME@ is replaced before the file is parsed, and may bring an apostrophe.
    return f"'''{text}'''" if "'" in text or text.startswith("@DIRNAME@") else f"'{text}'"


def _pkg_config_file(name: str, library: Library, variables: Mapping[str, str]) -> str:
    candidate = library.candidate
    lines = [
        f"# {GENERATED_MARK}",
        *(f"{key}={escaped([value])}" for key, value in variables.items()),
        f"Name: buildcfg-{name}",
        f"Description: {candidate.title}",
        f"Version: {library.version or 0}",
        f"Cflags: {escaped(candidate.compile_flags)}",
        f"Libs: {escaped(candidate.all_link_flags)}",
    ]
    return "\n".join(lines) + "\n"
