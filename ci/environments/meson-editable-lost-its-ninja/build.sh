. "$SRC/../common.sh"
pip_environment
meson_project gauge
unpack temporary ninja==1.11.1.1
NINJA=$PWD/temporary/ninja/data/bin/ninja editable gauge
rm -r temporary
