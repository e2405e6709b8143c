"""Profiles whose compiler or libraries have not been installed."""

import pytest
from configure_support import declared, ways_out, write

INSTALL = "help: install the profile mine: fetch "


def with_profile(project, text, needs=""):
    install = '[install]\napt = ["fetch-tool"]\ncommand = ["fetch", "{folder}"]'
    write(project.source / "toolchains/mine.toml", f"schema = 1\n{text}\n{install}\n")
    return project.create(needs)


@pytest.mark.parametrize(
    ("text", "needs", "code"),
    [
        ('[variables]\nCXX = "{folder}/g++"\nCC = "{folder}/gcc"', "", "unusable-compiler"),
        ('[variables]\nNVCC = "{folder}/nvcc"', 'cuda = "required"', "unusable-dependency"),
        ('flags = ["--with-ccache={folder}"]', "", "missing-dependency"),
        ('flags = ["--with-mkl={folder}"]', 'blas = "optional"', "missing-dependency"),
        ('flags = ["--with-own={folder}/sub"]', declared("own"), "missing-dependency"),
    ],
    ids=["compiler", "nvcc", "launcher", "known library", "declared library"],
)
def test_it_is_refused_before_anything_is_probed(project, text, needs, code):
    said = with_profile(project, text, needs).refuse(code, "--toolchain=mine")
    assert (said.count("error["), said.count(INSTALL), ways_out(said)) == (1, 1, [])
    assert "apt-get install fetch-tool" in said
    assert "exit status" not in (project.build / "config.log").read_text()


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ('flags = ["--add={folder}"]', []),
        ('flags = ["--with-zlib={folder}"]', ["--with-zlib=/usr"]),
        ('[variables]\nNVCC = "{folder}/nvcc"', []),
    ],
    ids=["only searched", "overridden", "optional"],
)
def test_a_folder_that_is_not_needed_may_be_absent(project, text, arguments):
    with_profile(project, text, 'zlib = "required"\ncuda = "optional"')
    project.configure("--toolchain=mine", "--cuda=no", *arguments)
    assert project.config["dependencies"]["zlib"]["prefix"] == "/usr"


def test_installing_is_not_offered_for_a_contradiction(project):
    with_profile(project, 'flags = ["--with-mkl={folder}"]', 'blas = "required"')
    said = project.refuse("conflicting-flags", "--toolchain=mine", "--with-openblas")
    assert INSTALL not in said
    assert ways_out(said)


def test_install_missing_runs_the_command_of_a_profile_that_asks_for_it(project):
    made = project.library("own", "int own();", "int own() { return 1; }")
    write(project.source / "toolchains/fill.sh", f'cp -R "{made}" "$1"')
    install = '[install]\ncommand = ["sh", "{here}/fill.sh", "{folder}"]\n'
    for name, more in {"printed": "", "mine": "up-front = true"}.items():
        profile = f'schema = 1\nflags = ["--with-own={{folder}}"]\n{install}{more}'
        write(project.source / f"toolchains/{name}.toml", profile)
    project.create(declared("own"))
    project.refuse("missing-dependency", "--toolchain=mine")
    project.refuse("missing-dependency", "--toolchain=printed", "--install-missing")
    assert "installing the profile" in project.configure("--toolchain=mine", "--install-missing")
    assert "installing" not in project.configure("--toolchain=mine", "--install-missing")
