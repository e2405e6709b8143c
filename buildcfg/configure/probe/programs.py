"""Probe programs: one small source file for each dependency, and a main() that calls them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from buildcfg.base.commands import CommandResult
from buildcfg.configure.probe.building import compile_cxx, link_cxx, rule_name
from buildcfg.configure.probe.cache.inputs import read_rule
from buildcfg.configure.probe.results import Toolchain
from buildcfg.configure.probe.runner import ProbeRunner, file_name

# The headers' version is stored as a string, so that a cross build can read it from the file.
_UNIT = """\
#include <stdio.h>
{prelude}
#define BUILDCFG_QUOTE(...) #__VA_ARGS__
#define BUILDCFG_TEXT(...) BUILDCFG_QUOTE(__VA_ARGS__)
static const char* volatile buildcfg_header = "buildcfg-header:{name}:" {header_version} ";";
static void report(const char* key, const char* text) {{ printf("{name}.%s=%s\\n", key, text); }}
static void report(const char* key, long long n) {{ printf("{name}.%s=%lld\\n", key, n); }}
template <class Text>
static auto report(const char* key, const Text& text) -> decltype(text.c_str(), void()) {{
  report(key, text.c_str());
}}
extern "C" void {function}() {{
  report("header", buildcfg_header);
{body}
}}
"""

_MAIN = """\
{declarations}
extern "C" int omp_get_max_threads();
int main() {{
  void* volatile memory = operator new(1);
  operator delete(memory);
#ifdef _OPENMP
  omp_get_max_threads();
#endif
{calls}
}}
"""

_MANY_HEADERS = 100  # <stdio.h> and a C library bring half of that; <string> alone brings more
_PREPROCESSOR_FLAG = re.compile(r"-[IDU]|-isystem|-pthread$|/")


@dataclass(frozen=True)
class ProbeUnit:
    name: str
    prelude: str
    header_version: tuple[str, ...]  # macros
    body: str  # may call report(key, text or number)

    @property
    def function(self) -> str:
        return "buildcfg_probe_" + re.sub(r"\W", lambda m: f"_{ord(m[0])}", self.name)

    @property
    def text(self) -> str:
        macros = ' "." '.join(f"BUILDCFG_TEXT({macro})" for macro in self.header_version)
        return _UNIT.format(
            name=self.name,
            function=self.function,
            prelude=self.prelude,
            header_version=macros,
            body=self.body,
        )


@dataclass(frozen=True)
class BuildOutput:
    path: Path
    result: CommandResult


def compile_unit(
    runner: ProbeRunner, toolchain: Toolchain, unit: ProbeUnit, flags: Sequence[str]
) -> BuildOutput:
    return _translate(runner, toolchain, unit, flags, ("-c",), ".o")


def compile_among_others(
    runner: ProbeRunner,
    toolchain: Toolchain,
    unit: ProbeUnit,
    own_flags: Sequence[str],
    all_flags: Sequence[str],
) -> BuildOutput:
    """With other libraries' flags too. If those change nothing, the unit's first object serves.

    For large C++ headers, preprocessing twice takes a quarter of the time of compiling once.
    """

    def preprocessed(flags: Sequence[str]) -> tuple[list[Path], bytes] | None:
        text = _translate(runner, toolchain, unit, flags, ("-E", "-P"), ".ii")
        return (included_headers(text), text.path.read_bytes()) if text.result.ok else None

    alone, added = compile_unit(runner, toolchain, unit, own_flags), {*all_flags} - {*own_flags}
    is_large = alone.result.ok and len(included_headers(alone)) > _MANY_HEADERS
    if is_large and added and all(map(_PREPROCESSOR_FLAG.match, added)):
        before, after = runner.each(preprocessed, (own_flags, all_flags))
        if before and before == after:
            return alone
    return compile_unit(runner, toolchain, unit, all_flags)


def _translate(
    runner: ProbeRunner,
    toolchain: Toolchain,
    unit: ProbeUnit,
    flags: Sequence[str],
    step: Sequence[str],
    suffix: str,
) -> BuildOutput:
    source = runner.source(unit.name, ".cc", unit.text)
    # As in Meson's commands, a dependency's include folders come before the user's.
    command = [str(toolchain.compiler.path), f"-std={toolchain.standard}", *flags]
    command += [*toolchain.compile_flags, "-w", "-fPIC", *step, source]
    output = file_name(unit.name, suffix, command)
    return BuildOutput(runner.folder / output, compile_cxx(runner, toolchain, command, output))


def included_headers(compiled: BuildOutput) -> list[Path]:
    return list(map(Path, read_rule(compiled.path.with_name(rule_name(compiled.path.name)))[1:]))


def link_program(
    runner: ProbeRunner,
    toolchain: Toolchain,
    objects: Mapping[str, Path],
    flags: Sequence[str],
) -> BuildOutput:
    """`objects` maps the function that main() calls to the file that defines it."""
    main = _MAIN.format(
        declarations="\n".join(f'extern "C" void {function}();' for function in objects),
        calls="\n".join(f"  {function}();" for function in objects),
    )
    command = [str(toolchain.compiler.path), f"-std={toolchain.standard}", "-w"]
    command += [runner.source("main", ".cc", main), *(path.name for path in objects.values())]
    # As with Meson, the user's libraries come first and are dropped if unused. Ours are all kept.
    ours = ["-Wl,--start-group", *flags, "-Wl,--end-group"]
    if toolchain.for_windows:  # where an unused library is always dropped
        command += [*toolchain.link_flags, *ours]
    else:
        command += ["-Wl,--as-needed", *toolchain.link_flags, "-Wl,--no-as-needed"]
        command += [*ours, "-Wl,--as-needed"]
    output = file_name("program", ".exe" if toolchain.for_windows else "", command)
    return BuildOutput(runner.folder / output, link_cxx(runner, toolchain, command, output))


def run_program(runner: ProbeRunner, program: Path) -> CommandResult:
    """The project must run without LD_LIBRARY_PATH, so probes run without it too."""
    return runner.run([f"./{program.name}"], {"LD_LIBRARY_PATH": ""})


def header_version(program: Path, unit: ProbeUnit) -> str:
    marker = re.escape(f"buildcfg-header:{unit.name}:".encode())
    match = re.search(marker + rb"([^;\0]*);", program.read_bytes())
    text = match[1].decode(errors="replace") if match else ""
    return "" if text in unit.header_version else text.replace('"', "")


def reported_values(result: CommandResult, unit: ProbeUnit) -> dict[str, str]:
    return dict(
        re.findall(rf"^{re.escape(unit.name)}\.(\w+)=([^\r\n]*)", result.stdout, re.MULTILINE)
    )
