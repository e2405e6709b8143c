# The longer checks of dlcore, for ci/check. A line that starts with ## describes one.
# ci/matrix covers other compilers and libraries.

# build NAME CONFIGURE-FLAG...: in build/core-NAME, without CUDA unless a later flag asks for it
build() {
  export DLCORE_BUILD=$root/build/core-$1
  mkdir -p "$DLCORE_BUILD"
  (cd "$DLCORE_BUILD" &&
    BUILDCFG=$(command -v buildcfg) ../../configure -q --install-missing --without-cuda "${@:2}" &&
    make -j"${JOBS:-}")
}

# link COMPILER SOURCE FLAG...: a program from tests/core, as $DLCORE_BUILD/program
link() {
  "$1" "tests/core/$2" "${@:3}" -g -O1 -Isrc/include -L"$DLCORE_BUILD/lib" -ldlcore \
    -Wl,-rpath,"$DLCORE_BUILD/lib" -o "$DLCORE_BUILD/program"
}

## Runs asan, tsan, fuzz, torch, mnist and wide
check_dlcore() {
  run_checks asan tsan fuzz torch mnist wide
}

## dlcore's tests, with the library under ASan and UBSan
check_asan() {
  build asan --without-opencv --with-buildtype=noopt -Db_sanitize=address,undefined \
    CXXFLAGS='-O1 -g1 -fsanitize=float-cast-overflow -fno-sanitize-recover=all'
  make -C "$DLCORE_BUILD" check
  ASAN_OPTIONS=allocator_may_return_null=1 under_asan g++ pytest -q --capture=sys tests/core \
    -m 'not (c_api or large_model or narrower_cpus or mnist)'
}

## Threads that share one model, under ThreadSanitizer
check_tsan() {
  build tsan --without-opencv --with-buildtype=noopt -Db_sanitize=thread CXXFLAGS='-O1 -g1'
  link gcc shared_model.c -fsanitize=thread
  PYTHONPATH=tests/core python -c 'import sys, core_support as s; s.with_random_weights(*sys.argv[1:])' \
    squeezenet "$DLCORE_BUILD/model.onnx"
  # Older sanitizer run-times cannot start under a recent kernel's address randomisation.
  setarch -R make -C "$DLCORE_BUILD" check
  setarch -R "$DLCORE_BUILD/program" "$DLCORE_BUILD/model.onnx"
}

## The model readers and kernels under libFuzzer, for $FUZZ_SECONDS (480)
check_fuzz() {
  ci/install clang libfuzzer
  local sanitize=address,undefined
  build fuzz --without-opencv --without-mpi --toolchain=clang --with-buildtype=noopt \
    -Db_sanitize=$sanitize -Db_lundef=false \
    CXXFLAGS='-O1 -g1 -fsanitize=fuzzer-no-link -fno-sanitize-recover=all -DDLCORE_MAX_ELEMENTS=20000'
  link clang++ fuzz_target.c -fsanitize=fuzzer,$sanitize -Wno-deprecated
  python tests/core/fuzz_seeds.py "$DLCORE_BUILD/seeds"
  (cd "$DLCORE_BUILD" && mkdir -p corpus && setarch -R ./program corpus seeds -seed=1 -max_len=6000 \
    -timeout=60 -max_total_time="${FUZZ_SECONDS:-480}" -verbosity=0 -print_final_stats=1)
}

## The tests that need torch
check_torch() {
  build release --1bitsgd=yes
  make -C "$DLCORE_BUILD" wheel
  ci/install torch
  PYTHONPATH=$cache/torch pytest -q tests/core -m torch
}

## The example network on the real MNIST: 15 epochs, and two ranks at one bit and with --asgd
check_mnist() {
  build release --1bitsgd=yes
  ci/install mnist
  DLCORE_MNIST=$cache/mnist pytest -qs tests/core -m mnist
}

