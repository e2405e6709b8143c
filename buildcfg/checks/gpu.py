"""cuda-arch-mismatch: a file's CUDA code cannot run on the GPU that the user named."""

from collections.abc import Iterator

from buildcfg.checks.context import Context
from buildcfg.elf.fatbin import Image, cuda_modules
from buildcfg.loader import Load, LoadedObject
from buildcfg.report import Finding, Severity
from buildcfg.report.wording import listing

# A vendor's library compiles each kernel for a few chips, and picks among them as it runs.
_MOST_SETS_IN_AN_ORDINARY_BUILD = 3


def check(context: Context, load: Load) -> Iterator[Finding]:
    for member in load.objects:
        try:
            modules = cuda_modules(member.file)
        except ValueError as problem:
            context.unchecked.append(f"the CUDA code in {member.path}: {problem}")
            continue
        if not modules and member is load.root:
            context.unchecked.append(f"--gpu for {member.name} itself, which holds no CUDA code")
        for gpu in context.surroundings.gpus:
            if unserved := [m for m in modules if not any(image.runs_on(gpu) for image in m)]:
                yield _finding(member, gpu, modules, unserved)


def _finding(
    member: LoadedObject,
    gpu: int,
    modules: list[frozenset[Image]],
    unserved: list[frozenset[Image]],
) -> Finding:
    images = sorted({image for module in unserved for image in module})
    evidence = [f"found: {listing(map(str, images), most=16)}"]
    if not any(image.is_ptx for image in images):
        evidence.append("there is no PTX, from which the driver could compile for a newer GPU")
    severity, summary = Severity.ERROR, f"{member.name} has no CUDA code for sm_{gpu}"
    if len(unserved) < len(modules):
        ordinary = len(set(modules)) <= _MOST_SETS_IN_AN_ORDINARY_BUILD
        severity = Severity.WARNING if ordinary else Severity.NOTE
        summary += f" in {len(unserved)} of its {len(modules)} modules"
    evidence.append("effect: launching one of those kernels fails: no kernel image is available")
    fix = (
        f"rebuild it with -gencode arch=compute_{gpu},code=sm_{gpu}; that is "
        f"CMAKE_CUDA_ARCHITECTURES={gpu}, or TORCH_CUDA_ARCH_LIST={gpu // 10}.{gpu % 10}",
        "or install a build for a CUDA release that supports this GPU",
    )
    keys = (f"sm_{gpu}",)
    return Finding(
        "cuda-arch-mismatch", severity, summary, (member.path,), (), tuple(evidence), fix, keys
    )
