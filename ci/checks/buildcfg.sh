# The longer checks of buildcfg, for ci/check. A line that starts with ## describes one.

## Runs graphs, windows, glibcs, startup, aarch64, fuzz-buildcfg, healthy, cublas and toolchains
check_buildcfg() {
  run_checks graphs windows glibcs startup aarch64 fuzz-buildcfg healthy cublas toolchains
}

## The loader model against glibc, on 1,000 random programs
check_graphs() {
  BUILDCFG_TEST_GRAPHS=1000 pytest -q -n "$(nproc)" tests/inspector -m random_graphs
}

## Windows' loader against Wine on 300 random programs, and on real software; needs micromamba
check_windows() {
  BUILDCFG_TEST_GRAPHS=300 pytest -q -n "$(nproc)" tests/inspector/windows -m random_dlls
  local top=$cache/windows
  [ -d "$top/conda" ] || windows_environment "$top/conda" python=3.10 numpy scipy
  [ -d "$top/wheels" ] || pip download -q --no-deps --platform win_amd64 --only-binary :all: \
    -d "$top/wheels" torch onnxruntime opencv-python pyarrow numpy scipy
  python ci/checks/windows_software.py "$top"
}

## [CASES...] The Windows wheel under Wine against Linux, and the doctor's cures; needs micromamba
check_on_windows() {
  local top=$cache/on-windows words=()
  for word; do
    [ -d "$caller/$word" ] && words+=("$caller/$word") || words+=("$word")
  done
  for beside in "$root/../shared/corpus/windows" "$root/../shared/logs"; do
    [ ! -d "$beside" ] || words=("$beside" "${words[@]}")
  done
  [ -d "$top/conda" ] || windows_environment "$top/conda" python=3.11 numpy pip 'libblas=*=*mkl'
  export WINEPREFIX=${WINEPREFIX:-$top/wine} DISPLAY= WINEDLLOVERRIDES=mscoree,mshtml=
  rm -rf "$top/dist"
  ci/windows-wheel "$top/conda" "$top/dist" >/dev/null
  python ci/checks/on_windows "$top" "${words[@]}"
}

