"""Files that each load alone, and fail together; each beside a twin that works."""

import sys

import pytest
from workspace import on_both_processors

HERE = "-Wl,-rpath,'$ORIGIN'"
both_twins = pytest.mark.parametrize("broken", [True, False])


def verdict(shop, broken, arguments, code, *phrases, severity="warning", **env):
    """The real run and the inspector must agree on whether these loads go wrong."""
    assert (shop.run(f"./host {' '.join(arguments)}", **env).returncode != 0) == broken
    report = shop.inspect("host", *arguments, env=env)
    if broken:
        return shop.expect(report, code, severity, *phrases)
    assert report.findings == ()
    return None


COMPILER = """
    namespace ir { struct Set { EXTRA long size = 0; void add(); void drop(); long count(); }; }
    void ir::Set::add() { ++size; }
    void ir::Set::drop() { --size; }
    long ir::Set::count() { return size; }
    static int use() { ir::Set set; set.add(); return set.size != 1; }
"""


def compilers(shop, second_use):
    shop.library("libold.so", COMPILER, "-DEXTRA=", "g++")
    shop.library("libnew.so", COMPILER + second_use, "'-DEXTRA=long flags = 0;'", "g++")
    shop.host()


@both_twins
@on_both_processors
def test_a_global_library_takes_over_a_private_copy(shop, broken):
    compilers(shop, 'extern "C" int probe() { return use(); }')
    loads = ["+./libold.so" if broken else "./libold.so", "./libnew.so"]
    verdict(shop, broken, loads, "symbol-collision", "ir::Set::add", "load libnew.so before libold")
    verdict(shop, False, loads[::-1], None)


@on_both_processors
def test_one_build_in_two_libraries_differs_only_in_distances(shop):
    source = COMPILER.replace("{ ++size; }", '{ size += __builtin_printf("%s", "") + *text; }')
    source = f'static const char* volatile text = "\\1"; {source}'
    shop.write("padding.cc", "char padding[9000] = {1}; void pad() { __builtin_puts(padding); }")
    shop.library("libold.so", source, "-DEXTRA=", "g++")
    probe = 'extern "C" int probe() { return use(); }'
    shop.library("libnew.so", source + probe, "-DEXTRA= padding.cc", "g++")
    shop.host()
    verdict(shop, False, ["+./libold.so", "./libnew.so"], None)


@on_both_processors
def test_a_takeover_that_kills_an_initialiser_is_one_error(shop):
    compilers(shop, "static int checked = (use() ? __builtin_trap() : (void)0, 0);")
    loads = ["+./libold.so", "./libnew.so"]
    verdict(shop, True, loads, "symbol-collision", "confirmed", severity="error")


@both_twins
def test_a_function_named_like_one_of_glibcs(shop, broken):
    source = "int index(int n) { return n - 4; } int probe(void) { return index(4); }"
    shop.library("libown.so", source, "-fno-builtin" + ("" if broken else " -Wl,-Bsymbolic"))
    shop.host()
    verdict(shop, broken, ["./libown.so"], "symbol-collision", "libc.so.6", "index")


ARENA = """
    alignas(16) static char arena[4096];
    static unsigned long used = 64;
    static void* take(unsigned long size) { return arena + (used += 256); }
    void* operator new(unsigned long size) { return take(size); }
    void operator delete(void*) noexcept {}
    void operator delete(void*, unsigned long) noexcept {}
"""


@both_twins
@on_both_processors
def test_an_inlined_operator_new_meets_the_standard_delete(shop, broken):
    probe = 'extern "C" int probe() { delete (long*)take(8); return 0; }'
    shop.library("libtable.so", ARENA + probe, "" if broken else "-Wl,-Bsymbolic", "g++")
    shop.host("-lstdc++")
    verdict(shop, broken, ["./libtable.so"], "duplicate-runtime", "operator delete", "libstdc++")


@on_both_processors
def test_operators_that_only_wrap_malloc_mix_freely(shop):
    source = """#include <cstdlib>
        void* operator new(unsigned long size) { return malloc(size); }
        void operator delete(void* p) noexcept { free(p); }
        extern "C" int probe() { operator delete(malloc(8)); return 0; }"""
    shop.library("libtable.so", source, compiler="g++")
    shop.host("-lstdc++")
    verdict(shop, False, ["./libtable.so"], None)


