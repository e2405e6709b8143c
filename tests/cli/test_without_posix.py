"""The portable commands, in a Python that is made to lack what Windows lacks.

This is an imitation, which catches a careless import. `ci/check on-windows` has a real one.
"""

import json
import subprocess
import sys

import pytest

AS_ON_WINDOWS = """
import importlib, mmap, os, pkgutil, signal, subprocess, sys
import buildcfg.base.host as host

os.O_BINARY, sys.platform = 0, "win32"
importlib.reload(host)
sys.platform = "linux"
for name in [name for name in sys.modules if name.startswith("buildcfg") and name != host.__name__]:
    del sys.modules[name]
sys.modules |= dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"])
absent = {
    os: "fork geteuid getuid killpg pread sched_getaffinity sysconf uname RTLD_ O_NONBLOCK O_CLO",
    signal: "SIGBUS SIGKILL SIGPIPE SIGTRAP SIGHUP SIGCHLD",
    mmap: "MAP_ PROT_",
}
for module, starts in absent.items():
    for name in [name for name in vars(module) if name.startswith(tuple(starts.split()))]:
        delattr(module, name)
for top in "base binaries environments inspector logs report".split() if len(sys.argv) < 2 else ():
    package = importlib.import_module(f"buildcfg.{top}")
    for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        print(importlib.import_module(found.name).__name__)
from buildcfg.cli import main
sys.exit(sys.argv[1:] and main(sys.argv[1:]) or 0)
"""


def command(*words):
    words = [sys.executable, "-I", "-c", AS_ON_WINDOWS, *words]
    return subprocess.run(words, capture_output=True, text=True)


def test_every_module_under_the_portable_commands_imports():
    done = command()
    assert (done.returncode, done.stderr) == (0, "")
    assert "buildcfg.environments.cures.treating" in done.stdout.split()


def test_the_three_commands_find_a_missing_dll(windows):
    windows.fake_python("env")
    site = "env/Lib/site-packages"
    windows.stub_dll(f"{site}/fast.pyd", "PyInit_fast", needs=[("leaf.dll", "leaf")])
    windows.write(f"{site}/fast-1.0.dist-info/METADATA", "Name: fast\nVersion: 1.0")
    windows.write(f"{site}/fast-1.0.dist-info/RECORD", "fast.pyd,,")
    windows.write(
        "log",
        "ImportError: DLL load failed while importing f: The specified module could not be found",
    )
    for words in ("inspect --python env --import fast", "doctor --python env", "explain log"):
        done = command(*words.split(), "--format", "json")
        assert (done.returncode, done.stderr) == (1, "")
        assert [each["code"] for each in json.loads(done.stdout)["findings"]] == ["missing-library"]


@pytest.mark.parametrize(
    ("words", "sentence"),
    [("configure", "runs only on Linux"), ("inspect /bin/sh", "only when it runs on Linux")],
)
def test_what_needs_linux_says_so(words, sentence):
    done = command(*words.split())
    assert done.returncode == 2
    assert sentence in done.stderr
