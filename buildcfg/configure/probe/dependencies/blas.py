"""MKL and OpenBLAS.

A BLAS takes sizes as 32-bit (LP64) or 64-bit (ILP64) integers under the same names, and small
calls succeed either way. So the probe passes a length whose upper half is negative: an LP64
library reads only the lower half and computes the product, and an ILP64 one returns at once.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from buildcfg.configure.probe.installations import (
    ProbeContext,
    find_header,
    find_library,
    include_flags,
    run_folders,
)
from buildcfg.configure.probe.loading import same_content
from buildcfg.configure.probe.packages import PackageNames
from buildcfg.configure.probe.recipe import ChoiceOrder, Recipe
from buildcfg.configure.probe.results import Candidate, Library, Rejection
from buildcfg.configure.probe.roots import SearchRoot, matching
from buildcfg.configure.request.catalogue import VariantFlag
from buildcfg.configure.request.project import Dependency
from buildcfg.inspector.loader import Process

_PRELUDE = """\
#include <stdlib.h>
extern "C" double fortran_ddot(const void*, const double*, const void*, const double*,
                               const void*) __asm__("ddot_");
"""

# The product is large enough to be split among threads, which is when two OpenMP runtimes
# spoil it. Its small whole numbers are exact in any order of addition.
_BODY = """\
  const int length[2] = {1, -1};
  const long long step = 1;
  const double one = 1;
  const int bits = fortran_ddot(length, &one, &step, &one, &step) == 1 ? 32 : 64;
  report("library_bits", bits);
  report("header_bits", 8 * sizeof(Integer));
  if (bits != 8 * sizeof(Integer)) return;
  const int n = 600;
  double* a = static_cast<double*>(calloc(3 * n * n, sizeof(double)));
  double *b = a + n * n, *c = b + n * n;
  for (int i = 0; i < n * n; ++i) a[i] = i / n % 7 + 1, b[i] = i % n % 5 + 1;
  cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, n, n, n, 1, a, n, b, n, 0, c, n);
  int wrong = 0;
  for (int i = 0; i < n * n; ++i) wrong += c[i] != n * a[i] * b[i];
  report("wrong", wrong);
  free(a);"""

_INTERFACES = {32: "LP64", 64: "ILP64"}
_COMMON_FUNCTIONS = ("cblas_dgemm", "cblas_sgemm", "dgemm_", "sgemm_")
_MKL_THREADING = VariantFlag(
    provider="mkl",
    aspect="threading",
    choices=("gnu", "intel", "tbb", "sequential"),
    shorthand_choice="sequential",
    shorthand_help="MKL without threads",
)


class Blas(Recipe):
    provides = "blas"
    provides_title = "BLAS"
    table_keys = ("integer",)
    choice_order = ChoiceOrder.LAST  # it has builds for several OpenMP runtimes, so it can adapt

    def static_bits(self, candidate: Candidate) -> int:
        """The library's integer width, judged from its file, for when nothing can be run."""
        raise NotImplementedError

    def check_library(
        self, context: ProbeContext, library: Library, reported: Mapping[str, str]
    ) -> Library | Rejection:
        candidate, wanted = library.candidate, self.dependency.integer_bits
        bits = int(reported.get("library_bits") or self.static_bits(candidate))
        header_bits = int(reported.get("header_bits") or bits)
        if bits != wanted:
            return candidate.rejected(
                "blas-integer-width",
                f"{candidate.files[0]} takes {bits}-bit integers ({_INTERFACES[bits]}), "
                f"and the project passes {wanted}-bit ones",
                "the names are the same, so it would link, and then crash or compute nonsense",
            )
        if header_bits != bits:
            rejection = candidate.rejected(
                "blas-integer-width",
                f"{candidate.header} declares {header_bits}-bit integers, "
                f"and {candidate.files[0]} takes {bits}-bit ones",
            )
            return replace(rejection, flags="ILP64|USE64BITINT|MKL_INT")
        if wrong := int(reported.get("wrong", 0)):
            rejection = candidate.rejected(
                "wrong-blas-result",
                f"{candidate.subject} got {wrong} of the 360000 elements of a matrix product wrong",
            )
            runtimes = " and ".join(sorted(library.openmp_runtimes))
            evidence = (f"it ran with two OpenMP runtimes: {runtimes}",)
            return replace(
                rejection,
                evidence=evidence if len(library.openmp_runtimes) > 1 else (),
                keys=(_MKL_THREADING.key,),
                flags="openmp|^-l(g|i)?omp",
            )
        return library

    def check_trial(self, library: Library, process: Process) -> Rejection | None:
        """Every BLAS defines the same names. The first in the loader's scope gets every call."""
        if library.candidate.files[0].suffix == ".a":
            return None
        for name in _COMMON_FUNCTIONS:
            definers = [Path(each.path) for each in process.global_scope if each.file.find(name)]
            if definers and not _is_chosen(library, process, definers[0]):
                return Rejection(
                    "second-blas",
                    "the final trial",
                    f"{definers[0]} would answer the calls meant for {library.candidate.title}",
                    (f"{name} is defined in {', then '.join(path.name for path in definers)}",),
                    flags=r"(^-l|/lib)(\w*blas|lapack|mkl)",
                )
        return None

    def trial_notes(self, library: Library, process: Process) -> list[str]:
        home = library.candidate.files[0].resolve().parent
        for member in process.global_scope:
            folder = Path(member.path).resolve().parent
            if folder == home or not member.file.find("dgemm_"):
                continue
            if not _is_chosen(library, process, Path(member.path)):
                chain = " -> ".join(link.name for link in member.chain()[1:])
                return [
                    f"a second BLAS loads ({chain}, from {folder}); {library.candidate.title} "
                    "comes first in the loader's scope, and answered the trial's calls"
                ]
        return []


