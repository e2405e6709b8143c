"""Each cure is applied with the real installer, and the import then works."""

import hashlib
import json
import os
import shutil
import tarfile
import venv
from pathlib import Path

import pytest
from clinic import MACHINE, NATIVE, RELEASE, Clinic, diagnosis, needs

from buildcfg.environments.remedies import (
    KeepOne,
    MoveAside,
    Reinstall,
    ReinstallOwner,
    Require,
    SetVariable,
    Uninstall,
)

OLD_PYTHON = f"cp38-cp38-manylinux_2_17_{MACHINE}"


def damage(path):
    """In place, so that every link to the file has it too."""
    with open(path, "r+") as file:
        file.write("!")
        file.truncate()


def test_one_command_mends_every_damaged_package_and_asks_no_index(clinic):
    first, second = clinic.install("alpha", "1.0"), clinic.install("beta", "2.0")
    clinic.publish("alpha", "1.1")
    damage(clinic.site / "alpha/__init__.py")
    shutil.rmtree(clinic.site / "beta")
    plans = clinic.prescribe(diagnosis(Reinstall(first)), diagnosis(Reinstall(second), code="b"))
    assert clinic.requests == []
    assert plans[0].commands == plans[1].commands
    (command,) = plans[0].commands
    clinic.apply(command)
    assert clinic.runs("import alpha, beta; assert (alpha.release, beta.release) == ('1.0', '2.0')")


def test_an_environment_with_no_pip_and_packages_with_damaged_metadata(clinic):
    alpha, beta = clinic.install("alpha", "1.0"), clinic.install("beta", "1.0")
    clinic.without_pip()
    Path(alpha, "RECORD").unlink()
    Path(beta, "METADATA").unlink()
    damage(clinic.site / "alpha/__init__.py")
    clinic.cure(Reinstall(alpha), Reinstall(beta))
    assert clinic.runs("import alpha")
    assert not any(each.problem for each in clinic.environment().distributions)
    assert not clinic.runs("import pip")


def test_a_broken_pip_is_not_asked_to_mend_itself(clinic):
    clinic.without_pip()
    (command,) = clinic.commands(Reinstall(clinic.install("pip", "99.0")))
    assert ".whl/pip install" in command


def test_two_releases_in_one_folder(clinic):
    old = clinic.install("alpha", "1.0", files={"alpha/__init__.py": "", "alpha/old.py": ""})
    clinic.install("alpha", "2.0")
    clinic.cure(Uninstall(old))
    assert clinic.installed() == ["alpha 2.0"]
    assert clinic.runs("import alpha; assert alpha.release == '2.0'")
    assert not clinic.runs("import alpha.old")


def test_twins_that_own_one_file(clinic):
    kept = clinic.install("eye-headless", "1.0", files={"eye.py": "windows = False"})
    twin = clinic.install("eye", "1.0", files={"eye.py": "windows = True"})
    plans = clinic.prescribe(diagnosis(Reinstall(twin)), diagnosis(KeepOne(kept, (twin,))))
    clinic.apply(*plans[0].commands)
    assert clinic.installed() == ["eye-headless 1.0"]
    assert clinic.runs("import eye; assert not eye.windows")


def test_a_release_that_has_no_wheel_for_this_python(clinic):
    old = clinic.install("alpha", "1.0", tag=OLD_PYTHON)
    clinic.install("user", "1.0", "alpha<3")
    for version in ("2.0", "3.0"):
        clinic.publish("alpha", version, tag=NATIVE)
    clinic.cure(Reinstall(old))
    assert clinic.installed() == ["alpha 2.0", "user 1.0"]


def test_a_target_folder_keeps_the_neighbours_in_a_namespace(clinic):
    target = clinic.folder / "vendor"
    clinic.variables["PYTHONPATH"] = str(target)
    left = clinic.install("left", "1.0", files={"space/left.py": ""}, site=target)
    clinic.install("right", "1.0", files={"space/right.py": ""}, site=target)
    (target / "space/left.py").unlink()
    clinic.cure(Reinstall(left))
    assert clinic.runs("import space.left, space.right")
    assert not (clinic.site / "space").exists()


