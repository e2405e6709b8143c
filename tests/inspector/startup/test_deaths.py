"""An initialiser that really dies is a finding. One that dies only in the simulation is not."""

import json
import signal
import sys

import pytest
from arm import ARM_PACKAGES
from startup_lab import x86_only
from workspace import ArmWorkspace

HERE = "-Wl,-rpath,'$ORIGIN'"
PRELUDE = """
    #ifdef __x86_64__
    #include <cpuid.h>
    #endif
    #include <sys/auxv.h>
    #include <dlfcn.h>
    #include <pthread.h>
    #include <signal.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <unistd.h>
    #define AT_START __attribute__((constructor)) static void start(void)
"""


# What fails only on the simulation's plain processor, and an instruction that it does not know.
ASKS_PROCESSOR, UNKNOWN = (
    ("if (!(getauxval(AT_HWCAP) & HWCAP_ATOMICS)) abort()", "eret")
    if ARM_PACKAGES
    else (
        "unsigned a, b, c, d; if (!__get_cpuid(0x80000001, &a, &b, &c, &d)) abort()",
        "vfmaddss %xmm0,%xmm0,%xmm0,%xmm0",
    )
)


@pytest.fixture
def shop(shop):
    return ArmWorkspace(shop.folder) if ARM_PACKAGES else shop


def starts_with(shop, body, before="", flags=""):
    """`app`, which needs a library with that initialiser."""
    shop.library("libpart.so", f"{PRELUDE}{before}\nAT_START {{ {body}; }}", f"{flags} {HERE}")
    shop.program("app", "int main(void) {}", f"-lpart {HERE}")


@pytest.mark.parametrize(
    ("body", "phrase"),
    [
        ('fputs("no licence\\n", stderr); exit(3)', "message: no licence"),
        ("abort()", "aborts before main"),
        ("static int* volatile nowhere; *nowhere = 1", "at: start in libpart.so"),
        ('if (!getenv("PART_HOME")) abort()', "aborts"),
    ],
)
def test_an_initialiser_that_ends_the_process(shop, body, phrase):
    starts_with(shop, body)
    shop.fails("./app")
    shop.expect(shop.inspect("app"), "unloadable-library", "error", phrase)


def test_on_aarch64_a_death_must_not_depend_on_the_processor(shop):
    shop = ArmWorkspace(shop.folder)
    starts_with(shop, "if (!(getauxval(AT_HWCAP) & HWCAP_ATOMICS)) abort()")
    shop.sh("./app")
    assert shop.inspect("app").findings == ()
    starts_with(shop, "if (getauxval(AT_HWCAP) & HWCAP_FP) abort()", flags="-fstack-protector-all")
    shop.fails("./app")
    shop.expect(shop.inspect("app"), "unloadable-library", "error", "aborts before main")


@pytest.mark.parametrize(
    ("before", "body"),
    [
        ("", 'if (access("/etc/passwd", R_OK)) abort()'),
        ("", 'if (!dlopen("libm.so.6", RTLD_NOW)) abort()'),
        ("", "if (sysconf(_SC_NGROUPS_MAX) == 0) abort()"),
        ("", ASKS_PROCESSOR),
        (
            "static volatile int done; static void* work(void* p) { done = 1; return p; }",
            "pthread_t t; pthread_create(&t, 0, work, 0);"
            "for (int n = 0; n < 9999 && !done; ++n) usleep(1000); if (!done) abort()",
        ),
        (
            "#include <setjmp.h>\nstatic sigjmp_buf back; void on(int n) { siglongjmp(back, 1); }",
            f'signal(SIGILL, on); if (!sigsetjmp(back, 1)) asm("{UNKNOWN}")',
        ),
        (
            "static int found; __attribute__((constructor(200))) static void look(void) {"
            'found = !access("/etc/passwd", R_OK); }',
            "if (!found) abort()",
        ),
    ],
    ids=["file", "dlopen", "sysconf", "cpuid", "thread", "handler", "earlier-answer"],
)
def test_a_death_that_the_simulation_causes_is_only_unchecked(shop, before, body):
    starts_with(shop, body, before)
    shop.sh("./app")
    report = shop.inspect("app")
    assert report.findings == ()
    assert any("libpart.so: abandoned" in line for line in report.unchecked)


def test_what_main_does_before_dlopen_is_unknown(shop):
    shop.library("libpart.so", PRELUDE + "extern int* table; AT_START { *table = 1; }")
    main = 'int* table; int main(void) { table = malloc(4); return !dlopen("./libpart.so", 2); }'
    shop.program("app", PRELUDE + main, "-rdynamic")
    shop.sh("./app")
    assert shop.inspect("app", "./libpart.so").findings == ()


def test_a_variable_that_main_may_set_makes_it_a_warning(shop):
    # The host has its own copy of stderr, which is none of the data that main may change.
    body = 'AT_START { if (!getenv("PART_HOME")) fputs("no home", stderr), abort(); }'
    shop.library("libpart.so", PRELUDE + body)
    shop.host()
    shop.expect(shop.inspect("host", "./libpart.so"), "unloadable-library", "warning", "unproven")
    assert shop.inspect("host", "./libpart.so", env={"PART_HOME": "/"}).findings == ()