def _is_chosen(blas: Library, process: Process, path: Path) -> bool:
    """The program counts, because a static BLAS is part of it."""
    chosen = [Path(process.program.path), *blas.candidate.files]
    return any(same_content(path, file) for file in chosen)


class OpenBlas(Blas):
    name = pkg_config = "openblas"
    title = "OpenBLAS"
    rank = 2
    other_names = ("cblas",)
    packages = PackageNames(
        apt=("libopenblas-dev",),
        dnf=("openblas-devel",),
        zypper=("libopenblas_pthreads-devel",),
        pacman=("openblas",),
    )
    headers = ("cblas.h",)
    include_subfolders = ("openblas",)
    libraries = ("openblas",)
    defines = ("-DBUILDCFG_BLAS_OPENBLAS",)
    header_version = ("OPENBLAS_VERSION",)
    prelude = _PRELUDE + "typedef blasint Integer;"
    body = '  report("version", openblas_get_config());\n' + _BODY

    def candidates(
        self, context: ProbeContext, root: SearchRoot
    ) -> Iterator[Candidate | Rejection]:
        # Debian keeps a build for each kind of threads in a folder of its own.
        builds = [
            (replace(root, pkg_config_folders=(folder,)), folder.parent.name)
            for library_folder in root.library_folders
            for folder in matching(library_folder, "openblas*-*/pkgconfig")
        ]
        names = ["openblas", "openblas64"]
        for name in names if self.dependency.integer_bits == 32 else reversed(names):
            for place, build in [(root, ""), *builds]:
                variant = build or ("ILP64" if name.endswith("64") else "")
                libraries = () if build else (name,)
                if found := self.locate(context, place, name, libraries, variant):
                    yield found

    def static_bits(self, candidate: Candidate) -> int:
        return 64 if b"USE64BITINT" in candidate.files[0].read_bytes() else 32


