. "$SRC/../common.sh"
pip_environment
wheels sounddevice==0.5.1 cffi==1.17.1 pycparser==2.22
