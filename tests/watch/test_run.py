"""`buildcfg run` on real processes, under the real loader."""

import json
import os
import platform
import pty
import signal
import subprocess
import sys

import pytest
from startup_lab import Lab
from watching import RUN, python, watch

from buildcfg.binaries.elf import ElfFile

PLUGIN = """
#include <stdio.h>
void add_device(const char*), remove_devices(void);
__attribute__((constructor)) static void add(void) { puts("adding"); fflush(0); add_device(KEY); }
__attribute__((destructor)) static void drop(void) { remove_devices(); }
"""
interprets = pytest.mark.skipif(platform.machine() != "x86_64", reason="interprets x86-64 only")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("watched"))
    lab.write("plugin.c", PLUGIN)
    lab.write("needy.c", "int absent(void); int entry(void) { return absent(); }")
    lab.sh(r"""
        shared="gcc -fPIC -shared -L. -Wl,--no-as-needed,-rpath,$PWD"
        gcc $S/host.c -o host
        $shared $S/devices.c -o libdevices.so
        for name in one two; do $shared -DKEY=\"disk\" plugin.c -ldevices -o lib$name.so; done
        $shared -DKEY=\"tape\" plugin.c -ldevices -o libtape.so
        $shared -DKEY=\"disk\" plugin.c -o libunlinked.so
        $shared -DKEY=\"disk\" plugin.c needy.c -ldevices -o liblazy.so
        $shared needy.c -o libneedy.so
        $shared needy.c -o libgone.so; $shared needy.c -lgone -o liborphan.so; rm libgone.so""")
    lab.link_program("one", "two")
    return lab


DUPLICATE = [("error", "duplicate-registration")]


@interprets
def test_start_up_is_stopped_before_any_constructor(lab):
    done = watch(lab, "./app")
    assert (done.returncode, done.stdout, done.findings) == (1, "", DUPLICATE)
    assert "libtwo.so and libone.so both register 'disk'" in done.stderr


@interprets
def test_a_dlopen_is_stopped_before_its_constructors(lab):
    done = watch(lab, "./host", "./libone.so", "./libtwo.so")
    assert (done.returncode, done.stdout, done.findings) == (1, "adding\n", DUPLICATE)


@interprets
def test_keep_going_reports_first_and_lets_the_program_fail(lab):
    done = watch(lab, "./app", options=["--keep-going"])
    assert (done.returncode, done.findings) == (5, DUPLICATE)
    assert done.stderr.startswith("error[duplicate-registration]")
    assert done.stderr.endswith("\ndevice disk is already there\n")


def test_an_ignored_code_neither_shows_nor_stops(lab):
    done = watch(lab, "./app", options=["--ignore", "duplicate-registration"])
    assert (done.returncode, done.stderr) == (5, "device disk is already there\n")


@interprets
def test_a_standing_ignore_applies_too(lab):
    standing = lab.folder / "buildcfg.toml"
    standing.write_text(
        'schema = 1\n[[inspect.ignore]]\ncode = "duplicate-registration"\nreason = "x"'
    )
    try:
        statuses = [watch(lab, "./app", options=each).returncode for each in ([], ["--no-config"])]
    finally:
        standing.unlink()  # the lab is shared
    assert statuses == [5, 1]


@interprets
def test_the_global_scope_is_followed(lab):
    assert watch(lab, "./host", "+./libone.so", "./libunlinked.so").findings == DUPLICATE
    promoted = watch(lab, "./host", "./libone.so", "+./libone.so", "./libunlinked.so")
    assert promoted.findings == DUPLICATE
    local = watch(lab, "./host", "./libone.so", "./libunlinked.so")
    assert (local.returncode, local.findings) == (4, [("error", "undefined-symbol")])


@interprets
def test_deep_binding_keeps_a_registry_apart(lab):
    lab.sh(r"gcc -fPIC -shared -DKEY=\"disk\" plugin.c $S/devices.c -o libwhole.so")
    assert watch(lab, "./host", "+./libone.so", "./libwhole.so").returncode == 1
    done = watch(lab, "./host", "+./libone.so", "!./libwhole.so")
    assert (done.returncode, done.stderr) == (0, "")


