"""Cross compiling for Windows, with the real MinGW-w64, and Wine to run the result."""

import pytest
from configure_support import declared, ways_out_flags, write
from windows_support import MINGW, wine_variables

from buildcfg.binaries.pe import PeFile

HOST = "--host=x86_64-w64-mingw32"
ZLIB_AND_THREADS = """\
    #include <stdio.h>
    #include <zlib.h>
    #include <thread>
    int main() { std::thread([] { printf("zlib %s\\n", zlibVersion()); }).join(); }
"""
OWN_PROJECTS = {
    "CMakeLists.txt": """\
        cmake_minimum_required(VERSION 3.10)
        project(tiny C)
        find_package(ZLIB REQUIRED)
        find_path(LZMA_HEADER lzma.h)
        if(LZMA_HEADER)
          message(FATAL_ERROR "that is Linux's")
        endif()
        add_subdirectory(part)
        add_executable(app main.c)
        target_link_libraries(app part)
        enable_testing()
        add_test(NAME starts COMMAND app)
    """,
    "meson.build": """\
        project('tiny', 'c')
        zlib = dependency('zlib', method: 'pkg-config')
        assert(not dependency('liblzma', required: false).found(), 'that is for Linux')
        subdir('part')
        test('starts', executable('app', 'main.c', link_with: part))
    """,
}


@pytest.fixture
def project(project):
    project.environment["WINEPREFIX"] = wine_variables()["WINEPREFIX"]
    return project


def under_wine(project, program):
    return project.run("wine", program, WINEDEBUG="-all,err+module")


def test_the_profile_makes_a_program_that_needs_only_windows(project):
    project.create('zlib = "required"\ncuda = "optional"', ZLIB_AND_THREADS)
    said = project.configure("--profile", "windows")
    assert "nvcc builds for Windows only with MSVC" in said
    assert "no probe was run" not in said
    said = project.make("check")
    assert "no errors in 1 file" in said
    assert "ship these" not in said
    imported = {dll.name.lower() for dll in PeFile(str(project.build / "bin/app.exe")).imports}
    assert imported == {"kernel32.dll", "msvcrt.dll"}
    version = project.config["dependencies"]["zlib"]["version"]
    assert under_wine(project, "bin/app.exe").stdout == f"zlib {version}\n"


def library_as_a_dll(project, version):
    prefix = project.folder / "own prefix"
    write(prefix / "include/own.h", '#define OWN_VERSION 2\nextern "C" int own_version();')
    source = write(project.folder / "own.c", f"int own_version(void) {{ return {version}; }}")
    for folder in ("bin", "lib"):
        (prefix / folder).mkdir()
    import_library = f"-Wl,--out-implib,{prefix}/lib/libown.dll.a"
    project.succeed(MINGW, "-shared", source, import_library, "-o", prefix / "bin/own.dll")
    versions = ', header-version = "OWN_VERSION", library-version = "own_version()"'
    main = (
        "#include <own.h>\nint main() { try { throw 1; } catch (int) {} return own_version() - 2; }"
    )
    project.create(declared("own", more=versions), main)
    return prefix


def test_dlls_are_named_for_shipping_and_found_by_the_tests(project):
    prefix = library_as_a_dll(project, 2)
    project.configure(HOST, f"--with-own={prefix}")
    said = project.make("check")
    assert f"ship these DLLs from {prefix}/bin with your programs: own.dll" in said
    assert "libstdc++-6.dll" in said
    assert "own.dll" in under_wine(project, "bin/app.exe").stdout


def test_wine_shows_that_a_dll_is_of_another_release_than_its_header(project):
    prefix = library_as_a_dll(project, 1)
    said = project.refuse("header-library-mismatch", HOST, f"--with-own={prefix}")
    assert "the own headers are 2, and the library is 1" in said


def test_a_library_for_linux_is_passed_over(project):
    prefix = project.library("own", "int own();", "int own() { return 1; }", static=True)
    project.create(declared("own") + 'protobuf = "optional"')
    said = project.refuse("missing-dependency", HOST, f"--add={prefix}")
    assert "build it with MinGW-w64" in said


@pytest.mark.parametrize(
    ("flag", "reason"),
    [
        ("--with-mpi", "needs mpi, and this project cannot use it on Windows"),
        ("--with-cuda", "needs cuda, and nvcc builds for Windows only with MSVC"),
    ],
)
def test_what_windows_cannot_have_is_refused(project, flag, reason):
    needs = 'mpi = { need = "required", windows = "no" }\ncuda = "optional"\n'
    project.create(needs + 'blas = { need = "required", windows = "optional" }')
    done = project.run(*project.command(HOST, flag))
    assert done.returncode == 1
    assert f"error[conflicting-flags]: {flag} {reason}" in done.stdout
    assert HOST in ways_out_flags(done.stdout)


def test_a_compiler_for_the_other_system_is_refused(project):
    project.create()
    done = project.run(*project.command(HOST, "CXX=g++"))
    assert "makes code for x86_64-linux-gnu, not for x86_64-w64-mingw32" in done.stdout
    done = project.run(*project.command("CXX=x86_64-w64-mingw32-g++-posix"))
    assert f"CXX=x86_64-w64-mingw32-g++-posix {HOST}" in ways_out_flags(done.stdout)


@pytest.mark.parametrize("build_file", OWN_PROJECTS)
def test_a_project_of_its_own_with_a_dll_in_a_subfolder(project, build_file):
    files = {
        build_file: OWN_PROJECTS[build_file],
        "main.c": "int part(void);\nint main(void) { return part(); }",
        "part/part.c": "#include <zlib.h>\nint part(void) { return *zlibVersion() != '1'; }",
        "part/meson.build": "part = shared_library('part', 'part.c', dependencies: zlib)",
        "part/CMakeLists.txt": "add_library(part SHARED part.c)\n"
        "target_link_libraries(part PRIVATE ZLIB::ZLIB)",
    }
    for name, text in files.items():
        write(project.source / name, text)
    project.configure("--toolchain=windows")
    said = project.make("check")
    assert "starts" in said
    assert "no errors" in said
    assert "with your programs: zlib1.dll" in said
    assert sorted(path.name for path in project.build.glob("bin/*")) == ["app.exe", "libpart.dll"]
