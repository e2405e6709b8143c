"""Configure and make on examples/cuda-project, against CMake, Meson and a bare Python start.

Each figure is the median CPU time of interleaved runs, children included. Needs nvcc 13,
OpenBLAS, liblzma and micromamba. Exits with 1 if a target is missed.
"""

import itertools
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/cuda-project"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "buildcfg-ci"
TOO_NEW = CACHE / "gcc-16/bin/x86_64-conda-linux-gnu-g++"
ROUNDS = 3

CMAKE_LISTS = f"""\
cmake_minimum_required(VERSION 3.25)
project(saxpy CXX CUDA)
find_package(CUDAToolkit REQUIRED)
find_package(BLAS REQUIRED)
find_package(LibLZMA)
add_executable(saxpy "{EXAMPLE}/main.cc" "{EXAMPLE}/saxpy.cu")
target_link_libraries(saxpy CUDA::cudart BLAS::BLAS)
"""

# The least that could prove each dependency usable.
SOURCES = {
    "cuda.cu": "__global__ void kernel() {}\nvoid launch() { kernel<<<1, 1>>>(); }\n",
    "blas.cc": "#include <cblas.h>\ndouble dot(double x) { return cblas_ddot(1, &x, 1, &x, 1); }\n",
    "lzma.cc": "#include <lzma.h>\nconst char* version() { return lzma_version_string(); }\n",
    "main.cc": "int main() {}\n",
}

Command = Sequence[str | Path]


def cpu_seconds(commands: Sequence[Command], folder: Path, *, succeeds: bool = True) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start = used()
    for command in commands:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if (done.returncode == 0) != succeeds:
            sys.exit(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return used() - start


def compare(title: str, limit: float, ours: Callable[[], float], peer: Callable[[], float]) -> bool:
    pairs = [(ours(), peer()) for _ in range(ROUNDS)]
    our_time, peer_time = (statistics.median(times) for times in zip(*pairs, strict=True))
    ratio = our_time / peer_time
    verdict = "ok" if ratio <= limit else "MISSED"
    times = f"{our_time:7.3f} s {peer_time:7.3f} s"
    print(f"{title:58} {times} {ratio:5.2f}x  (at most {limit}x) {verdict}", flush=True)
    return ratio <= limit


class Bench:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._numbers = itertools.count()
        (scratch / "CMakeLists.txt").write_text(CMAKE_LISTS)
        self.built = self.folder()
        cpu_seconds([self.configure(), ["make"]], self.built)
        self._config = json.loads((self.built / "config.json").read_text())

    def folder(self) -> Path:
        folder = self._scratch / str(next(self._numbers))
        folder.mkdir()
        return folder

    def configure(self, *flags: str) -> Command:
        return [EXAMPLE / "configure", *flags]

    def our_refusal(self, flag: str) -> float:
        return cpu_seconds([self.configure(flag)], self.folder(), succeeds=False)

    def cmake(self, *flags: str, succeeds: bool) -> float:
        return cpu_seconds([["cmake", self._scratch, *flags]], self.folder(), succeeds=succeeds)

    def allowance(self) -> float:
        """`meson setup`, one compile for each dependency, and the final trial, all by hand."""
        folder = self.folder()
        for name, text in SOURCES.items():
            (folder / name).write_text(text)
        machine_file = self.built / self._config["folder"] / "machine.ini"
        libraries = self._config["dependencies"].values()
        includes = [flag for library in libraries for flag in library["compile_flags"]]
        links = [flag for library in libraries for flag in library["link_flags"]]
        return cpu_seconds(
            [
                ["meson", "setup", "--native-file", machine_file, "build", EXAMPLE],
                ["nvcc", "-c", "cuda.cu"],
                ["c++", "-c", *includes, "blas.cc"],
                ["c++", "-c", *includes, "lzma.cc"],
                ["nvcc", "-c", *self._config["cuda"]["compile_flags"], "cuda.cu"],
                ["c++", *includes, "main.cc", "blas.cc", "lzma.cc", "cuda.o", *links],
                ["buildcfg", "inspect", "--quick", "a.out"],
                ["./a.out"],
            ],
            folder,
        )

    def rebuilds_nothing(self) -> bool:
        cpu_seconds([self.configure()], self.built)
        said = subprocess.run(["make"], cwd=self.built, capture_output=True, text=True).stdout
        print(f"after configuring again, unchanged, {said.strip()}")
        return "nothing to do" in said


def main() -> int:
    if not shutil.which("nvcc"):
        sys.exit("this benchmark needs the CUDA 13 toolkit")
    if not TOO_NEW.exists():
        install = ["micromamba", "create", "-qy", "-c", "conda-forge", "gxx_linux-64=16"]
        subprocess.run([*install, "-p", TOO_NEW.parents[1]], check=True)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch))
        hosts = [f"-DCMAKE_{name}_COMPILER={TOO_NEW}" for name in ("CXX", "CUDA_HOST")]
        print(f"{'':58} {'buildcfg':>9} {'peer':>9}")
        results = [
            compare(
                "refusing GCC 16 / CMake refusing it",
                1,
                lambda: bench.our_refusal(f"CXX={TOO_NEW}"),
                lambda: bench.cmake(*hosts, succeeds=False),
            ),
            compare(
                "refusing sm_60 / CMake refusing it",
                1,
                lambda: bench.our_refusal("--cuda-arch=60"),
                lambda: bench.cmake("-DCMAKE_CUDA_ARCHITECTURES=60", succeeds=False),
            ),
            compare(
                "a success / meson setup + a compile each + the trial",
                1,
                lambda: cpu_seconds([bench.configure()], bench.folder()),
                bench.allowance,
            ),
            compare(
                "20 makes with nothing to do / 20 bare Python starts",
                5,
                lambda: cpu_seconds([["make"]] * 20, bench.built),
                lambda: cpu_seconds([[sys.executable, "-I", "-S", "-c", ""]] * 20, bench.built),
            ),
            bench.rebuilds_nothing(),
        ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
