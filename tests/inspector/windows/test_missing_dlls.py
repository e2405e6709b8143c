"""DLLs that are absent, out of reach or unusable. Wine shows each failure and each cure."""

import shutil
from pathlib import Path

import pytest
from windows_support import HOST, MINGW_32, MINGW_CXX, MSVC

import buildcfg

LEAF = "int leaf(void) { return 0; }"
MAIN = "int leaf(void); int main(void) { return leaf(); }"
PLUGIN = "int leaf(void); int probe(void) { return leaf(); }"
START = "int leaf(void); void ExitProcess(int); void start(void) { ExitProcess(leaf()); }"


def msvc_program(windows, path, *libraries, source=START):
    kernel = windows.import_library("KERNEL32.dll", "ExitProcess")
    flags = f"-Wl,-entry:start,-subsystem:console {kernel} {' '.join(libraries)}"
    windows.program(path, source, flags, MSVC)


def test_a_missing_dll_is_named_with_its_user(windows):
    windows.library("leaf.dll", LEAF)
    windows.library("middle.dll", PLUGIN, "leaf.dll")
    windows.program("app.exe", "int probe(void); int main(void) { return probe(); }", "middle.dll")
    assert windows.inspect("app.exe").findings == ()
    Path("leaf.dll").rename("leaf-2.dll")
    windows.wine_fails("app.exe", "leaf.dll")
    words = ("middle.dll cannot find leaf.dll", "app.exe -> ", "0xc0000135", "leaf-2.dll")
    assert windows.expect(windows.inspect("app.exe"), "missing-library", "error", *words).keys


def test_a_plugins_folder_is_not_searched(windows):
    windows.library("plugins/leaf.dll", LEAF)
    windows.library("plugins/plugin.dll", PLUGIN, "plugins/leaf.dll")
    windows.host("bin/host.exe")
    windows.wine_fails("bin/host.exe plugins/plugin.dll", "error 126")
    report = windows.inspect("bin/host.exe", "plugins/plugin.dll")
    windows.expect(report, "missing-library", "error", "no RPATH", "to PATH", "ALTERED_SEARCH_PATH")
    windows.wine_runs("bin/host.exe plugins/plugin.dll", path=["plugins"])
    cured = windows.inspect("bin/host.exe", "plugins/plugin.dll", env={"Path": "x;plugins"})
    assert cured.findings == ()


def test_a_host_that_only_passes_flags_has_the_plugins_folder_searched(windows):
    windows.library("plugins/leaf.dll", LEAF)
    windows.library("plugins/plugin.dll", PLUGIN, "plugins/leaf.dll")
    source = HOST.replace("LoadLibraryA(", "LoadLibraryExA(").replace(": *word)", ": *word, 0, 8)")
    windows.program("bin/host.exe", source)
    windows.wine_runs("bin/host.exe plugins/plugin.dll")
    assert windows.inspect("bin/host.exe", "plugins/plugin.dll").findings == ()


def test_our_own_path_is_not_the_processes(windows, monkeypatch):
    windows.library("elsewhere/leaf.dll", LEAF)
    windows.program("bin/app.exe", MAIN, "elsewhere/leaf.dll")
    monkeypatch.setenv("PATH", str(windows.folder / "elsewhere"))
    windows.expect(windows.inspect("bin/app.exe"), "missing-library", "error", "elsewhere")


def test_a_folder_of_another_machine_leaves_it_unproven(windows):
    msvc_program(windows, "app.exe", windows.import_library("leaf.dll", "leaf"))
    report = windows.inspect("app.exe", env={"PATH": r'"D:\Program Files\Leaf"'})
    windows.expect(report, "missing-library", "warning", r"D:\Program Files\Leaf")


