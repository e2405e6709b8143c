"""The table that tells the user what configure chose."""

import os

from buildcfg.configure.backends.installation import install_folders
from buildcfg.configure.match.model import Matched
from buildcfg.configure.probe.origins import OriginKind
from buildcfg.configure.request.catalogue import CUDA
from buildcfg.configure.request.model import Need
from buildcfg.configure.request.project import ProjectKind
from buildcfg.configure.solve.outcomes import Configuration


def summary(configuration: Configuration) -> list[tuple[str, str, str]]:
    """Rows of: what, which one, and from where."""
    request, toolchain = configuration.request, configuration.toolchain
    launcher = f"{configuration.launcher.name} " if configuration.launcher else ""
    rows = [("compiler", toolchain.title, f"{launcher}{toolchain.compiler.path} ({toolchain.abi})")]
    rows += [("match", each.name, _traits(each)) for each in configuration.matched]
    rows += [(need.name, *_row(configuration, need)) for need in request.needs]
    rows += [(name, *_option_row(configuration, name)) for name in request.project.options]
    if request.project.kind is ProjectKind.UNKNOWN:
        return rows
    target = f"for {request.host}, " if request.host else ""
    return [
        *rows,
        ("build", request.build_type, f"{target}installs in {install_folders(request)['prefix']}"),
    ]


def _option_row(configuration: Configuration, name: str) -> tuple[str, str]:
    lacking = configuration.lacking_for(name) if configuration.request.enabled(name) else []
    if lacking:
        return "no", f"needs {' and '.join(lacking)}"
    return "yes" if configuration.enabled(name) else "no", ""


def _traits(matched: Matched) -> str:
    gpus = matched.gpu_code.architectures if matched.gpu_code else ()
    traits = [
        matched.abi and str(matched.abi.abi),
        matched.libstdcxx and f"up to {matched.libstdcxx.newest_version}",
        matched.cuda and f"CUDA {matched.cuda.major}",
        " ".join(f"sm_{number}" for number in gpus),
        *(os.path.basename(runtime.path) for runtime in matched.openmp),
        matched.blas and f"BLAS with {matched.blas.integer_bits}-bit integers",
        matched.protobuf and f"protobuf in {matched.protobuf.soname}",
        matched.pybind11 and f"pybind11 {matched.pybind11.tag}",
    ]
    shown = "; ".join(each for each in traits if isinstance(each, str) and each)
    return f"{matched.path} ({shown or 'nothing in it constrains the build'})"


def _row(configuration: Configuration, need: Need) -> tuple[str, str]:
    if library := configuration.libraries.get(need.name):
        candidate = library.candidate
        details = [candidate.variant]
        if candidate.origin.kind is not OriginKind.SYSTEM:
            details.append(f"found by {candidate.origin}")
        if need.name == CUDA and configuration.cuda:
            details.insert(0, " ".join(f"sm_{n}" for n in configuration.cuda.architectures))
        if configuration.recipe(need.name).comes_with_compiler:
            return candidate.title, " ".join(library.openmp_runtimes)
        detail = "; ".join(filter(None, details))
        where = f"{candidate.prefix} ({detail})" if detail else str(candidate.prefix)
        return f"{candidate.title} {library.version}".strip(), where
    if need.forbidden:
        return "no", need.why_unavailable or "turned off"
    if not (rejections := configuration.rejections.get(need.name)):
        return "no", "needs CUDA"
    cause = rejections[0]
    if cause.how_to_install:
        return "no", f"not found; to get it: {cause.how_to_install}"
    return "no", f"{cause.reason}; --with-{need.name} looks for a way"
