"""Where musl differs from glibc. Its real loader confirms each failure, and each cure."""

import os
import platform
import shutil
from pathlib import Path

import pytest
from workspace import HOST

import buildcfg
from buildcfg.inspector.loader import Process

pytestmark = pytest.mark.skipif(not shutil.which("musl-gcc"), reason="needs musl-tools")

PROCESSOR = platform.machine()
LOADER = f"/lib/ld-musl-{PROCESSOR}.so.1"
GLIBC_LOADER = {"x86_64": "/lib64/ld-linux-x86-64.so.2"}.get(
    PROCESSOR, "/lib/ld-linux-aarch64.so.1"
)
OTHER = "aarch64" if PROCESSOR == "x86_64" else "x86_64"
CROSS = f"clang --target={OTHER}-linux-gnu -fuse-ld=lld -nostdlib -shared -fPIC"
HERE = "-Wl,-rpath,'$ORIGIN'"
CORE = "int core(void) { return 0; }"
CALLS_CORE = "int core(void); int probe(void) { return core(); }"
MAIN = "int core(void); int main(void) { return core(); }"
FORTIFIED = '#include <stdio.h>\nint core(int n) { char t[9]; return !snprintf(t, 9, "%d", n); }'


@pytest.fixture
def musl(shop):
    """The shop, whose compiler is now musl-gcc unless another is named."""
    build = shop.program
    shop.program = lambda path, source, flags="", compiler="gcc": build(
        path, source, flags, {"gcc": "musl-gcc", "glibc": "gcc"}.get(compiler, compiler)
    )
    return shop


def alpine(shop):
    """A root laid out as Alpine's is, from this machine's musl."""
    for folder in ("lib", "lib64", "usr/lib", "usr/bin", "etc"):
        (shop.folder / "root" / folder).mkdir(parents=True)
    shutil.copy(LOADER, f"root{LOADER}")
    os.symlink(LOADER, f"root/lib/libc.musl-{PROCESSOR}.so.1")


def other_release(release, processor=PROCESSOR):
    folders = Path(os.environ.get("BUILDCFG_MUSLS", "absent")).glob("*/**/libc.so")
    suited = (p for p in folders if p.parent.name.startswith(processor) and not p.is_symlink())
    found = next((p for p in suited if f"\0{release}\0".encode() in p.read_bytes()), None)
    return found or pytest.skip(f"`ci/check musl` fetches musl {release}")


def test_a_runpath_is_inherited_and_glibcs_names_are_musl(musl):
    musl.library("lib/libcore.so", "double cos(double); int core() { return 0; }", "-lm", "glibc")
    musl.library("lib/libmid.so", CALLS_CORE, "-Llib -lcore")
    flags = "-Llib -lmid -Wl,--allow-shlib-undefined,--enable-new-dtags,-rpath,'$ORIGIN/lib'"
    musl.program("app", "int probe(void); int main(void) { return probe(); }", flags)
    musl.sh("./app")
    assert musl.inspect("app").findings == musl.inspect(".").findings == ()


def test_a_call_that_is_never_made_stops_the_program(musl):
    musl.library("libcore.so", CORE + "int gone(void) {}")
    source = "int gone(void); int main(int n) { return n > 9 && gone(); }"
    musl.program("app", source, f"-lcore -Wl,-z,lazy {HERE}")
    musl.library("libcore.so", CORE)
    musl.fails("./app", "gone: symbol not found")
    musl.expect(musl.inspect("app"), "undefined-symbol", "error", "app: gone: symbol not found")


@pytest.mark.parametrize(
    ("source", "flags", "opens"),
    [
        ("int gone(void); int f(void) { return gone(); }", "-Wl,-z,lazy", True),
        ("extern int gone; int f(void) { return gone; }", "-Wl,-z,lazy", True),
        ("extern int gone; int* kept = &gone;", "-Wl,-z,lazy", False),
        ("int gone(void); int f(void) { return gone(); }", "-Wl,-z,now", False),
    ],
)
def test_a_lazy_dlopen_puts_off_what_lies_in_the_got(musl, source, flags, opens):
    musl.program("host", HOST.replace("RTLD_NOW", "RTLD_LAZY"))
    musl.library("plugin.so", source, flags)
    assert (musl.run("./host ./plugin.so").returncode == 0) == opens
    assert Process("host", {}).dlopen("./plugin.so", lazy=True).failed != opens


