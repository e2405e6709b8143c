. "$SRC/../common.sh"
pip_environment
meson_project gauge
editable gauge
rm -r gauge/build
