. "$SRC/../common.sh"
conda_environment pyzmq=26.2.0
micromamba remove -q -y --force -p "$PWD/env" zeromq
