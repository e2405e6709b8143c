"""Editable installs of each backend, and uv and micromamba. The interpreter's import is the truth.

$BUILDCFG_INSTALLERS is a virtual environment with the backends and uv: `ci/check installers`.
"""

import os
import shutil
import sys
from pathlib import Path

import pytest
from virtual_environments import VirtualEnvironment, make_wheel

import buildcfg
from buildcfg.environments.inventory.distributions import Installer, Origin
from buildcfg.environments.inventory.integrity import changes
from buildcfg.inspector.inputs.modules import Finder

TOOLS = os.environ.get("BUILDCFG_INSTALLERS")
EXTENSION = """#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_c"};
PyMODINIT_FUNC PyInit__c(void) { return PyModule_Create(&module); }
"""
SETUP = """from setuptools import Extension, setup
setup(packages=["pkg", "pkg.sub"], ext_modules=[Extension("pkg._c", ["c.c"])], package_dir=%r)"""
MESON = """project('pkg', 'c')
py = import('python').find_installation(pure: false)
py.extension_module('_c', 'c.c', subdir: 'pkg', install: true)
py.install_sources('src/pkg/__init__.py', subdir: 'pkg')
install_subdir('src/pkg/sub', install_dir: py.get_install_dir() / 'pkg')"""
CMAKE = """cmake_minimum_required(VERSION 3.18)
project(pkg C)
find_package(Python COMPONENTS Interpreter Development.Module REQUIRED)
python_add_library(_c MODULE c.c WITH_SOABI)
set_target_properties(_c PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/src/pkg)
install(TARGETS _c DESTINATION pkg)"""
# An empty crate stands in for pyo3-ffi, which would need a network. The module is then plain C ABI.
CARGO = {
    "Cargo.toml": """package = { name = "pkg", version = "1.0.0", edition = "2021" }
lib = { crate-type = ["cdylib"], name = "_c" }
dependencies.pyo3-ffi = { path = "ffi", features = ["extension-module"] }""",
    "ffi/Cargo.toml": """package = { name = "pyo3-ffi", version = "0.23.0" }
features = { extension-module = [] }""",
    "ffi/src/lib.rs": "",
    "src/lib.rs": """static mut MODULE: [usize; 13] = [1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
extern "C" { fn PyModuleDef_Init(module: *mut [usize; 13]) -> usize; }
#[no_mangle] pub unsafe extern "C" fn PyInit__c() -> usize {
    MODULE[5] = b"_c\\0".as_ptr() as usize;
    PyModuleDef_Init(std::ptr::addr_of_mut!(MODULE))
}""",
}
SETUPTOOLS, SCIKIT = "setuptools.build_meta", "scikit_build_core.build"
# The backend, its files, its settings in pyproject.toml, and its options.
PROJECTS = {
    "meson-python": ("mesonpy", {"meson.build": MESON}, ""),
    "setuptools-folder": (SETUPTOOLS, {"setup.py": SETUP % {"": "src"}}, ""),
    "setuptools-finder": (SETUPTOOLS, {"setup.py": SETUP % {"pkg": "src/pkg"}}, ""),
    "setuptools-strict": (
        SETUPTOOLS,
        {"setup.py": SETUP % {"": "src"}},
        "",
        "-Ceditable_mode=strict",
    ),
    "scikit-build-redirect": (SCIKIT, {"CMakeLists.txt": CMAKE}, ""),
    "scikit-build-rebuild": (
        SCIKIT,
        {"CMakeLists.txt": CMAKE},
        "scikit-build = { editable.rebuild = true, build-dir = 'build' }",
    ),
    "scikit-build-inplace": (
        SCIKIT,
        {"CMakeLists.txt": CMAKE},
        "scikit-build.editable.mode = 'inplace'",
    ),
    "hatchling-folder": ("hatchling.build", {}, ""),
    "hatchling-editables": ("hatchling.build", {}, "hatch.build.dev-mode-exact = true"),
    "maturin": ("maturin", CARGO, "maturin = { python-source = 'src', module-name = 'pkg._c' }"),
}
needs_tools = [
    pytest.mark.installers,
    pytest.mark.skipif(not TOOLS, reason="needs $BUILDCFG_INSTALLERS: run `ci/check installers`"),
]


