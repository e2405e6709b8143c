"""A watched command behaves as it does alone. Each test makes both runs, and compares them."""

import contextlib
import ctypes
import os
import platform
import pty
import select
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from startup_lab import Lab
from watching import RUN, python, watch

PATIENCE = 60
ARM = "/usr/aarch64-linux-gnu/lib"
both_ways = pytest.mark.parametrize("prefix", [[], [*RUN, "--"]], ids=["plain", "watched"])
interprets = pytest.mark.skipif(platform.machine() != "x86_64", reason="interprets x86-64 only")

# Prints each signal that it gets, at once, so that two are never merged into one.
LISTENER = r"""
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
static void tell(int number, siginfo_t* info, void* context) {
  long value = info->si_code == SI_QUEUE ? (long)info->si_value.sival_ptr : 0;
  if (number != SIGCONT) dprintf(1, value ? "%d %ld\n" : "%d\n", number, value);
  if (number == SIGRTMAX - 2) _exit(0);
}
int main(int count, char** arguments) {
  struct sigaction action = {.sa_sigaction = tell, .sa_flags = SA_SIGINFO};
  sigfillset(&action.sa_mask);
  for (int n = 1; n < SIGRTMAX; ++n) if (n != SIGTSTP) sigaction(n, &action, 0);
  if (count > 1) setpgid(0, 0);
  dprintf(1, "%d\n", getpid());
  for (;;) pause();
}
"""
LAST = signal.SIGRTMAX - 2  # it is delivered after all the others


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("harmless"))
    lab.write("listener.c", LISTENER)
    lab.write("main.c", "int main(void) { return 0; }")
    lab.sh("""
        gcc listener.c -o listener
        gcc $S/host.c -o host
        echo 'int small;' | gcc -xc -fPIC -shared - -o libsmall.so""")
    return lab


def alike(lab, *command, **arguments):
    """What the plain run gave, once the watched one has given the same."""
    arguments = {"cwd": lab.folder, "capture_output": True, "text": True, **arguments}
    outcomes = []
    for prefix in ([], [*RUN, "--"]):
        done = subprocess.run([*prefix, *command], timeout=PATIENCE, **arguments)
        outcomes.append((done.returncode, done.stdout, done.stderr))
    assert outcomes[1] == outcomes[0]
    return outcomes[0]