def test_a_library_for_glibc(musl):
    musl.library("libcore.so", CORE)
    musl.program("app", MAIN, f"-lcore {HERE}")
    musl.library("libcore.so", FORTIFIED, "-O2 -D_FORTIFY_SOURCE=2", "glibc")
    musl.fails("./app", "__snprintf_chk: symbol not found")
    phrases = ("libcore.so is built for glibc", "__snprintf_chk", "musl-gcc")
    musl.expect(musl.inspect("app"), "undefined-symbol", "error", *phrases)

    musl.sh("gcc -w -c -fPIC -O2 -D_FORTIFY_SOURCE=2 sources/libcore.so.c -o core.o")
    musl.sh("musl-gcc -shared core.o -o libcore.so")
    musl.expect(musl.inspect("app"), "undefined-symbol", "error", "compiled with glibc's headers")

    musl.library("libcore.so", CORE, f"{GLIBC_LOADER} -lresolv", "glibc")
    musl.fails("./app", "Error loading shared library ld-linux")
    musl.expect(musl.inspect("app"), "missing-library", "error", "built for glibc", "libresolv")


def test_a_function_with_another_interface(musl):
    source = """
        #define _GNU_SOURCE
        #include <string.h>
        int core(void) { char text[99]; return !*strerror_r(2, text, 99); }"""
    musl.library("libcore.so", CORE)
    musl.program("app", MAIN, f"-lcore {HERE}")
    musl.library("libcore.so", source, "", "glibc")
    musl.fails("./app")
    musl.expect(musl.inspect("app"), "header-library-mismatch", "warning", "strerror_r")


def test_a_function_that_musl_leaves_out(musl):
    musl.host()
    musl.library("plugin.so", "int getcontext(); int f(void* c) { return getcontext(c); }")
    musl.fails("./host ./plugin.so", "getcontext: symbol not found")
    musl.expect(musl.inspect("host", "./plugin.so"), "undefined-symbol", "error", "-lucontext")


def test_a_library_that_only_glibc_has_here(musl):
    musl.program("app", "int main() {}")
    musl.sh("patchelf --add-needed libstdc++.so.6 app")
    musl.fails("./app", "Error loading shared library libstdc++.so.6")
    finding = musl.expect(musl.inspect("app"), "missing-library", "error", "is built for glibc")
    assert "for musl" in finding.fix[0]


@pytest.mark.parametrize(
    ("linkage", "code", "message"),
    [
        ("", "undefined-symbol", "fast: symbol not found"),
        ("static", "unloadable-library", "unsupported relocation type"),
    ],
)
def test_ifunc(musl, linkage, code, message):
    musl.host()
    source = f"""static int plain(void) {{ return 0; }}
        static void* pick(void) {{ return plain; }}
        {linkage} int fast(void) __attribute__((ifunc("pick")));
        int probe(void) {{ return fast(); }}"""
    musl.library("plugin.so", source)
    musl.fails("./host ./plugin.so", message)
    musl.expect(musl.inspect("host", "./plugin.so"), code, "error", "IFUNC", message)


def test_versions_count_only_as_default_or_not(musl):
    def library(source, script):
        musl.write("core.map", script)
        musl.library("libcore.so", source, "-Wl,--version-script=core.map")

    library(CORE, "V1 { core; };")
    musl.program("app", MAIN, f"-lcore {HERE}")
    library(CORE, "V2 { core; };")  # glibc would miss V1
    musl.sh("./app")
    assert musl.inspect("app").findings == ()

    old = 'int old(void) { return 0; } __asm__(".symver old, core@V1");'
    library(old, "V1 { };")
    musl.fails("./app", "core: symbol not found")
    musl.expect(musl.inspect("app"), "undefined-symbol", "error", "only as old versions")

    library(old + 'int new(void) { return 1; } __asm__(".symver new, core@@V2");', "V1 {}; V2 {};")
    musl.fails("./app")
    musl.expect(musl.inspect("app"), "missing-version", "warning", "core@V1", "core@V2")


def test_versions_do_not_keep_two_releases_apart(musl):
    for n in (1, 2):
        flags = f"-Wl,-soname,libcore.so.{n},--default-symver"
        musl.library(f"libcore.so.{n}", f"int core(void) {{ return {n}; }}", flags)
    musl.library(
        "plugin.so", "int core(); int probe() { return core() != 2; }", f"libcore.so.2 {HERE}"
    )
    musl.host(f"libcore.so.1 {HERE}")
    musl.fails("./host ./plugin.so", "wrong result")
    report = musl.inspect("host", "./plugin.so")
    musl.expect(report, "multiple-versions", "warning", "musl ignores the symbol versions")


