"""The trial: build one program with all the final flags, inspect it, and run it.

Each library has passed alone, but the set can still fail. An -I flag or an rpath covers a whole
folder, and the first library that defines a name gets every call to it.
"""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from buildcfg.base.commands import CommandResult
from buildcfg.configure.probe import loading, windows
from buildcfg.configure.probe.building import compile_cuda
from buildcfg.configure.probe.cuda import device_standard
from buildcfg.configure.probe.installations import ProbeContext
from buildcfg.configure.probe.libraries import examine
from buildcfg.configure.probe.programs import (
    BuildOutput,
    compile_among_others,
    link_program,
    run_program,
)
from buildcfg.configure.probe.results import Rejection, numbers
from buildcfg.configure.probe.runner import ProbeRunner, file_name, why_it_failed
from buildcfg.configure.request.catalogue import CUDA
from buildcfg.configure.request.settings import FLAG_VARIABLES
from buildcfg.configure.solve.libraries import RuntimeSource, two_runtimes
from buildcfg.configure.solve.outcomes import Configuration, Conflict
from buildcfg.inspector.inputs.request import InspectRequest

_KERNEL = """\
#if !defined(__CUDA_ARCH__) && {major_macro} != {major}
#error nvcc does not use {title} as its host compiler
#endif
__global__ void kernel(float* values) {{ values[threadIdx.x] += 1; }}
void launch(float* values) {{ kernel<<<1, 1>>>(values); }}
extern "C" void buildcfg_kernel() {{}}
"""
_NO_LOADER_VARIABLES = {"LD_LIBRARY_PATH": "", "LD_PRELOAD": ""}


def run_trial(runner: ProbeRunner, configuration: Configuration) -> Configuration | Conflict:
    """If the set fails, but works without one optional library, that library is left out."""
    outcome = _try(runner, configuration)
    if isinstance(outcome, Configuration):
        return outcome
    for name in reversed(list(configuration.libraries)):
        if not configuration.request.need(name).required:
            smaller = _try(runner, _without(configuration, name, outcome.cause))
            if isinstance(smaller, Configuration):
                return smaller
    return outcome


def _without(configuration: Configuration, name: str, why: Rejection) -> Configuration:
    gone = (name, *configuration.request.cuda_libraries) if name == CUDA else (name,)
    return replace(
        configuration,
        cuda=None if name == CUDA else configuration.cuda,
        libraries={key: each for key, each in configuration.libraries.items() if key not in gone},
        rejections={**configuration.rejections, name: (why,)},
    )


def _try(runner: ProbeRunner, configuration: Configuration) -> Configuration | Conflict:
    runner.log.write("the final trial")
    program = _build(runner, configuration)
    if isinstance(program, Rejection):
        return Conflict.of(program, toolchain=configuration.toolchain)
    path, compiled = program
    if configuration.request.for_windows:
        folders = windows.dll_folders(runner, configuration.toolchain, _files(configuration))
        configuration = replace(configuration, dll_folders=folders)
    ran = _run(runner, configuration, path)
    for rejection in _rejections(runner, configuration, path, compiled, ran):
        # Any folder that the user named may be the one that shadows another.
        named = [key for need in configuration.request.needs for key in need.keys]
        blamed = replace(rejection, keys=(*rejection.keys, *named))
        return Conflict.of(blamed, toolchain=configuration.toolchain)
    notes = (*configuration.notes, *_notes(runner, configuration, path))
    unchecked = () if ran else ("no probe was run, so releases were compared by file alone",)
    return replace(configuration, notes=notes, unchecked=unchecked)


def _files(configuration: Configuration) -> list[Path]:
    return [file for each in configuration.libraries.values() for file in each.candidate.files]


def _run(runner: ProbeRunner, configuration: Configuration, program: Path) -> CommandResult | None:
    """None if it cannot run here."""
    if not configuration.request.host:
        return run_program(runner, program)
    if configuration.request.for_windows and configuration.emulator:
        variables = windows.wine_variables(configuration.dll_folders, os.environ)
        return runner.run([*configuration.emulator, f"./{program.name}"], variables)
    return None


def _notes(runner: ProbeRunner, configuration: Configuration, program: Path) -> Iterator[str]:
    if configuration.request.for_windows:
        return
    for name, library in configuration.libraries.items():
        yield from configuration.recipe(name).trial_notes(library, loading.start(runner, program))


