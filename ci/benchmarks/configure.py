"""Configure and make on examples/cuda-project, against CMake, Meson and a bare Python start.

Each figure is the median CPU time of $ROUNDS interleaved runs, children included. Needs nvcc 13,
OpenBLAS, liblzma and micromamba. Exits with 1 if a target is missed.
"""

import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from measuring import GCC_16, Command, measure, provide

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/cuda-project"
ROUNDS = int(os.environ.get("ROUNDS", 3))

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


def cpu_seconds(commands: Sequence[Command], folder: Path, *, succeeds: bool = True) -> float:
    statuses = [0 if succeeds else 1]
    return sum(measure(command, folder=folder, statuses=statuses).seconds for command in commands)


def medians(runs: Mapping[str, Callable[[], float]]) -> dict[str, float]:
    rounds = [{name: run() for name, run in runs.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(times[name] for times in rounds) for name in runs}


def show(title: str, ours: float, peer: float, limit: float | None = None) -> bool:
    met = limit is None or ours <= limit * peer
    verdict = f"at most {limit}x: {'ok' if met else 'MISSED'}" if limit else ""
    print(f"{title:62} {ours:7.3f} s {peer:7.3f} s {ours / peer:5.2f}x  {verdict}".rstrip())
    return met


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

    def meson(self, *flags: str) -> float:
        machine_file = self.built / self._config["folder"] / "machine.ini"
        command = ["meson", "setup", "--native-file", machine_file, *flags, "build", EXAMPLE]
        return cpu_seconds([command], self.folder())

    def probes_by_hand(self) -> float:
        """One compile for each dependency, and the final trial."""
        folder = self.folder()
        for name, text in SOURCES.items():
            (folder / name).write_text(text)
        libraries = self._config["dependencies"].values()
        includes = [flag for library in libraries for flag in library["compile_flags"]]
        links = [flag for library in libraries for flag in library["link_flags"]]
        return cpu_seconds(
            [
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
    provide("gcc-16")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch))
        hosts = [f"-DCMAKE_{name}_COMPILER={GCC_16}" for name in ("CXX", "CUDA_HOST")]
        bare_python = [sys.executable, "-I", "-S", "-c", ""]
        time = medians(
            {
                "host": lambda: bench.our_refusal(f"CXX={GCC_16}"),
                "cmake host": lambda: bench.cmake(*hosts, succeeds=False),
                "gpu": lambda: bench.our_refusal("--cuda-arch=60"),
                "cmake gpu": lambda: bench.cmake("-DCMAKE_CUDA_ARCHITECTURES=60", succeeds=False),
                "cmake": lambda: bench.cmake(succeeds=True),
                "success": lambda: cpu_seconds([bench.configure()], bench.folder()),
                "meson": bench.meson,
                "meson, one gpu": lambda: bench.meson("-Dcuda_args="),
                "probes": bench.probes_by_hand,
                "make": lambda: cpu_seconds([["make"]] * 20, bench.built) / 20,
                "python": lambda: cpu_seconds([bare_python] * 20, bench.built) / 20,
            }
        )
        success, probes = time["success"], time["probes"]
        print(f"{'':62} {'buildcfg':>9} {'peer':>9}")
        results = [
            show("refusing GCC 16 / CMake's configure", time["host"], time["cmake"], 1),
            show("  / CMake refusing it too", time["host"], time["cmake host"]),
            show("refusing sm_60 / CMake's configure", time["gpu"], time["cmake"], 1),
            show("  / CMake refusing it too", time["gpu"], time["cmake gpu"]),
            show(
                "a success / meson setup + a compile each + the trial",
                success,
                time["meson"] + probes,
                1,
            ),
            show(
                "  / the same, with one GPU architecture in meson setup",
                success,
                time["meson, one gpu"] + probes,
            ),
            show("make with nothing to do / a bare Python start", time["make"], time["python"], 5),
            bench.rebuilds_nothing(),
        ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
