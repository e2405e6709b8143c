# What the cases' build.sh files share. See "The doctor's environments" in docs/development.md.
# The scorer keeps a build until its case's own files change, so clear its cache after editing this.
site=env/lib/python3.11/site-packages

# pip_environment [RELEASE], uv_environment [RELEASE], conda_environment SPEC...: make env/.
pip_environment() {
  choose_python "$@"
  "$base_python" -m venv env
  install() { env/bin/python -m pip install -q --no-deps --no-compile "$@"; }
}

uv_environment() {
  choose_python "$@"
  uv venv -q --python "$base_python" env
  install() { uv pip install -q --python env/bin/python --no-deps "$@"; }
}

conda_environment() {
  micromamba create -q -y -c conda-forge -p "$PWD/env" python=3.11 pip "$@"
  install() { env/bin/python -m pip install -q --no-deps --no-compile "$@"; }
}

choose_python() {
  base_python=$PYTHON
  [ $# -gt 0 ] || return 0
  base_python=$("$PYTHON" -B "$SRC/../../checks/environments/installing.py" "$1")
  site=env/lib/python$1/site-packages
}

wheels() { install --only-binary :all: "$@"; }

# unpack FOLDER ARGUMENT...: wheels as `pip install --target` leaves them, perhaps for another machine.
unpack() { "$PYTHON" -m pip install -q --no-deps --no-compile --only-binary :all: --target "$@"; }

# replace FILE: give it standard input as its content. uv and conda hard-link to their caches,
# so a file is never written in place.
replace() {
  cat >replacement
  mv replacement "$1"
}

# project NAME [REQUIREMENT]: start a setuptools project in NAME/, with an empty package.
project() {
  mkdir -p "$1/src/$1"
  touch "$1/src/$1/__init__.py"
  pyproject "$1" setuptools==75.6.0 setuptools.build_meta
  cat >>"$1/pyproject.toml" <<END
dependencies = [${2:+\"$2\"}]

[tool.setuptools.package-data]
"*" = ["*.so*"]
END
}

# extension NAME SOURCE [KEYWORDS]: the project builds NAME._native from SOURCE, and imports it.
extension() {
  echo "from setuptools import Extension, setup
setup(ext_modules=[Extension('$1._native', ['$2'], ${3:-})])" >"$1/setup.py"
  echo "from . import _native" >>"$1/src/$1/__init__.py"
}

# native_module: print the source of _native. Its import calls `static void start(void)` from the input.
native_module() {
  echo '#include <Python.h>'
  cat
  echo 'static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_native", NULL, -1};
PyMODINIT_FUNC PyInit__native(void) { start(); return PyModule_Create(&definition); }'
}

# library COMPILER PATH ARGUMENT...: compile standard input. The soname is the file's name.
library() {
  local language=c
  [ "$1" = gcc ] || language=c++
  mkdir -p "$(dirname "$2")"
  "$1" -shared -fPIC -x $language - -o "$2" -Wl,-soname,"${2##*/}" "${@:3}"
}

# build NAME...: install those projects, and leave no objects for a later build to reuse.
build() {
  wheels setuptools==75.6.0
  install --no-build-isolation "${@/#/./}"
  rm -rf "${@/%//build}"
}

# meson_project NAME, cmake_project NAME: a package with one extension, for those back ends.
meson_project() {
  backend_project "$1" meson-python==0.17.1 mesonpy
  cat >"$1/meson.build" <<END
project('$1', 'c')
python = import('python').find_installation(pure: false)
python.install_sources('src/$1/__init__.py', subdir: '$1')
python.extension_module('_native', 'native.c', install: true, subdir: '$1')
END
  wheels meson-python==0.17.1 meson==1.6.0 ninja==1.11.1.1 packaging==24.2 pyproject-metadata==0.9.0
}

cmake_project() {
  backend_project "$1" scikit-build-core==0.10.7 scikit_build_core.build
  cat >"$1/CMakeLists.txt" <<END
cmake_minimum_required(VERSION 3.18)
project($1 C)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
python_add_library(_native MODULE WITH_SOABI native.c)
install(TARGETS _native DESTINATION $1)
END
  wheels scikit-build-core==0.10.7 packaging==24.2 pathspec==0.12.1
}

backend_project() {
  mkdir -p "$1/src/$1"
  echo "from . import _native" >"$1/src/$1/__init__.py"
  native_module <<<'static void start(void) {}' >"$1/native.c"
  pyproject "$@"
}

# pyproject NAME REQUIREMENT BACKEND
pyproject() {
  cat >"$1/pyproject.toml" <<END
[build-system]
requires = ["$2"]
build-backend = "$3"

[project]
name = "$1"
version = "1.0"
END
}

editable() { PATH=$PWD/env/bin:$PATH install --no-build-isolation -e "./$1" "${@:2}"; }
