"""action.yml, whose shell steps run here as GitHub's runner would run them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from image_support import Image

ROOT = Path(__file__).parents[1]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
*_, INSTALL, CHECK = ACTION["runs"]["steps"]
AWKWARD = "-$(touch ran) `touch ran`; 'a\" *.so"


def run_step(step, **inputs):
    values = {f"inputs.{name}": each.get("default", "") for name, each in ACTION["inputs"].items()}
    values |= {f"inputs.{name.replace('_', '-')}": value for name, value in inputs.items()}
    values["steps.python.outputs.python-path"] = sys.executable
    variables = {name: values[text.strip("${} ")] for name, text in step["env"].items()}
    variables |= {"GITHUB_ACTION_PATH": str(ROOT), "RUNNER_TEMP": os.path.abspath("runner")}
    shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
    done = subprocess.run(shell, env=os.environ | variables, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.fixture
def gate(shop):
    """With the tests' own buildcfg in place of the one that the action installs."""
    shop.write("runner/buildcfg-action/bin/python", f'#!/bin/sh\nexec "{sys.executable}" "$@"')
    os.chmod("runner/buildcfg-action/bin/python", 0o755)
    return lambda **inputs: run_step(CHECK, **inputs)


def wheel(shop, folder, source):
    shop.library("pack/libpack.so", source, "-Wl,-soname,libpack.so")
    shop.write("pack-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: pack\nVersion: 1.0")
    name = f"{folder}/pack-1.0-py3-none-linux_x86_64.whl"
    shop.sh(f"mkdir {folder} && {sys.executable} -m zipfile -c {name} pack pack-1.0.dist-info")


def test_the_three_checks_all_run_and_fail(shop, gate):
    wheel(shop, "last", "void a(void) {} void b(void) {}")
    wheel(shop, "dist", "#include <stdlib.h>\nvoid a(void) { reallocarray(0, 1, 1); }")  # 2.26
    status, said = gate(
        old="last/*.whl",
        new="dist/*.whl",
        wheel="dist/*.whl\r\n",
        target="manylinux_2_17",
        image=Image({"a": ""}, Entrypoint=["/start"]).save(),
    )
    codes = re.findall(r"^::error title=buildcfg%3A ([\w-]+)", said, re.MULTILINE)
    assert (status, codes) == (1, ["abi-break", "missing-version", "broken-entry-point"]), said


def test_a_sound_release_passes_whatever_its_files_are_called(shop, gate):
    wheel(shop, "dist", "void a(void) {}")
    shutil.copy("pack/libpack.so", AWKWARD)
    inputs = {"wheel": "dist/*.whl", "target": "manylinux_2_28", "python": sys.executable}
    status, said = gate(old=AWKWARD, new="pack/libpack.so", **inputs)
    assert (status, said.count("no errors"), os.path.exists("ran")) == (0, 2, False), said


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "nothing to check"),
        ({"old": "a"}, "the input old needs the input new"),
        ({"wheel": "dist/*.whl"}, "no file matches dist/*.whl"),
        ({"image": AWKWARD}, "no such file or folder"),
        ({"image": "a", "doctor": "maybe"}, "doctor: expected"),
    ],
)
def test_what_cannot_be_done_fails_with_an_annotation(gate, inputs, message):
    status, said = gate(**inputs)
    assert (status, os.path.exists("ran")) == (2, False)
    assert message in said.partition("::error title=buildcfg::")[2]


def test_every_input_reaches_the_script_only_as_a_variable():
    assert [step for step in (INSTALL, CHECK) if "${{" in step["run"]] == []
    passed = {f"${{{{ inputs.{name} }}}}" for name in ACTION["inputs"]}
    assert set(CHECK["env"].values()) == passed


@pytest.mark.skipif(not os.environ.get("BUILDCFG_TEST_ACTION"), reason="ci/check action runs it")
def test_it_installs_itself_from_its_checkout(shop):
    assert run_step(INSTALL)[0] == 0
    status, said = run_step(CHECK, image=Image({"a": ""}, Entrypoint=["/start"]).save())
    assert (status, "broken-entry-point" in said) == (1, True), said


@pytest.mark.skipif(not shutil.which("actionlint"), reason="ci/check action installs actionlint")
def test_actionlint_accepts_the_pages_workflow_and_the_steps(shop):
    """It reads an action's inputs, and not its steps, so those are put in a workflow too."""
    page = (ROOT / "docs/release-gate.md").read_text()
    example = re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1]
    shop.write("gate/action.yml", (ROOT / "action.yml").read_text())
    shop.write(".github/workflows/page.yml", example.replace("OWNER/buildcfg@COMMIT", "./gate"))
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    workflow = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}
    shop.write(".github/workflows/steps.yml", yaml.safe_dump(workflow))
    assert shop.sh("git init -q && actionlint") == ""