def install(shop, monkeypatch, kind):
    backend, files, settings, *options = PROJECTS[kind]
    about = f"[build-system]\nrequires = []\nbuild-backend = '{backend}'\n"
    about += f"[project]\nname = 'pkg'\nversion = '1.0'\n[tool]\n{settings}"
    sources = {
        "src/pkg/__init__.py": "from . import _c" if files else "",
        "src/pkg/sub/__init__.py": "",
    }
    for path, text in {**sources, **files, "c.c": EXTENSION, "pyproject.toml": about}.items():
        shop.write(f"a project/{path}", text)
    env = VirtualEnvironment(shop.folder / "env")
    tools = VirtualEnvironment(Path(TOOLS)).site if TOOLS else None
    if tools is None:
        import mesonpy

        tools = Path(mesonpy.__file__).parents[1]
    env.write("0-tools.pth", str(tools))
    monkeypatch.setenv("PATH", f"{TOOLS or sys.prefix}/bin:{os.environ['PATH']}")
    env.pip("--no-build-isolation", *options, "-e", "a project")
    return env


@pytest.mark.parametrize(
    "kind", [pytest.param(k, marks=() if k == "meson-python" else needs_tools) for k in PROJECTS]
)
def test_an_editable_install(shop, monkeypatch, kind):
    if kind == "maturin" and not shutil.which("cargo"):
        pytest.skip("needs cargo")
    env = install(shop, monkeypatch, kind)
    names = ["pkg", "pkg.sub", *(["pkg._c"] if PROJECTS[kind][1] else [])]
    real = env.evaluate(f"[__import__(name, fromlist='x').__file__ for name in {names}]")
    environment = env.inventory()
    finder, package = Finder(environment.python), environment.named("pkg")
    assert [finder.find(name).file for name in names] == real
    assert finder.find("pkg.absent") is None
    assert finder.find("pkg").rebuilds == (kind in ("meson-python", "scikit-build-rebuild"))
    assert environment.python.hooks == {}
    assert package.modules == ("pkg",)
    assert package.origin == Origin(str(shop.folder / "a project"), is_editable=True)
    assert [environment.owners(path) for path in real] == [(package,)] * len(real)
    assert changes(environment, package) == []
    if "pkg._c" in names:
        report = buildcfg.inspect(python=env.python, loads=[buildcfg.Import("pkg")])
        assert real[-1] in [each.path for each in report.objects]

    shutil.rmtree(shop.folder / "a project")
    shop.fails("env/bin/python -c 'import pkg.sub'")
    environment = env.inventory()
    found = Finder(environment.python).find("pkg.sub")
    assert found is None or found.file is None
    assert environment.named("pkg").modules == ("pkg",)


@needs_tools[0]
@needs_tools[1]
def test_uv(shop):
    env = VirtualEnvironment(shop.folder / "env")
    wheel = make_wheel(shop.folder, "one", {"one.py": "x = 1"})
    shop.sh(f"{TOOLS}/bin/uv pip install --cache-dir cache --no-index -p env {wheel}")
    environment = env.inventory()
    one = environment.named("one")
    assert (one.installer, one.modules, changes(environment, one)) == (Installer.UV, ("one",), [])


@needs_tools[0]
@needs_tools[1]
def test_micromamba(shop):
    shop.sh("micromamba create -q -y --always-copy -p ./env -c conda-forge python=3.12 lxml pip")
    env = VirtualEnvironment(shop.folder / "env")
    env.pip(make_wheel(shop.folder, "one", {"one.py": ""}))
    environment = env.inventory()
    lxml, one = environment.named("lxml"), environment.named("one")
    assert (lxml.installer, lxml.modules, one.installer) == (
        Installer.CONDA,
        ("lxml",),
        Installer.PIP,
    )
    assert [each.name for each in environment.conda_packages if changes(environment, each)] == []
    assert environment.conda_owner(f"{env.folder}/lib/libxslt.so.1").name == "libxslt"
    (library,) = env.site.glob("lxml/etree.*.so")
    shop.sh(f"echo | dd of={library} seek=9 conv=notrunc")
    assert [each[:2] for each in changes(environment, lxml)] == [(str(library), "differs")]