@interprets
def test_a_closed_library_no_longer_counts(lab):
    opened = ["./libdevices.so", "./libone.so", "-", "./libtwo.so", "-", "./libtape.so", "-"]
    done = watch(lab, "./host", *opened, "./libone.so")
    assert (done.returncode, done.stderr) == (0, "")
    assert watch(lab, "./host", *opened, "./libone.so", "./libtwo.so").findings == DUPLICATE


@interprets
@pytest.mark.parametrize(
    "command",
    [
        ("sh", "-c", "cd /; $OLDPWD/app; true"),
        python("t = threading.Thread(target=ctypes.CDLL, args=['./libtwo.so'])\n"
               "ctypes.CDLL('./libone.so'); t.start()"),
        python("ctypes.CDLL('./libone.so')\n"
               "os.wait() if os.fork() else ctypes.CDLL('./libtwo.so')"),
        python("os.closerange(3, 999); ctypes.CDLL('./libone.so'); os.chdir('/')\n"
               "ctypes.CDLL(os.environ['HERE'] + '/libtwo.so')"),
    ],
    ids=["child", "thread", "fork", "closed descriptors"],
)  # fmt: skip
def test_other_processes_and_threads_are_followed(lab, command):
    done = watch(lab, *command, env=os.environ | {"HERE": str(lab.folder)})
    assert (done.returncode, done.findings) == (1, DUPLICATE)


def test_what_a_fork_loads_is_not_held_against_its_parent(lab):
    code = "if os.fork(): os.wait(); ctypes.CDLL('./libone.so')\nelse: ctypes.CDLL('./libtwo.so')"
    done = watch(lab, *python(code))
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("library", "finding"),
    [
        ("./libneedy.so", ("error", "undefined-symbol")),
        ("./liborphan.so", ("error", "missing-library")),
        ("libnowhere.so", ("warning", "missing-library")),
    ],
)
def test_a_refused_load_is_explained_only_if_the_command_fails(lab, library, finding):
    caught = watch(lab, "./host", f"?{library}", "./libone.so")
    assert (caught.returncode, caught.stderr, caught.findings) == (0, "", [])
    assert [f["severity"] for f in caught.report["findings"]] == ["note"]
    fatal = watch(lab, "./host", library)
    assert (fatal.returncode, fatal.findings) == (4, [finding])
    swallowed = watch(lab, "sh", "-c", f"./host '?{library}' ./libone.so; exit 9")
    assert (swallowed.returncode, swallowed.findings) == (9, [finding])


@interprets
def test_a_lazy_load_with_an_undefined_function_still_counts(lab):
    assert watch(lab, "./host", "~./libneedy.so", "./libone.so").stderr == ""
    assert DUPLICATE[0] in watch(lab, "./host", "~./liblazy.so", "./libone.so").findings
    stopped = watch(lab, "./host", "./libone.so", "~./liblazy.so")
    assert (stopped.returncode, stopped.stdout, stopped.findings) == (1, "adding\n", DUPLICATE)


def test_a_lazy_load_is_an_error_only_once_the_loader_gives_up(lab):
    opens = "libc = ctypes.CDLL(None); libc.dlopen(b'./libneedy.so', os.RTLD_LAZY | os.RTLD_GLOBAL)"
    unrelated, called = (watch(lab, *python(f"{opens}; {c}")) for c in ("1/0", "libc.entry()"))
    closed = watch(lab, "sh", "-c", "./host '~./libneedy.so' -; false")
    assert closed.findings == unrelated.findings
    assert (unrelated.returncode, unrelated.findings) == (1, [("warning", "undefined-symbol")])
    assert (called.returncode, called.findings) == (127, [("error", "undefined-symbol")])


