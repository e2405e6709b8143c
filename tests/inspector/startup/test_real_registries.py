"""Other people's registries, which the interpreter does not know by name."""

import subprocess
import sys
import sysconfig

import pytest
from arm import ARM_PACKAGES
from startup_lab import EVERYTHING, Lab, names_of, text_of

import buildcfg


def expect_clash(lab, key):
    assert key in lab.run().stderr
    (finding,) = lab.findings()
    assert (finding.code, finding.severity) == ("duplicate-registration", "error")
    assert f"both register '{key}'" in finding.summary
    assert names_of(finding) == {"libone.so", "libtwo.so"}


@pytest.mark.parametrize(
    ("runtime", "visibility", "fatal"),
    [("", "hidden", True), ("", "default", False), ("lite:", "hidden", False)],
)
def test_protobuf(tmp_path, runtime, visibility, fatal):
    lab = Lab(tmp_path)
    lab.write("net.proto", 'syntax = "proto3"; message Layer { string name = 1; }')
    lab.sh(f"""
        protoc --cpp_out={runtime}. net.proto
        g++ -fPIC -fvisibility={visibility} -c net.pb.cc
        for name in one two; do g++ -s -shared net.pb.o -lprotobuf -o lib$name.so; done""")
    lab.link_program("one", "two")
    if fatal:
        expect_clash(lab, "net.proto")
    else:
        assert lab.run().returncode == 0
        assert not lab.findings()


FLAGS = {
    "gflags": ('#include <gflags/gflags.h>\nDEFINE_int32(threads, 1, "");', "", "-lgflags"),
    "abseil": (
        '#include <absl/flags/flag.h>\nABSL_FLAG(int, threads, 1, "");',
        "",
        "$(/usr/bin/pkg-config --libs absl_flags)",
    ),
    "abseil, hidden": (
        '#include <absl/flags/flag.h>\nABSL_FLAG(int, threads, 1, "");',
        "-fvisibility=hidden",
        "$(/usr/bin/pkg-config --libs absl_flags)",
    ),
    "llvm": (
        '#include <llvm/Support/CommandLine.h>\nstatic llvm::cl::opt<int> option("threads-used");',
        "$(llvm-config --cxxflags)",
        "$(llvm-config --ldflags --link-shared --libs)",
    ),
}


@pytest.mark.parametrize("kind", FLAGS)
def test_a_flag_in_two_libraries(tmp_path, kind):
    source, flags, libraries = FLAGS[kind]
    lab = Lab(tmp_path)
    for name in ("one", "two"):
        lab.write(f"{name}.cc", source)
        lab.sh(f"g++ -s -fPIC -shared {flags} {name}.cc {libraries} -o lib{name}.so")
    lab.link_program("one", "two")
    expect_clash(lab, "threads-used" if kind == "llvm" else "threads")


def test_an_option_that_llvm_has_built_in(tmp_path):
    source, flags, libraries = FLAGS["llvm"]
    lab = Lab(tmp_path)
    lab.write("one.cc", source.replace("threads-used", "unroll-threshold"))
    lab.sh(f"g++ -s -fPIC -shared {flags} one.cc {libraries} -o libone.so")
    lab.link_program("one")
    assert "registered more than once" in lab.run().stderr
    (finding,) = lab.findings()
    assert "has 'unroll-threshold' built in" in finding.fix[0]


BINDINGS = """
#include <pybind11/pybind11.h>
namespace py = pybind11;
struct Shape { virtual ~Shape() = default; };
struct Circle : Shape {};
struct Point {};
PYBIND11_MODULE(base, m) { py::class_<Shape>(m, "Shape"); py::class_<Point>(m, "Point"); }
PYBIND11_MODULE(derived, m) { py::class_<Circle, Shape>(m, "Circle"); }
"""


@pytest.mark.parametrize("compiler", ["g++ -O2", "clang++ -O0"] if EVERYTHING else ["g++ -O2"])
def test_pybind11_warns_of_a_class_bound_twice_but_not_of_a_base(tmp_path, compiler):
    lab = Lab(tmp_path)
    *common, base, derived = BINDINGS.splitlines()
    includes = f"$({sys.executable} -m pybind11 --includes)"
    suffix = ".so" if ARM_PACKAGES else sysconfig.get_config_var("EXT_SUFFIX")
    for name, module in (("base", base), ("derived", derived)):
        lab.write(f"{name}.cc", "\n".join([*common, module]))
        lab.sh(f"{compiler} -std=c++17 -s -fPIC -shared {includes} {name}.cc -o {name}{suffix}")
    lab.sh(f"mkdir vendored; cp base{suffix} vendored; touch vendored/__init__.py")

    def outcome(*modules):
        if ARM_PACKAGES:  # buildcfg cannot start that Python, so the files are named
            python = f"{ARM_PACKAGES}/usr/bin/python3.11"
            paths = [f"{tmp_path}/{module.replace('.', '/')}.so" for module in modules]
            emulated = lab.run(python, "-Sc", f"import {', '.join(modules)}")
            return emulated.stderr, lab.findings(python, dlopen=paths)
        command = [sys.executable, "-c", f"import {', '.join(modules)}"]
        native = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        env = {"PYTHONPATH": str(tmp_path)}
        report = buildcfg.inspect(
            python=sys.executable, loads=map(buildcfg.Import, modules), env=env
        )
        return native.stderr, [f for f in report.findings if f.code == "duplicate-registration"]

    assert outcome("base", "derived") == ("", [])
    message, (finding,) = outcome("base", "vendored.base")
    assert "is already registered" in message
    assert finding.severity == "warning"
    assert "both bind Point and Shape with pybind11" in text_of(finding)