@both_twins
def test_an_allocator_library_that_arrives_late(shop, broken):
    refuses = (
        "void operator delete(void* p) noexcept { if (p > arena + 4096 || p < arena) abort(); }"
    )
    source = "#include <cstdlib>\n" + ARENA.replace(
        "void operator delete(void*) noexcept {}", refuses
    )
    shop.library("libarena.so", source, compiler="g++")
    shop.library("libfirst.so", "", "-lstdc++")
    source = """#include <string>
        extern "C" int probe() { auto* text = new std::string; text->reserve(99);
            operator delete(text->data()); return 0; }"""
    shop.library("libsecond.so", source, f"-larena {HERE}", "g++")
    shop.host()
    env = {} if broken else {"LD_PRELOAD": str(shop.folder / "libarena.so")}
    cure = f"LD_PRELOAD={shop.folder}/libarena.so"
    verdict(shop, broken, ["./libfirst.so", "./libsecond.so"], "duplicate-runtime", cure, **env)


@both_twins
def test_deep_binding_passes_over_a_preloaded_allocator(shop, broken):
    source = """static char heap[16 << 20]; static unsigned long used;
        void* malloc(unsigned long n) { return heap + (used += 16 << 10); }
        void* realloc(void* p, unsigned long n) { return p ? p : malloc(n); }
        void* calloc(unsigned long n, unsigned long size) { return malloc(n * size); }
        void free(void* p) {}"""
    shop.library("libheap.so", source, "-fno-builtin")
    source = "#include <string.h>\n#include <stdlib.h>\n__attribute__((constructor)) void f() {"
    shop.library("libhelper.so", source + 'free(strdup("text")); }', "-fno-builtin")
    source = "#include <dlfcn.h>\n__attribute__((constructor)) void begin() {"
    flags = "RTLD_NOW | RTLD_DEEPBIND" if broken else "RTLD_NOW"
    shop.library("libtasks.so", source + f'dlopen("./libhelper.so", {flags}); }}', "-D_GNU_SOURCE")
    shop.host()
    env = {"LD_PRELOAD": "./libheap.so"}
    verdict(shop, broken, ["./libtasks.so"], "duplicate-runtime", "RTLD_DEEPBIND", **env)


@both_twins
def test_two_mpis(shop, broken):
    """A stand-in for MPICH has its mark and its kind of handle; Open MPI is real."""
    source = """void MPIR_Dup_fn() {} void PMPI_Comm_rank() {}
        int MPI_Comm_rank(int world, int* rank) { return world != 0x44000000; }"""
    shop.library("libmpich.so", source)
    shop.library("libsolver.so", "int f() { return MPI_Comm_rank(0, 0); }", f"-lmpich {HERE}")
    world, library = (
        ("ompi_mpi_comm_world", "-l:libmpi.so.40") if broken else ("0x44000000", "-lmpich")
    )
    source = (
        f"extern char ompi_mpi_comm_world[]; int probe() {{ return MPI_Comm_rank({world}, 0); }}"
    )
    shop.library("libhalo.so", source, f"{library} {HERE}")
    shop.host()
    loads = ["+./libsolver.so", "./libhalo.so"]
    verdict(shop, broken, loads, "duplicate-runtime", "uses MPICH", "uses Open MPI", "misreads")


def test_mpichs_header_with_open_mpi(shop):
    shop.program("app", "int main() { MPI_Comm_rank(0x44000000, 0); }", "-l:libmpi.so.40")
    shop.expect(shop.inspect("app"), "header-library-mismatch", "warning", "0x44000000", "mpicc")


def test_a_blas_of_the_other_width(shop):
    source = "int probe(void) { dgemm_(); }"
    shop.library("libwide.so", "void dgemm_();" + source, "-l:libopenblas64.so.0")
    shop.host("-l:libopenblas.so.0")
    warnings = [f for f in shop.inspect("host", "./libwide.so").findings if f.severity != "note"]
    assert [f.summary for f in warnings] == [
        "libwide.so links libopenblas64.so.0, but gets libopenblas.so.0, a BLAS with another "
        "width of integer"
    ]


@both_twins
def test_a_plugin_of_a_renamed_toolkit(shop, broken):
    source = """#include <dlfcn.h>
        static int count; void add(void) { ++count; }
        int start(void) {
            ((void (*)())dlsym(dlopen("./backend.so", 2), "enter"))(); return !count; }"""
    names = ["libkit.so.5", "libkit-0123abcd.so.5"]
    for name in names:
        shop.library(name, source, f"-Wl,-soname,{name}")
    shop.library("backend.so", "void enter(void) { add(); }", f"{names[broken]} {HERE}")
    shop.library("imaging.so", "", f"{names[1]} {HERE}")
    shop.library("widgets.so", "int probe(void) { return start(); }", f"{names[0]} {HERE}")
    shop.host()
    verdict(
        shop, broken, ["./imaging.so", "./widgets.so", "./backend.so"], "duplicate-runtime", *names
    )


