"""The command line, without probing anything."""

import shlex
from pathlib import Path

import pytest
from configure_support import REPOSITORY, write
from hypothesis import given, settings
from hypothesis import strategies as st

from buildcfg import BuildcfgError
from buildcfg.configure.backends.installation import install_folders
from buildcfg.configure.probe.dependencies import catalogue
from buildcfg.configure.request.profiles import profile_paths
from buildcfg.configure.request.project import read_project
from buildcfg.configure.request.reading import architectures, read_request
from buildcfg.configure.request.warnings import IdleFlag
from buildcfg.configure.solve.contradictions import contradictions

DLCORE = read_project(REPOSITORY, catalogue())


def request(*words, **environment):
    return read_request(DLCORE, words, environment, Path("/here"), ["./configure"])


@pytest.mark.parametrize(
    ("words", "key", "value"),
    [
        (["--cuda=no"], "with-cuda", "no"),
        (["--cuda=YES"], "with-cuda", "yes"),
        (["--without-cuda", "--with-cuda"], "with-cuda", "yes"),
        (["--disable-mpi"], "with-mpi", "no"),
        (["--with-mkl=../mkl/"], "with-mkl", "/mkl"),
        (["--with-mkl-sequential=/m"], "with-mkl", "/m"),
        (["--with-mkl-sequential"], "with-mkl-threading", "sequential"),
        (["--with-blas=openblas"], "with-openblas", "yes"),
        (["--1bitsgd=yes"], "enable-1bitsgd", "yes"),
        (["--enable-1bitsgd"], "enable-1bitsgd", "yes"),
        (["--with-buildtype=Debug"], "with-buildtype", "debug"),
        (["--prefix", "out"], "prefix", "/here/out"),
        (["--with-build-top=b"], "with-build-top", "/here/b"),
        (["--with-code-coverage=yes"], "with-code-coverage", "yes"),
        (["CUDACXX=/n/nvcc"], "NVCC", "/n/nvcc"),
    ],
)
def test_spellings(words, key, value):
    assert request(*words).value(key) == value


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("--prefx=/x", "did you mean --prefix?"),
        ("--1bitsdg=yes", "did you mean --1bitsgd?"),
        ("--cuda=maybe", "expected yes or no"),
        ("--with-buildtype=relase", "did you mean release?"),
        ("--with-mkl=", "names no folder"),
        ("--without-cuda=yes", "takes no value"),
        ("--prefix", "needs a value"),
        ("--cuda-arch=ampere", "ampere is not a GPU architecture"),
        ("--toolchain=clnag", "did you mean clang?"),
        ("--host=x86_64-pc-windows-msvc", "expected Linux with glibc"),
        ("CXXFLAGS=-DA='b", "no closing quotation"),
        ("CXXFLAGS=-O2\n-g", "cannot handle the control character"),
        ("release", "unknown argument release"),
    ],
)
def test_bad_usage_names_the_cause(word, message):
    with pytest.raises(BuildcfgError) as caught:
        request(word)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("word", "warning"),
    [
        (
            "--with-opnblas",
            "--with-opnblas is unknown, and was ignored; did you mean --with-openblas?",
        ),
        ("--with-tensorrt", "--with-tensorrt is unknown, and was ignored"),
        ("CXXFLAG=-g", "CXXFLAG is unknown, and was ignored; did you mean CXXFLAGS?"),
        ("--with-kaldi=/k", "--with-kaldi means nothing here: dlcore has no Kaldi reader"),
        ("--with-boost=/b", "--with-boost means nothing here: this project does not use boost"),
        ("--add=/nowhere", "--add=/nowhere: no such folder"),
    ],
)
def test_a_dropped_request_is_never_quiet(word, warning):
    assert list(map(str, request(word).warnings)) == [warning]


def test_option_checking_can_be_fatal_or_off():
    assert request("--disable-option-checking", "--with-opnblas").warnings == ()
    with pytest.raises(BuildcfgError, match="--with-opnblas is unknown"):
        request("--with-opnblas", "--enable-option-checking=fatal")