class Mkl(Blas):
    """Linked as three libraries: an interface, a threading layer and the core.

    libmkl_rt is never used. It would let the environment of whoever runs the program choose the
    interface and the threading layer.
    """

    name = "mkl"
    title = "MKL"
    rank = 1
    variant_flag = _MKL_THREADING
    without_openmp = (_MKL_THREADING.key, "sequential")
    packages = PackageNames(other="pip install --prefix DIR mkl-devel, then --with-mkl=DIR")
    headers = ("mkl_cblas.h", "mkl_service.h", "mkl_version.h")
    include_subfolders = ("mkl",)
    libraries = ("mkl_core",)
    header_version = ("__INTEL_MKL__", "__INTEL_MKL_UPDATE__")
    prelude = _PRELUDE + "typedef MKL_INT Integer;"
    body = """\
  MKLVersion version;
  mkl_get_version(&version);
  char text[32];
  snprintf(text, sizeof text, "%d.%d", version.MajorVersion, version.UpdateVersion);
  report("version", text);
""" + _BODY  # fmt: skip

    def __init__(self, dependency: Dependency) -> None:
        super().__init__(dependency)
        self.defines = ("-DBUILDCFG_BLAS_MKL",)
        if dependency.integer_bits == 64:
            self.defines += ("-DMKL_ILP64",)

    def static_bits(self, candidate: Candidate) -> int:
        return 64 if "ilp64" in candidate.files[0].name else 32

    def candidates(
        self, context: ProbeContext, root: SearchRoot
    ) -> Iterator[Candidate | Rejection]:
        includes = [f / name for f in root.include_folders for name in ("mkl", ".")]
        home = find_header(includes, self.headers[0])
        core = find_library(root.library_folders, "mkl_core", context.request)
        if home is None or core is None:
            return
        blank = Candidate(self.name, self.title, root.path, root.origin, home / self.headers[0])
        # oneAPI keeps Intel's OpenMP and TBB in components beside MKL.
        folders = [core.parent, *matching(root.path.parent.parent, "*/latest/lib")]

        def file(name: str) -> Path | None:
            return find_library(folders, name, context.request)

        widths = [_INTERFACES[self.dependency.integer_bits], *_INTERFACES.values()]
        interface = next(filter(None, (file(f"mkl_intel_{w.lower()}") for w in widths)), None)
        offered = False
        for layer, runtime, variant in self._layers(context):
            threads = file("mkl_sequential" if layer == "sequential" else f"mkl_{layer}_thread")
            own_runtime = [file(runtime)] if runtime in ("iomp5", "tbb") else []
            needed = [interface, threads, core, *own_runtime]
            if len(files := tuple(filter(None, needed))) < len(needed):
                continue
            offered = True
            words = [str(path) for path in files]
            if runtime in ("gomp", "omp"):  # the compiler's own, which the linker finds
                words.append(f"-l{runtime}")
            system = ["-lm", "-ldl", "-pthread"]
            if runtime == "omp":  # Intel's layer takes atomics from libiomp5; libomp has none
                system = ["-fopenmp", "-latomic", *system]
            yield replace(
                blank,
                files=files,
                compile_flags=(*include_flags([home], context.toolchain), *self.defines),
                link_flags=(*_kept_together(words), *system),
                run_folders=run_folders(files, context.toolchain),
                variant=variant,
                variables={
                    "threading": layer,
                    "layer": layer if layer == "sequential" else f"{layer}_thread",
                    "interface": "ilp64" if "ilp64" in files[0].name else "lp64",
                },
            )
        if not offered:
            reason = f"{core.parent} lacks MKL's interface library, threading layer or its runtime"
            rejection = blank.rejected("unusable-dependency", reason)
            yield replace(rejection, keys=(_MKL_THREADING.key,), path=core.parent)

    def _layers(self, context: ProbeContext) -> list[tuple[str, str, str]]:
        """Each threading layer, its runtime and a label. Those that suit the compiler lead."""
        gnu = [("gnu", "gomp", "GNU threads")]
        intel = [("intel", "iomp5", "Intel threads")]
        if context.toolchain.family == "clang":
            layers = [*intel, ("intel", "omp", "Intel threads on libomp"), *gnu]
        else:
            layers = [*gnu, *intel]
        layers.append(("sequential", "", "sequential"))
        if wanted := context.request.value(_MKL_THREADING.key):
            return [each for each in (*layers, ("tbb", "tbb", "TBB threads")) if each[0] == wanted]
        return layers


def _kept_together(libraries: list[str]) -> list[str]:
    """Join MKL's shared libraries into one linker flag.

    They need each other but have no DT_NEEDED entries for that, so --as-needed would drop some,
    and Meson would reorder them. Meson puts archives in a group by itself.
    """
    if libraries[0].endswith(".a"):
        return libraries
    return [",".join(["-Wl,--push-state,--no-as-needed", *libraries, "--pop-state"])]
