"""Which distributions an environment has, and whether their files are intact."""

import hashlib
import json
import os
import shutil
import subprocess
import sys

import pytest
from virtual_environments import VirtualEnvironment, let_the_clock_tick, make_wheel

from buildcfg.environments.examine.model.changed_files import ChangedFiles
from buildcfg.environments.inventory import digests
from buildcfg.environments.inventory.distributions import Installer, Origin
from buildcfg.environments.inventory.environment import take_inventory
from buildcfg.environments.inventory.integrity import changes, differs
from buildcfg.environments.inventory.requirements import requirements_of
from buildcfg.inspector.installed.python import ask_interpreter

EXTENDS = "__path__ = __import__('pkgutil').extend_path(__path__, __name__)"
REQUIRES = """\
Requires-Python: >=3.6
Requires-Dist: always (>=2)
Requires-Dist: old ; python_version < "3"
Requires-Dist: new ; python_version >= "3" and
  sys_platform == "linux"
Requires-Dist: optional ; (os_name == "nt" or os_name == "posix") and extra == 'all'
Requires-Dist: either ; os_name == "posix" or python_version < "3" and extra == "all"
Requires-Dist: !!damaged
"""
# Each distribution's files, and the modules that they amount to.
LAYOUTS = {
    "Plain": (["plain/__init__.py", "plain/a,b.txt", "plain/sub/__init__.py"], ["plain"]),
    "careless": (
        ["careless.py", "setup.py", "tests/__init__.py", "docs/conf.py", "careless.libs/libz.so"],
        ["careless"],
    ),
    "tools": (["tools/__init__.py"], ["tools"]),
    "foreign": (["_a.cpython-37m-aarch64-linux-gnu.so", "_b.so", "libc3.so"], ["_a", "_b"]),
    "cloud-store": (["ns/cloud/store/__init__.py", "ns/one.py"], ["ns.cloud.store", "ns.one"]),
    "vendor-blas": (["vendor/__init__.py", "vendor/blas/__init__.py"], ["vendor.blas"]),
    "old-portion": (["old/__init__.py", "old/portion.py"], ["old.portion"]),
    "Kit": (["Kit/__init__.py", "Kit/Core.abi3.so"], ["Kit"]),
    "Kit-sip": (["Kit/sip.abi3.so"], ["Kit.sip"]),
    "Kit-libraries": (["Kit/lib/libCore.so.6", "Kit/plugins/libxcb.so"], []),
}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    wheels = [
        make_wheel(
            folder,
            name,
            {
                path: {"old/__init__.py": EXTENDS, "vendor/__init__.py": ""}.get(path, "x = 1\n")
                for path in paths
            },
            headers=REQUIRES if name == "Plain" else "",
        )
        for name, (paths, _) in LAYOUTS.items()
    ]
    for name, text in (("twin", "x = 1"), ("twin-lite", "x = 2")):
        wheels.append(make_wheel(folder, name, {"twin/__init__.py": text, "twin/same.py": ""}))
    environment = VirtualEnvironment(folder / "env")
    environment.pip("--find-links", folder, *(path.name.split("-")[0] for path in wheels))
    return environment


