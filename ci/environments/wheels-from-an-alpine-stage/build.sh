. "$SRC/../common.sh"
pip_environment
unpack $site --platform musllinux_1_2_x86_64 bcrypt==4.2.1 ujson==5.10.0