@contextlib.contextmanager
def started(lab, command, **arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    arguments = {"cwd": lab.folder, "process_group": 0, **pipes, **arguments}
    with subprocess.Popen(command, **arguments) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def line_from(stream):
    assert select.select([stream], [], [], PATIENCE)[0]
    return stream.readline().decode().strip()


def heard_until_the_end(process):
    process.send_signal(LAST)
    heard = list(iter(lambda: line_from(process.stdout), ""))
    assert (heard.pop(), process.wait(PATIENCE)) == (str(LAST), 0)
    return heard


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def state_of(process_id):
    return Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()[0]


# Signals


@both_ways
def test_every_signal_arrives_once_whether_sent_to_the_process_or_its_group(lab, prefix):
    ordinary = ["SIGHUP", "SIGINT", "SIGTERM", "SIGPIPE", "SIGSEGV", "SIGCHLD", "SIGURG", "SIGPWR"]
    with started(lab, [*prefix, "./listener"]) as process:
        line_from(process.stdout)
        for number in (*(signal.Signals[name] for name in ordinary), signal.SIGRTMIN + 3):
            for send in (os.kill, os.killpg):
                send(process.pid, number)
                assert line_from(process.stdout) == str(int(number))
                # A second copy would come before the answer to this one.
                process.send_signal(LAST - 1)
                assert line_from(process.stdout) == str(LAST - 1)
        assert heard_until_the_end(process) == []


@both_ways
def test_real_time_signals_keep_their_count_order_and_values(lab, prefix):
    values = [(1 << 40) + n for n in range(20)]
    with started(lab, [*prefix, "./listener"]) as process:
        line_from(process.stdout)
        for value in values:
            ctypes.CDLL(None).sigqueue(process.pid, signal.SIGRTMIN, ctypes.c_void_p(value))
        assert heard_until_the_end(process) == [f"{signal.SIGRTMIN:d} {v}" for v in values]


@both_ways
def test_a_command_that_makes_its_own_group_still_gets_the_jobs_signals(lab, prefix):
    with started(lab, [*prefix, "./listener", "leave"]) as process:
        line_from(process.stdout)
        os.killpg(process.pid, signal.SIGUSR1)
        assert heard_until_the_end(process) == [f"{signal.SIGUSR1:d}"]


@both_ways
def test_a_terminals_signals_arrive_once(lab, prefix):
    ours, theirs = pty.openpty()
    command = ["setsid", "--ctty", *prefix, "./listener"]
    with started(lab, command, stdin=theirs, process_group=None) as process:
        os.close(theirs)
        line_from(process.stdout)
        for key, number in ((b"\x03", signal.SIGINT), (b"\x1c", signal.SIGQUIT)):
            os.write(ours, key)
            assert line_from(process.stdout) == f"{number:d}"
        os.close(ours)  # the kernel tells only the session's leader of a hang-up
        assert line_from(process.stdout) == f"{signal.SIGHUP:d}"
        assert heard_until_the_end(process) == []


@both_ways
def test_a_job_stops_and_goes_on_as_one(lab, prefix):
    with started(lab, [*prefix, "./listener"]) as process:
        command = int(line_from(process.stdout))
        for send, target in ((os.killpg, process.pid), (os.kill, process.pid), (os.kill, command)):
            send(target, signal.SIGTSTP)
            _, status = os.waitpid(process.pid, os.WUNTRACED)
            assert (os.WSTOPSIG(status), state_of(command)) == (signal.SIGTSTP, "T")
            send(target, signal.SIGCONT)
            eventually(lambda: "T" not in (state_of(command), state_of(process.pid)))
            process.send_signal(LAST - 1)
            assert line_from(process.stdout) == str(LAST - 1)
        assert heard_until_the_end(process) == []


@both_ways
def test_a_job_does_not_stop_if_the_command_will_not(lab, prefix):
    command = [*prefix, "sh", "-c", "trap '' TSTP; exec ./listener"]
    with started(lab, command) as process:
        line_from(process.stdout)
        os.killpg(process.pid, signal.SIGTSTP)
        assert heard_until_the_end(process) == []


SHOW_SIGNALS = ("grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status")


def test_blocked_and_ignored_signals_are_inherited(lab):
    def prepare():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2, signal.SIGRTMIN + 1])
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGCHLD):
            signal.signal(number, signal.SIG_IGN)

    assert alike(lab, *SHOW_SIGNALS, preexec_fn=prepare) != alike(lab, *SHOW_SIGNALS)


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_shells_ignored_sigpipe_is_inherited(lab, shell):
    def shown(trap, prefix):
        script = f'{trap}; "$@"; true'
        return lab.run(shell, "-c", script, "sh", *prefix, *SHOW_SIGNALS).stdout

    ignoring = shown("trap '' PIPE XFSZ", [])
    assert shown("trap '' PIPE XFSZ", [*RUN, "--"]) == ignoring
    assert shown(":", [*RUN, "--"]) == shown(":", []) != ignoring


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGPIPE, signal.SIGRTMIN + 2])
def test_the_signal_of_death_passes_through_even_if_it_was_blocked(lab, number):
    code = f"""from signal import *
signal(SIGPIPE, SIG_DFL); pthread_sigmask(SIG_SETMASK, []); os.kill(os.getpid(), {number:d})"""
    done = watch(lab, *python(code), preexec_fn=lambda: signal.pthread_sigmask(0, [number]))
    assert done.returncode == lab.run(*python(code)).returncode == -number


# Descriptors, the environment and the command itself


@both_ways
def test_a_descriptor_that_the_command_closes_is_closed(lab, prefix):
    reading, writing = os.pipe()
    script = f"exec >&- 2>&- {writing}>&-; read line; exit 5"
    command = [*prefix, "bash", "-c", script]
    with started(lab, command, stderr=subprocess.PIPE, pass_fds=[writing]) as process:
        os.close(writing)
        with open(reading, "rb", buffering=0) as extra:
            assert [line_from(end) for end in (process.stdout, extra, process.stderr)] == [""] * 3
        process.stdin.close()
        assert process.wait(PATIENCE) == 5


