"""From a missing library to the package that has it."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from clinic import MACHINE, needs

from buildcfg.base.knowledge import knowledge
from buildcfg.environments.cures.library_names import debian_package
from buildcfg.environments.remedies import NewerLibrary, SystemLibraries

SUDO = "sudo " if os.geteuid() else ""


@pytest.fixture
def apt(clinic):
    """The real apt, with lists of the test's own."""
    state = clinic.folder / "apt"
    (state / "lists").mkdir(parents=True)
    (state / "status").touch()
    (state / "sources.list").write_text(f"deb [trusted=yes] file:{state} ./\n")
    settings = {
        "State": state,
        "State::status": state / "status",
        "Cache": state,
        "Etc::sourcelist": state / "sources.list",
        "Etc::sourceparts": state / "none",
        "Etc::parts": state / "none",
    }
    (state / "conf").write_text("".join(f'Dir::{k} "{v}";\n' for k, v in settings.items()))
    clinic.variables["APT_CONFIG"] = str(state / "conf")

    def offer(*names):
        stanzas = (f"Package: {name}\nVersion: 1\nArchitecture: all\n\n" for name in names)
        (state / "Packages").write_text("".join(stanzas))
        clinic.apply("apt-get update -o APT::Sandbox::User=root")

    return offer


@needs("apt-get")
def test_names_are_checked_against_apts_lists(clinic, apt):
    apt("libtone2", "libtone-dev", "libbar-code0t64", "libgrid2-1", "libold4")
    user = clinic.install("user", "1.0")
    names = ("tone", "libBar_Code.so.0", "libgrid2.so.1", "libold.so.3")
    prescription = clinic.prescription(SystemLibraries(user, names))
    assert prescription.commands == (f"{SUDO}apt-get install libtone2 libbar-code0t64 libgrid2-1",)
    assert "libold.so.3" in prescription.advice[-1]


@needs("apt-get")
def test_with_no_lists_they_are_fetched_first(clinic, apt):
    remedy = SystemLibraries(clinic.install("user", "1.0"), ("libtone.so.2", "libbar.so.0"))
    prescription = clinic.prescription(remedy)
    update, install = f"{SUDO}apt-get update", f"{SUDO}apt-get install libtone2 libbar0"
    assert prescription.commands == (update, install)
    assert prescription.unchecked


@needs("apt-get")
def test_a_build_for_a_library_that_the_system_dropped_is_made_again(clinic, apt):
    apt("libold4")
    user = clinic.install("user", "1.0", tag=f"py3-none-linux_{MACHINE}")
    (command,) = clinic.commands(SystemLibraries(user, ("libold.so.3",)))
    assert command.endswith("--no-cache-dir user==1.0")


@needs("dpkg-query")
def test_the_table_and_the_policy_agree_with_this_machines_packages():
    query = ["dpkg-query", "-W", "-f=${Package}\n"]
    installed = set(subprocess.run(query, capture_output=True, text=True).stdout.split())
    exceptions = "|".join(knowledge("library-packages")["debian"]["packages"])
    usual = r"lib(stdc\+\+|gomp|ffi|zstd|lzma|X11|GL|sqlite3)\.so\.\d+"
    owners = {
        os.path.basename(path): re.split(r":|\.list", listed.name)[0]
        for listed in Path("/var/lib/dpkg/info").glob("*lib*.list")
        for path in re.findall(
            rf"(?m)^(?:/usr)?/lib/{MACHINE}-linux-gnu/[^/\n]+$", listed.read_text()
        )
        if re.fullmatch(f"{exceptions}|{usual}", os.path.basename(path))
    }
    assert "libz.so.1" in owners
    assert {s: debian_package(s, installed, any_number=False) for s in owners} == owners


@pytest.mark.parametrize(
    ("manager", "expected"),
    [
        ("dnf", "dnf install 'libGL.so.1()(64bit)' 'libzbar.so.0()(64bit)'"),
        ("zypper", "zypper install 'libGL.so.1()(64bit)' 'libzbar.so.0()(64bit)'"),
        ("apk", "apk add so:libGL.so.1 so:libzbar.so.0"),
        ("pacman", "pacman -S --needed libglvnd zbar"),
    ],
)
def test_other_systems(clinic, manager, expected):
    # Only its name is looked for, so any program stands in for it.
    (clinic.prefix / "bin" / manager).symlink_to(shutil.which("true"))
    clinic.variables["PATH"] = str(clinic.prefix / "bin")
    remedy = SystemLibraries(clinic.install("user", "1.0"), ("libGL.so.1", "zbar"))
    assert clinic.commands(remedy) == [SUDO + expected]


@pytest.mark.parametrize("name", ["libcuda.so.1", "-o x.so.1", "lib$(a).so.1", "/opt/liba.so.1"])
def test_no_command_for_a_driver_or_for_what_is_no_soname(clinic, name):
    prescription = clinic.prescription(SystemLibraries(clinic.install("user", "1.0"), (name,)))
    assert prescription.commands == ()
    assert prescription.advice


def test_nvidias_wheel_is_the_one_that_the_package_declares(clinic):
    user = clinic.install("user", "1.0", "nvidia-cudnn-cu11==8.7.0.84")
    assert clinic.commands(SystemLibraries(user, ("libcudnn.so.8",))) == [
        "pip install nvidia-cudnn-cu11==8.7.0.84"
    ]


def test_conda_brings_libraries_to_its_own_environment(clinic):
    library = "lib/libstdc++.so.6"
    record = {"name": "libstdcxx-ng", "version": "11.2.0", "files": [library]}
    (clinic.prefix / "conda-meta").mkdir()
    (clinic.prefix / "conda-meta/libstdcxx-ng-11.2.0-0.json").write_text(json.dumps(record))
    user = clinic.install("user", "1.0")
    (command,) = clinic.commands(
        NewerLibrary(user, str(clinic.prefix / library), ("GLIBCXX_3.4.30", "CXXABI_1.3.14")),
        SystemLibraries(user, ("portaudio",)),
    )
    assert command.endswith(f"-p {clinic.prefix} -c conda-forge 'libstdcxx-ng>=13' portaudio")


@pytest.mark.parametrize(("glibc", "operand"), [("2_99", "user==2.3"), ("2_17", "'user<2.3'")])
def test_glibc_is_never_upgraded(clinic, glibc, operand):
    user = clinic.install("user", "2.3", tag=f"py3-none-manylinux_{glibc}_{MACHINE}")
    (command,) = clinic.commands(NewerLibrary(user, "/lib/libc.so.6", ("GLIBC_2.99",)))
    assert command.startswith("pip install")
    assert command.endswith(operand)