@both_twins
def test_a_toolkits_module_from_another_installation(shop, broken):
    for folder, patch in (("usr", 3), ("conda", 2 if broken else 3)):
        core = f"libKitCore.so.5.1.{patch}"
        source = f"int refuses(int patch) {{ return patch != {patch}; }}"
        shop.library(f"{folder}/{core}", source, "-Wl,-soname,libKitCore.so.5")
        shop.sh(f"ln -s {core} {folder}/libKitCore.so.5")
    module = f"conda/libKitSvg.so.5.1.{patch}"
    shop.library(module, f"int probe() {{ return refuses({patch}); }}", f"conda/{core} {HERE}")
    shop.host("usr/libKitCore.so.5 -Wl,-rpath,'$ORIGIN/usr'")
    verdict(shop, broken, [module], "multiple-versions", "release 5.1.2, but gets 5.1.3")


@both_twins
def test_kernels_that_cannot_see_their_library(shop, broken):
    source = '#include <dlfcn.h>\nint limit; int run(void) { return !dlopen("libfft_avx.so", 2); }'
    shop.library("libfft_core.so", source, HERE)
    shop.library("libfft_avx.so", "extern int limit; int get(void) { return limit; }")
    shop.library("plugin.so", "int probe(void) { return run(); }", f"-lfft_core {HERE}")
    shop.host()
    env = {} if broken else {"LD_PRELOAD": str(shop.folder / "libfft_core.so")}
    cure = f"LD_PRELOAD={shop.folder}/libfft_core.so"
    verdict(shop, broken, ["./plugin.so"], "undefined-symbol", "libfft_avx.so", cure, **env)


def test_address_sanitizer_must_come_first(shop):
    shop.library(
        "libchecked.so", "int cells[2]; int probe(void) { return *cells; }", "-fsanitize=address"
    )
    shop.host()
    finding = verdict(shop, True, ["./libchecked.so"], "unloadable-library", severity="error")
    runtime = finding.fix[0].partition("LD_PRELOAD=")[2].partition(";")[0]
    verdict(
        shop, False, ["./libchecked.so"], None, LD_PRELOAD=runtime, ASAN_OPTIONS="detect_leaks=0"
    )


@both_twins
def test_an_exception_ptr_between_the_two_cxx_runtimes(shop, broken):
    source = """#include <exception>
        #include <stdexcept>
        extern "C" int probe() {
            try { std::rethrow_exception(std::make_exception_ptr(std::runtime_error(""))); }
            catch (std::exception&) { return 0; } catch (...) { return 1; } }"""
    shop.library("plugin.so", source, "-stdlib=libc++", "clang++")
    shop.host("-lstdc++" if broken else "")
    verdict(shop, broken, ["./plugin.so"], "duplicate-runtime", "libc++", "libstdc++")


def test_two_releases_that_clash_in_many_ways_are_one_finding(shop):
    source = """#include <cstdio>
        #include <set>
        #include <string>
        std::string banner(99, 'x');
        std::set<std::string>& types() { static std::set<std::string> all; return all; }
        static bool added = types().insert("Node").second
            || (fputs("failed: 'type 'Node' added twice.'\\n", stderr), abort(), false);"""
    for user, release in (("vision", "2.7"), ("speech", "2.5")):
        core = f"libcore-{release}.so"
        shop.library(core, source, f"-Wl,-soname,{core}", "g++")
        shop.library(f"{user}.so", "", f"{core} {HERE}")
    shop.host()
    loads = ["+./vision.so", "+./speech.so"]
    finding = verdict(shop, True, loads, "duplicate-registration", severity="error")
    assert finding.keys == ("Node",)
    assert (
        finding.fix[0]
        == "install versions of vision.so and speech.so that use one release of libcore"
    )


@pytest.mark.parametrize(("declaration", "count"), [("int n", 0), ("long* n", 1)])
def test_a_templates_cached_number_may_exist_twice(shop, declaration, count):
    source = f"template <class T> auto& cached() {{ static {declaration}; return n; }}"
    source += 'extern "C" [[gnu::visibility("default")]] int probe() { return !!cached<char>(); }'
    shop.library("libone.so", source, "-fvisibility=hidden", "g++")
    shop.library("libtwo.so", source, f"-fvisibility=hidden -lone {HERE}", "g++")
    assert len(shop.inspect("libtwo.so").findings) == count


