"""Names bind, but the two sides disagree about sizes or offsets."""

import pytest

HERE = "-Wl,-rpath,'$ORIGIN'"
OLD = "-D_GLIBCXX_USE_CXX11_ABI=0"


def test_a_copied_variable_grew(shop):
    shop.library("libtable.so", "int table[2];")
    shop.program(
        "app",
        "extern int table[]; int main() { return table[0]; }",
        f"-fno-pic -no-pie -ltable {HERE}",
    )
    assert shop.inspect("app").findings == ()
    shop.library("libtable.so", "int table[9];")
    assert "different size" in shop.sh("./app")
    shop.expect(shop.inspect("app"), "layout-mismatch", "warning", "8 bytes in app and 36 in")


@pytest.mark.parametrize("extra", ["", "virtual int other() { return 1; }"])
def test_two_classes_of_one_name(shop, extra):
    source = (
        "struct Shape { %s virtual int sides() { return 0; } }; Shape* %s() { return new Shape; }"
    )
    shop.library("libone.so", source % ("", "one"), compiler="g++")
    probe = 'extern "C" int probe() { return two()->sides(); }'
    shop.library("libtwo.so", source % (extra, "two") + probe, compiler="g++")
    shop.host()
    report = shop.inspect("host", "+./libone.so", "./libtwo.so")
    if extra:
        shop.fails("./host +./libone.so ./libtwo.so")
        shop.expect(report, "layout-mismatch", "warning", "vtable for Shape")
    else:
        assert report.findings == ()


OPTIONS = (
    "#include <string>\nstruct Options { std::string name; long size; }; long size_of(Options&);"
)


@pytest.mark.parametrize(
    ("compiler", "flags", "code"),
    [("g++", OLD, "cxx11-abi-mismatch"), ("clang++", "-stdlib=libc++", "stdlib-mismatch")],
)
def test_a_string_inside_a_struct(shop, compiler, flags, code):
    library = (
        OPTIONS
        + 'long size_of(Options& o) { return o.size; } std::string s("x"); long two() { return 2; }'
    )
    shop.library("libopt.so", library, compiler="g++")
    main = OPTIONS + 'long two(); int main() { static Options o[2]{{"x", 2}}; return %s != 2; }'
    shop.program("app", main % "size_of(*o)", f"-lopt {HERE} {flags}", compiler)
    shop.fails("./app")
    shop.expect(shop.inspect("app"), code, "warning", "size_of(Options&)")
    shop.program("app", main % "two()", f"-lopt {HERE} {flags}", compiler)
    shop.sh("./app")
    assert shop.inspect("app").findings == ()


CXX_HEADER = """
namespace net {
struct Limits { EXTRA long most; };
class Pool { public: Limits limits; long most() const; };
}
"""


def pool(shop, compiler, extra, debug="-g"):
    library = CXX_HEADER + "long net::Pool::most() const { return limits.most; }"
    shop.library("libpool.so", library, f"{debug} -DEXTRA=", compiler)
    main = CXX_HEADER + "int main() { net::Pool p{}; p.limits.most = 7; return p.most() != 7; }"
    shop.program("app", main, f"{debug} '-DEXTRA={extra}' -lpool {HERE}", "g++")


@pytest.mark.parametrize(
    ("compiler", "debug"), [("g++", "-g"), ("clang++", "-g"), ("g++", "-gdwarf-4 -gz")]
)
def test_dwarf_shows_a_member_that_one_side_lacks(shop, compiler, debug):
    pool(shop, compiler, "long audits;", debug)
    shop.fails("./app")
    shop.expect(
        shop.inspect("app"), "layout-mismatch", "warning", "net::Limits: only app has audits"
    )
    pool(shop, compiler, "", debug)
    assert shop.inspect("app").findings == ()


@pytest.mark.parametrize("found_by", ["debuglink", "build id"])
def test_a_separate_debug_file(shop, found_by):
    pool(shop, "g++", "long audits;")
    shop.sh("objcopy --only-keep-debug libpool.so pool.debug && strip libpool.so")
    assert shop.inspect("app").findings == ()
    if found_by == "debuglink":
        shop.sh("objcopy --add-gnu-debuglink=pool.debug libpool.so")
    else:
        build_id = shop.sh("readelf -n libpool.so").partition("Build ID: ")[2].split()[0]
        shop.sh(f"install -D pool.debug symbols/.build-id/{build_id[:2]}/{build_id[2:]}.debug")
    shop.sh("mkdir -p symbols")
    shop.expect(shop.inspect("app", search="symbols"), "layout-mismatch", "warning", "audits")


def test_a_c_struct_with_members_swapped(shop):
    header = "typedef struct { int %s, %s; } box; int width(box*);"
    shop.library("libbox.so", header % ("w", "h") + "int width(box* b) { return b->w; }", "-g")
    main = header % ("h", "w") + "int main() { box b = {.w = 1}; return width(&b) != 1; }"
    shop.program("app", main, f"-g -lbox {HERE}")
    shop.fails("./app")
    shop.expect(shop.inspect("app"), "layout-mismatch", "warning", "box: w is at offset 4 in app")


def test_virtual_functions_in_another_order(shop):
    header = """struct Op { virtual int %s() { return %d; } virtual int %s() { return %d; } };
    int run(Op&);"""
    library = header % ("a", 0, "b", 1) + "int run(Op& o) { return o.a(); } Op instance;"
    shop.library("libop.so", library, "-g", "g++")
    main = header % ("b", 1, "a", 0) + "int main() { Op o; return run(o); }"
    shop.program("app", main, f"-g -lop {HERE}", "g++")
    shop.fails("./app")
    shop.expect(
        shop.inspect("app"), "layout-mismatch", "warning", "Op::a() is virtual function 1 in app"
    )


def test_damaged_dwarf_is_listed_as_unchecked(shop):
    pool(shop, "g++", "long audits;")
    shop.sh("yes | head -c 200 > junk && objcopy --update-section .debug_abbrev=junk libpool.so")
    report = shop.inspect("app")
    assert report.findings == ()
    assert any("DWARF could not be read" in line for line in report.unchecked)


def test_a_later_run_need_not_read_the_dwarf(shop, fact_cache, monkeypatch):
    from virtual_environments import let_the_clock_tick

    from buildcfg.binaries.dwarf import info

    many = "".join(f"struct S{n} {{ int a, b; }} s{n};" for n in range(20_000))
    source = "struct Box { %s long size; }; long size_of(Box& box);"
    library = source % "long added;" + many + "long size_of(Box& box) { return box.size; }"
    shop.library("libbox.so", library, "-g", "g++")
    main = source % "" + "int main() { Box box{}; return size_of(box); }"
    shop.program("app", main, f"-g -lbox {HERE}", "g++")
    let_the_clock_tick()
    first = shop.expect(shop.inspect("app"), "layout-mismatch", "warning", "only libbox.so has")
    monkeypatch.delattr(info, "DebugInfo")
    assert shop.inspect("app").findings == (first,)