def test_a_library_opened_by_path_does_not_answer_to_its_soname(musl):
    musl.host()
    musl.library("vendor/libcore.so", CORE, "-Wl,-soname,libcore.so")
    musl.library("plugin.so", CALLS_CORE, "vendor/libcore.so")
    loads = ("+./vendor/libcore.so", "./plugin.so")
    musl.fails(f"./host {' '.join(loads)}", "Error loading shared library libcore.so")
    musl.expect(musl.inspect("host", *loads), "missing-library", "error", "musl reads no soname")


def test_one_other_token_drops_the_whole_search_path(musl):
    musl.library("lib/libcore.so", CORE)
    musl.program("app", MAIN, "-Llib -lcore -Wl,-rpath,'$ORIGIN/lib:/opt/$LIB'")
    musl.fails("./app", "Error loading shared library libcore.so")
    musl.expect(musl.inspect("app"), "missing-library", "error", "for $LIB drops", "'$ORIGIN/lib'")


def test_the_first_file_of_a_name_ends_the_search(musl):
    musl.library("lib/libcore.so", CORE)
    musl.write("other/core.c", "int n, *p = &n; int core(void) { return 0; }")
    musl.sh(f"{CROSS} other/core.c -o other/libcore.so")
    musl.program("app", MAIN, "-Llib -lcore -Wl,-rpath,'$ORIGIN/other:$ORIGIN/lib'")
    musl.fails("./app")
    musl.expect(musl.inspect("app"), "unloadable-library", "error", "first file of that name")
    musl.sh("./app", LD_LIBRARY_PATH="lib")
    assert musl.inspect("app", env={"LD_LIBRARY_PATH": "lib"}).findings == ()


def test_the_path_file_and_its_cure(musl):
    alpine(musl)
    musl.library("root/opt/sdk/libcore.so", CORE)
    musl.write("root/etc/ld.so.conf", "/opt/sdk")
    musl.program("root/usr/bin/app", MAIN, "-Lroot/opt/sdk -lcore")
    report = musl.inspect("root/usr/bin/app", sysroot="root", search="root/opt")
    finding = musl.expect(report, "missing-library", "error", "neither ld.so.conf")
    (command,) = (cure.partition("root: ")[2] for cure in finding.fix if "printf" in cure)
    musl.sh(command.replace(">> /", ">> root/"))
    assert musl.inspect("root/usr/bin/app", sysroot="root").findings == ()
    # The real loader reads the file beside its own folder, and has no sysroot.
    musl.sh(f"sed -i 's,^/,{musl.folder}/root/,' root/etc/*.path")
    musl.sh(f"{musl.folder}/root{LOADER} root/usr/bin/app")


def test_initial_exec_data_and_its_cure(musl):
    musl.host()
    source = "__thread int n; int probe(void) { return n; } void PyInit_plugin(void) {}"
    musl.library("plugin.so", source, "-ftls-model=initial-exec")
    musl.fails("./host ./plugin.so", "initial-exec TLS resolves to dynamic definition")
    musl.expect(musl.inspect("host", "./plugin.so"), "static-tls", "error", "LD_PRELOAD")
    musl.expect(musl.inspect("plugin.so"), "static-tls", "error")
    preload = {"LD_PRELOAD": str(musl.folder / "plugin.so")}
    musl.sh(f"LD_PRELOAD={preload['LD_PRELOAD']} ./host ./plugin.so")
    assert musl.inspect("host", "./plugin.so", env=preload).findings == ()


@pytest.mark.skipif(PROCESSOR != "x86_64", reason="the program is x86-64 assembly")
def test_text_relocations_in_a_program(musl):
    source = '__asm__(".text; .quad main"); int main(void) { return 0; }'
    musl.program("app", source, "-pie -Wl,-z,notext")
    musl.fails("./app")
    musl.expect(musl.inspect("app"), "unloadable-library", "error", "text relocations")


@pytest.mark.musls
@pytest.mark.parametrize("release", ["1.2.2", "1.2.3", "1.2.5"])
@pytest.mark.parametrize(
    ("source", "flags", "needs"),
    [
        (
            "static int n, *volatile p = &n; int probe() { return *p; }",
            "-Wl,-z,pack-relative-relocs",
            "1.2.4",
        ),
        ("void qsort_r(); void f() { qsort_r(); }", "", "1.2.3"),
        ("void statx(); void f() { statx(); }", "", "1.2.5"),
        ("void fopen64(), readdir64_r(); void f() { fopen64(); readdir64_r(); }", "-nostdlib", ""),
    ],
)
def test_what_differs_between_releases(musl, release, source, flags, needs):
    musl.host(f"-Wl,--dynamic-linker={other_release(release)}")
    musl.sh(f"patchelf --set-interpreter {other_release(release)} host")
    musl.library("plugin.so", source, flags)
    report = musl.inspect("host", "./plugin.so")
    assert (musl.run("./host ./plugin.so").returncode == 0) == (release >= needs)
    assert [f"musl {needs}" in each.summary for each in report.findings] == [True] * (
        release < needs
    )


