"""Awkward paths and flags, and runs that do not finish."""

import shlex
import signal
import subprocess
import time

import pytest
from configure_support import Project, declared, needs_cuda, write

AWKWARD = "a b'c\"d$e#f\u00e9"
PRINT_TEXT = '#include <stdio.h>\n#include <odd.h>\nint main() { printf("%d %s", odd(), TEXT); }'


def snapshot(project):
    names = ("Makefile", "config.json", "config.status")
    return [(project.build / name).read_bytes() for name in names]


def test_spaces_quotes_and_dollars_in_every_path_and_flag(tmp_path):
    project = Project(tmp_path, source=f"source {AWKWARD}", build=f"build {AWKWARD}")
    library = project.library(
        "odd", "int odd();", "int odd() { return 1; }", prefix=f"odd {AWKWARD}"
    )
    project.create(declared("odd"), PRINT_TEXT)
    prefix = tmp_path / f"prefix {AWKWARD}"
    flags = shlex.join(['-DTEXT="it\'s $HOME, `id` \\"#1\\""', "-DLETTER='x'"])
    project.configure(f"--with-odd={library}", f"--prefix={prefix}", f"CPPFLAGS={flags}")
    project.succeed("./config.status")
    project.make("install")
    assert project.succeed(prefix / "bin/app") == '1 it\'s $HOME, `id` "#1"'
    assert project.make() == "make: nothing to do\n"


@pytest.mark.parametrize("character", ":,|")
def test_a_character_that_cannot_be_carried_is_refused_by_name(project, character):
    library = project.library(
        "odd", "int odd();", "int odd() { return 1; }", prefix=f"a{character}b"
    )
    said = project.create(declared("odd")).refuse("unusable-dependency", f"--with-odd={library}")
    assert f"cannot be used because of its '{character}'" in said


@needs_cuda
@pytest.mark.parametrize("character", '`"')
def test_a_folder_that_nvcc_cannot_carry(tmp_path, character):
    project = Project(tmp_path, source=f"a{character}b").create('cuda = "required"')
    said = project.refuse("unusable-dependency", "--with-buildtype=debug")
    assert f"because of its '{character}': nvcc" in said


def test_a_refusal_leaves_the_earlier_configuration_whole(project):
    project.create().configure()
    before = snapshot(project)
    for arguments in (["CXX=g++-99"], ["-Dno_such_option=1"]):
        done = project.run(*project.command(*arguments))
        assert (done.returncode, "the earlier configuration stands" in done.stdout) == (1, True)
    assert snapshot(project) == before
    project.make("check")


def test_a_full_disk_leaves_the_earlier_configuration_whole(project):
    """/dev/full stands in for the disk, at the very last file to be written."""
    project.create().configure()
    before = snapshot(project)
    (project.build / ".buildcfg/Makefile.new").symlink_to("/dev/full")
    done = project.run(*project.command("CXXFLAGS=-g"))
    assert (done.returncode, "No space left on device" in done.stdout) == (2, True)
    assert snapshot(project) == before
    project.make("check")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_second_configure_and_an_interrupt(project, ending):
    project.create().configure()
    before = snapshot(project)
    # A compiler that stalls while Meson, the last step, is setting the project up.
    marker = project.folder / "stalled"
    stall = f"touch {marker}; while [ -e {marker} ]; do sleep 0.1; done; exit 1"
    script = f'#!/bin/sh\ncase $* in *sanity*) {stall}; esac\nexec g++ "$@"\n'
    write(project.folder / "stall++", script).chmod(0o755)
    first = subprocess.Popen(
        project.command(f"CXX={project.folder}/stall++"),
        cwd=project.build,
        env=project.environment,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        while not marker.exists():
            assert first.poll() is None
            time.sleep(0.05)
        second = project.run(*project.command("CXXFLAGS=-g"))
        assert (second.returncode, "another configure" in second.stdout) == (2, True)
    finally:
        first.send_signal(ending)
        said = first.communicate()[1]
        marker.unlink(missing_ok=True)
    assert (first.returncode != 0, said) == (True, b"")
    assert snapshot(project) == before
    project.make("check")


def test_a_moved_build_folder_says_so(project):
    project.create().configure()
    project.build = project.build.rename(project.folder / "moved")
    done = project.run("make")
    assert (done.returncode, "run configure here" in done.stdout) == (2, True)
    project.configure()
    project.make()
