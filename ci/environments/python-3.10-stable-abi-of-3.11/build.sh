. "$SRC/../common.sh"
pip_environment 3.10
wheels cffi==1.17.1 pycparser==2.22
unpack $site cryptography==45.0.5