@both_ways
def test_a_closed_input_breaks_the_pipe(lab, prefix):
    with started(lab, [*prefix, "sh", "-c", "exec ./listener <&-"]) as process:
        line_from(process.stdout)
        closed = select.poll()
        closed.register(process.stdin, 0)
        assert closed.poll(PATIENCE * 1000) == [(process.stdin.fileno(), select.POLLERR)]


@pytest.mark.parametrize("closed", ["<&-", "2>&-", "<&- 2>&- 7</dev/null"])
def test_the_command_has_the_same_descriptors(lab, closed):
    code = "ctypes.CDLL('./libsmall.so'); print(os.listdir('/proc/self/fd'))"
    script = f'"$@" {closed}'
    shown = [
        lab.run("sh", "-c", script, "sh", *p, *python(code)).stdout for p in ([], [*RUN, "--"])
    ]
    assert shown[0] == shown[1] != ""


def test_the_environment_gains_only_our_two_variables(lab):
    env = {"Z": "1", "LC_CTYPE": "C", "PATH": os.environ["PATH"], "ODD NAME": "\udcff\n", "A": ""}
    plain, watched = (
        subprocess.run([*prefix, "env", "-0"], env=env, capture_output=True).stdout.split(b"\0")
        for prefix in ([], [*RUN, "--"])
    )
    assert [v for v in watched if not v.startswith((b"LD_AUDIT=", b"BUILDCFG_WATCH="))] == plain


def test_a_script_with_no_interpreter_line_runs_as_in_a_shell(lab):
    lab.write("bare", 'echo "$0 $1"; exit 3\n')
    (lab.folder / "foreign").write_bytes(b"\x7fELF\x02\x01\x01\0\necho wrong\n")
    lab.sh("chmod +x bare foreign")
    env = os.environ | {"PATH": f"{lab.folder}:{os.environ['PATH']}"}
    for name in ("./bare", "bare"):
        plain = subprocess.run(["env", name, "a b"], cwd=lab.folder, env=env, capture_output=True)
        done = watch(lab, name, "a b", env=env)
        assert (done.returncode, done.stdout) == (3, plain.stdout.decode())
    refused = lab.run(*RUN, "--", "./foreign")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "Exec format error" in refused.stderr


def test_a_daemon_is_not_waited_for_and_goes_on_loading(lab):
    code = """if os.fork(): os._exit(6)
os.setsid(); input(); ctypes.CDLL('./libsmall.so'); os.execv('./host', ['host', './libsmall.so'])"""
    for prefix in ([], [*RUN, "--"]):
        with started(lab, [*prefix, *python(code)]) as process:
            assert process.wait(PATIENCE) == 6
            process.stdin.write(b"\n")
            assert line_from(process.stdout) == "all open"


def test_threads_that_load_fork_and_set_variables_at_once(lab):
    lab.sh("for n in 0 1 2 3; do cp libsmall.so libthread$n.so; done")
    code = """import _ctypes
def work(n):
    for turn in range(10):
        os.environ[f'TURN{n}{turn}'] = 'x'
        _ctypes.dlclose(ctypes.CDLL(f'./libthread{n}.so')._handle)
    os.waitpid(os.posix_spawn('./host', ['host', './libsmall.so'], variables), 0)
variables = dict(os.environ)
for n in range(4): threading.Thread(target=work, args=[n]).start()"""
    assert alike(lab, *python(code)) == (0, "all open\n" * 4, "")


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a program to another user")
def test_a_set_user_id_program_keeps_its_user(lab):
    lab.sh(f"cp {shutil.which('id')} other; chown 65534 other; chmod u+s other")
    assert alike(lab, "sh", "-c", "./other -u; true")[1] in ("65534\n", "0\n")  # 0 if nosuid


def test_a_program_that_forbids_sockets_is_not_killed_for_ours(lab):
    source = r"""
        #include <dlfcn.h>
        #include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <stdlib.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        int main(void) {
          struct sock_filter rules[] = {
              BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_socket, 0, 1),
              BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
          struct sock_fprog filter = {4, rules};
          prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
          if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) return 1;
          exit(dlopen("./libsmall.so", RTLD_NOW) ? 7 : 2);
        }"""
    lab.write("confined.c", source)
    lab.sh("gcc confined.c -o confined")
    assert alike(lab, "./confined") == (7, "", "")


