"""Trying one candidate: compile, link, model the load, run, and compare what each step saw."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from pathlib import Path

from buildcfg.base.commands import CommandResult
from buildcfg.configure.probe import abi, loading
from buildcfg.configure.probe.installations import ProbeContext
from buildcfg.configure.probe.origins import OriginKind
from buildcfg.configure.probe.programs import (
    BuildOutput,
    compile_unit,
    header_version,
    included_headers,
    link_program,
    reported_values,
    run_program,
)
from buildcfg.configure.probe.recipe import Recipe
from buildcfg.configure.probe.results import Candidate, Library, Rejection, dotted
from buildcfg.configure.probe.runner import why_it_failed
from buildcfg.configure.request.project import in_range
from buildcfg.configure.request.unsafe_paths import why_unusable_for_library

_HEADER_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH")


def try_all(context: ProbeContext, recipe: Recipe) -> Iterator[Library | Rejection]:
    """Every installation of the library, best first. Each is tried only when it is asked for."""
    seen = set()
    for root in recipe.roots(context):
        for found in recipe.candidates(context, root):
            if (identity := _identity(found)) in seen:
                continue
            seen.add(identity)
            yield found if isinstance(found, Rejection) else try_candidate(context, recipe, found)


def _identity(found: Candidate | Rejection) -> Hashable:
    """Several roots, and several symbolic links, can lead to the same files."""
    if isinstance(found, Rejection):
        return found.code, found.path
    return tuple(file.resolve() for file in (found.header, *found.files) if file)


def try_candidate(
    context: ProbeContext, recipe: Recipe, candidate: Candidate
) -> Library | Rejection:
    runner, toolchain = context.runner, context.toolchain
    runner.log.write(f"trying {candidate.subject} ({candidate.origin})")
    for path in filter(None, (candidate.header, *candidate.files)):
        if reason := why_unusable_for_library(path.parent):
            return candidate.rejected("unusable-dependency", reason)
    if rejection := abi.check_names(context, recipe, candidate):
        return rejection
    compiled = compile_unit(runner, toolchain, recipe.unit, candidate.compile_flags)
    if not compiled.result.ok:
        return _failed(candidate, f"does not compile with {toolchain.title}", compiled)
    abi_outcome = abi.check_headers(context, recipe, candidate, included_headers(compiled))
    if isinstance(abi_outcome, Rejection):
        return abi_outcome
    notes = list(abi_outcome)

    def link(candidate: Candidate) -> BuildOutput:
        objects = {recipe.unit.function: compiled.path}
        return link_program(runner, toolchain, objects, candidate.all_link_flags)

    def load_problem(program: BuildOutput) -> loading.LoadProblem | None:
        return loading.find_problem(
            runner, context.request, toolchain, program.path, candidate.files
        )

    if not (program := link(candidate)).result.ok:
        mixed = _mixed_releases(recipe, candidate, compiled, compiled.path, {})
        return mixed or _failed(candidate, f"does not link with {toolchain.title}", program)
    if problem := load_problem(program):
        candidate = replace(
            candidate,
            link_flags=(*candidate.link_flags, *problem.cure_flags),
            run_folders=tuple(dict.fromkeys((*problem.cure_folders, *candidate.run_folders))),
        )
        if not (program := link(candidate)).result.ok or load_problem(program):
            return replace(
                problem.rejection(candidate.subject), installation=candidate.installation
            )
        notes.append(problem.repair_note)
    ran = None if context.request.host else run_program(runner, program.path)
    library = examine(context, recipe, candidate, compiled, program.path, ran)
    if isinstance(library, Rejection):
        return library
    return replace(library, notes=(*notes, *library.notes))


def examine(
    context: ProbeContext,
    recipe: Recipe,
    candidate: Candidate,
    compiled: BuildOutput,
    program: Path,
    ran: CommandResult | None,
) -> Library | Rejection:
    """Check a library by a linked program that has its probe, alone or among others."""
    reported = reported_values(ran, recipe.unit) if ran else {}
    if rejection := _mixed_releases(recipe, candidate, compiled, program, reported):
        return rejection
    if ran and not ran.ok:
        reason = f"a program that calls {candidate.subject} fails"
        return candidate.rejected("unusable-dependency", reason, why_it_failed(ran))
    release = recipe.release(header_version(program, recipe.unit))
    version = dotted(release or recipe.library_release(candidate, reported))
    version = version or dotted(recipe.release(candidate.declared_version))
    if (wanted := recipe.dependency.version) and not (version and in_range(version, wanted)):
        found = f"is {version}" if version else "does not report its version"
        reason = f"{candidate.subject} {found}, and {recipe.dependency.asked_by} asks for {wanted}"
        return candidate.rejected("unusable-dependency", reason)
    runtimes = loading.openmp_runtimes(context.runner, context.toolchain, program)
    return recipe.check_library(context, Library(candidate, version, runtimes), reported)


def _mixed_releases(
    recipe: Recipe,
    candidate: Candidate,
    compiled: BuildOutput,
    binary: Path,
    reported: dict[str, str],
) -> Rejection | None:
    if candidate.header is None:
        return None
    name = recipe.headers[0]
    included = included_headers(compiled)
    header = next((path for path in included if str(path).endswith(f"/{name}")), candidate.header)
    of_header = recipe.release(header_version(binary, recipe.unit))
    of_library = recipe.library_release(candidate, reported)
    if of_header and not of_library:  # fall back on the .pc file's major and minor release
        of_library = recipe.release(candidate.declared_version)[:2]
    if any(ours != theirs for ours, theirs in zip(of_header[:3], of_library, strict=False)):
        library = candidate.files[0].resolve() if candidate.files else candidate.prefix
        reason = (
            f"the {recipe.title} headers are {dotted(of_header)}, "
            f"and the library is {dotted(of_library)}"
        )
        evidence = (f"header:  {header}", f"library: {library}")
    elif not loading.same_content(header, candidate.header):
        reason = f"the compiler finds {header} before {candidate.header}, and they differ"
        evidence = (f"header:  {header}", f"library: {(*candidate.files, candidate.prefix)[0]}")
    else:
        return None
    by_flags = header != candidate.header or candidate.origin.kind is OriginKind.COMPILER_FLAG
    return replace(
        candidate.rejected("header-library-mismatch", reason, *evidence),
        keys=(*_HEADER_VARIABLES, "LIBRARY_PATH"),
        flags="^-(I|L|isystem)" if by_flags else "",
    )


def _failed(candidate: Candidate, problem: str, step: BuildOutput) -> Rejection:
    reason = f"{candidate.subject} {problem}"
    rejection = candidate.rejected("unusable-dependency", reason, why_it_failed(step.result))
    return replace(rejection, keys=("CXX",))