def _build(
    runner: ProbeRunner, configuration: Configuration
) -> tuple[Path, dict[str, BuildOutput]] | Rejection:
    toolchain = configuration.toolchain
    candidates = [library.candidate for library in configuration.libraries.values()]
    flags = [flag for candidate in candidates for flag in candidate.compile_flags]
    units = {name: configuration.recipe(name).unit for name in configuration.libraries}

    def compile_one(name: str | None) -> BuildOutput:
        if name is None:
            return _compile_kernel(runner, configuration)
        own_flags = configuration.libraries[name].candidate.compile_flags
        return compile_among_others(runner, toolchain, units[name], own_flags, flags)

    # None stands for the CUDA kernel. It takes longest, so it starts first.
    names: list[str | None] = [None, *units] if configuration.cuda else [*units]
    compiled, objects = {}, {}
    for name, built in zip(names, runner.each(compile_one, names), strict=True):
        if not built.result.ok:
            what = name or "a CUDA kernel"
            return _failed(f"{what} does not compile with the final flags", built.result)
        if name is None:
            objects["buildcfg_kernel"] = built.path
        else:
            compiled[name], objects[units[name].function] = built, built.path
    link_flags = [flag for candidate in candidates for flag in candidate.all_link_flags]
    program = link_program(runner, toolchain, objects, link_flags)
    if not program.result.ok:
        return _failed("the chosen libraries do not link together", program.result)
    return program.path, compiled


def _compile_kernel(runner: ProbeRunner, configuration: Configuration) -> BuildOutput:
    toolchain, cuda = configuration.toolchain, configuration.cuda
    assert cuda is not None
    text = _KERNEL.format(
        major_macro="__clang_major__" if toolchain.family == "clang" else "__GNUC__",
        major=numbers(toolchain.version)[0],
        title=toolchain.title,
    )
    command = [str(cuda.toolkit.nvcc), f"-ccbin={toolchain.compiler.path}", *cuda.compile_flags]
    command += [f"-std={device_standard(toolchain)}", "-w", "-Xcompiler=-fPIC"]
    command += ["-c", runner.source("kernel", ".cu", text)]
    output = file_name("kernel", ".o", command)
    result = compile_cuda(runner, cuda.toolkit, toolchain, command, output)
    return BuildOutput(runner.folder / output, result)


def _failed(reason: str, failure: CommandResult) -> Rejection:
    said = (why_it_failed(failure),)
    return Rejection("trial-failed", "the final trial", reason, said, keys=FLAG_VARIABLES)


def _linux_rejections(
    runner: ProbeRunner, configuration: Configuration, program: Path
) -> Iterator[Rejection]:
    """The wrong file, or two that define the same names, in the loader's one scope."""
    request, toolchain = configuration.request, configuration.toolchain
    if problem := loading.find_problem(runner, request, toolchain, program, _files(configuration)):
        yield problem.rejection("the final trial")
    if len(runtimes := sorted(loading.openmp_runtimes(runner, toolchain, program))) > 1:
        sources = dict.fromkeys(runtimes, RuntimeSource("the final flags"))
        yield two_runtimes(request, "the final trial", sources)
    process = loading.start(runner, program)
    for name, library in configuration.libraries.items():
        if rejection := configuration.recipe(name).check_trial(library, process):
            yield rejection


def _rejections(
    runner: ProbeRunner,
    configuration: Configuration,
    program: Path,
    compiled: dict[str, BuildOutput],
    ran: CommandResult | None,
) -> Iterator[Rejection]:
    from buildcfg.inspector.pipeline import run_inspection  # most refusals never get this far

    request, toolchain = configuration.request, configuration.toolchain
    if request.for_windows:
        environment = {"PATH": windows.search_path(configuration.dll_folders)}
    else:
        environment = {**os.environ, **_NO_LOADER_VARIABLES}
        yield from _linux_rejections(runner, configuration, program)
    # The slow checks predict start-up failures, which a successful run has ruled out.
    inspection = InspectRequest((str(program),), environment, quick=bool(ran and ran.ok))
    report = runner.once(("inspect", program), lambda: run_inspection(inspection))
    for finding in report.errors:
        yield Rejection(
            finding.code, "the final trial", finding.summary, finding.evidence, advice=finding.fix
        )
    if ran and not ran.ok:
        yield _failed("a program that uses all the chosen libraries fails", ran)
    toolkit = configuration.cuda.toolkit if configuration.cuda else None
    context = ProbeContext(runner, request, toolchain, toolkit)
    for name, library in configuration.libraries.items():
        recipe = configuration.recipe(name)
        outcome = examine(context, recipe, library.candidate, compiled[name], program, ran)
        if isinstance(outcome, Rejection):
            yield outcome
