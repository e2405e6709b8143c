"""The costly commands, which go through the cache: compiling and linking, and the same by nvcc."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from buildcfg.base.commands import CommandResult
from buildcfg.configure.probe import loading
from buildcfg.configure.probe.cache import inputs
from buildcfg.configure.probe.results import Toolchain, Toolkit, numbers
from buildcfg.configure.probe.runner import CacheRule, ProbeRunner, file_name

_FIRST_NVCC_WITH_MD = (11,)
_IMPLICIT_CUDA_HEADER = "/cuda_runtime.h"


def compile_cxx(
    runner: ProbeRunner, toolchain: Toolchain, command: Sequence[str], output: str
) -> CommandResult:
    """Leaves a make rule with the headers in `rule_name(output)`."""
    rule = rule_name(output)
    words = [*command, "-MD", "-o", output]

    def reads(result: CommandResult) -> Iterator[str]:
        _require(result.ok)
        yield from _compiling(runner, toolchain, words, rule)

    return runner.run(words, cache=_rule(toolchain, (output, rule), reads))


def link_cxx(
    runner: ProbeRunner, toolchain: Toolchain, command: Sequence[str], output: str
) -> CommandResult:
    """The command also compiles one source file."""
    # A wrapper might reject the flags that we trace with, and we know only ELF linkers' searches.
    if toolchain.footprint is None or toolchain.for_windows:
        return runner.run([*command, "-o", output])
    rule = rule_name(output)
    words = [*command, "-MD", "-MF", rule, "-Wl,--trace", "-o", output]  # mold has no -t

    def reads(result: CommandResult) -> Iterator[str]:
        _require(result.ok)
        yield from _compiling(runner, toolchain, words, rule)
        folders = inputs.search_folders(_search_folders(runner, toolchain), "libraries")
        folders += filter(os.path.isabs, runner.environment.get("LIBRARY_PATH", "").split(":"))
        yield from inputs.library_files(result.stdout, words, folders, toolchain.multiarch)
        # GNU ld also checks the libraries' own dependencies, and does not list them.
        for library_path in {"", runner.environment.get("LD_LIBRARY_PATH", "")}:
            process = loading.start(runner, runner.folder / output, library_path)
            paths = [member.path for member in process.objects if member is not process.program]
            yield from (*paths, *map(os.path.dirname, paths))

    result = runner.run(words, log_stdout=False, cache=_rule(toolchain, (output,), reads))
    return CommandResult(result.status, "", result.stderr)  # the trace is no evidence


def compile_cuda(
    runner: ProbeRunner, toolkit: Toolkit, toolchain: Toolchain, command: Sequence[str], output: str
) -> CommandResult:
    if toolchain.footprint is None or numbers(toolkit.version) < _FIRST_NVCC_WITH_MD:
        return runner.run([*command, "-o", output])
    rule = rule_name(output)
    words = [*command, "-MD", "-MF", rule, "-o", output]

    def reads(result: CommandResult) -> Iterator[str]:
        _require(result.ok)
        yield from _compiling_cuda(runner, toolkit, toolchain, words, rule)

    return runner.run(words, cache=_rule(toolchain, (output,), reads))


def preprocess_cuda(
    runner: ProbeRunner, toolkit: Toolkit, toolchain: Toolchain, command: Sequence[str]
) -> CommandResult:
    """Preprocess an empty file, to which nvcc adds the toolkit's headers."""
    rule = file_name("host", ".d", command)
    tracing = [f"-Xcompiler=-MD,-MF,{rule}"] if toolchain.footprint else []
    words = [*command, *tracing, "-E", "-x", "cu", os.devnull, "-o", os.devnull]

    def reads(result: CommandResult) -> Iterator[str]:
        # No other failure is kept: it may come from a lack of memory, or a file that is missing.
        _require(result.ok or "#error" in result.stderr)
        yield from _compiling_cuda(runner, toolkit, toolchain, words, rule)

    return runner.run(words, cache=_rule(toolchain, (), reads))


def rule_name(output: str) -> str:
    return os.path.splitext(output)[0] + ".d"


def _rule(
    toolchain: Toolchain, outputs: tuple[str, ...], reads: Callable[[CommandResult], Iterator[str]]
) -> CacheRule | None:
    return CacheRule(toolchain.footprint.digest, outputs, reads) if toolchain.footprint else None


def _require(condition: bool) -> None:
    if not condition:
        raise inputs.UntraceableError


def _search_folders(runner: ProbeRunner, toolchain: Toolchain) -> CommandResult:
    question = [str(toolchain.compiler.path), *toolchain.link_flags, "-w", "-print-search-dirs"]
    return runner.run(question, log_stdout=False)


def _compiling(
    runner: ProbeRunner,
    toolchain: Toolchain,
    command: Sequence[str],
    rule: str,
    more_folders: Sequence[str] = (),
) -> Iterator[str]:
    footprint = toolchain.footprint
    assert footprint is not None

    def programs() -> list[str]:
        own = inputs.search_folders(_search_folders(runner, toolchain), "programs")
        own += filter(os.path.isabs, (flag.removeprefix("-B") for flag in toolchain.compile_flags))
        targets = {toolchain.target, toolchain.multiarch}
        return list(inputs.compiler_files(footprint, targets, own, runner.environment))

    yield from runner.once(("programs", footprint, toolchain.link_flags), programs)
    yield from (named := inputs.named_paths(command))
    source, *headers = inputs.read_rule(runner.folder / rule) or [""]
    folders = [*footprint.header_folders, *more_folders, *filter(os.path.isdir, named)]
    # The source is ours, and part of the key. It is read only for the names that it seeks.
    yield from inputs.header_files(runner.folder / source, headers, folders)


def _compiling_cuda(
    runner: ProbeRunner, toolkit: Toolkit, toolchain: Toolchain, command: Sequence[str], rule: str
) -> Iterator[str]:
    listed = inputs.read_rule(runner.folder / rule)
    homes = [Path(name).parent for name in listed if name.endswith(_IMPLICIT_CUDA_HEADER)]
    _require(bool(homes))
    yield from inputs.toolkit_files(toolkit.nvcc, runner.environment)
    folders = [str(homes[0]), str(homes[0] / "cccl")]
    yield from _compiling(runner, toolchain, command, rule, folders)
