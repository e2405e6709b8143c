"""With the machine's own CUDA 13. Nothing here needs a GPU."""

import shutil

import pytest
from configure_support import EXAMPLE, needs_cuda, ways_out_flags

pytestmark = needs_cuda
ONE_GPU = "--with-buildtype=debug"


def test_the_example_builds_with_one_host_compiler_throughout(project):
    project.source = EXAMPLE
    flags = """CXXFLAGS=-DLIST='"a, b $c"'"""
    said = project.configure(
        "CXX=g++-11", "--cuda-arch=80", flags, NVCC_PREPEND_FLAGS="-ccbin=g++-12"
    )
    assert "NVCC_PREPEND_FLAGS gives nvcc the host compiler g++-12" in said
    project.make("check", NVCC_APPEND_FLAGS="-ccbin=g++-12")
    assert "same as BLAS" in project.succeed(project.build / "bin/saxpy")
    kernel = next(project.build.glob(".buildcfg/*/build/saxpy.p/saxpy.cu.o")).read_bytes()
    assert b"GCC: (Debian 11." in kernel
    assert b"GCC: (Debian 12." not in kernel
    assert b"sm_80" in kernel


def test_a_typed_host_compiler_that_differs_from_cxx(project):
    project.create('cuda = "required"')
    said = project.refuse("cuda-host-compiler", ONE_GPU, "CXX=g++-11", "NVCCFLAGS=-ccbin g++-12")
    assert "nvcc's host compiler (g++-12) would differ from CXX (gcc 11" in said
    assert len(ways_out_flags(said)) == 2


def test_an_architecture_that_the_toolkit_dropped(project):
    project.create('cuda = "optional"')
    said = project.refuse("cuda-arch-unsupported", ONE_GPU, "--cuda-arch=60,86")
    assert "has dropped sm_60" in said
    assert "chosen: --cuda-arch=60,86 (command line)" in said
    assert ways_out_flags(said)[0] == f"{ONE_GPU} --cuda-arch=86"


@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="this machine has a GPU")
def test_native_without_a_gpu(project):
    project.create('cuda = "required"')
    said = project.refuse("cuda-arch-unsupported", ONE_GPU, "--cuda-arch=native")
    assert "needs a GPU and its driver" in said


def test_optional_cuda_that_rejects_the_compiler_is_left_out_but_never_when_asked_for(project):
    project.create('cuda = "optional"')
    said = project.refuse("cuda-host-compiler", ONE_GPU, "--toolchain=clang-libcxx", "--cuda=yes")
    assert "rejects clang 14" in said
    assert "with libc++" in project.configure("--toolchain=clang-libcxx")
    assert project.config["cuda"] is None
