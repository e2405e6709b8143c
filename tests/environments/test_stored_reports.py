"""A repeat of the doctor is served from the cache, but never after anything has changed."""

import json
import os
import subprocess
import sys

import pytest
from virtual_environments import VirtualEnvironment, let_the_clock_tick

from buildcfg.base.tracing import tracing_paths

# Says whether the command had to examine anything.
DOCTOR = """
import sys
from buildcfg.cli import main
main(["doctor", "--python=env", "--format=json", *sys.argv[1:]])
print("buildcfg.environments.consultation" in sys.modules, end="", file=sys.stderr)
"""


class Patient:
    def __init__(self, shop):
        """Its package needs a library and a module that lie outside the environment."""
        self.env = env = VirtualEnvironment(shop.folder / "env")
        shop.library("outside/libone.so", "int probe(void) { return 0; }")
        os.mkdir("first")
        path = shop.extension(
            "_c", "", f"-Loutside -lone -Wl,-rpath,{shop.folder}/first:{shop.folder}/outside"
        )
        os.rename(path, env.site / path)
        shop.write("project/helper.py", "import json")
        env.write("project.pth", str(shop.folder / "project"))
        env.write("pkg.py", "import _c, helper, json")
        env.write("pkg-1.dist-info/METADATA", "Name: pkg\nVersion: 1\n")
        env.write("pkg-1.dist-info/RECORD", "pkg.py,,\n")

    def ask(self, *words, **variables):
        """The verdicts, the whole output, and whether it was worked out afresh."""
        let_the_clock_tick()
        command = [sys.executable, "-I", "-c", DOCTOR, *words]
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
        assert done.stderr in ("True", "False"), done.stderr
        verdicts = [each["verdict"] for each in json.loads(done.stdout)["packages"]]
        return verdicts, done.stdout, done.stderr == "True"


@pytest.fixture
def patient(shop, fact_cache):
    return Patient(shop)


@pytest.mark.parametrize(
    "command",
    [
        "f=$(echo env/lib/*/site-packages/pkg.py); cp -p $f old; sed s/json/gone/ old > $f; "
        "touch -r old $f",
        "sed -i s/json/gone/ project/helper.py",
        "rm outside/libone.so",
        "gcc -shared -xc /dev/null -o first/libone.so",
        "echo 'import gone' > helper.py",
    ],
)
def test_a_change_anywhere_is_seen(shop, patient, command):
    verdicts, output, _ = patient.ask()
    assert verdicts == ["ok"]
    shop.sh("env/bin/python -c 'import pkg' > log.txt", PYTHONDONTWRITEBYTECODE="")
    assert patient.ask() == (verdicts, output, False)
    shop.sh(command)
    shop.fails("env/bin/python -Bc 'import pkg' --", PYTHONPYCACHEPREFIX="/nowhere")
    verdicts, _, afresh = patient.ask()
    assert afresh
    assert verdicts != ["ok"]


def test_a_stored_finding_is_printed_as_it_was(shop, patient):
    shop.write("project/helper.py", "import gone")
    verdicts, output, _ = patient.ask()
    assert json.loads(output)["findings"]
    assert patient.ask() == (verdicts, output, False)


def test_another_request_is_answered_afresh(patient):
    patient.ask()
    assert not patient.ask(OLDPWD="/elsewhere")[2]
    assert patient.ask("pkg")[2]
    assert patient.ask(LD_LIBRARY_PATH="/opt")[2]
    assert [patient.ask("--confirm")[2] for _ in range(2)] == [True, True]


def test_a_trace_has_the_paths_of_forked_workers(shop):
    with tracing_paths(os.open("log", os.O_CREAT | os.O_RDWR | os.O_APPEND)) as trace:
        trace.skip(["skipped"])
        if (worker := os.fork()) == 0:
            os.path.exists("absent")
            os.path.exists("skipped/file")
            os.listdir(shop.folder)
            os._exit(0)
        os.waitpid(worker, 0)
        assert trace.paths() == [f"{shop.folder}/", "absent"]
        subprocess.run(["true"])
        assert trace.paths() is None
