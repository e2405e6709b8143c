. "$SRC/../common.sh"
pip_environment
wheels cffi==1.17.1 pycparser==2.22 lxml==5.3.0 msgpack==1.1.0 psutil==6.1.0 regex==2024.11.6 \
  PyYAML==6.0.2
find $site -name '*.so' -exec strip --strip-unneeded {} +