# windows_environment FOLDER PACKAGE...: conda-forge's win-64 builds
windows_environment() {
  CONDA_OVERRIDE_WIN=10 micromamba create -q -y --always-copy --platform win-64 \
    -r "$cache/conda-for-windows" -p "$1" -c conda-forge "${@:2}"
  # On Linux, micromamba puts pure Python where Linux has it, and Wine then takes lib for Lib.
  mv "$1"/lib/python*/site-packages/* "$1/Lib/site-packages"
  rm -r "${1:?}/lib"
  sed -i -E 's,"lib/python[0-9.]+/site-packages,"Lib/site-packages,' "$1"/conda-meta/*.json
}

## The loader model and `run` against glibc 2.17 to 2.41 and aarch64, with 200 graphs each; needs micromamba
check_glibcs() {
  local top=$cache/glibcs
  for release in 2.17 2.28 2.34 2.39; do
    [ -d "$top/$release" ] || micromamba create -q -y --no-deps -r "$top/conda" \
      -p "$top/$release" -c conda-forge "sysroot_linux-64=$release"
  done
  for pair in bullseye:2.31 bookworm:2.36 trixie:2.41; do
    [ -d "$top/${pair#*:}" ] || ci/unpack-debian "${pair%:*}" "$top/${pair#*:}" libc6 libc6-arm64-cross
  done
  BUILDCFG_GLIBCS=$top BUILDCFG_TEST_OTHER_GRAPHS=200 pytest -q -n "$(nproc)" \
    tests/inspector/loader tests/watch -m glibcs "$@"
}

## `--image` on real images, against chroot, with each cure applied; needs root and micromamba
check_images() {
  ci/install images
  ci/checks/images/assemble "$cache/images"
  python ci/checks/images "$cache/images"
}

## The loader model against musl 1.2.2, 1.2.3 and 1.2.5, on 200 random programs for each processor
check_musl() {
  local top=$cache/musls
  for suite in bullseye bookworm trixie; do
    [ -d "$top/$suite" ] ||
      ci/unpack-debian "$suite" "$top/$suite" musl musl:arm64 musl-dev musl-dev:arm64
  done
  BUILDCFG_MUSLS=$top BUILDCFG_TEST_MUSL_GRAPHS=200 pytest -q -n "$(nproc)" tests/inspector -m musls
}

## `inspect --target` against auditwheel, on its policy and on real wheels
check_wheels() {
  local top=$cache/wheels
  [ -d "$top/auditwheel" ] || python3 -m venv "$top/auditwheel"
  "$top/auditwheel/bin/pip" install -q -U auditwheel
  python ci/checks/wheels "$top" "$@"
}

## The GitHub Action, with its own installation and actionlint; needs micromamba
check_action() {
  ci/install actionlint
  PATH=$PATH:$cache/actionlint/bin BUILDCFG_TEST_ACTION=1 pytest -q tests/test_action.py
}

## The inventory of what each editable backend, uv and micromamba install; needs micromamba
check_installers() {
  [ -d "$cache/installers" ] || python3 -m venv "$cache/installers"
  "$cache/installers/bin/pip" install -q -U setuptools meson-python ninja scikit-build-core cmake \
    hatchling editables maturin uv
  BUILDCFG_INSTALLERS=$cache/installers pytest -q tests/environments -m installers
}

## Every kind of registry under every build, and twelve times the random instructions
check_startup() {
  BUILDCFG_TEST_EVERYTHING=1 pytest -q -n "$(nproc)" tests/inspector/startup
}

## The start-up tests on aarch64, with qemu as the judge, and Debian's and PyPI's software for it
check_aarch64() {
  local top=$cache/aarch64
  if [ ! -d "$top" ]; then
    rm -rf "$top.new"
    ci/unpack-debian bookworm "$top.new" \
      $(sed -E '/^#/d; s/[^ ]+/&:arm64/g' ci/checks/aarch64-packages.txt)
    pip download -q --no-deps --only-binary :all: --python-version 3.11 -d "$top.new/wheels" \
      --platform manylinux_2_28_aarch64 torch==2.8.0 onnxruntime pyarrow numpy opencv-python-headless
    for wheel in "$top.new"/wheels/*.whl; do python -m zipfile -e "$wheel" "$top.new/site"; done
    rm -r "$top.new/wheels"
    mv "$top.new" "$top"
  fi
  python ci/checks/aarch64_software.py "$top"
  BUILDCFG_ARM_PACKAGES=$top BUILDCFG_TEST_EVERYTHING=1 pytest -q -n "$(nproc)" \
    tests/inspector/startup --ignore-glob='*windows*' -k 'not NativeLab' "$@"
}

## Damaged files and random code, with the extensions under ASan and UBSan
check_fuzz_buildcfg() (
  sanitized=$(mktemp -d)
  trap 'rm -rf "$sanitized"' EXIT
  python3 -m venv "$sanitized"
  CXXFLAGS=-fno-sanitize-recover=all pip --python="$sanitized/bin/python" install -q . \
    pytest hypothesis pyelftools -r tests/inspector/startup/requirements.txt \
    -Csetup-args=-Db_sanitize=address,undefined -Csetup-args=-Db_lundef=false
  export PYTHONMALLOC=malloc BUILDCFG_TEST_EXAMPLES=${BUILDCFG_TEST_EXAMPLES:-5000}
  tests=("$sanitized/bin/pytest" -q --capture=sys tests/binaries tests/inspector/startup
    tests/inspector/inputs/test_outlines.py tests/releases)
  BUILDCFG_TEST_EVERYTHING=1 under_asan g++ "${tests[@]}" -m fuzz
  under_asan g++ "${tests[@]}" -m random_instructions
)

## Working software: inspect reports no false error in it, and it still works under `run`
check_healthy() {
  ci/install healthy-python healthy-plugins
  local environment=$cache/healthy-python
  python ci/checks/confirm_errors.py /usr/bin "/usr/lib/$(gcc -print-multiarch)" \
    /usr/lib/postgresql/15/lib "$(gcc-12 -print-file-name=plugin)" "$environment"
  buildcfg inspect --fail-on warning --python "$environment/bin/python" \
    --import torch numpy scipy PIL onnxruntime cv2 pyarrow PyQt5.QtWidgets numba
  buildcfg run -- "$environment/bin/python" -c 'import torch, scipy.linalg, cv2, onnxruntime'
  buildcfg run -- sh -c 'echo "int main() {}" | clang++ -xc++ -fsyntax-only -'
}

## [OPTION]...: `doctor` against real imports of popular packages, healthy and broken; needs micromamba
check_environments() {
  ci/install uv
  python ci/checks/environments "$@"
}

## SCORER [OPTION]...: the score of `doctor` on the cases in ci/environments; needs micromamba
check_environment_cases() (
  [ $# -gt 0 ] || { echo "ci/check: this check takes the scorer's path" >&2; exit 2; }
  ci/install uv
  cd "$caller"
  PATH=$PATH:$cache/uv/bin UV_SYSTEM_CERTS=1 python "$@" "$root"/ci/environments/*/
)