def test_the_command_keeps_its_status_if_our_analysis_dies(lab):
    command = [*RUN, "--", "sh", "-c", "echo ready; read line; ./host ./libsmall.so; exit 9"]
    with started(lab, command, stderr=subprocess.PIPE) as process:
        line_from(process.stdout)
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        (analyst,) = [c for c in children if "analyst" in Path(f"/proc/{c}/comm").read_text()]
        os.kill(int(analyst), signal.SIGKILL)
        output, said = process.communicate(b"\n", PATIENCE)
    assert (process.returncode, output) == (9, b"all open\n")
    assert said.startswith(b"not checked: the rest of the run")


# Files and variables that change under us


@pytest.mark.parametrize(
    ("closing", "output"),
    [("_ctypes.dlclose(plugin._handle)", "opened\n"), ("", "refused\n")],
    ids=["closed first", "still loaded"],
)
def test_a_plugin_is_overwritten_by_a_shorter_file(lab, closing, output):
    """The next load makes us, but not the loader, look for `small` beyond the plugin's new end."""
    # The linker puts notes before the symbol tables.
    lab.write("long.c", r'int small; asm(".section .note.pad, \"a\"; .zero 240000; .previous");')
    lab.write("user.c", "extern int small; int* used = &small;")
    lab.sh(f"""
        gcc -fPIC -shared long.c -o liblong.so; cp liblong.so libplugin.so
        gcc -fPIC -shared user.c {"./libplugin.so" if closing else ""} -o libuser.so""")
    code = f"""import _ctypes, shutil
shutil.copy('liblong.so', 'libplugin.so')
plugin = ctypes.CDLL('./libplugin.so'); {closing}
shutil.copy('libsmall.so', 'libplugin.so')
try: ctypes.CDLL('./libuser.so'); os.write(1, b'opened\\n')
except OSError: os.write(1, b'refused\\n')
os._exit(0)"""
    assert alike(lab, *python(code)) == (0, output, "")


@interprets
@pytest.mark.parametrize("variable", ["LD_LIBRARY_PATH", "DEVICE"])
def test_initialisers_are_judged_with_the_variables_of_the_moment(lab, variable, fact_cache):
    source = f"""
        #include <stdlib.h>
        void add_device(const char*);
        __attribute__((constructor)) static void add(void) {{
          add_device(getenv("{variable}") ? getenv("{variable}") : "disk");
        }}"""
    lab.write("named.c", source)
    lab.sh("""
        gcc -fPIC -shared $S/devices.c -o libdevices.so
        gcc -fPIC -shared named.c -L. -Wl,-rpath,$PWD -ldevices -o libfirst.so
        cp libfirst.so libsecond.so""")
    env = {"PATH": os.environ["PATH"], "BUILDCFG_FACT_CACHE": str(fact_cache)}

    def loads(between):
        return python(f"ctypes.CDLL('./libfirst.so'); {between}; ctypes.CDLL('./libsecond.so')")

    healthy = loads(f"os.putenv('{variable}', '/tape')")
    assert alike(lab, *healthy, env=env) == (0, "", "")  # a variable is added
    assert alike(lab, *healthy, env=env | {variable: "/disk"}) == (0, "", "")  # or changed
    broken, env = loads(f"os.putenv('{variable}', '/disk')"), env | {variable: "/disk"}
    assert subprocess.run(broken, cwd=lab.folder, env=env, capture_output=True).returncode == 5
    assert watch(lab, *broken, env=env).findings == [("error", "duplicate-registration")]
    # The first load is known from the cache now, and must be caught up with as it was then.
    assert alike(lab, *loads(f"os.putenv('{variable}', '/new')"), env=env) == (0, "", "")


def test_setenv_does_not_change_where_the_loader_searches(lab):
    lab.sh("""
        mkdir -p early late; cp libsmall.so early/libpart.so; echo broken > late/libpart.so""")
    code = "os.putenv('LD_LIBRARY_PATH', 'late'); ctypes.CDLL('libpart.so')"
    assert alike(lab, *python(code), env=os.environ | {"LD_LIBRARY_PATH": "early"}) == (0, "", "")


