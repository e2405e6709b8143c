. "$SRC/../common.sh"
pip_environment
wheels PyNaCl==1.5.0
