"""The CUDA runtime and the libraries that go with one major release of it. None needs a GPU."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from buildcfg.binaries.elf.header import map_file
from buildcfg.configure.probe.installations import (
    ProbeContext,
    find_header,
    find_library,
    include_flags,
)
from buildcfg.configure.probe.packages import PackageNames
from buildcfg.configure.probe.recipe import Recipe
from buildcfg.configure.probe.results import Candidate, Library, Rejection, numbers
from buildcfg.configure.probe.roots import SearchRoot, root_at
from buildcfg.configure.request.catalogue import CUDA
from buildcfg.configure.request.facts import facts

_BY_PROPERTY = """\
  int parts[3] = {{}};
  {call}(MAJOR_VERSION, parts), {call}(MINOR_VERSION, parts + 1), {call}(PATCH_LEVEL, parts + 2);
  char text[48];
  snprintf(text, sizeof text, "%d.%d.%d", parts[0], parts[1], parts[2]);
  report("version", text);
"""


def _from_pypi(wheel: str) -> PackageNames:
    return PackageNames(other=f"pip install --target DIR {wheel}, then --add DIR")


def _toolkit_roots(context: ProbeContext) -> list[SearchRoot]:
    assert context.toolkit is not None
    toolkit, multiarch = context.toolkit, context.toolchain.multiarch
    return [root_at(prefix, toolkit.origin, multiarch) for prefix in toolkit.prefixes]


class CudaRuntime(Recipe):
    name = CUDA
    title = "CUDA"
    other_names = ("cudart",)
    packages = PackageNames(
        other="install NVIDIA's toolkit, or conda-forge's cuda-nvcc and cuda-cudart-dev, "
        "then --with-cuda=DIR"
    )
    headers = ("cuda_runtime_api.h",)
    libraries = ("cudart",)
    header_version = ("CUDART_VERSION",)
    body = """\
  int version = 0;
  if (cudaRuntimeGetVersion(&version) == cudaSuccess) report("version", version);"""

    def roots(self, context: ProbeContext) -> list[SearchRoot]:
        return _toolkit_roots(context)

    def candidates(
        self, context: ProbeContext, root: SearchRoot
    ) -> Iterator[Candidate | Rejection]:
        for found in super().candidates(context, root):
            # CUDA 13 moved CUB and Thrust to a folder that only nvcc searches by itself.
            if isinstance(found, Candidate) and found.header:
                cccl = include_flags([found.header.with_name("cccl")], context.toolchain)
                found = replace(found, compile_flags=(*found.compile_flags, *cccl))
            yield found

    def release(self, text: str) -> tuple[int, ...]:
        return (int(text) // 1000, int(text) % 1000 // 10) if text.isdigit() else ()


class CudaLibrary(Recipe):
    needs_cuda = True

    def roots(self, context: ProbeContext) -> list[SearchRoot]:
        own = [] if context.request.folder(self.name) else _toolkit_roots(context)
        return [*own, *super().roots(context)]

    def candidates(
        self, context: ProbeContext, root: SearchRoot
    ) -> Iterator[Candidate | Rejection]:
        # Their headers include the toolkit's, so they need its folder too.
        folders = [folder for each in _toolkit_roots(context) for folder in each.include_folders]
        home = find_header(folders, CudaRuntime.headers[0])
        flags = include_flags([home] if home else [], context.toolchain)
        for found in super().candidates(context, root):
            if isinstance(found, Candidate) and home and found.header:
                # The library's own folder comes first only if the toolkit has another copy of it.
                if (home / self.headers[0]).exists():
                    ordered = (*found.compile_flags, *flags)
                else:  # a wheel may bring copies of the toolkit's headers, which must not be used
                    ordered = (*flags, *found.compile_flags)
                found = replace(found, compile_flags=tuple(dict.fromkeys(ordered)))
            yield found

    def cuda_major(self, library: Library, reported: Mapping[str, str]) -> int | None:
        """The major release of CUDA that it was built for; None if unknown."""
        return None

    def check_library(
        self, context: ProbeContext, library: Library, reported: Mapping[str, str]
    ) -> Library | Rejection:
        assert context.toolkit is not None
        built_for = self.cuda_major(library, reported)
        if built_for in (None, numbers(context.toolkit.version)[0]):
            return library
        rejection = library.candidate.rejected(
            "cuda-library-mismatch",
            f"{self.title} {library.version} in {library.candidate.prefix} was built for "
            f"CUDA {built_for}, and the toolkit is {context.toolkit.version}",
        )
        return replace(rejection, keys=("with-cuda", "NVCC", "cuda-arch"))


class Cublas(CudaLibrary):
    name = "cublas"
    title = "cuBLAS"
    packages = _from_pypi("nvidia-cublas (for CUDA 12, nvidia-cublas-cu12)")
    headers = ("cublas_v2.h",)
    libraries = ("cublas",)
    header_version = ("CUBLAS_VER_MAJOR", "CUBLAS_VER_MINOR", "CUBLAS_VER_PATCH")
    body = _BY_PROPERTY.format(call="cublasGetProperty")

    def cuda_major(self, library: Library, reported: Mapping[str, str]) -> int | None:
        return numbers(library.version)[0] if library.version else None


class Cudnn(CudaLibrary):
    name = "cudnn"
    title = "cuDNN"
    packages = _from_pypi("nvidia-cudnn-cu13 (for CUDA 12, -cu12)")
    headers = ("cudnn.h",)
    libraries = ("cudnn",)
    header_version = ("CUDNN_MAJOR", "CUDNN_MINOR", "CUDNN_PATCHLEVEL")
    body = _BY_PROPERTY.format(call="cudnnGetProperty") + 'report("cuda", cudnnGetCudartVersion());'

    def cuda_major(self, library: Library, reported: Mapping[str, str]) -> int | None:
        return int(reported.get("cuda", 0)) // 1000 or None

    def gpu_notes(self, library: Library, architectures: Sequence[str]) -> list[str]:
        lowest_since = facts("cuda")["cudnn-lowest-architecture"]
        release = numbers(library.version)
        lowest = max(
            (sm for since, sm in lowest_since.items() if numbers(since) <= release), default=0
        )
        return [
            f"cuDNN {library.version} runs only on sm_{lowest} and newer, so not on sm_{oldest}"
            for oldest in architectures[:1]
            if numbers(oldest)[0] < lowest
        ]


class Nccl(CudaLibrary):
    name = "nccl"
    title = "NCCL"
    packages = _from_pypi("nvidia-nccl-cu13 (for CUDA 12, -cu12)")
    headers = ("nccl.h",)
    libraries = ("nccl",)
    header_version = ("NCCL_MAJOR", "NCCL_MINOR", "NCCL_PATCH")
    body = """\
  int code = 0;
  ncclGetVersion(&code);
  const int major = code < 10000 ? 1000 : 10000;
  char text[48];
  snprintf(text, sizeof text, "%d.%d.%d", code / major, code % major / 100, code % 100);
  report("version", text);"""

    def cuda_major(self, library: Library, reported: Mapping[str, str]) -> int | None:
        # No function returns it, but the banner has it: "NCCL version 2.27.7+cuda13.0".
        match = re.search(rb"\+cuda(\d+)\.\d", map_file(str(library.candidate.files[0])))
        return int(match[1]) if match else None


class Nvml(CudaLibrary):
    """Only the header. Programs should dlopen libnvidia-ml.so.1.

    The library comes with the driver, so a program that links it cannot start without one.
    """

    name = "nvml"
    title = "NVML"
    packages = _from_pypi("nvidia-nvml-dev")
    flag_aliases = ("--with-gdk-include",)  # CNTK's name
    headers = ("nvml.h",)
    include_subfolders = ("nvidia/gdk",)
    header_version = ("NVML_API_VERSION",)

    def candidates(
        self, context: ProbeContext, root: SearchRoot
    ) -> Iterator[Candidate | Rejection]:
        stubs = [folder / "stubs" for folder in root.library_folders]
        stub = find_library(stubs, "nvidia-ml", context.request)
        for found in super().candidates(context, root):
            if isinstance(found, Candidate):
                variables = {"stub": str(stub)} if stub else {}
                found = replace(found, link_flags=("-ldl",), variables=variables)
            yield found