def test_a_program_for_glibc_on_alpine(musl):
    alpine(musl)
    musl.program(
        "root/usr/bin/app", FORTIFIED + "int main() {}", "-O2 -D_FORTIFY_SOURCE=2 -lm", "glibc"
    )
    report = musl.inspect("root/usr/bin/app", sysroot="root")
    musl.expect(report, "missing-library", "error", "built for glibc", "system has musl", "gcompat")

    os.symlink(LOADER, f"root{GLIBC_LOADER}")  # as the package libc6-compat did
    musl.fails(f"{LOADER} root/usr/bin/app", "__snprintf_chk: symbol not found")
    musl.expect(musl.inspect("root/usr/bin/app", sysroot="root"), "undefined-symbol", "error")

    # A fake gcompat: a stand-in loader with its banner, and a library with the one function.
    os.remove(f"root{GLIBC_LOADER}")
    musl.library(
        f"root{GLIBC_LOADER}", 'const char t[] = "This is the gcompat ELF interpreter stub.";'
    )
    musl.library("root/lib/libgcompat.so.0", "void __snprintf_chk(void) {}")
    musl.sh(f"{LOADER} --preload root/lib/libgcompat.so.0 root/usr/bin/app")
    assert musl.inspect("root/usr/bin/app", sysroot="root").findings == ()


def test_a_program_for_musl_on_a_system_without_it(musl):
    musl.program("root/app", "int main() {}")
    musl.sh(f"mkdir -p root/lib root/lib64 && cp {GLIBC_LOADER} root{GLIBC_LOADER}")
    report = musl.inspect("root/app", sysroot="root")
    musl.expect(report, "missing-library", "error", LOADER, "built for musl", "apt install musl")


def test_a_library_for_glibc_in_a_scan_of_alpine(musl):
    alpine(musl)
    musl.library("root/opt/addon/musl.node", FORTIFIED)
    musl.library("root/opt/addon/glibc.node", FORTIFIED, "-O2 -D_FORTIFY_SOURCE=2", "glibc")
    report = musl.inspect("root/opt", sysroot="root")
    assert report.findings == ()
    assert any("glibc.node is built for glibc" in line for line in report.unchecked)
    report = musl.inspect("root/opt/addon/glibc.node", sysroot="root")
    musl.expect(report, "undefined-symbol", "error", "built for glibc")


def test_a_library_for_a_musl_that_is_not_here(musl):
    musl.write("empty.c")
    musl.sh(f"{CROSS} empty.c -o plugin.so")
    musl.sh(f"patchelf --add-needed libc.musl-{OTHER}.so.1 plugin.so")
    with pytest.raises(buildcfg.BuildcfgError, match="--sysroot"):
        musl.inspect("plugin.so")


REGISTRY = """
#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
static char* names[8];
static pthread_mutex_t lock;
static pthread_key_t key;
__attribute__((constructor)) static void start(void) {
  pthread_mutexattr_t kind;
  pthread_mutexattr_init(&kind);
  pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_RECURSIVE);
  pthread_mutex_init(&lock, &kind);
  if (pthread_key_create(&key, free) || pthread_atfork(0, 0, 0) || getpagesize() < 4096) abort();
  if (MB_CUR_MAX != 1 || !getenv("PATH")) abort();
}
void add(const char* name) {
  pthread_mutex_lock(&lock);
  pthread_setspecific(key, strdup(name));
  char** slot = names;
  for (; *slot; ++slot) {
    if (!strcmp(*slot, name)) fprintf(stderr, "codec %s registered twice\\n", name), abort();
  }
  *slot = strdup(name);
  pthread_mutex_unlock(&lock);
}"""


