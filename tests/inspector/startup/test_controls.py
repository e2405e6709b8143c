"""What the control runs, the limits and the rollback make of awkward initialisers."""

import pytest
from arm import ARM_PACKAGES
from startup_lab import Lab, names_of, text_of

PRIVILEGED = "eret" if ARM_PACKAGES else "sgdt -16(%rsp)"
PRELUDE = """
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
void add_device(const char*);
#define AT_START(n) __attribute__((constructor(n))) static void start##n(void)
"""


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    lab.sh("gcc -O2 -fPIC -shared $S/devices.c -o libdevices.so")
    return lab


def library(lab, name, body, flags=""):
    lab.write(f"{name}.c", PRELUDE + body)
    lab.sh(
        f"gcc -O1 -w -s -fPIC -shared {name}.c -L. -ldevices -Wl,-rpath,$PWD {flags} -olib{name}.so"
    )


def adds(key, before=""):
    return f'AT_START(200) {{ {before}; add_device("{key}"); }}'


def abandoned(report):
    return [line for line in report.unchecked if "abandoned" in line]


def test_the_partner_is_found_among_bystanders(lab):
    names = [f"part{n}" for n in range(7)]
    for n, name in enumerate(names):
        library(lab, name, adds("disk" if n in (1, 4) else name))
    lab.link_program(*names)
    assert lab.run().returncode == 5
    (finding,) = lab.findings()
    assert finding.summary == "libpart4.so and libpart1.so both register 'disk'"
    assert "message: device disk is already there" in finding.evidence
    assert finding.keys == ("disk",)
    assert (
        "hiding symbols will not help: there is only one registry, in libdevices.so" in finding.fix
    )


def test_a_file_that_fails_alone_is_no_duplicate(lab):
    library(lab, "fine", adds("disk"))
    library(lab, "broken", adds("tape", 'add_device("tape")'))
    lab.link_program("broken", "fine")
    assert not lab.findings()
    (finding,) = lab.inspect().errors
    assert finding.summary == "an initialiser of libbroken.so ends the process"
    assert "message: device tape is already there" in finding.evidence


def test_the_partner_may_also_build_the_registry(lab):
    library(lab, "core", """
        char** names;
        void claim(const char* name) {
          char** slot = names;
          for (; *slot; ++slot)
            if (!strcmp(*slot, name)) { fprintf(stderr, "duplicate op %s\\n", name); abort(); }
          *slot = strdup(name);
        }
        AT_START(200) { names = calloc(9, 8); claim("gemm"); }""")  # fmt: skip
    library(lab, "plugin", 'AT_START(200) { claim("gemm"); }', "-lcore")
    lab.link_program("plugin")
    assert "duplicate op gemm" in lab.run().stderr
    (finding,) = lab.findings()
    assert (finding.severity, names_of(finding)) == ("error", {"libcore.so", "libplugin.so"})
    assert finding.fix[0].startswith("libcore.so has 'gemm' built in")


def test_two_copies_of_one_library_are_told_apart_by_path(lab):
    library(lab, "disk", adds("disk"), "-Wl,-soname,libdisk.so")
    lab.sh("mkdir copy link; cp libdisk.so copy; ln -s ../libdisk.so link; gcc $S/host.c -o host")
    first, copy, link = (str(lab.folder / d / "libdisk.so") for d in (".", "copy", "link"))
    assert not lab.findings("host", dlopen=[first, link])
    (finding,) = lab.findings("host", dlopen=[first, copy])
    assert copy in finding.summary
    assert "two copies of one library" in finding.fix[0]


def test_the_environment_is_the_inspected_processes(lab):
    library(lab, "one", adds("disk"))
    library(lab, "two", adds("disk", 'if (getenv("NO_DISK")) return'))
    lab.link_program("one", "two")
    assert lab.findings()
    assert not lab.findings(env={"NO_DISK": "1"})


