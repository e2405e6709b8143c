"""`buildcfg explain LOG`, on logs that the real tools have just written."""

import io
import json
import re
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from buildcfg.logs import explain_log, explain_stream
from buildcfg.logs.rules import rules
from buildcfg.report.catalogue import explanations

SAMPLES = Path(__file__).parents[3] / "shared/logs"
LINKERS = ["bfd", "gold", "lld"]
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="no CUDA toolkit here")


def log_of(shop, command, **env):
    """As make would show it: the command, then what it printed."""
    done = shop.run(command, **env)
    assert done.returncode != 0, done.stdout
    return f"{command}\n{done.stdout}make: *** [Makefile:2: all] Error 1\n"


def explain(text):
    return explain_stream(io.BytesIO(text.encode()), "-")


SOURCES = {
    "isnan": ("bool f(double x) { return ::isnan(x); }", "", "std::isnan"),
    "plain isinf": ("bool f(double x) { return isinf(x); }", "", "std::isinf"),
    "include": ("#include <utility>\nint n = std::numeric_limits<int>::max();", "", "<limits>"),
    "fixed width": ("uint8_t byte;", "", "<cstdint>"),
    "missing std": ("#include <string>\nstring name;", "", "write std::string"),
    "incomplete": ("#include <iosfwd>\nvoid f() { std::ostringstream s; }", "", "<sstream>"),
    "throw": ("void f() throw(int);", "-std=c++17", "throw(...)"),
    "standard": ("#error C++17 or later compatible compiler is required", "", "-std=c++17"),
    "-Werror": ("void f() { int idle; }", "-Wall -Werror", "-Wno-error=unused-variable"),
    "flag": ("", "-std=c++99", "does not know -std=c++99"),
    "header": ("#include <cudnn_none.h>", "", "install cuDNN"),
}


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("kind", SOURCES)
def test_source_that_another_release_accepted(shop, kind, compiler):
    source, flags, advice = SOURCES[kind]
    shop.write("a.cc", source)
    (finding,) = explain(
        log_of(shop, f"{compiler} -fdiagnostics-color=always {flags} -c a.cc")
    ).findings
    assert advice in " ".join([finding.summary, *finding.fix])
    assert finding.code != "unrecognised-error"


def test_a_killed_compiler(shop):
    # The signal is the kernel's for memory; a wrapper sends it, to spare this machine's memory.
    shop.write("kill", "#!/bin/sh\nkill -9 $$")
    shop.write("a.cc")
    shop.sh("chmod +x kill")
    shop.expect(
        explain(log_of(shop, "g++ -wrapper ./kill -c a.cc")), "out-of-memory", "error", "-j2"
    )


def test_a_compiler_at_its_memory_limit(shop):
    shop.write("a.cc", '#include <regex>\nstd::regex r("x");')
    shop.expect(explain(log_of(shop, "ulimit -v 100000; g++ -c a.cc")), "out-of-memory", "error")


def test_a_full_disk(shop):
    shop.write("a.c", "int x;")
    shop.expect(explain(log_of(shop, "gcc -S a.c -o /dev/full")), "out-of-space", "error")


REFERENCES = {
    "string ABI": (
        "int f(std::string)",
        "int f(std::string)",
        'f("")',
        "-D_GLIBCXX_USE_CXX11_ABI=0",
        "_GLIBCXX_USE_CXX11_ABI",
    ),
    "parameter": ("int f(long)", "int f(int)", "f(1)", "", "other declarations"),
    "linkage": ('extern "C" int f(int)', "int f(int)", "f(1)", "", 'extern "C"'),
}


@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize(
    ("kind", "form"), [("string ABI", "libnet.a"), ("parameter", "net.o"), ("linkage", "libnet.so")]
)
def test_an_undefined_reference_is_proven_from_the_files(shop, kind, form, linker):
    defined, declared, call, flags, advice = REFERENCES[kind]
    shop.write("net.cc", f"#include <string>\n{defined} {{ return 0; }}")
    shop.write("main.cc", f"#include <string>\n{declared}; int main() {{ return {call}; }}")
    shop.sh(
        f"g++ -c -fPIC {flags} net.cc && g++ -c main.cc && ar rcs libnet.a net.o && "
        f"g++ -shared net.o -o libnet.so"
    )
    inputs = {"libnet.a": "-L. -l:libnet.a", "libnet.so": "-L. -lnet"}.get(form, form)
    (finding,) = explain(log_of(shop, f"g++ -fuse-ld={linker} main.o {inputs} -o app")).findings
    assert finding.objects == (str(shop.folder / form),)
    assert advice in " ".join([finding.summary, *finding.fix])