def test_32_bits_for_64(windows):
    windows.library("good/leaf.dll", LEAF)
    windows.program("app/app.exe", MAIN, "good/leaf.dll")
    windows.library("app/LEAF.DLL", LEAF, compiler=MINGW_32)
    windows.wine_fails("app/app.exe", "c000007b")
    words = ("LEAF.DLL is built for 32-bit Windows (x86)", "64-bit (x64) build", "good/leaf.dll")
    windows.expect(
        windows.inspect("app/app.exe", search="good"), "unloadable-library", "error", *words
    )
    windows.wine_runs("app/app.exe", path=["good"])
    assert windows.inspect("app/app.exe", env={"PATH": "good"}).findings == ()


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (lambda data: data[:3000], "is truncated"),
        (lambda data: b"", "is empty"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (lambda data: Path("/bin/sh").read_bytes(), "a Linux binary"),
    ],
)
def test_a_damaged_dll_is_one_finding(windows, contents, words):
    windows.library("app/leaf.dll", LEAF)
    windows.program("app/app.exe", MAIN, "app/leaf.dll")
    Path("app/leaf.dll").write_bytes(contents(Path("app/leaf.dll").read_bytes()))
    windows.wine_fails("app/app.exe", "leaf.dll")
    for named in ("app/app.exe", "app"):
        windows.expect(windows.inspect(named), "unloadable-library", "error", "leaf.dll", words)


def test_a_truncated_file_that_is_named(windows):
    windows.library("leaf.dll", LEAF)
    Path("leaf.dll").write_bytes(Path("leaf.dll").read_bytes()[:200])
    windows.expect(windows.inspect("leaf.dll"), "unloadable-library", "error", "is truncated")
    windows.write("notes.dll", "text")
    with pytest.raises(buildcfg.BuildcfgError, match="is not a Windows binary"):
        windows.inspect("notes.dll")


def test_mingws_runtime_is_one_finding(windows):
    source = "#include <iostream>\n#include <thread>\nint main() { std::thread([] {}).join(); }"
    windows.program("app.exe", source, compiler=MINGW_CXX)
    windows.wine_fails("app.exe", "libstdc++-6.dll")
    words = ("libstdc++-6.dll", "libgcc_s_seh-1.dll", "MinGW's runtime", "-static")
    windows.expect(windows.inspect("app.exe"), "missing-library", "error", *words)
    windows.copy_mingw_runtime()
    windows.wine_runs("app.exe")
    assert windows.inspect("app.exe").findings == ()


def test_visual_cxxs_runtime_is_no_part_of_windows(windows):
    runtime = windows.import_library("VCRUNTIME140.dll", "leaf")
    msvc_program(windows, "app.exe", runtime)
    windows.wine_fails("app.exe", "VCRUNTIME140.dll")
    report = windows.inspect("app.exe")
    windows.expect(report, "missing-library", "error", "Redistributable", "2015+.x64", "/MT")
    assert any("Windows 10" in line for line in report.unchecked)
    windows.library("plugin.dll", PLUGIN, f"-Wl,-noentry {runtime}", MSVC)
    windows.expect(windows.inspect("plugin.dll"), "missing-library", "warning", "Redistributable")

    windows.library("drive/WINDOWS/system32/vcruntime140.dll", LEAF)
    assert windows.inspect("app.exe", sysroot="drive").findings == ()
    with pytest.raises(buildcfg.BuildcfgError, match="no Windows/System32"):
        windows.inspect("app.exe", sysroot="sources")


def test_a_real_system32_decides_what_windows_has(windows):
    """The drive is a fake, with two DLLs of our own."""
    windows.library(
        "drive/Windows/System32/kernel32.dll", "void ExitProcess(int status) {}", "-nostdlib -e0"
    )
    msvc_program(windows, "app.exe", windows.import_library("MFPlat.dll", "leaf"))
    assert windows.inspect("app.exe").findings == ()
    report = windows.inspect("app.exe", sysroot="drive")
    windows.expect(report, "missing-library", "error", "Media Feature Pack")
    windows.library("drive/Windows/System32/mfplat.dll", "void other(void) {}")
    report = windows.inspect("app.exe", sysroot="drive")
    windows.expect(report, "undefined-symbol", "error", "newer Windows")


@pytest.mark.parametrize("name", ["User32.dll", "ucrtbase.dll", "api-ms-win-core-file-l1-1-0.dll"])
def test_no_file_takes_the_place_of_a_known_dll_or_an_api_set(windows, name):
    windows.write(name, "not a DLL")
    msvc_program(windows, "app.exe", windows.import_library(name, "leaf"))
    assert windows.inspect("app.exe").findings == ()


def test_another_of_windows_dlls_can_be_shadowed(windows):
    windows.library("version.dll", "void other(void) {}")
    msvc_program(windows, "app.exe", windows.import_library("version.dll", "leaf"))
    windows.expect(windows.inspect("app.exe"), "undefined-symbol", "error", "version.dll")