def test_a_copy_on_pythonpath_and_a_stray_file_are_moved_aside(clinic):
    target = clinic.folder / "vendor"
    clinic.variables["PYTHONPATH"] = str(target)
    clinic.install("alpha", "2.0")
    clinic.install("beta", "2.0")
    hiding = clinic.install("alpha", "1.0", site=target)
    (target / "beta.py").write_text("mine")
    (target / "beta.py.disabled").write_text("older")
    (target / "gamma").mkdir()
    (target / "gamma/inner.py").touch()
    strays = [MoveAside(str(target / name)) for name in ("beta.py", "gamma", "gamma/inner.py")]
    clinic.cure(Uninstall(hiding), *strays)
    assert clinic.runs("import alpha, beta; assert alpha.release == beta.release == '2.0'")
    assert {path.read_text() for path in target.glob("beta*")} == {"mine", "older"}


def test_a_stray_folder_that_has_installed_files_in_it(clinic):
    clinic.install("alpha", "1.0")
    (clinic.site / "alpha/stray.py").touch()
    clinic.cure(MoveAside(str(clinic.site / "alpha")), culprits=())
    assert clinic.runs("import alpha; alpha.release")
    assert not clinic.runs("import alpha.stray")


def test_the_users_site(clinic):
    settings = clinic.prefix / "pyvenv.cfg"
    settings.write_text(settings.read_text().replace("packages = false", "packages = true"))
    site = clinic.folder / f"home/.local/lib/python{RELEASE}/site-packages"
    alpha = clinic.install("alpha", "1.0", site=site)
    damage(site / "alpha/__init__.py")
    clinic.cure(Reinstall(alpha))
    assert clinic.runs(f"import alpha; assert alpha.__file__.startswith({str(site)!r})")


def test_a_build_from_this_machine_bypasses_the_cache(clinic):
    built = clinic.install("alpha", "1.0", tag=f"py3-none-linux_{MACHINE}")
    assert "--no-cache-dir" in clinic.commands(Reinstall(built))[0]


def test_a_cpu_build_comes_from_its_own_index(clinic):
    (command,) = clinic.commands(Reinstall(clinic.install("torch", "2.4.0+cpu")))
    assert command.endswith(
        "--extra-index-url https://download.pytorch.org/whl/cpu torch==2.4.0+cpu"
    )


def with_origin(metadata, **origin):
    Path(metadata, "direct_url.json").write_text(json.dumps(origin))
    return metadata


def test_a_repository_is_installed_again_at_its_commit(clinic):
    commit = {"vcs": "git", "commit_id": "ab12"}
    alpha = with_origin(clinic.install("alpha", "1.0"), url="file:///srv/a.git", vcs_info=commit)
    assert clinic.commands(Reinstall(alpha))[0].endswith(" 'alpha @ git+file:///srv/a.git@ab12'")


def test_a_private_project_that_has_gone_is_not_sought_on_the_index(clinic):
    alpha = with_origin(clinic.install("alpha", "1.0"), url="file:///gone", dir_info={})
    prescription = clinic.prescription(Reinstall(alpha))
    assert prescription.commands == ()
    assert "/gone" in prescription.advice[0]


def test_a_project_that_setup_py_develop_linked_is_no_target(clinic):
    project = clinic.folder / "project"
    (project / "alpha.egg-info").mkdir(parents=True)
    (project / "alpha.egg-info/PKG-INFO").write_text("Name: alpha\nVersion: 1\n")
    (project / "alpha.py").touch()
    for name in ("alpha.egg-link", "easy-install.pth"):
        (clinic.site / name).write_text(f"{project}\n")
    alpha = str(project / "alpha.egg-info")
    assert clinic.commands(Reinstall(alpha)) == [
        f"pip install --force-reinstall --no-deps -e {project}"
    ]
    assert clinic.commands(Uninstall(alpha)) == ["pip uninstall -y alpha"]


