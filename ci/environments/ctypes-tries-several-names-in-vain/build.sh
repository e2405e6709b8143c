. "$SRC/../common.sh"
pip_environment
wheels hid==1.0.6 ujson==5.10.0