def test_a_load_is_judged_with_its_own_rtld_global(lab):
    """The kernel that the core opens later can see it only in the global scope."""
    core = 'void* dlopen(); int shared; void* later(void) { return dlopen("libmath_avx.so", 2); }'
    lab.write("core.c", core)
    lab.write("kernel.c", "extern int shared; int* used = &shared;")
    lab.sh("""
        shared="gcc -fPIC -shared -L. -Wl,--no-as-needed,-rpath,$PWD"
        $shared core.c -o libmath_core.so; $shared kernel.c -o libmath_avx.so
        $shared -xc /dev/null -lmath_core -o libuser.so""")
    for mode, works in (("os.RTLD_GLOBAL", True), ("os.RTLD_LOCAL", False)):
        done = watch(lab, *python(f"print(ctypes.CDLL('./libuser.so', {mode}).later() != 0)"))
        assert (done.stdout, bool(done.findings)) == (f"{works}\n", not works)


def test_in_python_a_cure_names_the_imports(shop):
    for package, function in (("older", "first"), ("newer", "second")):
        shop.write(f"site/{package}/__init__.py", "from . import _core")
        source = f"int {function}(void) {{ return 0; }}"
        shop.library(f"site/{package}/libshared.so", source, "-Wl,-soname,libshared.so")
        user = f"int {function}(void); int probe(void) {{ return {function}(); }}"
        shop.extension(
            f"site.{package}._core", user, f"-Lsite/{package} -lshared -Wl,-rpath,'$ORIGIN'"
        )
    command = "cd site; PYTHONPATH=. exec $0 -c 'import older, newer'"
    done = watch(shop, "sh", "-c", command, sys.executable)
    assert done.findings == [("error", "undefined-symbol")]
    assert "import newer before older" in done.report["findings"][0]["fix"]


def test_an_import_that_finds_no_entry_point_is_explained(shop):
    shop.write("hide.map", "{ local: *; };")
    path = shop.extension("hidden", flags="-Wl,--version-script=hide.map")
    done = watch(shop, sys.executable, "-c", "import hidden")
    assert "does not define module export function" in done.stderr
    assert done.findings == [("error", "undefined-symbol")]
    assert watch(shop, *python(f"ctypes.CDLL('./{path}'); 1/0")).findings == []


def test_python_is_asked_for_its_paths_only_when_they_matter(shop):
    shop.extension("installed.site-packages.sound")
    shop.extension("loose")
    for folder, name, starts in (("installed/site-packages", "sound", 1), (".", "loose", 2)):
        # The loader writes a file for each process that has these variables.
        logged = ["env", "LD_DEBUG=statistics", f"LD_DEBUG_OUTPUT={name}-start", sys.executable]
        code = f"import ctypes, sys; sys.path.append({folder!r}); import {name}"
        assert watch(shop, *logged, "-c", code).returncode == 0
        assert len(list(shop.folder.glob(f"{name}-start.*"))) == starts


def test_a_program_that_cannot_start_is_explained(lab):
    lab.sh("gcc main.c -L. -Wl,--no-as-needed -lone -o lost")
    done = watch(lab, "./lost")
    assert (done.returncode, done.findings) == (127, [("error", "missing-library")])


def test_a_missing_loader_is_named(lab):
    lab.sh("gcc main.c -Wl,--dynamic-linker=/nowhere/ld.so -o stranded")
    done = lab.run(*RUN, "--", "./stranded")
    assert (done.returncode, "its loader /nowhere/ld.so is missing" in done.stderr) == (2, True)


def test_initial_exec_thread_local_data_still_fits(lab):
    lab.write("ring.c", "__thread char ring[65536]; char* get_ring(void) { return ring; }")
    lab.sh("""
        gcc -fPIC -shared -ftls-model=initial-exec ring.c -o libring.so
        sed s/ring/pool/g ring.c | gcc -xc -fPIC -shared -ftls-model=initial-exec - -o libpool.so
        gcc $S/host.c -L. -Wl,--no-as-needed,-rpath,$PWD -lring -o ringed""")
    done = watch(lab, "sh", "-c", "./ringed && ./ringed ./libone.so")
    assert (done.returncode, done.stderr) == (0, "")
    assert watch(lab, "./ringed", "./libpool.so").findings == [("error", "static-tls")]


def test_input_environment_and_status_pass_through(lab):
    script = 'cat; echo "$0 ${LC_CTYPE-unset}"; yes | head -1; ls /proc/self/fd | wc -l; exit 42'
    env = {"PATH": os.environ["PATH"]}
    done = watch(lab, "sh", "-c", script, "two words", input="fed\n", env=env)
    assert (done.returncode, done.stdout, done.stderr) == (42, "fed\ntwo words unset\ny\n4\n", "")