@x86_only
@pytest.mark.parametrize(
    ("processor", "instruction", "extension"),
    [
        ("Nehalem", "vxorps %xmm0, %xmm0, %xmm0", "AVX"),
        ("Nehalem", "andn %eax, %eax, %eax", "BMI1"),
        ("Haswell", "vpaddd %zmm0, %zmm0, %zmm0", "AVX512F"),
        ("Haswell", "vpaddd %ymm0, %ymm0, %ymm0", None),
    ],
)
def test_an_instruction_that_the_processor_lacks(shop, processor, instruction, extension):
    """QEMU stands in for older processors, for the program and for buildcfg itself."""
    starts_with(shop, f'asm("{instruction}")')
    qemu = f"exec 2>/dev/null qemu-x86_64 -cpu {processor}"
    assert shop.run(f"{qemu} ./app").returncode == (-signal.SIGILL if extension else 0)
    shop.command("--version")  # an editable install must not have to build under QEMU
    done = shop.run(f"{qemu} {sys.executable} -I -m buildcfg inspect app --format json")
    found = [(f["severity"], f["keys"]) for f in json.loads(done.stdout)["findings"]]
    assert found == ([("error", [extension])] if extension else [])


TABLE = (
    "#include <unordered_map>\nstd::unordered_map<int, int> table; int add() { return table[1]; }"
)
USER = "int add(); static int added = add();"


def test_a_global_of_a_library_that_is_not_linked(shop):
    shop.library("libtable.so", TABLE, compiler="g++")
    shop.library("libuser.so", USER, HERE, "g++")
    shop.program("app", "int main(void) {}", f"-ltable -luser {HERE}")
    shop.fails("./app")
    phrases = ["uses table of libtable.so before that is built", "does not link"]
    finding = shop.expect(shop.inspect("app"), "missing-dependency", "error", *phrases)
    shop.sh(finding.fix[0].partition(": ")[2])
    shop.sh("./app")
    assert shop.inspect("app").findings == ()


@pytest.mark.parametrize("order", ["user.cc table.cc", "table.cc user.cc"])
def test_a_global_of_the_same_library(shop, order):
    shop.write("table.cc", TABLE)
    shop.write("user.cc", USER)
    shop.sh(f"g++ -shared -fPIC {order} -o libboth.so")
    shop.program("app", "int main(void) {}", f"-lboth {HERE}")
    errors = [finding.summary for finding in shop.inspect("app").errors]
    expected = ["an initialiser of libboth.so uses table before that is built"]
    assert errors == (expected if shop.run("./app").returncode else [])
    assert bool(errors) == order.startswith("user")


def test_a_dlopen_that_the_loader_refuses_too(shop):
    shop.library("libkernel.so", "extern int absent; int get(void) { return absent; }")
    starts_with(shop, 'if (!dlopen("libkernel.so", RTLD_NOW)) exit(2)')
    shop.fails("./app")
    shop.expect(shop.inspect("app"), "undefined-symbol", "error", "absent", "calls dlopen on")


CHECKS_RELEASE = """
    void H5check_version(int major, int minor, int patch) {
        if (minor == 10) return;
        fprintf(stderr, "version mismatch: headers are %d.%d.%d\\n", major, minor, patch), abort();
    }"""


@pytest.mark.parametrize("minor", [8, 10])
@pytest.mark.parametrize(
    ("caller", "flags"),
    [("AT_START", "-O2"), ("void use(void)", "-O0"), ("void use(void)", "-O2 -fno-plt")],
)
def test_a_library_refuses_the_release_of_its_headers(shop, caller, flags, minor):
    shop.library("libstore.so", PRELUDE + CHECKS_RELEASE)
    source = f"{PRELUDE}{caller} {{ H5check_version(1, {minor}, 0); }}"
    shop.library("libpart.so", source, f"{flags} -lstore {HERE}")
    main = "__attribute__((weak)) void use(void); int main(void) { if (use) use(); }"
    shop.program("app", main, f"-lpart {HERE}")
    if minor == 10:
        shop.sh("./app")
        assert shop.inspect("app").findings == ()
    else:
        shop.fails("./app", "headers are 1.8.0")
        phrases = ["another release of libstore.so", "headers are 1.8.0"]
        shop.expect(shop.inspect("app"), "header-library-mismatch", "error", *phrases)


@x86_only
@pytest.mark.parametrize("present", [True, False])
def test_a_modules_entry_point_exits_without_its_helper(shop, present):
    body = """char name[64]; snprintf(name, 64, "libshim_%c.so", *Py_GetVersion());
        if (!dlopen(name, RTLD_NOW)) exit(1); return 0;"""
    shop.extension("database", f"{PRELUDE} int probe(void) {{ {body} }}", HERE)
    shop.library(f"libshim_{3 if present else 2}.so", "")
    assert (shop.run(f"{sys.executable} -c 'import database'").returncode == 0) == present
    errors = shop.imports("database").errors
    assert [finding.keys for finding in errors] == ([] if present else [("libshim_3.so",)])


@pytest.mark.parametrize(
    ("variable", "fails"),
    [('std::string home = getenv("PART_HOME")', True), ('std::locale chosen("C.utf8")', False)],
)
def test_an_uncaught_exception(shop, variable, fails):
    shop.library("libpart.so", f"#include <locale>\nstatic {variable};", compiler="g++")
    shop.program("app", "int main(void) {}", f"-lpart {HERE}")
    assert bool(shop.run("./app").returncode) == fails
    assert len(shop.inspect("app").errors) == fails