## The 16-float kernels that AVX-512 gets, on the instructions that this CPU has
check_wide() {
  build wide --without-opencv CXXFLAGS=-DDLCORE_TEST_WIDE_VECTORS
  DLCORE_CPU=baseline "$DLCORE_BUILD/bin/dlcore" info | grep '^cpu  *wide'
  DLCORE_CPU=baseline pytest -q tests/core -m fast_kernels
}

# test_windows_build FOLDER PYTEST-COMMAND...: that build for Windows, against one for Linux
test_windows_build() {
  export DLCORE_WINDOWS_BUILD=$1
  build release --1bitsgd=yes
  ci/install mnist
  DLCORE_MNIST=$cache/mnist "${@:2}" tests/core
}

## dlcore.dll under Wine: the C example on MNIST, then the numeric tests; needs micromamba
check_dlcore_windows() {
  export WINEPREFIX=${WINEPREFIX:-$root/build/wine}
  BUILDCFG_TOOLCHAINS=$cache build windows --toolchain=windows
  make -C "$DLCORE_BUILD" check
  (test_windows_build "$DLCORE_BUILD" pytest -q -m "$(available windows_build)")
  ci/install windows-test-python
  # NumPy calls functions that Wine's ucrtbase.dll lacks. The ignored file starts Wine itself.
  WINEDEBUG=-all WINEDLLOVERRIDES='winedbg.exe=;ucrtbase=n,b' PYTHONUTF8=1 \
    wine "$cache/windows-test-python/python.exe" -m pytest -q -rf -p no:cacheprovider tests/core \
    --ignore tests/core/test_windows_build.py -m "$(available 'not (c_api or linux_only or mpi)')" \
    </dev/null 2>&1 | cat # under Wine, Python cannot start with a file as its output
  return "${PIPESTATUS[0]}"
}

## Seeded models that CNTK 2.7 writes: dlcore, and ONNX Runtime after convert, against its outputs
check_cntk() {
  build release --1bitsgd=yes
  ci/install cntk
  export DLCORE_CNTK_MODELS=$DLCORE_BUILD/cntk-models
  rm -rf "$DLCORE_CNTK_MODELS"
  LD_LIBRARY_PATH=$cache/cntk/lib OMP_NUM_THREADS=1 "$cache/cntk/bin/python" -W ignore \
    ci/checks/cntk_models.py "$DLCORE_CNTK_MODELS" 2>"$DLCORE_BUILD/cntk.log"
  pytest -q tests/core -m real_cntk
}

## FOLDER: published networks, from that folder's caffe/, cntk/ and onnx/
check_models() {
  folder=$(given_folder "$@")
  build release --1bitsgd=yes
  ci/install torch
  DLCORE_MODELS=$folder PYTHONPATH=$cache/torch pytest -q tests/core -m published_models
}

## On a machine with a GPU and CUDA 13: dlcore against the CPU, and buildcfg against the driver
check_gpu() {
  ci/install cudnn-13
  build cuda --with-cuda --with-{cudnn,cublas,nvml}="$cache/nvidia" --without-opencv --without-mpi
  make -C "$DLCORE_BUILD" check
  DLCORE_DEVICE=cuda pytest -q tests/core tests/configure -m 'cuda_backend or gpu'
}

## A build folder of the released dlcore, after its sources are updated to this checkout's
check_upgrade() (
  top=$(mktemp -d)
  trap 'rm -rf "$top"' EXIT
  export XDG_CACHE_HOME=$top/cache # where ./configure installs each buildcfg
  mkdir "$top/source" "$top/build"
  git archive 541a4df | tar -x -C "$top/source"
  (cd "$top/build" &&
    ../source/configure -q --without-cuda --with-buildtype=noopt CXXFLAGS=-g0 && make -j)
  rm -rf "$top"/source/*
  git ls-files -z | tar --null -c -T - | tar -x --touch -C "$top/source"
  make -C "$top/build" -j check
  make -C "$top/build" install DESTDIR="$top/staged"
  "$top/staged/usr/local/bin/dlcore" --version
)
