# The tests that cells of ci/matrix.toml run, for ci/check.

## PART BUILD-FOLDER JUNIT-FILE: the tests of one cell; ci/matrix calls this
check_cell() {
  if [ $# != 3 ] || [ "$(type -t "cell_$1")" != function ]; then
    echo "ci/check: cell takes a part from ci/checks/cells.sh, a folder and a file" >&2
    exit 2
  fi
  export DLCORE_BUILD=$2
  tests=(pytest -q -n "$(nproc)" --junitxml="$3")
  "cell_$1"
}

# available [MARKERS]: those markers, less the tests that need a GPU, and those of published models
# if $DLCORE_MODELS is unset. A test that every cell skips would fail the matrix.
available() {
  if [ -n "${DLCORE_MODELS:-}" ]; then
    echo "${1:+$1 and }not gpu"
  else
    echo "${1:+$1 and }not gpu and not published_models"
  fi
}

cell_all() {
  install_toolchains
  install_torches
  export BUILDCFG_TEST_MATCH=1
  make -C "$DLCORE_BUILD" wheel
  ci/install cublas actionlint mnist
  PATH=$PATH:$cache/actionlint/bin CUBLAS_WHEELS=$cache/cublas DLCORE_MNIST=$cache/mnist \
    "${tests[@]}" --dist worksteal -m "$(available)"
}

# Apart from the rest, since configure's tests would find torch's CUDA libraries.
cell_torch() {
  ci/install torch
  PYTHONPATH=$cache/torch "${tests[@]}" tests/core -m "$(available torch)"
}

cell_core() {
  "${tests[@]}" tests/core -m "$(available 'not narrower_cpus')"
}

# ONNX Runtime would otherwise load the system's libstdc++ first, which is too old for this build.
cell_newest() {
  LD_PRELOAD=$(ldd "$DLCORE_BUILD/lib/libdlcore.so" | awk '/libstdc\+\+/ { print $3 }') \
    "${tests[@]}" tests/core -m newest_compiler
}

cell_cuda() {
  buildcfg inspect "$DLCORE_BUILD/bin/dlcore" --dlopen "$DLCORE_BUILD/lib/dlcore/cuda.so" \
    --gpu sm_90 --fail-on warning
  clang-tidy --quiet -p "$DLCORE_BUILD" src/cuda/cudnn.cc src/cuda/cublas.cc
  "${tests[@]}" tests/core -m cuda_backend
}

cell_mpi() {
  "${tests[@]}" tests/core -m mpi
}

cell_windows() {
  test_windows_build "$DLCORE_BUILD" "${tests[@]}" -m "$(available windows_build)"
}

cell_sanitized() {
  ASAN_OPTIONS=allocator_may_return_null=1 \
    under_asan g++-12 "${tests[@]}" --capture=sys tests/core -m sanitized
}