def test_a_plugins_names_are_not_misspellings_of_the_c_librarys(shop):
    source = 'extern "C" int ReadDir(), error_stack(); int error(const char*);'
    source += 'int use() { return ReadDir() + error_stack() + error(""); }'
    shop.library("plugin.so", source, "-lc", "g++")
    assert {finding.severity for finding in shop.inspect("plugin.so").findings} == {"note"}


def test_a_cxx_extension_that_gcc_linked(shop):
    shop.write("part.cc", 'struct A { virtual ~A() {} }; extern "C" int probe() { return !new A; }')
    shop.extension("sim", "", "-xc++ part.cc")
    shop.fails(f"{sys.executable} -c 'import sim'", "undefined symbol")
    finding = shop.expect(shop.imports("sim"), "undefined-symbol", "error", "with g++")
    preload = finding.fix[0].partition("LD_PRELOAD=")[2]
    shop.sh(f"{sys.executable} -c 'import sim'", LD_PRELOAD=preload)


@both_twins
def test_half_of_call_once_from_a_static_libstdcxx(shop, broken):
    once = (
        "#include <mutex>\nstatic std::once_flag flag; static void go() { call_once(flag, [] {}); }"
    )
    shop.write("exports", f"{{ global: {'__once_proxy;' * broken} use; local: *; }};")
    flags = "-static-libstdc++ -Wl,--version-script=exports"
    shop.library("libfirst.so", once + 'extern "C" void use() { go(); }', flags, "g++")
    shop.library("libsecond.so", once + "static int done = (go(), 0);", compiler="g++")
    shop.host()
    loads = ["+./libfirst.so", "./libsecond.so"]
    verdict(shop, broken, loads, "duplicate-runtime", "call_once", "crashes", severity="error")


@both_twins
def test_a_thread_ends_under_llvms_unwinder(shop, broken):
    source = """#include <pthread.h>
        static void tidy(void* p) {}
        static void* work(void* p) {
            pthread_cleanup_push(tidy, p); pthread_exit(0); pthread_cleanup_pop(0); }
        int probe(void) {
            pthread_t t; pthread_create(&t, 0, work, 0); return pthread_join(t, 0); }"""
    shop.library("plugin.so", source, "-fexceptions")
    shop.host(f"{'' if broken else '-l:libgcc_s.so.1'} -l:libunwind.so.1")
    verdict(shop, broken, ["./plugin.so"], "duplicate-runtime", "libunwind.so.1", "libgcc_s.so.1")


@both_twins
def test_an_allocators_own_function_meets_glibcs_free(shop, broken):
    source = """static char heap[256]; void* mallocx(long n, int f) { return heap + 64; }
        void dallocx(void* p) {} void* malloc(long n) { return heap; } void free(void* p) {}"""
    shop.library("libheap.so", source, "-fno-builtin")
    source = "void* mallocx(); int probe(void) { RELEASE(mallocx(8, 0)); return 0; }"
    shop.library("plugin.so", source, f"-DRELEASE={'free' if broken else 'dallocx'} -lheap {HERE}")
    shop.host()
    verdict(shop, broken, ["./plugin.so"], "duplicate-runtime", "mallocx from libheap.so")


def test_a_library_that_is_a_copy_of_its_neighbour(shop):
    shop.library("librun.so.1.2", "", "-Wl,-soname,librun.so.1")
    shop.library(
        "librun_shared.so", "int probe(void) { return 1; }", "-Wl,-soname,librun_shared.so"
    )
    shop.sh("cp librun_shared.so librun.so")
    shop.host()
    finding = verdict(shop, True, ["./librun.so"], "unloadable-library", "copy of librun_shared.so")
    shop.sh(finding.fix[0].partition(": ")[2])
    verdict(shop, False, ["./librun.so"], None)


def test_a_newer_library_that_has_lost_its_link(shop):
    for path, version in (("old/libcall.so.6", "V1"), ("new/libcall.so.6.0.9", "V2")):
        shop.write("versions", f"{version} {{ global: *; }};")
        shop.library(
            path, "int call() { return 0; }", "-Wl,-soname,libcall.so.6,--version-script=versions"
        )
    search = "-Wl,-rpath,'$ORIGIN/new:$ORIGIN/old'"
    shop.library("plugin.so", "int probe(void) { return call(); }", f"{path} {search}")
    shop.host()
    finding = verdict(shop, True, ["./plugin.so"], "missing-version", path, severity="error")
    shop.sh(finding.fix[0].partition(": ")[2])
    verdict(shop, False, ["./plugin.so"], None)
