. "$SRC/../common.sh"
pip_environment
meson_project gauge
cmake_project mesher
wheels setuptools==75.6.0
project tally
extension tally native.c
native_module >tally/native.c <<<'static void start(void) {}'
for name in gauge mesher tally; do
  editable $name
  echo 'EDITED = True' >>$name/src/$name/__init__.py
done