def test_an_archive_before_its_user(shop):
    shop.write("sub/net.c", "int f(void) { return 0; }")
    shop.write("sub/main.c", "int f(void); int main() { return f(); }")
    shop.write(
        "sub/Makefile",
        "app:\n\tgcc -c net.c main.c\n\tar rcs libnet.a net.o\n\tgcc -L. -lnet main.o -o app",
    )
    report = explain(log_of(shop, "make -w -C sub"))
    shop.expect(report, "undefined-symbol", "error", "put libnet.a on the link line, after")


GUESSES = {
    "struct A { virtual void f(); }; int main() { A a; }": "key function",
    "template <class T> void f(T); int main() { f(1); }": "instantiat",
    '#include <string>\nvoid f(std::string); int main() { f(""); }': "_GLIBCXX_USE_CXX11_ABI",
    'extern "C" void cblas_sgemm(); int main() { cblas_sgemm(); }': "-lopenblas",
    "void cblas_sgemm(); int main() { cblas_sgemm(); }": 'extern "C"',
    "void mine(); int main() { mine(); }": "add the source file",
}


@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize("source", GUESSES)
def test_an_undefined_reference_is_guessed_from_its_name(shop, source, linker):
    shop.write("a.cc", source)
    (finding,) = explain(log_of(shop, f"g++ -fuse-ld={linker} a.cc -o app")).findings
    assert GUESSES[source] in " ".join([finding.summary, *finding.fix])


@pytest.mark.parametrize("linker", LINKERS)
def test_other_link_failures(shop, linker):
    shop.write("a.c", "int total; int* where(void) { return &total; }")
    shop.sh("gcc -fno-pic -c a.c && cp a.o b.o && gcc -fPIC -c a.c -o c.o && cp c.o d.o")
    link = f"gcc -fuse-ld={linker} -shared -o out.so"
    shop.expect(explain(log_of(shop, f"{link} a.o")), "missing-pic", "error", "-fPIC")
    shop.expect(
        explain(log_of(shop, f"{link} c.o d.o")), "multiple-definition", "error", "total", "where"
    )
    shop.expect(
        explain(log_of(shop, f"{link} c.o -lcudnn_none")), "missing-library", "error", "cuDNN"
    )


@needs_nvcc
def test_nvcc(shop):
    shop.write("a.cu", "__global__ void sync_all() {}")
    report = explain(log_of(shop, "nvcc -arch=compute_30 -c a.cu"))
    shop.expect(report, "cuda-arch-unsupported", "error", "CUDA 11 dropped it")
    report = explain(log_of(shop, "nvcc -E -Xcompiler -U__GNUC__,-D__GNUC__=99 a.cu -o /dev/null"))
    shop.expect(report, "cuda-host-compiler", "error", "gcc versions later than", "-ccbin")
    shop.sh("nvcc -c a.cu -Xcompiler -fPIC && cp a.o b.o")
    report = explain(log_of(shop, "g++ -shared a.o b.o -o out.so"))
    shop.expect(report, "multiple-definition", "error", "sync_all()", "static")


def test_protoc_and_its_parser(shop):
    shop.write("n.proto", 'syntax = "proto2"; message Pool { optional bool round_mode = 1; }')
    shop.sh("protoc --cpp_out=. n.proto")
    # What a later protoc writes: the same check, with its own release.
    shop.sh(r"sed -i -E 's/(PROTOBUF_VERSION <) [0-9]+/\1 9000000/' n.pb.h")
    shop.expect(explain(log_of(shop, "g++ -E n.pb.cc -o /dev/null")), "protoc-mismatch", "error")
    report = explain(log_of(shop, "echo 'ceil_mode: false' | protoc --encode=Pool n.proto"))
    shop.expect(report, "model-mismatch", "error", "round_mode: FLOOR")


