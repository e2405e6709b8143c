"""The names of system packages, and where other distributions keep things."""

import platform
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from configure_support import REPOSITORY, write

from buildcfg.base.commands import CommandLog
from buildcfg.configure.probe import packages
from buildcfg.configure.probe.dependencies import catalogue, recipes_for
from buildcfg.configure.probe.prober import probing
from buildcfg.configure.request.facts import facts
from buildcfg.configure.request.project import Dependency, read_project
from buildcfg.configure.request.reading import read_request
from buildcfg.configure.solve.solver import solve

NAME = r"[a-z][a-z0-9+.-]*[a-z0-9+](?=[ \",;)])"  # not the start of a template, as libicu\1 is
IN_ADVICE = re.compile(
    rf"(?:Debian: |on Debian, install )({NAME})(?:(?: and |, )({NAME})(?=[\");]))?"
    r"|(?<!Alpine:)[\s\"]([a-z][a-z0-9+.-]*-dev)\b"
)


@pytest.fixture(scope="module")
def index():
    """The names that apt can install."""
    if platform.freedesktop_os_release().get("VERSION_CODENAME") != "bookworm":
        pytest.skip("the names are those of Debian 12")
    names = set(subprocess.check_output(["apt-cache", "pkgnames"], text=True).split())
    if len(names) < 20_000:
        pytest.skip("apt's index is absent: run apt-get update")
    return names


def request_for(project, needs, *words):
    described = read_project(project.create(needs).source, catalogue())
    return read_request(described, words, project.environment, project.build, ["configure"])


def test_every_debian_package_that_configure_offers_exists(index):
    known, offered = facts("packages"), set()
    for name in catalogue().dependencies:
        table = known["debian-components"].get(name)
        components = (*table["parts"], *table["elsewhere"], "unheard_of") if table else ()
        for recipe in recipes_for(Dependency(name, components=components)):
            offered |= {*recipe.packages.apt, *recipe.packages.apt_tools}
    offered |= {*known["compiler"]["apt"]}
    offered |= {n for cpu, n in known["cross-compiler"]["apt"].items() if cpu != platform.machine()}
    for profile in REPOSITORY.glob("toolchains/*.toml"):
        offered |= {*tomllib.loads(profile.read_text()).get("install", {}).get("apt", ())}
    assert {"libopenblas-dev", "libboost-test-dev", "g++-11"} <= offered
    assert offered - index == set()


def test_every_debian_package_in_a_cure_exists(index):
    files = REPOSITORY.glob("buildcfg/knowledge/**/*.toml")
    lines = [line for file in files for line in file.read_text().splitlines()]
    found = [IN_ADVICE.findall(line) for line in lines if not line.startswith("#")]
    offered = {name for matches in found for names in matches for name in names if name}
    assert len(offered) > 50
    assert offered - index == set()


@pytest.mark.parametrize(
    ("library", "component", "package"),
    [
        ("boost", "unit_test_framework", "libboost-test-dev"),
        ("boost", "python311", "libboost-python-dev"),
        ("boost", "graph_parallel", "libboost-graph-parallel-dev"),
        ("opencv", "videoio", "libopencv-videoio-dev"),
        ("opencv", "ximgproc", "libopencv-dev"),
    ],
)
def test_the_package_of_a_component(library, component, package):
    assert packages.debian_component(library, component) == package


def test_only_cross_compilers_that_exist_are_offered(project):
    if not shutil.which("apt-get"):
        pytest.skip("needs apt")
    for cpu, names in (
        ("s390x", ["g++-s390x-linux-gnu"]),
        (platform.machine(), ["g++"]),
        ("z80", []),
    ):
        request = request_for(project, "", f"--host={cpu}-linux-gnu")
        assert packages.compiler_packages(request) == names


def test_zypper(project, monkeypatch):
    request = request_for(project, 'zlib = "required"')
    write(project.folder / "fake/zypper", "# a fake, which is never run").chmod(0o755)
    monkeypatch.setenv("PATH", str(project.folder / "fake"))
    (recipe,) = recipes_for(Dependency("zlib"))
    (advice,) = packages.how_to_get(request, "zlib", recipe.packages)
    assert advice.endswith("zypper install zlib-devel")
    assert packages.compiler_packages(request) == ["gcc-c++"]
    assert not packages.can_install()


@pytest.mark.parametrize(
    ("home", "headers", "libraries"),
    [
        ("lib64/openmpi", "include/openmpi-x86_64", "lib"),  # Fedora
        ("lib64/mpi/gcc/openmpi4", "lib64/mpi/gcc/openmpi4/include", "lib64"),  # openSUSE
    ],
)
def test_an_mpi_whose_module_is_not_loaded(project, monkeypatch, home, headers, libraries):
    """Debian's Open MPI, in another layout and with a fake wrapper."""
    real = next(Path("/usr/lib").glob("*/openmpi/include"), None)
    if real is None:
        pytest.skip("needs libopenmpi-dev")
    monkeypatch.setenv("BUILDCFG_PROBE_CACHE", "off")
    usr = project.folder / "usr"
    lib = usr / home / libraries
    lib.mkdir(parents=True)
    shutil.copy(real.parent / "lib/libmpi.so", lib)
    (lib / "libmpi.so.40").symlink_to("libmpi.so")
    (usr / headers).parent.mkdir(exist_ok=True)
    (usr / headers).symlink_to(real)
    script = f"#!/bin/sh\necho gcc -I{usr / headers} -L{lib} -Wl,-rpath -Wl,{lib} -lmpi\n"
    write(usr / home / "bin/mpicc", script).chmod(0o755)
    request = request_for(project, 'mpi = "required"', f"--with-mpi={usr}")
    with probing(request, project.build / "probes", CommandLog(None)) as prober:
        chosen = solve(request, prober).libraries["mpi"].candidate
    assert chosen.files == (lib / "libmpi.so",)
    assert chosen.header == usr / headers / "mpi.h"
    assert chosen.programs["mpicc"] == usr / home / "bin/mpicc"
