"""Candidates come from a real index, through a real installer, and are really examined."""

import os
import sysconfig

import pytest
from clinic import MACHINE, NATIVE, diagnosis, needs

from buildcfg.environments.cures.online import search
from buildcfg.environments.examine.examination import examine
from buildcfg.environments.remedies import Reinstall

EXTENSION = "_native" + sysconfig.get_config_var("EXT_SUFFIX")
INSTALLERS = ["pip", pytest.param("uv", marks=[pytest.mark.other_installers, needs("uv")])]


@pytest.fixture
def sick(clinic, shop):
    """user calls a function that base had until 1.2. base 1.2 lacks a library of its own."""
    shop.library("libgone.so", "int gone;")
    builds = {
        "old": ("int measure(void) { return 0; }", ""),
        "faulty": ("int measure(void) { return 0; }", "-lgone"),
        "new": ("int gauge(void) { return 0; }", ""),
    }
    files = {}
    for name, (source, flags) in builds.items():
        shop.library(f"{name}/libbase.so", source, flags)
        library = (clinic.folder / name / "libbase.so").read_bytes()
        files[name] = {"base/__init__.py": "", "base/libbase.so": library}
    source = "int measure(void); int probe(void) { return measure(); }"
    shop.extension("user._native", source, "-Lold -lbase -Wl,-rpath,'$ORIGIN/../base'")
    own = {
        "user/__init__.py": "from . import _native",
        f"user/{EXTENSION}": (clinic.folder / "user" / EXTENSION).read_bytes(),
    }
    for version, build in (("1.0", "old"), ("1.1", "old"), ("1.2", "faulty"), ("1.3", "new")):
        clinic.publish("base", version, files=files[build], tag=NATIVE)
    clinic.install("base", "2.0", files=files["new"], tag=NATIVE)
    clinic.install("user", "1.0", "base", files=own, tag=NATIVE)
    (clinic.folder / "index/user/user-1.1.tar.gz").write_text("never fetched")
    os.rename("user", "user-build")  # the working folder is not to provide it
    assert not clinic.runs("import user")
    return clinic


def prescription(clinic):
    (found,) = examine(clinic.environment(), [clinic.environment().named("user")]).diagnoses
    return clinic.prescribe(found, online=True)[0]


def state(folder):
    return {path: path.lstat().st_ctime_ns for path in folder.rglob("*")}


@pytest.mark.parametrize("installer", INSTALLERS)
def test_the_nearest_release_whose_binaries_fit(sick, installer):
    if installer == "uv":
        (sick.site / "user-1.0.dist-info/INSTALLER").write_text("uv\n\n")
    before = state(sick.prefix)
    found = prescription(sick)
    assert state(sick.prefix) == before
    assert not [path for path in sick.requests if path.endswith(".tar.gz")]
    (command,) = found.commands
    assert command.endswith("--no-deps base==1.1")
    assert found.unchecked == ()
    sick.apply(command)
    assert sick.runs("import user")


def test_a_candidate_brings_what_it_requires_and_keeps_what_others_do(sick):
    sick.install("other", "1.0", "base>=2")
    sick.publish("user", "1.2", "base<2")
    sick.publish("user", "1.3", "base", "tool<2")
    sick.publish("tool", "1.0")
    sick.publish("tool", "2.0")
    assert prescription(sick).commands[0].endswith("--no-deps user==1.3 tool==1.0")


def test_a_failing_index_leaves_the_offline_cure(sick):
    sick.variables["PIP_INDEX_URL"] += "/nothing-here"
    found = prescription(sick)
    assert found.commands[0].endswith("'user>1.0' base==2.0")
    assert any("pip said" in line for line in found.unchecked)


def test_the_time_limit(sick, monkeypatch):
    monkeypatch.setattr(search, "SECONDS", 0)
    assert any("time" in line for line in prescription(sick).unchecked)
    assert sick.requests == []


def test_the_index_says_whether_a_release_has_a_wheel_for_this_python(clinic):
    alpha = clinic.install("alpha", "1.0", tag=f"cp38-cp38-manylinux_2_17_{MACHINE}")
    clinic.publish("alpha", "1.0", tag=NATIVE)
    beta = clinic.install("beta", "1.0", tag=f"cp38-cp38-manylinux_2_17_{MACHINE}")
    clinic.publish("beta", "2.0", tag=NATIVE)
    (clinic.folder / "index/beta/beta-1.0.tar.gz").write_text("never fetched")
    (found,) = clinic.prescribe(diagnosis(Reinstall(alpha), Reinstall(beta)), online=True)
    again, later = found.commands
    assert again.endswith("--force-reinstall --no-deps alpha==1.0")
    assert "beta>1.0" in later
