. "$SRC/../common.sh"
conda_environment pyzmq=26.2.0
target=$(readlink env/lib/libzmq.so.5)
printf %s "$target" | replace env/lib/libzmq.so.5
