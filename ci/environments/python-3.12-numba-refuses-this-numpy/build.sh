. "$SRC/../common.sh"
uv_environment 3.12
wheels numba==0.60.0 llvmlite==0.43.0 numpy==2.1.3