@pytest.mark.skipif(
    not list(Path("/usr/lib").glob(f"python{RELEASE}/EXTERNALLY-MANAGED")),
    reason="the system has no Python of this release that it manages by PEP 668",
)
def test_the_users_site_of_a_python_that_the_system_manages(clinic):
    clinic.python = f"/usr/bin/python{RELEASE}"
    site = clinic.folder / f"home/.local/lib/python{RELEASE}/site-packages"
    alpha = clinic.install("alpha", "1.0", site=site)
    damage(site / "alpha/__init__.py")
    clinic.cure(Reinstall(alpha))
    assert clinic.runs(f"import alpha; assert alpha.__file__.startswith({str(site)!r})")


EXTENSION = """#include <Python.h>
#include "answer.h"
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "tally"};
PyMODINIT_FUNC PyInit_tally(void) {
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "answer", ANSWER);
  return module;
}
"""
BACKENDS = {
    "setuptools": (
        "setuptools.build_meta",
        "setup.py",
        "from setuptools import *\nsetup(ext_modules=[Extension('tally', ['tally.c'])])",
    ),
    "meson-python": (
        "mesonpy",
        "meson.build",
        "project('tally', 'c')\nimport('python').find_installation(pure: false)"
        ".extension_module('tally', 'tally.c', install: true)",
    ),
    "scikit-build-core": (
        "scikit_build_core.build",
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.18)\nproject(tally C)\n"
        "find_package(Python COMPONENTS Interpreter Development.Module)\n"
        "python_add_library(tally MODULE tally.c WITH_SOABI)\ninstall(TARGETS tally DESTINATION .)",
    ),
}


@pytest.mark.other_installers
@pytest.mark.parametrize("editable", ["-e", ""])
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_stale_build_is_really_made_again(clinic, backend, editable):
    module, script, text = BACKENDS[backend]
    tools = os.environ.get("BUILDCFG_BUILD_BACKENDS")
    if not tools:
        pytest.skip("$BUILDCFG_BUILD_BACKENDS is not set; see `ci/check cures`")
    (clinic.site / "tools.pth").write_text(tools)
    project = clinic.folder / "my [tally]"
    project.mkdir()
    (project / script).write_text(text)
    (project / "tally.c").write_text(EXTENSION)
    (project / "answer.h").write_text("#define ANSWER 1\n")
    (project / "pyproject.toml").write_text(
        f'[build-system]\nrequires = ["{backend}"]\nbuild-backend = "{module}"\n'
        '[project]\nname = "tally"\nversion = "1"\n'
        '[tool.scikit-build]\nbuild-dir = "build/{wheel_tag}"\n'
    )
    clinic.apply(
        f"{clinic.python} -m pip install --no-build-isolation {editable} {project.as_uri()}"
    )
    # An old time, as after unpacking an archive, hides the change from the build tool.
    (project / "answer.h").write_text("#define ANSWER 2\n")
    clinic.apply("touch -d yesterday my*/answer.h")
    assert clinic.runs("import tally; assert tally.answer == 1")
    clinic.cure(Reinstall(clinic.environment().named("tally").metadata))
    assert clinic.runs("import tally; assert tally.answer == 2")
    assert clinic.environment().named("tally").is_editable == bool(editable)


@pytest.mark.other_installers
@needs("uv")
def test_uv_and_a_damaged_file_that_its_cache_shares(clinic):
    clinic.publish("alpha", "1.0")
    clinic.without_pip()
    install = f"uv pip install --python {clinic.python} --link-mode hardlink alpha"
    clinic.apply(install)
    damage(clinic.site / "alpha/__init__.py")
    clinic.apply(f"{install} --reinstall")
    assert not clinic.runs("import alpha")
    clinic.cure(Reinstall(clinic.environment().named("alpha").metadata))
    assert clinic.runs("import alpha")


