"""The command line, its formats, and bad input."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from buildcfg.report.catalogue import explanations

HERE = "-Wl,-rpath,'$ORIGIN'"
CALLS_BASE = "int base(void); int main(void) { return base(); }"


@pytest.fixture
def broken(shop):
    shop.library("libbase.so", "int base(void) { return 0; }")
    shop.program("app", CALLS_BASE, "-lbase")
    return shop


def test_json_has_the_documented_shape(broken):
    done = broken.command("inspect", "app", "--format", "json")
    report = json.loads(done.stdout)
    assert done.returncode == 1
    assert list(report) == ["schema", "objects", "findings", "unchecked"]
    assert report["objects"][0] == {
        "path": os.path.abspath("app"),
        "needed_by": None,
        "found_by": "argument",
    }
    keys = ["code", "severity", "summary", "objects", "symbols", "evidence", "fix", "keys"]
    assert [list(finding) for finding in report["findings"]] == [keys]
    assert report["findings"][0]["summary"] == broken.inspect("app").findings[0].summary


def test_text_env_and_ignore(broken):
    text = broken.command("inspect", "app").stdout
    assert text.startswith("error[missing-library]: app cannot find libbase.so")
    assert text.endswith("1 error in 3 files\n")
    assert broken.command("inspect", "app", "--env", "LD_LIBRARY_PATH=.").returncode == 0
    assert broken.command("inspect", "--ignore", "Missing-Library", "app").returncode == 0


def test_loads_happen_in_the_order_written(shop):
    shop.host()
    shop.library("libbase.so", "int base(void) { return 0; }")
    shop.library("plugin.so", CALLS_BASE)
    base, plugin = ["--dlopen-global", "./libbase.so"], ["--dlopen", "./plugin.so"]
    assert shop.command("inspect", "host", *base, *plugin).returncode == 0
    assert shop.command("inspect", *plugin, "host", *base).returncode == 1


def test_tree_and_why(shop):
    source = "namespace net { int size(int) { return 0; } }"
    shop.library("libdeep.so", source, compiler="g++")
    shop.library(
        "libtop.so", source + "int top() { return net::size(1); }", f"-ldeep {HERE}", "g++"
    )
    shop.program("app", "int main() {}", "-ltop -Wl,--enable-new-dtags,-rpath,$PWD")
    text = shop.command("inspect", "app", "--tree", "--why", "net::size").stdout
    assert f"\n    libdeep.so => {shop.folder}/libdeep.so  [RUNPATH of libtop.so]\n" in text
    assert f"  defined in {shop.folder}/libdeep.so\n" in text
    assert f"  {shop.folder}/libtop.so wins for libtop.so\n" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("inspect", "name either the files"),
        ("inspect absent", "absent cannot be read: no such file"),
        ("inspect text", "text is not an ELF file"),
        ("inspect empty", "empty is empty"),
        ("inspect fifo", "is a FIFO"),
        ("inspect loop", "symbolic links"),
        ("inspect folder", "no ELF or PE file in folder"),
        ("inspect /bin/sh --quik", "did you mean --quick?"),
        ("inspect /bin/sh --env PATH", "NAME=VALUE"),
        ("inspect /bin/sh --ignore static-tsl", "did you mean static-tls?"),
        ("inspect /bin/sh --import torch", "--import needs --python"),
        ("inspect /bin/sh --sysroot absent", "absent is not a folder"),
        ("inspect --python /bin/false --import x", "did not answer as a Python"),
        ("inspct", "did you mean inspect?"),
    ],
)
def test_bad_usage_is_a_message_and_status_2(shop, arguments, message):
    shop.sh("echo hello > text; touch empty; mkfifo fifo; ln -s loop loop; mkdir folder")
    shop.sh("mkfifo folder/libfifo.so; ln -s . folder/again; ln -s loop.so folder/loop.so")
    done = shop.command(*arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_a_fifo_on_the_search_path_does_not_hang(broken):
    broken.sh("rm libbase.so && mkfifo libbase.so")
    report = broken.inspect("app", env={"LD_LIBRARY_PATH": "."})
    broken.expect(report, "unloadable-library", "error", "FIFO")


def test_an_enormous_file_is_not_read_whole(broken):
    broken.sh("truncate -s 64G libbase.so")  # sparse
    assert broken.inspect("app", env={"LD_LIBRARY_PATH": "."}).findings == ()


def test_an_unreadable_library(broken):
    broken.sh("chmod 0 libbase.so")
    # Root reads everything unless it gives that right up.
    drop = "setpriv --bounding-set=-dac_override,-dac_read_search" if os.geteuid() == 0 else ""
    command = f"{drop} {sys.executable} -I -m buildcfg inspect"
    broken.fails(f"{command} app --env LD_LIBRARY_PATH=.", "cannot be opened: permission denied")
    broken.fails(f"{command} libbase.so", "cannot be read: permission denied")


def test_names_cannot_drive_the_terminal(shop):
    name = "lib\x1b[31m\n\udcffred.so"
    shop.library("libbase.so", "int base(void) { return 0; }")
    shop.program("app", CALLS_BASE, "-lbase")
    subprocess.run(["patchelf", "--replace-needed", "libbase.so", name, "app"], check=True)
    text = shop.command("inspect", "app", "--tree").stdout
    assert "\x1b" not in text
    assert r"lib\x1b[31m\n\udcffred.so" in text
    assert (
        name
        in json.loads(shop.command("inspect", "app", "--format=json").stdout)["findings"][0][
            "summary"
        ]
    )


def test_a_long_scan_shows_progress_on_a_terminal(shop):
    shop.program("many/app", "int main() {}")
    shop.sh("for n in $(seq 30); do cp many/app many/app$n; done")
    ours, theirs = pty.openpty()
    command = [sys.executable, "-I", "-m", "buildcfg", "inspect", "many", "--quick"]
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    )
    os.close(theirs)
    assert b"inspecting" in os.read(ours, 1 << 16)
    assert done.stdout.endswith(b"no errors in 33 files\n")
    assert shop.command("inspect", "many", "--quick").stderr == ""


@pytest.mark.parametrize("code", explanations())
def test_every_code_is_explained(code):
    for heading in (f"## {code}\n", "### Cause", "### Example", "### Cures", "### Blind spots"):
        assert heading in explanations()[code]


def test_explain_and_the_docs_share_their_text(shop):
    root = Path(__file__).parents[2]
    page = (root / "docs/codes.md").read_text()
    assert page == shop.sh(f"{sys.executable} {root}/ci/generate-docs --print")
    assert shop.command("explain", "error[static-tls]").stdout in page
    assert "static-tls  " in shop.command("explain").stdout
