"""`buildcfg doctor` as people and scripts use it."""

import json
import os
import pty
import subprocess
import sys
import xml.etree.ElementTree

import pytest

import buildcfg


@pytest.fixture
def sick(patient):
    patient.publish("needed", "1.0")
    patient.install("My-Pkg", "1.0", "needed", files={"mine/__init__.py": "import needed"})
    patient.package("user", "import mine")
    return patient


def test_one_screen(sick):
    done = sick.command("--python", str(sick.prefix))
    assert (done.returncode, done.stderr) == (1, "")
    assert done.stdout.replace(sick.python, "PYTHON").splitlines()[1:] == [
        "1 of 3 packages is sound; 1 broken, 1 suspect",
        "",
        "broken: My-Pkg",
        "  My-Pkg 1.0 imports needed, which is not installed",
        "  packages that import it: user",
        "",
        "To mend it, run:",
        "  PYTHON -m pip install --prefer-binary needed",
        "",
        "-v shows the evidence and what was not checked; --confirm really imports the suspects",
    ]
    assert "mine/__init__.py:1" in sick.command("--python", sick.python, "-v").stdout


def test_the_json_is_what_the_function_returns(sick):
    document = json.loads(sick.command("--python", sick.python, "--format", "json").stdout)
    report = sick.examine()
    assert document["packages"] == [vars(each) for each in report.packages]
    assert document["findings"] == json.loads(json.dumps([vars(f) for f in report.findings]))
    assert {"schema", "objects", "unchecked"} < set(document)
    assert isinstance(report, buildcfg.Report)
    assert [each.name for each in report.named(buildcfg.Health.BROKEN)] == ["My-Pkg"]


def test_the_other_formats(sick):
    def output(form):
        return sick.command("--python", sick.python, "--format", form).stdout

    assert json.loads(output("sarif"))["runs"][0]["results"][0]["ruleId"] == "missing-dependency"
    assert xml.etree.ElementTree.fromstring(output("junit")).find("*/*/failure") is not None
    assert output("github").startswith("::error")


def test_markdown_hides_the_home_folder_and_keeps_names_as_text(sick):
    sick.package("odd", "raise ImportError('``` <b>\\x1b')")
    text = sick.command(
        "--python", sick.python, "--format", "markdown", HOME=str(sick.folder)
    ).stdout
    assert "~/env/bin/python -m pip install" in text
    assert str(sick.folder) not in text
    assert "````text\nodd 1.0 refuses" in text


@pytest.mark.parametrize("variable", ["VIRTUAL_ENV", "PATH"])
def test_the_active_environment_is_the_default(sick, variable):
    value = sick.prefix if variable == "VIRTUAL_ENV" else f"{sick.prefix}/bin:{os.defpath}"
    assert "broken: My-Pkg" in sick.command(**{variable: str(value)}).stdout


@pytest.mark.parametrize(
    ("name", "verdicts"),
    [
        ("my_pkg", {"My-Pkg": "broken"}),
        ("mine", {"My-Pkg": "broken"}),
        ("USER", {"My-Pkg": "broken", "user": "suspect"}),
        ("pip", {"pip": "ok"}),
    ],
)
def test_naming_a_package(sick, name, verdicts):
    assert {each.name: each.verdict for each in sick.examine(name).packages} == verdicts


def test_an_accepted_finding_takes_its_verdict_with_it(sick):
    for flags in (["--ignore", "missing-dependency"], ["--write-baseline", "known.json"]):
        done = sick.command("--python", sick.python, *flags)
        assert (done.returncode, done.stdout.splitlines()[1]) == (0, "3 of 3 packages are sound")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--python", "/bin/ls"], "Python"),
        (["--python", "/no/such/python"], "no such program"),
        (["usr"], "did you mean user"),
        (["\x1b[2J"], "is not installed"),
        (["--timeout", "nan"], "expected seconds"),
    ],
)
def test_bad_usage(sick, words, message):
    done = sick.command("--python", sick.python, *words)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "\x1b" not in done.stderr


def test_nothing_checked_is_no_pass(patient):
    patient.without_pip()
    assert patient.command("--python", patient.python).returncode == 2
    os.remove(f"{patient.package('pkg')}/METADATA")
    done = patient.command("--python", patient.python)
    assert done.returncode == 2
    assert "no package could be checked" in done.stderr


def test_an_environment_whose_python_was_upgraded(sick):
    os.rename(sick.site.parent, sick.prefix / "lib/python3.9")
    done = sick.command("--python", sick.python)
    assert done.returncode == 2
    assert "are for python3.9" in done.stderr


