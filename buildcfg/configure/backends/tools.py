"""The chosen compiler's commands and flags, in the pieces that build systems take them in."""

import re
from pathlib import Path

from buildcfg.base.errors import BuildcfgError
from buildcfg.configure.probe.compilers import locate
from buildcfg.configure.solve.outcomes import Configuration


def binary_tools(configuration: Configuration) -> dict[str, Path]:
    """The ar, strip and windres that go with the compiler."""
    request, compiler = configuration.request, configuration.toolchain.compiler.path
    triple = re.match(r"(\w+-){2,4}(?=[gc]\+\+)", compiler.name)
    prefix = str(compiler.parent / triple[0]) if triple else ""
    tools = {}
    for tool in ("ar", "strip", *(["windres"] if request.for_windows else [])):
        usual = f"{request.host}-{tool}" if request.host and not prefix else prefix + tool
        named = request.value(tool.upper())
        if path := locate(request, named or usual):
            tools[tool] = path
        elif named:
            raise BuildcfgError(f"{tool.upper()}={named}: no such program")
    return tools


def abi_flags(configuration: Configuration) -> tuple[str, ...]:
    """The C++ flags that came with the compiler's name, or that the solver added."""
    toolchain = configuration.toolchain
    return *toolchain.compiler.arguments, *toolchain.added_flags


def linker_flags(configuration: Configuration) -> tuple[str, ...]:
    """LDFLAGS, after any rpath that the compiler's own runtime needs. They suit C as well."""
    request = configuration.request
    typed = request.flags("LDFLAGS")
    known = {*abi_flags(configuration), *typed, *request.flags("CXXFLAGS", "LIBS")}
    return *(flag for flag in configuration.toolchain.link_flags if flag not in known), *typed


def build_type_flags(configuration: Configuration) -> tuple[str, ...]:
    """For compiling and linking alike, where the build system has no setting for them."""
    request = configuration.request
    flags = ["-DNDEBUG"] if request.build_type == "noopt" else []
    if request.value("with-code-coverage") == "yes":
        flags.append("--coverage")
    return tuple(flags)


def cuda_flags(configuration: Configuration) -> tuple[str, ...]:
    """nvcc's flags without our architectures, which other builds take in a variable."""
    cuda = configuration.cuda
    flags = cuda.compile_flags if cuda else ()
    if cuda and cuda.architectures:
        return tuple(flag for flag in flags if not flag.startswith("-gencode="))
    return flags