def test_a_failed_import_with_and_without_its_files(shop):
    shop.library(
        "site-packages/fw/lib/libfw.so",
        "#include <string>\nint run(std::string) { return 0; }",
        "",
        "g++",
    )
    shop.write(
        "op.cc",
        '#include <string>\nint run(std::string); extern "C" int probe() { return run(""); }',
    )
    shop.sh("g++ -fPIC -c -D_GLIBCXX_USE_CXX11_ABI=0 op.cc")
    shop.extension("site-packages.op", "", "op.o -Lsite-packages/fw/lib -lfw -lstdc++")
    log = log_of(
        shop,
        f"{sys.executable} -c 'import op'",
        PYTHONPATH="site-packages",
        LD_LIBRARY_PATH="site-packages/fw/lib",
    )
    shop.expect(explain(log), "cxx11-abi-mismatch", "error", "proven by", "libfw.so")
    shop.sh("rm -r site-packages")
    shop.expect(explain(log), "cxx11-abi-mismatch", "error", "probably", "run(std::string)")


def test_the_loaders_other_messages(shop):
    shop.host()
    shop.library("own/libbase.so", "")
    shop.program("app", "int main() {}", "-Lown -lbase")
    shop.expect(
        explain(log_of(shop, "./app")), "missing-library", "error", "proven", "own/libbase.so"
    )
    shop.write("lfs.so", "version https://git-lfs.github.com/spec/v1" + " " * 50)
    shop.expect(explain(log_of(shop, "./host ./lfs.so")), "unloadable-library", "error", "git lfs")
    shop.library(
        "tls.so", "__thread char a[9999]; char f() { return *a; }", "-ftls-model=initial-exec"
    )
    shop.expect(
        explain(log_of(shop, "./host ./tls.so")), "static-tls", "error", "LD_PRELOAD=./tls.so"
    )
    shop.write("v.map", "GLIBC_2.99 { *; };")
    shop.library("future", "void f() {}", "-nostdlib -Wl,-soname,libc.so.6,--version-script=v.map")
    shop.library("new.so", "void g() { f(); }", "-nostdlib future")
    log = log_of(shop, "./host ./new.so")
    shop.expect(explain(log), "missing-version", "error", "proven", "glibc 2.99")
    shop.sh("rm new.so")
    shop.expect(explain(log), "missing-version", "error", "glibc 2.99")


# Written in the formats of programs that are too large to install for a test.
@pytest.mark.parametrize(
    ("line", "code", "phrase"),
    [
        (
            "RuntimeError: operator torchvision::nms does not exist",
            "missing-library",
            "import torchvision",
        ),
        ("OSError: Could not load this library: /none/_C.so", "missing-library", "/none/_C.so"),
        (
            "ImportError: libGL.so.1: cannot open shared object file: No such file",
            "missing-library",
            "headless",
        ),
        (
            "EXCEPTION occurred: Undefined function or macro 'MaxUnpooling'",
            "model-mismatch",
            "MaxUnpooling",
        ),
        (
            "Can't parse message because it is missing required fields: layer[1002].clip_param.max",
            "model-mismatch",
            "number of clip_param",
        ),
        (
            "what():  Attempted to register type 'ComputationNode' twice.",
            "duplicate-registration",
            "ComputationNode",
        ),
        (
            ": CommandLine Error: Option 'help-list' registered more than once!",
            "duplicate-registration",
            "help-list",
        ),
        (
            'ImportError: generic_type: type "Vec" is already registered!',
            "duplicate-registration",
            "Vec",
        ),
        (
            "OMP: Error #15: Initializing libiomp5.so, but found libomp.so already initialized.",
            "duplicate-runtime",
            "OpenMP",
        ),
        (
            "RuntimeError: CUDA error: no kernel image is available for execution",
            "cuda-arch-mismatch",
            "--gpu",
        ),
    ],
)
def test_messages_of_frameworks(shop, line, code, phrase):
    shop.expect(explain(f"Traceback (most recent call last):\n{line}\n"), code, "error", phrase)


