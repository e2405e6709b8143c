. "$SRC/../common.sh"
conda_environment numpy=1.26.4 bottleneck=1.3.7
wheels numpy==2.1.3