# Waiting


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_a_sanitized_program_runs_and_does_not_exhaust_the_interpreter(lab, sanitizer):
    lab.sh(f"gcc -fsanitize={sanitizer} $S/host.c -o sanitized")
    # ThreadSanitizer cannot start at some of the addresses that newer kernels choose.
    command = ("setarch", "-R", "./sanitized", "./libsmall.so")
    if lab.run(*command).returncode != 0:
        pytest.skip("this sanitizer does not work here")
    done = watch(lab, *command)
    assert (done.returncode, done.stdout, done.stderr) == (0, "all open\n", "")
    assert [line for line in done.report["unchecked"] if "step limit" in line] == []


def test_a_child_that_stalls_in_mid_message_holds_up_nobody(lab):
    code = """import socket
with socket.socket(socket.AF_UNIX) as stalled:
    stalled.connect(os.environ['BUILDCFG_WATCH']); stalled.send(b'start')
    os.system('./host ./libsmall.so')
    stalled.setblocking(False)
    try: stalled.recv(1)
    except BlockingIOError: print('still being listened to')"""
    assert watch(lab, *python(code)).stdout == "all open\nstill being listened to\n"


@interprets
def test_a_child_that_takes_long_to_analyse_holds_up_nobody(lab):
    source = r"""#include <unistd.h>
        __attribute__((constructor)) void spin(void) {
          write(1, "slow\n", 5);
          for (volatile int n = 0; n < 30000000;) ++n;
        }"""
    lab.write("slow.c", source)
    lab.sh("gcc -fPIC -shared slow.c -o libslow.so")
    # The parent loads as soon as the child has mapped its library, and so is waiting for us.
    code = """import subprocess
slow = subprocess.Popen(['./host', './libslow.so'])
while 'libslow' not in open(f'/proc/{slow.pid}/maps').read(): pass
threading.Event().wait(0.05); ctypes.CDLL('./libsmall.so'); print('quick', flush=True)
slow.wait()"""
    assert watch(lab, *python(code)).stdout == "quick\nslow\nall open\n"


def test_each_load_sends_only_what_is_new(lab):
    """The benchmark has the cost. This is the part of it that no clock is needed for."""
    lab.sh("mkdir -p many; for n in $(seq 100 199); do cp libsmall.so many/$n.so; done")
    libraries = [f"+many/{n}.so" for n in range(100, 200)]
    trace = ["strace", "-o", "trace", "-e", "trace=sendto", "-s", "0", "./host", *libraries]
    if watch(lab, *trace).stdout != "all open\n":
        pytest.skip("strace does not work here")
    sent = [line.rpartition("= ")[2] for line in (lab.folder / "trace").read_text().splitlines()]
    assert len(sent) > 200
    assert len(set(sent[-150:-1])) <= 2  # the attempt, and the load


def test_the_loader_of_aarch64_accepts_the_module(lab):
    """It takes no version but its own. Under QEMU, so only the messages can be checked."""
    if not (shutil.which("qemu-aarch64") and shutil.which("aarch64-linux-gnu-g++")):
        pytest.skip("needs qemu-user and g++-aarch64-linux-gnu")
    native = Path(__file__).parents[2] / "buildcfg/watch/native"
    lab.sh(
        f"""
        aarch64-linux-gnu-g++ -std=c++17 -O1 -fPIC -shared -ffreestanding -fno-exceptions \
            -fno-stack-protector -mno-outline-atomics -fvisibility=hidden -nostdlib -Wl,-z,defs \
            {native}/*.cc -o arm-audit.so
        echo 'extern int absent; int* p = &absent;' > arm.c
        aarch64-linux-gnu-gcc -fPIC -shared arm.c -o libarm.so
        aarch64-linux-gnu-gcc $S/host.c -o arm-host \
            -Wl,--dynamic-linker=$ARM/ld-linux-aarch64.so.1,-rpath,$ARM""".replace("$ARM", ARM)
    )
    emulated = ["qemu-aarch64", "-E", "LD_AUDIT=./arm-audit.so", "./arm-host", "./libarm.so"]
    plain, done = lab.run(emulated[0], *emulated[3:]), watch(lab, *emulated)
    assert done.returncode == plain.returncode == 4
    assert done.stderr.startswith(plain.stderr)
    assert done.findings == [("error", "undefined-symbol")]