def conda_channel(folder, *packages):
    """Each package is a name, a release, its dependencies and its files."""
    (folder / "noarch").mkdir(parents=True)
    records = {}
    for name, version, depends, files in packages:
        about = {"name": name, "version": version, "build": "0", "build_number": 0}
        about |= {"depends": depends, "subdir": "noarch"}
        paths = [
            {"_path": path, "path_type": "hardlink", "size_in_bytes": len(text)}
            | {"sha256": hashlib.sha256(text.encode()).hexdigest()}
            for path, text in files.items()
        ]
        info = {"info/index.json": about, "info/paths.json": {"paths": paths, "paths_version": 1}}
        source = folder / f"{name}-{version}"
        for path, text in (files | {path: json.dumps(data) for path, data in info.items()}).items():
            (source / path).parent.mkdir(parents=True, exist_ok=True)
            (source / path).write_text(text)
        with tarfile.open(archive := folder / f"noarch/{name}-{version}-0.tar.bz2", "w:bz2") as tar:
            for top in source.iterdir():
                tar.add(top, top.name)
        digest = hashlib.sha256(archive.read_bytes()).hexdigest()
        records[archive.name] = about | {"size": archive.stat().st_size, "sha256": digest}
    (folder / "noarch/repodata.json").write_text(json.dumps({"packages": records}))
    return folder.as_uri()


@needs("micromamba")
def test_conda_packages_and_a_damaged_file_that_its_cache_shares(clinic):
    site = f"lib/python{RELEASE}/site-packages"
    channel = conda_channel(
        clinic.folder / "channel",
        ("py-alpha", "1.0", ["table"], {f"{site}/alpha.py": "release = 1"}),
        ("beta", "1.0", [], {f"{site}/beta.py": "release = 1"}),
        ("beta", "2.0", [], {f"{site}/beta.py": "release = 2"}),
        ("table", "1.0", [], {"share/table": "rows"}),
    )
    clinic.variables |= {"MAMBA_ROOT_PREFIX": str(clinic.folder / "root"), "MAMBA_NO_RC": "true"}
    clinic.variables["CONDA_CHANNELS"] = channel  # in the place of conda-forge
    shutil.rmtree(clinic.prefix)
    clinic.apply(f"micromamba create -y -p {clinic.prefix} -c {channel} py-alpha beta")
    venv.create(clinic.prefix, symlinks=True)  # stands in for conda's own Python
    (clinic.site / "alpha.py").write_text("release = !")
    (clinic.prefix / "share/table").unlink()
    alpha = clinic.environment().named("py-alpha").metadata
    table = str(clinic.prefix / "share/table")
    clinic.cure(Reinstall(alpha), ReinstallOwner(table), Require(alpha, "beta", "==1.*"))
    assert clinic.runs("import alpha, beta; assert beta.release == 1")
    assert Path(table).read_text() == "rows"


def test_paths_and_values_stay_text(tmp_path):
    clinic = Clinic(tmp_path, name="-a 'b\" $(touch ran) `touch ran`;\n\x1b[0m é")
    alpha = clinic.install("alpha", "1.0")
    damage(clinic.site / "alpha/__init__.py")
    value = "$(touch ran)\n'\\"
    export, install = clinic.prescription(Reinstall(alpha), SetVariable("X", value)).commands
    clinic.apply(install)
    clinic.close()
    assert clinic.runs("import alpha")
    assert clinic.shell(f'{export}; printf %s "$X"').stdout == value
    assert (export + install).isprintable()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["-rfile", "a b", "../a", "a;b", "a@file:///b"])
def test_a_name_that_an_installer_would_misread_gets_no_command(clinic, name):
    alpha = clinic.install("alpha", "1.0")
    Path(alpha, "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
    for remedy in (Reinstall(alpha), Uninstall(alpha), Require(alpha, name, ">1")):
        assert clinic.commands(remedy) == []