def test_a_dll_that_is_named_like_one_of_windows(windows):
    windows.stub_dll("tools/winmm.dll", "leaf")
    msvc_program(windows, "bin/app.exe", windows.import_library("winmm.dll", "leaf"))
    windows.wine_fails("bin/app.exe", "No implementation for winmm.dll.leaf", path=["tools"])
    report = windows.inspect("bin/app.exe", env={"PATH": "tools"})
    windows.expect(report, "undefined-symbol", "warning", "tools/winmm.dll", "rename", "leaf")
    assert windows.inspect("bin/app.exe").findings == ()


def test_a_private_assembly_is_searched(windows):
    windows.library("Leaves/leaf.dll", LEAF)
    windows.program("app.exe", MAIN, "Leaves/leaf.dll")
    windows.expect(windows.inspect("app.exe"), "missing-library", "error")
    identity = '<assemblyIdentity type="win32" name="Leaves" version="1.0.0.0"/>'
    assembly = (
        '<assembly xmlns="urn:schemas-microsoft-com:asm.v1" manifestVersion="1.0">{}</assembly>'
    )
    windows.write("Leaves/Leaves.manifest", assembly.format(f'{identity}<file name="leaf.dll"/>'))
    dependency = f"<dependency><dependentAssembly>{identity}</dependentAssembly></dependency>"
    windows.write("app.exe.manifest", assembly.format(dependency))
    windows.wine_runs("app.exe")
    assert windows.inspect("app.exe").findings == ()


def test_dependent_load_flags_leave_out_the_programs_folder(windows):
    """Wine 8 ignores the field, so this follows Microsoft's page on /DEPENDENTLOADFLAG."""
    windows.library("leaf.dll", LEAF)
    configuration = """
        const struct { int size; char before[74]; short flags; char after[176]; }
        _load_config_used = {256, {0}, 0x800};"""
    leaf = windows.import_library("leaf.dll", "leaf")
    msvc_program(windows, "app.exe", leaf, source=START + configuration)
    windows.expect(windows.inspect("app.exe"), "missing-library", "error", "searched: System32")


def test_a_delayed_dll_fails_only_when_called(windows):
    windows.library("leaf.dll", LEAF)
    helper = "void* __delayLoadHelper2(void* descriptor, void** slot) { return 0; }"
    source = START.replace("leaf());", "wanted ? leaf() : 0);")
    flags = windows.import_library("leaf.dll", "leaf"), "-Wl,-delayload:leaf.dll"
    msvc_program(windows, "app.exe", *flags, source=f"volatile int wanted; {source} {helper}")
    assert windows.inspect("app.exe").findings == ()
    windows.library("leaf.dll", "void other(void) {}")
    windows.expect(
        windows.inspect("app.exe"), "undefined-symbol", "warning", "delay-loaded", "leaf"
    )
    Path("leaf.dll").unlink()
    windows.wine_runs("app.exe")
    windows.expect(windows.inspect("app.exe"), "missing-library", "warning", "delay-loaded")


def test_a_folder_is_scanned_for_the_system_that_it_is_meant_for(windows):
    msvc_program(windows, "tools/launcher.exe", windows.import_library("leaf.dll", "leaf"))
    windows.expect(windows.inspect("tools"), "missing-library", "error", "launcher.exe")
    shutil.copy("/bin/true", "tools")
    report = windows.inspect("tools")
    assert report.findings == ()
    assert any("the Windows files in" in line for line in report.unchecked)


@pytest.mark.parametrize("option", ["--target=manylinux_2_28", "--gpu=sm_80"])
def test_an_option_for_linux_is_no_pass(windows, option):
    windows.library("leaf.dll", LEAF)
    ran = windows.command("inspect", "leaf.dll", option)
    assert ran.returncode == 2
    assert "is for Linux files" in ran.stderr


def test_the_tree_and_why(windows):
    windows.library("tools/Leaf.dll", LEAF)
    windows.program("app.exe", MAIN, "tools/Leaf.dll")
    shown = windows.command("inspect", "app.exe", "--env=PATH=tools", "--tree", "--why=leaf").stdout
    assert f"  Leaf.dll => {windows.folder}/tools/Leaf.dll  [PATH]" in shown
    assert "  KERNEL32.dll  [KnownDLLs]" in shown
    assert f"{windows.folder}/tools/Leaf.dll wins for app.exe" in shown