def test_every_flag_of_cntk_is_accepted():
    switches = "cuda mpi asgd 1bitsgd gdr python java csharp with-code-coverage with-deps"
    folders = """mkl cuda cudnn cub nccl gdk-include gdk-nvml-lib opencv libzip boost protobuf mpi
        kaldi halide swig jdk py27-path py34-path py35-path py36-path acml"""
    read = request(
        "--enable-option-checking=fatal",
        *(f"--{name}=yes" for name in switches.split()),
        *(f"--with-{name}=/opt/{name}" for name in folders.split()),
        *("--with-py-versions=27 35", "--with-build-version=2.7", "--add", "/usr"),
    )
    assert read.folder("libzip") == Path("/opt/libzip")
    assert all(isinstance(warning, IdleFlag) for warning in read.warnings)


def test_arguments_beat_profiles_which_beat_the_environment():
    assert request(CXX="a").value("CXX") == "a"
    assert request("--toolchain=clang", CXX="a").settings["CXX"].origin == "profile clang"
    assert request("CXX=b", "--toolchain=clang", CXX="a").value("CXX") == "b"


def test_profiles_add_their_flags_up(tmp_path):
    mine = write(tmp_path / "mine.toml", 'schema = 1\n[variables]\nCXXFLAGS = "-g"')
    read = request("--toolchain=clang-libcxx", f"--toolchain={mine}")
    assert read.flags("CXXFLAGS") == ("-stdlib=libc++", "-g")


@pytest.mark.parametrize("name", profile_paths(REPOSITORY))
def test_bundled_profiles_hold_only_known_flags(name):
    read = request(f"--toolchain={name}")
    assert read.warnings == ()
    assert any(setting.origin == f"profile {name}" for setting in read.settings.values())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[variabels]", "variabels: unknown key; did you mean variables?"),
        ('[variables]\ncxx = "g++"', "variables.cxx: unknown key; did you mean CXX?"),
        ('flags = ["--hots=x"]', "flags: unknown flag --hots; did you mean --host?"),
    ],
)
def test_a_mistyped_profile_names_the_file_and_key(tmp_path, text, message):
    path = write(tmp_path / "mine.toml", f"schema = 1\n{text}")
    with pytest.raises(BuildcfgError) as caught:
        request(f"--toolchain={path}")
    assert str(caught.value) == f"{path}: {message}"


def test_architectures_as_people_write_them():
    assert architectures(request("--cuda-arch=sm_75, 8.6;9.0a 12.0+PTX")) == (
        "75",
        "86",
        "90a",
        "120",
    )


def test_relative_folders_in_flags_survive_mesons_other_folder():
    assert request("CPPFLAGS=-Ia -isystem b -DX").flags("CPPFLAGS") == (
        *("-I/here/a", "-isystem", "/here/b", "-DX"),
    )


def test_folders_as_debians_packaging_passes_them():
    folders = install_folders(
        request("--prefix=/usr", "--libdir=${prefix}/lib/x", "--sysconfdir=/etc")
    )
    assert folders == {
        "prefix": "/usr",
        "bindir": "/usr/bin",
        "libdir": "/usr/lib/x",
        "sysconfdir": "/etc",
    }


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("--1bitsgd=yes --mpi=no", "--1bitsgd=yes needs mpi, and --mpi=no forbids it"),
        ("--without-protobuf", "buildcfg.toml needs protobuf, and --without-protobuf forbids it"),
        ("--cuda-arch=80 --cuda=no", "--cuda-arch=80 needs cuda, and --cuda=no forbids it"),
        ("--with-mkl --with-openblas", "--with-mkl and --with-openblas each ask for the one BLAS"),
        (
            "--without-mkl --without-openblas",
            "--without-mkl and --without-openblas leave no BLAS to use",
        ),
    ],
)
def test_contradictions(words, reason):
    assert [rejection.reason for rejection in contradictions(request(*words.split()))] == [reason]


def test_an_edit_overrides_what_it_cannot_delete():
    read = request("--with-mkl-sequential=/m", "--mpi=no", CXX="clang++")
    edited = read.edited({"CXX": "", "with-mpi": "", "with-mkl-threading": ""})
    assert edited.command_line() == "./configure --with-mkl=/m CXX="


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.text(" '\"$`\\#;*=aé", min_size=1), min_size=1, max_size=3))
def test_an_offered_command_line_means_the_same_to_a_shell(flags):
    line = request(f"CXXFLAGS={shlex.join(flags)}").command_line()
    assert request(*shlex.split(line)[1:]).flags("CXXFLAGS") == tuple(flags)