@pytest.fixture
def env(installed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    return installed.copy(tmp_path / "an env")


def changed(environment, name):
    site = environment.named(name).site
    found = changes(environment, environment.named(name))
    return {os.path.relpath(change.path, site): change.kind for change in found}


def test_the_distributions_are_those_that_python_sees(env):
    seen = (
        "[(d.name, d.version) for d in __import__('importlib.metadata').metadata.distributions()]"
    )
    found = env.inventory().distributions
    assert sorted((each.name, each.version) for each in found) == sorted(env.evaluate(seen))
    assert {(each.installer, each.tags, each.problem) for each in found} == {
        (Installer.PIP, ("py3-none-any",), None)
    }


def test_modules_come_from_the_record_even_if_the_files_are_gone(env):
    shutil.rmtree(env.site / "plain")
    environment = env.inventory()
    found = {name: list(environment.named(name).modules) for name in LAYOUTS}
    assert found == {name: modules for name, (_, modules) in LAYOUTS.items()}


def test_only_the_requirements_that_apply(env):
    environment = env.inventory()
    plain = environment.named("PLAIN")
    assert [each.name for each in requirements_of(environment, plain)] == [
        "always",
        "new",
        "either",
    ]
    assert plain.requires_python == ">=3.6"


def test_a_hidden_copy_is_listed_after_the_one_that_wins(env, tmp_path):
    wheel = make_wheel(
        tmp_path, "plain", {"plain.py": "", "plain-2.data/scripts/go": "#!python"}, "2"
    )
    env.pip("--target", tmp_path / "a/b/target", wheel)
    environment = env.inventory(PYTHONPATH="a/b/target")
    assert [d.version for d in environment.distributions if d.key == "plain"] == ["2", "1.0"]
    assert environment.named("plain").origin == Origin(str(wheel))
    assert changed(environment, "plain") == {}


def test_the_users_site(env, tmp_path):
    user = VirtualEnvironment(tmp_path / "open", sys.executable, "--system-site-packages")
    shutil.copytree(env.folder / "lib", tmp_path / "user/lib")
    assert user.inventory().named("Kit-sip") is None
    found = user.inventory(PYTHONUSERBASE=str(tmp_path / "user")).named("Kit-sip")
    assert found.site.startswith(str(tmp_path / "user"))


def test_owners(env):
    environment = env.inventory()
    (env.folder / "alias").symlink_to(env.site)
    assert environment.owners(f"{env.folder}/alias/Kit/lib/../sip.abi3.so") == (
        environment.named("kit_sip"),
    )
    assert [d.name for d in environment.owners(f"{env.site}/twin/same.py")] == ["twin", "twin-lite"]
    assert environment.owners(f"{env.site}/nobodys.py") == ()


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("rm METADATA", "METADATA is missing"),
        ("head -c 300 /bin/sh > METADATA", "has no Name"),
        ("rm RECORD", "has no RECORD"),
        (": > RECORD", "RECORD is empty"),
        ("head -c 300 /bin/sh > RECORD", "RECORD is damaged"),
        ("ln -sf nowhere RECORD", "RECORD is a dangling link"),
        ("rm RECORD; mkfifo RECORD", "not a regular file"),
        ("truncate -s 1T RECORD", "is larger than"),
        ("rm WHEEL; ln -s WHEEL WHEEL", "WHEEL cannot be read"),
        ("echo '[]' > direct_url.json", "direct_url.json is damaged"),
        ('rm -r "$PWD"; ln -s nowhere "$PWD"', "dist-info is a dangling link"),
    ],
)
def test_damage_is_the_problem_of_one_distribution(env, command, reason):
    subprocess.run(command, shell=True, cwd=env.site / "Plain-1.0.dist-info", check=True)
    environment = env.inventory()
    (damaged,) = (each for each in environment.distributions if each.problem)
    assert (damaged.name, damaged.version) == ("Plain", "1.0")
    assert reason in damaged.problem
    assert changed(environment, "Kit") == {}


def test_line_ends_and_a_byte_order_mark_change_nothing(env):
    before = env.inventory().named("plain")
    for path in (env.site / "Plain-1.0.dist-info").iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert vars(env.inventory().named("plain")) == vars(before)


def test_eggs(env, tmp_path):
    """As distutils, setuptools and easy_install left them. Current releases make none."""
    about = "Metadata-Version: 1.0\nName: %s\nVersion: 3\n"
    env.write("single-3-py3.6.egg-info", about % "single")
    env.write("single.py")
    env.write("listed-3.egg-info/PKG-INFO", about % "listed")
    env.write("listed-3.egg-info/installed-files.txt", "../gone/__init__.py\nPKG-INFO\n")
    env.write("listed-3.egg-info/requires.txt", "a>1\n\n[:os_name=='posix']\nb\n\n[more]\nc\n")
    for project in ("linked", "built"):
        env.write(tmp_path / f"{project}/src/{project}.egg-info/PKG-INFO", about % project)
        env.write(tmp_path / f"{project}/src/{project}.egg-info/top_level.txt", project)
        env.write(tmp_path / f"{project}/src/{project}/__init__.py")
        env.write(tmp_path / f"{project}/setup.py")
    env.write("linked.egg-link", f"{tmp_path}/linked/src\n../")
    env.write("easy-install.pth", f"{tmp_path}/linked/src\n{tmp_path}/built/src\n")
    environment = env.inventory()
    single, listed, linked, built = map(environment.named, ("single", "listed", "linked", "built"))
    assert (single.modules, listed.modules, linked.modules) == (("single",), ("gone",), ("linked",))
    assert [each.name for each in requirements_of(environment, listed)] == ["a", "b"]
    assert changed(environment, "listed") == {"gone/__init__.py": "missing"}
    assert linked.origin == Origin(f"{tmp_path}/linked", is_editable=True)
    assert environment.owners(f"{tmp_path}/linked/src/linked/__init__.py") == (linked,)
    assert built is None