## [PYTEST ARGUMENT...]: the cures of `doctor`, applied with uv and with three build backends
check_cures() {
  ci/install uv build-backends
  PATH=$PATH:$cache/uv/bin BUILDCFG_BUILD_BACKENDS=$cache/build-backends \
    pytest tests/environments/cures "$@"
}

## `inspect --gpu` on NVIDIA's cuBLAS, against the list that cuobjdump gives
check_cublas() {
  ci/install cublas
  CUBLAS_WHEELS=$cache/cublas pytest -q tests/inspector -m cublas_wheel
}

## [PYTEST ARGUMENT...]: `--match` against OpenMP runtimes, BLAS, protobuf and CUDA
check_match() {
  BUILDCFG_TEST_MATCH=1 pytest -q tests/configure -m slow_match "$@"
}

# $BUILDCFG_TORCHES may already name the two folders for PYTHONPATH, as OLD:CURRENT.
install_torches() {
  [ -n "${BUILDCFG_TORCHES:-}" ] || ci/install torch-2.5 torch
  export BUILDCFG_TORCHES=${BUILDCFG_TORCHES:-$cache/torch-2.5:$cache/torch}
}

## [PYTEST ARGUMENT...]: extensions built through `env --with-torch`, for torch 2.5 and the current one
check_torch_extension() (
  install_torches
  pytest -q tests/configure -m torch_extension "$@"
)

install_toolchains() {
  ci/install mkl mpich cudnn-13 cuda-12 gcc-7 gcc-16 conda-protobuf conda-libzip
  export BUILDCFG_TOOLCHAINS=$cache
}

## [PYTEST ARGUMENT...]: configure against MKL, CUDA 12, GCC 7 and 16 and more; needs micromamba
check_toolchains() (
  install_toolchains
  pytest -q tests/configure -m toolchains "$@"
)

## Matrix cells for two Pythons and two releases of a package; needs those Pythons, or micromamba
check_matrix_pythons() {
  BUILDCFG_TOOLCHAINS=$cache pytest -q tests/matrix -m matrix_pythons "$@"
}

## scs and cvxopt, built by pip from their sdists through `buildcfg env`, run on the MKL that we chose
check_pip_builds() {
  ci/install pip-builds mkl
  python ci/checks/pip_builds.py "$cache/mkl"
}

## [NAME]...: configure, build and run Caffe, SuperLU and others; needs micromamba and nvcc
check_real_projects() {
  ci/install mkl real-projects
  python ci/checks/real_projects.py "$cache" "$@"
}

## FOLDER [BUILDS]: the score of `buildcfg run` on a folder of broken programs and their fixed twins
check_run_corpus() {
  folder=$(given_folder "$@")
  builds=${2:+$(given_folder "$2")}
  python ci/checks/score_run.py "$folder" ${builds:+"$builds"}
}

## FOLDER: the score of `buildcfg explain` on a folder of sample logs
check_logs() {
  folder=$(given_folder "$@")
  python ci/checks/score_logs.py "$folder"
}

## [FOLDER]...: the score of `buildcfg inspect` on load failures rebuilt from public reports
check_cases() (
  cd "$caller"
  python "$root/ci/checks/score_cases.py" "$@"
)

## [NAME]...: `diff` and abidiff on pairs of Debian's releases, against what was settled for each
check_releases() {
  ci/install abidiff
  python ci/checks/real_releases.py "$cache/releases" "$@"
}

## Each kind of ABI change under clang, mixed compilers, link-time optimisation and aarch64
check_abi_changes() {
  BUILDCFG_TEST_EVERYTHING=1 pytest -q -n "$(nproc)" tests/releases/test_changes.py
}