ISNAN = "a.cc:3:9: error: '::isnan' has not been declared"


@pytest.mark.parametrize(
    "dress",
    [
        lambda line: f"2026-03-04T05:06:07.1234567Z {line}\r",
        lambda line: f"      \x1b[1;31m{line}\x1b[0m",
        lambda line: f"#12 345.6 {line}",
        lambda line: f"[1/9] Building\r{line}",
    ],
)
def test_decoration_changes_nothing(dress):
    lines = ["error: subprocess-exited-with-error", ISNAN, "ERROR: Failed building wheel"]
    (finding,) = explain("\n".join(map(dress, lines))).findings
    assert finding.summary == explain(ISNAN).findings[0].summary
    assert finding.evidence[0].endswith(f": {ISNAN}")


def test_the_first_cause_wins_over_warnings_and_consequences():
    warning = (
        "W tensorflow/dso_loader.cc:64] dlerror: libcudart.so.11.0: cannot open shared object file"
    )
    later = "ld: cannot find -lnet"
    report = explain("\n".join([warning, ISNAN, later]))
    assert [finding.code for finding in report.findings] == ["source-incompatible"]
    assert [finding.severity for finding in explain(warning).findings] == ["warning"]


def test_an_unknown_error_is_shown_and_not_explained(shop):
    shop.write("a.c", "int f() { return 1 }")
    (shop.folder / "log").write_text(log_of(shop, "gcc -c a.c"))
    done = shop.command("explain", "log", "--format", "json")
    (finding,) = json.loads(done.stdout)["findings"]
    assert (done.returncode, finding["code"]) == (1, "unrecognised-error")
    assert "line 3: a.c:1:19: error: expected ';'" in finding["summary"]


def test_a_healthy_build_and_standard_input(shop):
    shop.write("error_killed.c", "int main() { int unused; }")
    build = "(set -x; gcc -Wall -Werror=format error_killed.c)"
    pipe = f"{build} 2>&1 | {sys.executable} -I -m buildcfg explain -"
    assert shop.sh(pipe) == "no error found in this log\n"


def test_a_cause_deep_in_a_long_log():
    filler = "g++ -O2 -c file.cc\n" * 150_000 + "x" * (3 << 20) + "\n"
    (finding,) = explain(filler + ISNAN).findings
    assert finding.evidence[0].startswith("line 150002: ")


@pytest.mark.parametrize("command", ["make", "bash -c absent_tool", "gcc absent.c"])
def test_a_failure_that_no_rule_knows(shop, command):
    shop.expect(explain(shop.run(command).stdout), "unrecognised-error", "error")


def test_an_empty_log_is_not_called_healthy():
    assert "2>&1" in explain("").unchecked[0]


def test_a_log_that_is_not_utf8(shop):
    (shop.folder / "log").write_text(ISNAN, encoding="utf-16")
    done = shop.command("explain", "log")
    assert (done.returncode, "not a UTF-8 text log" in done.stderr) == (2, True)


PHRASES = sorted({phrase for rule in rules() for phrase in rule.when})


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(
    st.lists(
        st.sampled_from([*PHRASES, "error: ", "'", " to '", "(", "::", "{x}", "\n", "a.so"])
        | st.text("ab<> ", max_size=3)
    )
)
def test_any_log_gives_known_codes(words):
    assert {finding.code for finding in explain("".join(words)).findings} <= explanations().keys()


def test_every_rule_has_an_explained_code():
    assert {rule.code for rule in rules()} <= explanations().keys()


@pytest.mark.skipif(not SAMPLES.exists(), reason="the sample logs are kept outside the repository")
def test_the_sample_logs():
    for name, patterns in tomllib.loads((SAMPLES / "expected.toml").read_text()).items():
        findings = explain_log(SAMPLES / f"{name}.log").findings
        text = " ".join(line for finding in findings for line in (finding.summary, *finding.fix))
        assert bool(findings) == bool(patterns), name
        assert all(re.search(pattern, text, re.IGNORECASE) for pattern in patterns), name