def test_a_failure_that_hangs_on_a_file_is_only_a_warning(lab):
    library(lab, "one", adds("disk"))
    library(lab, "two", adds("disk", 'if (access("/etc/passwd", F_OK) == 0) return'))
    lab.link_program("one", "two")
    assert lab.run().returncode == 0
    (finding,) = lab.findings()
    assert finding.severity == "warning"
    assert "the file /etc/passwd" in text_of(finding)


def test_part_of_a_string_is_not_taken_for_the_key(lab):
    for name in ("one", "two"):
        library(lab, name, 'AT_START(200) { if (getenv("TAKEN")) abort(); putenv("TAKEN=1"); }')
    lab.link_program("one", "two")
    (finding,) = lab.findings()
    assert finding.summary.endswith("both register one key")


@pytest.mark.parametrize(
    ("obstacle", "reason"),
    [
        (f'asm volatile("{PRIVILEGED}")', "unknown instruction near libstuck.so+0x"),
        ('for (;;) asm volatile("")', "step limit"),
        ("for (;;) *(volatile char*)malloc(4000) = 1", "memory limit"),
        ("memset(malloc(1L << 37), 1, 1L << 37)", "limit"),
        ("static pthread_mutex_t m; pthread_mutex_lock(&m); pthread_mutex_lock(&m)", "waits for"),
        ("fork()", "waits for"),
    ],
)
def test_an_abandoned_initialiser_is_undone_and_listed(lab, obstacle, reason):
    flags = "-fno-builtin"
    library(lab, "stuck", f'AT_START(200) {{ add_device("disk"); {obstacle}; }}', flags)
    library(lab, "later", adds("disk"))
    lab.link_program("later", "stuck")
    report = lab.inspect()
    assert not report.findings
    (line,) = abandoned(report)
    assert "libstuck.so" in line
    assert reason in line


def test_nothing_reaches_the_host(lab, capfd):
    marker = lab.folder / "marker"
    body = f"""AT_START(200) {{
        close(creat("{marker}", 0600)); unlink("{lab.folder}/main.c");
        puts("hello"); fflush(0); write(2, "hello", 5); add_device("disk"); }}"""
    library(lab, "noisy", body)
    library(lab, "later", adds("disk"))
    lab.link_program("later", "noisy")
    assert lab.findings(), "the initialiser ran to its end"
    assert not marker.exists()
    assert (lab.folder / "main.c").exists()
    assert capfd.readouterr() == ("", "")


GIANT = """
asm(".text; .fill 33 << 20, 1, 0x90");
static void dawdle(void) { for (volatile int n = 0; n < 100000; ++n); }
AT_START(200) { add_device("quick"); }
AT_START(201) { dawdle(); add_device("late_key"); }
AT_START(202) { add_device(strdup("family")); dawdle(); }
AT_START(203) { free(strdup("family")); dawdle(); }
AT_START(204) { free(strdup("family")); dawdle(); }
"""


@pytest.mark.parametrize("key", ["quick", "late_key", "family", None])
def test_a_giant_runs_only_what_another_file_has_a_claim_on(lab, key):
    library(lab, "giant", GIANT, "-fno-builtin")
    library(lab, "plugin", adds(key or "its_own"), "-Wl,--no-as-needed -lgiant")
    lab.link_program("plugin")
    assert (lab.run().returncode != 0) == bool(key)
    report = lab.inspect()
    expected = [f"libgiant.so and libplugin.so both register '{key}'"] if key else []
    assert [finding.summary for finding in report.errors] == expected
    # In a folder, the second program reuses what the first one learnt about the giant.
    lab.sh("mkdir bin; mv app bin/second")
    lab.link_program("giant")
    lab.sh("mv app bin/first")
    assert [finding.summary for finding in lab.inspect("bin").errors] == expected
    if not key:
        assert any(line.startswith("4 long initialisers of") for line in report.unchecked)
