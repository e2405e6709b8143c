"""`buildcfg explain LOG`, among decoration, warnings and errors that did no harm."""

import io
import json
import re
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from buildcfg.logs import explain_stream
from buildcfg.logs.phrases import possibly_in
from buildcfg.logs.rules import rules
from buildcfg.report.catalogue import explanations


def explain(text):
    return explain_stream(io.BytesIO(text.encode()), "-")


ISNAN = "a.cc:3:9: error: '::isnan' has not been declared"


@pytest.mark.parametrize(
    "dress",
    [
        lambda line: f"2026-03-04T05:06:07.1234567Z {line}\r",
        lambda line: f"      \x1b[1;31m{line}\x1b[0m",
        lambda line: f"#12 345.6 {line}",
        lambda line: line.replace(" ", "\xa0"),
        lambda line: f"build\tRun make\t2026-03-04T05:06:07.1234567Z ^[[1m{line}^[[0m",
        lambda line: f"[2026-03-04 05:06:07] web-1  | [rank0]: {line}\r\r",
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


@pytest.mark.parametrize("probe", ["-gcc -c try.c", "gcc -c conftest.c || true"])
def test_a_failure_that_the_build_survived(shop, probe):
    shop.write("try.c", "#include <absent.h>")
    shop.write("conftest.c", "#include <absent.h>")
    shop.write("Makefile", f"probe:\n\t{probe}\nall: probe\n\tld -lcudnn_none")
    shop.expect(explain(shop.sh("make probe")), "missing-dependency", "warning", "absent.h")
    shop.expect(explain(shop.run("make all").stdout), "missing-library", "error", "cudnn_none")


def test_a_later_success_does_not_excuse_a_build_that_stopped():
    log = f"{ISNAN}\nmake: *** [Makefile:2: all] Error 1\nSuccessfully installed six-1.16"
    assert [finding.severity for finding in explain(log).findings] == ["error"]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_frightening_words_in_a_healthy_log(shop, compiler):
    shop.write("a.c", 'void f(void) { char* unused = "fatal error: No space left on device"; }')
    shop.write("Makefile", f"all:\n\t{compiler} -Wall -c a.c || echo 'error: it failed'")
    log = shop.sh("make") + "test_io[Disk quota exceeded] PASSED\nvalidation error: 0.03\n"
    assert "No space left" in log
    assert explain(log).findings == ()
    assert explain("".join(f"#7 1.5 {line}\n" for line in log.splitlines())).findings == ()


def test_a_cause_that_spans_two_pieces_of_the_log():
    first = "x" * ((1 << 20) - 9) + "\nld: a.o: undefined reference to symbol 'f'\n"
    (finding,) = explain(first + "ld: libnet.so: error adding symbols: DSO missing").findings
    assert finding.summary == "f is in libnet.so, which is not on the link line"


def test_an_unknown_error_is_shown_and_not_explained(shop):
    shop.write("a.c", "int f() { return 1 }")
    (shop.folder / "log").write_text(shop.run("gcc -c a.c").stdout)
    done = shop.command("explain", "log", "--format", "json")
    (finding,) = json.loads(done.stdout)["findings"]
    assert (done.returncode, finding["code"]) == (1, "unrecognised-error")
    assert "line 2: a.c:1:19: error: expected ';'" in finding["summary"]


def test_a_healthy_build_and_standard_input(shop):
    shop.write("error_killed.c", "int main() { int unused; }")
    build = "(set -x; gcc -Wall -Werror=format error_killed.c)"
    pipe = f"{build} 2>&1 | {sys.executable} -I -m buildcfg explain -"
    assert shop.sh(pipe) == "no error found in this log\n"


def test_a_cause_deep_in_a_long_log():
    filler = "g++ -O2 -c file.cc\n" * 150_000 + "x" * (3 << 20) + "\n"
    (finding,) = explain(filler + ISNAN).findings
    assert finding.evidence[0].startswith("line 150002: ")


@pytest.mark.parametrize(
    "command",
    [
        "make --eval='all: ; @false'",
        "gcc",
        f"{sys.executable} -c 'raise type(\"Fail\", (Exception,), {{}})(1)'",
    ],
)
def test_a_failure_that_no_rule_knows(shop, command):
    shop.expect(explain(shop.run(command).stdout), "unrecognised-error", "error")


def test_a_terminal_that_lacks_the_logs_letters(shop):
    (shop.folder / "log").write_bytes("zo\xeb.c:1:1: error: odd".encode())
    done = shop.run(f"{sys.executable} -m buildcfg explain log", PYTHONIOENCODING="ascii")
    assert r"line 1: zo\xeb.c" in done.stdout


def test_an_empty_log_is_not_called_healthy():
    assert "2>&1" in explain("").unchecked[0]


@pytest.mark.parametrize("how", ["iconv -t utf-32 text", "gzip -c text", "cat text | gzip"])
def test_a_log_that_is_not_utf8(shop, how):
    shop.write("text", ISNAN)
    shop.sh(f"{how} >log")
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


def test_every_rule_fills_its_text_from_its_own_patterns():
    for rule in rules():
        patterns = (rule.pattern, rule.before, rule.after, rule.earlier)
        groups = {name.rstrip("23456789") for p in patterns for name in re.compile(p).groupindex}
        derived = {"hint", "name", "release", *(["key"] if "within" in groups else [])}
        derived |= {"file"} if rule.reasoning == "windows load" else set()
        used = re.findall(r"\{(\w+)\}", " ".join([rule.summary, *rule.fix]))
        assert set(used) <= groups | derived, rule.summary


def test_every_rule_has_an_explained_code():
    assert {rule.code for rule in rules()} <= explanations().keys()


@pytest.mark.parametrize(
    ("feed", "said"),
    [
        ("</dev/null", "the log is empty"),
        ("<blank", "the log is empty"),
        ("<&-", "standard input is closed"),
        ("<binary", "not a UTF-8 text log"),
    ],
)
def test_nothing_checked_is_not_success(shop, feed, said):
    shop.write("blank", "\n \n")
    (shop.folder / "binary").write_bytes(bytes(range(255, -1, -1)) * 9)
    done = shop.run(f"{sys.executable} -m buildcfg explain - {feed}")
    assert (done.returncode, said in done.stdout, "Traceback" in done.stdout) == (2, True, False)


@pytest.mark.parametrize(
    "line",
    [
        "app: error while loading shared libraries: liba.so: a reason of a later glibc",
        "make: *** [Makefile:2: all] Fehler 1",
        "ninja: build stopped: subcommand failed.",
        "Trace/breakpoint trap (core dumped)",
        "error[E0308]: mismatched types",
        "Process completed with exit code 3.",
        "critical libmamba Aborting",
        "50% tests passed, 1 tests failed out of 2",
        "cp: cannot stat 'a': No such file or directory",
        "/home/deep-learning/a.cc:1:1: error: odd",
    ],
)
def test_other_signs_of_failure(line):
    assert [finding.code for finding in explain(line).errors] == ["unrecognised-error"]


def test_signs_of_success():
    assert explain("100% tests passed, 0 tests failed out of 2\nexit code: 0").findings == ()


def test_a_passing_complaint_does_not_explain_a_compilers_error():
    report = explain("sh: 1: git: not found\na.c:1:1: error: odd")
    assert [finding.code for finding in report.errors] == ["unrecognised-error"]
    assert explain("sh: 1: git: not found\nSuccessfully installed a-1").errors == ()


def test_an_exception_outranks_a_complaint_before_it():
    log = "failed call to cuInit: CUDA_ERROR_NO_DEVICE\nModuleNotFoundError: No module named 'net'"
    assert [finding.code for finding in explain(log).findings] == ["missing-dependency"]


def test_a_warning_whose_text_starts_on_the_next_line():
    log = "a.py:9: UserWarning: \nCUDA capability sm_1 is not compatible with the current PyTorch"
    assert [finding.severity for finding in explain(log).findings] == ["warning"]


def test_the_probes_in_a_healthy_meson_log():
    log = "c++: error: unrecognized command-line option '-mnone'\nBuild targets in project: 2"
    assert [finding.severity for finding in explain(log).findings] == ["warning"]


def test_a_cause_at_the_end_of_a_very_long_line():
    (finding,) = explain("x" * (1 << 20) + "No space left on device").findings
    assert finding.code == "out-of-space"


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(st.text("ab_ .", max_size=9), st.sampled_from(PHRASES), st.text("ab_ .", max_size=9))
def test_a_phrase_that_is_there_is_never_ruled_out(before, phrase, after):
    assert list(possibly_in(before + phrase + after, [phrase])) == [phrase]


def test_gits_complaint_gives_way_to_a_later_unknown_error():
    (finding,) = explain("fatal: not a git repository: .git\nerror: odd").errors
    assert "line 2" in finding.summary


def test_a_traceback_inside_a_loggers_lines():
    lines = [
        '  File "/env/site-packages/net/a.py", line 7, in <module>',
        "AttributeError: module 'b' has no attribute 'c'",
    ]
    report = explain("\n".join(f"ERROR 03-18 17:17:56 [engine.py:33] {line}" for line in lines))
    assert [finding.code for finding in report.errors] == ["package-mismatch"]


def test_an_error_of_a_general_class_does_not_hide_a_later_known_cause():
    log = "p.c:1:1: error: 'trial' undeclared\na.c:1:9: fatal error: 'zlib.h' file not found"
    assert [finding.code for finding in explain(log).errors] == [
        "source-incompatible",
        "missing-dependency",
    ]


def test_the_heading_of_a_known_cmake_message_is_not_another_error():
    heading = "CMake Error at CMakeLists.txt:2 (enable_language):\n"
    text = "  No CMAKE_CUDA_COMPILER could be found.\n"
    assert len(explain(heading + text).errors) == 1
    assert len(explain(heading + "  Odd.\n" + heading + text).errors) == 2