def test_closed_streams_stay_closed(lab):
    script = '"$@" -- sh -c "test -e /proc/self/fd/0 || exit 6" <&- >&- 2>&-'
    assert subprocess.run(["sh", "-c", script, "sh", *RUN]).returncode == 6


def test_death_by_signal_passes_through(lab):
    assert watch(lab, "sh", "-c", "kill -USR1 $$").returncode == -signal.SIGUSR1


def start(lab, code):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    env = os.environ | {"TMPDIR": str(lab.folder)}
    process = subprocess.Popen([*RUN, "--", *python(code)], cwd=lab.folder, env=env, **pipes)
    assert process.stdout.readline() == "ready\n"
    return process


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGINT])
def test_signals_reach_the_command(lab, sent):
    code = f"import signal; signal.signal({sent:d}, lambda *_: os._exit(7))\n"
    with start(lab, code + "print('ready', flush=True); input()") as process:
        process.send_signal(sent)
        assert process.wait(30) == 7


def test_control_c_at_a_terminal_arrives_once(lab):
    code = """import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [2]); print('ready', flush=True); signal.sigwait([2])
os._exit(8 if signal.sigtimedwait([2], 0.5) else 7)"""
    ours, theirs = pty.openpty()
    command = ["setsid", "--ctty", "--wait", *RUN, "--", *python(code)]
    with subprocess.Popen(command, stdin=theirs, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        os.write(ours, b"\x03")
        assert process.wait(30) == 7
    os.close(ours)
    os.close(theirs)


def test_the_program_outlives_the_supervisor(lab):
    code = "print('ready', flush=True); input(); ctypes.CDLL('./libone.so'); os.system('echo on')"
    with start(lab, code) as process:
        process.kill()
        process.wait()
        process.stdin.write("\n")
        process.stdin.flush()
        assert process.stdout.read() == "adding\non\n"


def test_a_static_program_is_said_to_be_unchecked(lab):
    lab.sh("gcc -static main.c -o alone")
    done = watch(lab, "./alone")
    assert done.returncode == 2
    assert done.stderr.startswith("not checked: the command: it is static")
    assert done.report["complete"] is False


def test_what_was_not_checked_can_fail_the_run(lab):
    lab.write("parent.c", '#include <stdlib.h>\nint main(void) { return system("./host"); }')
    lab.sh("gcc -static parent.c -o parent")
    loader = ElfFile(str(lab.folder / "host")).interpreter
    strict = ["--fail-unchecked"]
    # Only a child was checked, and then nothing at all.
    for command in (["./parent"], [loader, "./host"]):
        done = watch(lab, *command, options=strict)
        assert (done.returncode, done.stdout, done.report["complete"]) == (2, "all open\n", False)
        assert done.stderr.startswith("not checked: ")
    assert watch(lab, loader, "./host", "./absent.so", options=strict).returncode == 4
    done = watch(lab, "./host", options=strict)
    assert (done.returncode, done.report["complete"]) == (0, True)


def test_the_report_can_go_to_a_descriptor(lab):
    for name, redirection in (("/dev/stdout", ""), ("/dev/fd/5", "5>&1 >/dev/null")):
        script = f'"$@" --report {name} -- true {redirection}'
        done = subprocess.run(["sh", "-c", script, "sh", *RUN], capture_output=True)
        assert json.loads(done.stdout)["objects"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "no command given"),
        (["--", "./no-such-program"], "cannot run ./no-such-program: No such file"),
        (["--", "A=1", "true"], "write: env A=1"),
        (["--report", "no/folder/x.json", "--", "true"], "cannot write a file there"),
        (["--ignore", "no-such-code", "--", "true"], "no-such-code"),
    ],
)
def test_bad_usage(lab, arguments, complaint):
    done = subprocess.run([*RUN, *arguments], cwd=lab.folder, capture_output=True, text=True)
    assert done.returncode == 2
    assert complaint in done.stderr