def test_damaged_input_leaves_only_its_package_unchecked(sick):
    with open(f"{sick.package('garbled')}/METADATA", "wb") as file:
        file.write(bytes(range(256)))
    sick.package("linked", files={"linked/data.bin": "x"})
    os.remove(sick.site / "linked/data.bin")
    os.symlink("nowhere", sick.site / "linked/data.bin")
    report = sick.examine()
    assert sick.verdicts(report) == {
        "garbled": "unchecked",
        "linked": "unchecked",
        "My-Pkg": "broken",
        "user": "suspect",
    }
    assert all(each.reason for each in report.named(buildcfg.Health.UNCHECKED))


def test_confirm_settles_each_suspect(patient):
    patient.package("base", version="2.0")
    patient.package("fine", "import base", "base<2")
    patient.package("fussy", "import base\nassert not base.__file__", "base<2")
    patient.package("slow", "import time; time.sleep(60)", "base<2")
    assert patient.verdicts() == dict.fromkeys(["fine", "fussy", "slow"], "suspect")
    before = sorted(patient.prefix.rglob("*"))
    report = patient.examine(confirm=True, timeout=2)
    assert patient.verdicts(report) == {"fussy": "broken", "slow": "suspect"}
    assert any("AssertionError" in line for line in report.errors[0].evidence)
    assert any("import slow" in line for line in report.unchecked)
    assert sorted(patient.prefix.rglob("*")) == before


def test_confirm_imports_a_named_package_in_which_nothing_was_found(patient):
    patient.package("pkg", "class Both(OSError, IOError): pass")
    assert patient.verdicts(patient.examine(confirm=True)) == {}
    report = patient.examine("pkg", confirm=True)
    assert patient.verdicts(report) == {"pkg": "broken"}
    assert "duplicate base class" in report.errors[0].summary


def test_a_named_submodule_is_followed(patient):
    patient.package("pkg", files={"pkg/config.py": "import absent"})
    assert patient.verdicts(patient.examine("pkg")) == {}
    assert patient.verdicts(patient.examine("pkg.config")) == {"pkg": "broken"}


def test_confirm_imports_an_extension_of_a_package_that_loads_none(patient):
    patient.package("base", version="2.0")
    refuses = patient.extension("pkg.core", "int probe(void) { return 1; }")
    patient.package("pkg", "", "base<2", files=refuses)
    assert patient.verdicts(patient.examine(confirm=True)) == {"pkg": "broken"}


def test_an_active_environment_that_has_gone_is_not_replaced_by_another(patient):
    done = patient.command(VIRTUAL_ENV=str(patient.folder / "gone"))
    assert (done.returncode, done.stdout) == (2, "")
    assert "the active environment" in done.stderr


def test_a_guess_is_called_one(patient):
    patient.package("base", "kept = 1")
    patient.package("pkg", "from base import lost", "base")
    assert "its command is a guess" in patient.command("--python", patient.python).stdout
    assert patient.examine(online=True).errors[0].commands == ()


def test_workers_find_what_one_process_does(sick):
    for name in ("large", "larger"):
        sick.package(name, "import user", files={f"{name}/{n}.txt": "" for n in range(3000)})
    words = [sys.executable, "-I", "-m", "buildcfg", "doctor", "--python", sick.python, "-v"]
    alone = subprocess.run(["taskset", "-c", "0", *words], capture_output=True, text=True)
    assert "affects: large, larger, user" in alone.stdout
    assert subprocess.run(words, capture_output=True, text=True).stdout == alone.stdout


def test_a_terminal_gets_a_progress_bar(sick):
    ours, theirs = pty.openpty()
    words = [sys.executable, "-I", "-m", "buildcfg", "doctor", "--python", sick.python]
    subprocess.run(
        words, stderr=theirs, stdout=subprocess.DEVNULL, env=os.environ | {"TERM": "xterm"}
    )
    assert b"examining" in os.read(ours, 1 << 16)


def test_run_and_explain_point_to_it(patient):
    patient.library("libabsent.so", "")
    patient.package(
        "pkg", "from . import _core", files=patient.extension("pkg._core", flags="-labsent")
    )
    failed = patient.shop.command("run", "--", patient.python, "-c", "import pkg")
    assert failed.stderr.count("buildcfg doctor") == 1
    (patient.here / "log").write_text(patient.shell(f"{patient.python} -c 'import pkg'").stderr)
    assert "buildcfg doctor" in patient.shop.command("explain", "log").stdout
    (patient.here / "log").write_text(
        "main.c:1:10: fatal error: zlib.h: No such file or directory\n"
    )
    assert "buildcfg doctor" not in patient.shop.command("explain", "log").stdout
