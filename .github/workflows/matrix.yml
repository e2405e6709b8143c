# Written by `buildcfg matrix emit github`. Change the matrix file, and emit it again.
name: matrix
on: [push, pull_request]
permissions:
  contents: read
jobs:
  cell:
    name: ${{ matrix.cell }}
    runs-on: "ubuntu-24.04"
    container: "debian:12"
    strategy:
      fail-fast: false
      matrix:
        include:
          - cell: "gcc-12,openblas,cpu-only"
            folder: "gcc-12_openblas_cpu-only"
          - cell: "gcc-11,openblas,cpu-only"
            folder: "gcc-11_openblas_cpu-only"
          - cell: "clang,openblas,cpu-only"
            folder: "clang_openblas_cpu-only"
          - cell: "gcc-12,mkl,cpu-only"
            folder: "gcc-12_mkl_cpu-only"
            tests: "ci/check cell core {build} {junit}"
            micromamba: true
          - cell: "gcc-12,mkl-sequential,cpu-only"
            folder: "gcc-12_mkl-sequential_cpu-only"
          - cell: "gcc-12,openblas,cuda-13"
            folder: "gcc-12_openblas_cuda-13"
            micromamba: true
          - cell: "gcc-12,openblas,cpu-only,debug"
            folder: "gcc-12_openblas_cpu-only_debug"
          - cell: "gcc-12,openblas,cpu-only,sanitizers"
            folder: "gcc-12_openblas_cpu-only_sanitizers"
            tests: "ci/check cell sanitized {build} {junit}"
            micromamba: true
          - cell: "gcc-12,openblas,cuda-12,cudnn-12"
            folder: "gcc-12_openblas_cuda-12_cudnn-12"
            tests: "ci/check cell cuda {build} {junit}"
            micromamba: true
          - cell: "gcc-12,openblas,cuda-13,cudnn-13"
            folder: "gcc-12_openblas_cuda-13_cudnn-13"
            tests: "ci/check cell cuda {build} {junit}"
            micromamba: true
          - cell: "gcc-12,openblas,cpu-only,mpich,one-bit-sgd"
            folder: "gcc-12_openblas_cpu-only_mpich_one-bit-sgd"
            tests: "ci/check cell mpi {build} {junit}"
            micromamba: true
          - cell: "gcc-16,mkl-sequential,cpu-only,conda-protobuf"
            folder: "gcc-16_mkl-sequential_cpu-only_conda-protobuf"
            tests: "ci/check cell newest {build} {junit}"
            micromamba: true
          - cell: "openblas,cpu-only,aarch64"
            folder: "openblas_cpu-only_aarch64"
          - cell: "cpu-only,windows"
            folder: "cpu-only_windows"
            tests: "ci/check cell windows {build} {junit}"
            micromamba: true
          - cell: "gcc-12,openblas,cpu-only,mpi,one-bit-sgd"
            folder: "gcc-12_openblas_cpu-only_mpi_one-bit-sgd"
            tests: "ci/check cell all {build} {junit}; ci/check cell torch {build} {junit}"
            micromamba: true
          - cell: "default"
            folder: "default"
            tests: "env -u BUILDCFG_TOOLCHAINS .ci/run"
            micromamba: true
    steps:
      - name: Make git work in the container
        continue-on-error: true
        run: |
          if ! command -v git && command -v apt-get; then
            apt-get update && apt-get install -y --no-install-recommends ca-certificates git
          elif ! command -v git; then
            dnf install -y git
          fi
          git config --system --add safe.directory '*'
      - uses: actions/checkout@v6
      - run: "apt-get update && apt-get install -y --no-install-recommends g++ make python3-dev python3-venv"
      - run: "ci/install readers"
      - run: "python3 -m venv /opt/buildcfg && /opt/buildcfg/bin/pip install . && echo /opt/buildcfg/bin >>\"$GITHUB_PATH\""
      - uses: mamba-org/setup-micromamba@v3
        if: matrix.micromamba
        with:
          init-shell: none
      - uses: actions/cache@v5
        with:
          path: ~/.cache/ccache
          key: ccache-${{ matrix.folder }}-${{ github.sha }}
          restore-keys: ccache-${{ matrix.folder }}-
      - name: Configure, build, check and inspect
        env:
          CELL: ${{ matrix.cell }}
        run: "buildcfg matrix run --install \"$CELL\" -- --with-ccache"
      - uses: actions/upload-artifact@v7
        if: failure()
        with:
          name: logs-${{ matrix.folder }}
          path: build/matrix/*/*.log
