. "$SRC/../common.sh"
pip_environment
unpack $site --platform macosx_10_12_universal2 bcrypt==4.2.1
wheels ujson==5.10.0