def test_debians_packages(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if not os.path.exists("/var/lib/dpkg/status") or not os.path.exists("/usr/bin/python3"):
        pytest.skip("needs Debian's own Python")
    environment = take_inventory(ask_interpreter("/usr/bin/python3", {}), {})
    own = [each for each in environment.distributions if each.site.startswith("/usr/lib/")]
    if not own:
        pytest.skip("Debian's Python has no packages here")
    said = subprocess.check_output(["dpkg", "-S", *(each.metadata for each in own)], text=True)
    assert [each.system_package for each in own] == [s.split(":")[0] for s in said.splitlines()]
    assert [each for each in own if changes(environment, each) or each.problem] == []


def test_each_kind_of_change(env):
    assert changed(env.inventory(), "careless") == {}
    (env.site / "careless.py").write_text("longer than it was")
    (env.site / "setup.py").unlink()
    shutil.rmtree(env.site / "docs")
    (env.site / "docs").symlink_to("nowhere")
    (env.site / "tests/__init__.py").unlink()
    os.mkfifo(env.site / "tests/__init__.py")
    shutil.rmtree(env.site / "__pycache__")
    assert changed(env.inventory(), "careless") == {
        "careless.py": "differs",
        "setup.py": "missing",
        "docs/conf.py": "dangling",
        "tests/__init__.py": "unreadable",
    }


def test_a_change_that_keeps_the_size_and_the_date(env):
    path = env.site / "careless.py"
    before = path.stat()
    let_the_clock_tick()
    path.write_text("x = 2\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    environment = env.inventory()
    assert changed(environment, "careless") == {"careless.py": "differs"}
    assert differs(environment.named("careless"), str(path))
    assert not differs(environment.named("careless"), str(env.site / "setup.py"))


def test_an_untouched_file_is_not_hashed(installed, monkeypatch):
    monkeypatch.setattr(digests, "_digest", lambda *_: pytest.fail("a file was hashed"))
    assert changed(installed.inventory(), "careless") == {}


def test_two_distributions_that_own_one_file(installed):
    environment = installed.inventory()
    twins = tuple(map(environment.named, ("twin", "twin-lite")))
    assert environment.listed_twice[f"{installed.site}/twin/same.py"] == twins
    loser = "twin" if installed.evaluate("__import__('twin').x") == 2 else "twin-lite"
    assert [each.name for each in twins if changes(environment, each)] == [loser]
    overwritten = {environment.named(loser): [f"{installed.site}/twin/__init__.py"]}
    assert ChangedFiles(environment).overwritten == overwritten


def conda_record(env, name, paths):
    """A stand-in for conda, which needs a network. test_installers.py has the real one."""
    details = []
    for path in map(env.site.joinpath, paths):
        data = path.read_bytes() if path.exists() else b"gone"
        about = {"sha256": hashlib.sha256(data).hexdigest(), "size_in_bytes": len(data)}
        details.append(
            {"_path": str(path.relative_to(env.folder)), "path_type": "hardlink", **about}
        )
    record = {"name": name, "version": "1.0", "build": "0", "paths_data": {"paths": details}}
    record["files"] = [each["_path"] for each in details]
    env.write(env.folder / f"conda-meta/{name}-1.0-0.json", json.dumps(record))


def test_conda_knows_the_files_of_its_packages(env):
    env.write("Plain-1.0.dist-info/INSTALLER", "conda")
    env.write("plain/__init__.py", "# patched after RECORD was written")
    conda_record(env, "py-plain", ["plain/__init__.py", "Plain-1.0.dist-info/INSTALLER"])
    env.write("bare.py")
    conda_record(env, "bare", ["bare.py", "bare_helper.py"])
    conda_record(env, "kit", ["Kit/old.py", "Kit/__init__.py", "Kit-0.9.dist-info/METADATA"])
    environment = env.inventory()
    assert environment.conda_prefix == str(env.folder)
    assert environment.named("plain").conda.name == "py-plain"
    assert changed(environment, "plain") == {}
    assert environment.named("bare").modules == ("bare", "bare_helper")
    assert changed(environment, "bare") == {"bare_helper.py": "missing"}
    assert [d.installer for d in environment.distributions if d.key == "kit"] == [Installer.PIP]

    env.write(env.folder / "conda-meta/py-plain-1.0-0.json", "{")
    assert [d.name for d in env.inventory().distributions if d.problem] == ["Plain"]
