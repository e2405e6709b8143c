"""What we make of an interpreter's paths and modules, against what it really does."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from virtual_environments import VirtualEnvironment

from buildcfg import BuildcfgError
from buildcfg.inspector.inputs.modules import Finder
from buildcfg.inspector.installed.python import ask_interpreter

PYENV = Path.home() / ".pyenv/versions"
PYTHONS = [sys.executable, "/usr/bin/python3", *map(str, sorted(PYENV.glob("3.*/bin/python")))]
LEAVES_A_MARK = "import os; os.mkdir('ran-' + str(len(os.listdir('.'))))"


@pytest.fixture
def env(shop):
    return VirtualEnvironment(shop.folder / "env")


def real_file(env, name, **variables):
    return env.evaluate(
        f"getattr(__import__({name!r}, fromlist='x'), '__file__', None)", **variables
    )


@pytest.mark.parametrize("base", PYTHONS)
def test_the_path_is_known_without_running_any_package(shop, base):
    if not os.path.exists(base):
        pytest.skip(f"there is no {base}")
    env = VirtualEnvironment(shop.folder / "env", base, "--system-site-packages")
    user = shop.folder / "user" / env.site.relative_to(env.folder)
    for path in ("early/sitecustomize.py", user / "usercustomize.py", "added/x", "more/last/x"):
        shop.write(path, LEAVES_A_MARK)
    shop.write("more/more.pth", "last")
    env.write("a.pth", f"# remark\r\n\r\n{shop.folder}/added\r\nabsent\r\n{LEAVES_A_MARK}\r\n")
    env.write("b.pth", f"import site; site.addsitedir('{shop.folder}/more')")
    variables = {"PYTHONPATH": "early:/nowhere", "PYTHONUSERBASE": str(shop.folder / "user")}

    python = env.ask(**variables)
    assert list(shop.folder.glob("ran-*")) == []
    assert python.hooks[LEAVES_A_MARK] == str(env.site / "a.pth")
    path, prefix, release = env.evaluate(
        "(sys.path, sys.prefix, __import__('platform').python_version())", **variables
    )
    assert len(list(shop.folder.glob("ran-*"))) >= 3
    assert (list(python.path), python.prefix) == (list(map(os.path.abspath, path)), prefix)
    assert python.markers["python_full_version"] == release


def test_the_markers_are_packagings(env):
    from packaging.markers import default_environment

    assert env.ask().markers == default_environment()


def test_a_safe_path_has_no_working_folder(shop, env):
    assert env.ask().path[0] == str(shop.folder)
    assert list(env.ask(PYTHONSAFEPATH="1").path) == env.evaluate("sys.path", PYTHONSAFEPATH="1")


def test_what_is_no_python_3(shop):
    with pytest.raises(BuildcfgError, match="did not answer as a Python 3 interpreter"):
        ask_interpreter("true", os.environ)
    os.symlink("/removed/python3.7", "python")
    with pytest.raises(BuildcfgError, match=r"link to /removed/python3\.7, which has gone"):
        ask_interpreter("./python", os.environ)


def test_python_2():
    python = next(PYENV.glob("2.*/bin/python"), None)
    if python is None:
        pytest.skip("pyenv has no Python 2")
    with pytest.raises(BuildcfgError, match=r"it is Python 2\.7"):
        ask_interpreter(str(python), os.environ)


def test_every_copy_along_the_path(shop, env):
    shop.write("early/both.py")
    shop.write("early/ns/one.py")
    shop.write("early/data/unrelated.txt")
    for path in ("both/__init__.py", "both/inner.py", "ns/one.py", "ns/two.py", "data.py"):
        env.write(path)
    finder = Finder(env.ask(PYTHONPATH="early"))
    for name in ("both", "ns", "ns.one", "ns.two", "data"):
        assert finder.find(name).file == real_file(env, name, PYTHONPATH="early")
    assert finder.find("both.inner") is None
    copies = {
        name: [each.file for each in finder.find_all(name)] for name in ("ns.one", "both.inner")
    }
    assert copies == {
        "ns.one": [f"{shop.folder}/early/ns/one.py", f"{env.site}/ns/one.py"],
        "both.inner": [f"{env.site}/both/inner.py"],
    }


def test_a_zipped_egg_is_found_but_not_read(env):
    with zipfile.ZipFile(env.site / "old-1.egg", "w") as egg:
        egg.writestr("old/__init__.py", "")
        egg.writestr("old/inner.py", "")
    env.write("old.py")
    env.write(
        "easy-install.pth",
        "import sys; sys.__plen = len(sys.path)\n./old-1.egg\n"
        "import sys; new = sys.path[sys.__plen:]; del sys.path[sys.__plen:]; "
        "p = getattr(sys, '__egginsert', 0); sys.path[p:p] = new; sys.__egginsert = p + len(new)\n",
    )
    assert real_file(env, "old.inner") == f"{env.site}/old-1.egg/old/inner.py"
    finder = Finder(env.ask())
    assert (finder.find("old.inner").file, finder.find("old.absent")) == (None, None)


def test_the_hooks_of_setuptools(shop, env):
    setuptools = pytest.importorskip("setuptools")
    site = Path(setuptools.__file__).parents[1]
    for name in ("setuptools", "pkg_resources", "_distutils_hack", "distutils-precedence.pth"):
        (env.site / name).symlink_to(site / name)
    write = (
        "from setuptools.namespaces import Installer as I; i = I(); print(i._gen_nspkg_line('ns'))"
    )
    env.write("ns-nspkg.pth", subprocess.check_output([env.python, "-c", write], text=True))
    env.write("ns/__init__.py", "raise SystemExit('never run')")
    env.write("ns/inner.py")
    for choice in ("local", "stdlib")[: 2 if sys.version_info < (3, 12) else 1]:
        python = env.ask(SETUPTOOLS_USE_DISTUTILS=choice)
        found = Finder(python).find("distutils.core").file
        assert found == real_file(env, "distutils.core", SETUPTOOLS_USE_DISTUTILS=choice)
    assert python.hooks == {}
    assert Finder(python).find("ns").file is None
    assert Finder(python).find("ns.inner").file == real_file(env, "ns.inner")