@pytest.mark.parametrize("second", ["deflate64", "brotli"])
@pytest.mark.parametrize("processor", [PROCESSOR, pytest.param(OTHER, marks=pytest.mark.musls)])
def test_a_name_registered_twice(musl, processor, second):
    compiler, start = "musl-gcc", ""
    if processor == OTHER:
        loader = other_release("1.2.5", OTHER)
        headers = loader.parents[2] / "include" / loader.parent.name
        compiler = f"{OTHER}-linux-gnu-gcc -nostdinc -I{headers} -nostdlib"
        compiler += f" -L{loader.parent} -Wl,--no-as-needed -lc"
        start = f"{loader.parent}/Scrt1.o -Wl,--dynamic-linker={loader}"
    musl.library("libregistry.so", REGISTRY, "-O2", compiler)
    for plugin, name in (("one.so", "deflate64"), ("two.so", second)):
        source = f'void add(); __attribute__((constructor)) static void f() {{ add("{name}"); }}'
        musl.library(plugin, source, f"-lregistry {HERE}", compiler)
    musl.program("host", HOST, start, compiler)
    done = musl.run(f"{f'qemu-{OTHER}' * (processor == OTHER)} ./host ./one.so ./two.so")
    report = musl.inspect("host", "./one.so", "./two.so")
    if second == "brotli":
        assert (done.returncode, report.findings) == (0, ())
    else:
        assert "registered twice" in done.stdout
        musl.expect(report, "duplicate-registration", "error", "deflate64", "one.so", "two.so")


def test_an_initialiser_that_gives_up(musl):
    source = """#include <stdio.h>
        #include <stdlib.h>
        int core(void);
        __attribute__((constructor)) static void check(void) {
          if (core() != 2) fprintf(stderr, "built for core 2, found %d\\n", core()), exit(1);
        }"""
    musl.host()
    musl.library("libcore.so", CORE)
    musl.library("plugin.so", source, f"-lcore {HERE}")
    musl.fails("./host ./plugin.so", "built for core 2")
    (error,) = musl.inspect("host", "./plugin.so").errors
    assert "built for core 2, found 0" in str(error)


def test_a_library_opens_another_through_its_own_search_path(musl):
    source = """#include <dlfcn.h>
        #include <stdlib.h>
        __attribute__((constructor)) void f(void) { if (!dlopen("libcore.so", 2)) exit(1); }"""
    musl.library("lib/libcore.so", CORE)
    musl.library("plugin.so", source, "-Wl,-rpath,'$ORIGIN/lib'")
    musl.host()
    musl.fails("./host ./plugin.so")
    report = musl.inspect("host", "./plugin.so")
    musl.expect(report, "missing-library", "error", "never its caller's", "link host with")
    musl.host("-Wl,-rpath,'$ORIGIN/lib'")
    musl.sh("./host ./plugin.so")
    assert musl.inspect("host", "./plugin.so").findings == ()


def test_a_second_copy_of_one_soname(musl):
    source = (
        "static int calls; int count(void) { return ++calls; } int probe() { return !count(); }"
    )
    musl.library("a/libcore.so", source, "-Wl,-soname,libcore.so")
    musl.sh("mkdir b && cp a/libcore.so b")
    flags = "b/libcore.so -Wl,-rpath,'$ORIGIN/b'"
    musl.library("plugin.so", "int count(void); int probe(void) { return count() != 2; }", flags)
    musl.host()
    loads = ("./a/libcore.so", "./plugin.so")
    musl.fails(f"./host {' '.join(loads)}", "wrong result")
    musl.expect(musl.inspect("host", *loads), "split-singleton", "warning", "loaded twice")
    musl.sh("ln -sf ../a/libcore.so b")
    musl.sh(f"./host {' '.join(loads)}")
    assert musl.inspect("host", *loads).findings == ()


def test_a_library_for_glibc_and_all_that_it_brings_are_one_finding(musl):
    musl.host()
    musl.library("plugin.so", "int probe(void) { return *new int(); }", "-lgcc_s", "g++")
    phrase = "is built for glibc"
    musl.expect(musl.inspect("host", "./plugin.so"), "missing-library", "error", phrase)
    borrowed = {"LD_LIBRARY_PATH": f"/usr/lib/{PROCESSOR}-linux-gnu"}
    musl.fails("./host ./plugin.so", "Error relocating", **borrowed)
    report = musl.inspect("host", "./plugin.so", env=borrowed)
    musl.expect(report, "undefined-symbol", "error", phrase, "also affects")


def test_a_static_program_cannot_open_a_library(musl):
    musl.host("-static")
    musl.library("plugin.so", CORE)
    musl.fails("./host ./plugin.so", "Dynamic loading not supported")
    musl.expect(musl.inspect("host", "./plugin.so"), "unloadable-library", "error", "-static")
