"""The doctor on environments for Windows, seen from Linux.

The interpreter is a fake, and the records are written here. `ci/check on-windows` has conda-forge's
Python, real wheels and real imports under Wine, and applies the cures.
"""

import json
from pathlib import Path

import pytest

import buildcfg

SITE = "env/Lib/site-packages"
CORE = "_core.cp311-win_amd64.pyd"
ADDS_ITS_FOLDER = """
    import os
    libs = os.path.join(os.path.dirname(__file__), "libs")
    if os.path.isdir(libs):
        os.add_dll_directory(libs)
    from . import _core
"""


def record(name, tag="cp311-cp311-win_amd64", requires=(), spelt=str):
    about = Path(SITE, f"{name}-1.0.dist-info")
    about.mkdir(exist_ok=True)
    lines = [f"Name: {name}", "Version: 1.0", *(f"Requires-Dist: {each}" for each in requires)]
    (about / "METADATA").write_text("\r\n".join(lines))
    (about / "WHEEL").write_text(f"Tag: {tag}\r\n")
    files = [path for path in Path(SITE, name).rglob("*") if path.is_file()]
    rows = (f"{spelt(str(p.relative_to(SITE)))},,{p.stat().st_size}\r\n" for p in files)
    (about / "RECORD").write_text("".join(rows))


def conda_record(name, files, depends=()):
    Path("env/conda-meta").mkdir(exist_ok=True)
    about = {"name": name, "version": "1.0", "build": "0", "files": files, "depends": depends}
    about["channel"] = "https://conda.anaconda.org/conda-forge/win-64"
    Path(f"env/conda-meta/{name}-1.0-0.json").write_text(json.dumps(about))


@pytest.fixture
def package(windows):
    """Makes one whose extension takes a function from a DLL, which it may bundle."""
    windows.fake_python("env")
    windows.write(f"{SITE}/pip/__init__.py")
    record("pip", "py3-none-any")

    def make(name="fast", dll="leaf.dll", function="leaf", bundled=True, file=CORE, **about):
        windows.write(f"{SITE}/{name}/__init__.py", ADDS_ITS_FOLDER)
        windows.stub_dll(f"{SITE}/{name}/{file}", "PyInit__core", needs=[(dll, function)])
        if bundled:
            windows.stub_dll(f"{SITE}/{name}/libs/{dll}", function)
        record(name, **about)

    return make


def only_finding(code, severity, packages, mention):
    (finding,) = buildcfg.doctor(python="env").findings
    assert (finding.code, finding.severity, finding.packages) == (code, severity, packages)
    assert mention in finding.summary
    return finding


def on_drive_z(path):
    return f"Z:{Path(path).absolute()}".replace("/", "\\")


@pytest.mark.parametrize("spelt", [str, str.upper, lambda path: path.replace("/", "\\")])
def test_records_may_spell_paths_as_windows_allows(package, spelt):
    package(spelt=spelt)
    report = buildcfg.doctor(python="env/python.exe")
    assert (report.findings, report.platform) == ((), "x64 Windows")
    assert [each.verdict for each in report.packages] == ["ok", "ok"]
    assert any(each.path.endswith("/libs/leaf.dll") for each in report.objects)


def test_a_deleted_dll_is_installed_again(windows, package):
    package(dll="Leaf.DLL")
    windows.sh(f"rm -r {SITE}/fast/libs")
    finding = only_finding("damaged-package", "error", ("fast",), "Leaf.DLL is missing")
    pip = f"{on_drive_z('env/python.exe')} -m pip"
    assert finding.commands == (f"{pip} install --force-reinstall --no-deps fast==1.0",)


@pytest.mark.parametrize(
    ("file", "system"),
    [
        ("_core.cp311-win32.pyd", "32-bit Windows"),
        ("_core.cp312-win_amd64.pyd", "Python 3.12"),
        ("_core.cpython-311-x86_64-linux-gnu.so", "Linux"),
        ("_core.abi3.so", "Linux"),
    ],
)
def test_a_wheel_for_another_platform(package, file, system):
    package(file=file)
    assert only_finding("wrong-platform", "error", ("fast",), f"built for {system}").commands


def test_the_wheel_that_has_the_dll_is_absent(package):
    package(dll="Qt5Core.dll", bundled=False, requires=["fast-qt5", "uvloop; os_name != 'nt'"])
    finding = only_finding("missing-library", "error", ("fast",), "requires fast-qt5")
    assert finding.commands[0].endswith(" fast-qt5")


def test_the_runtime_may_be_in_a_system32_that_we_cannot_see(package):
    for name in ("fast", "quick"):
        package(name, "MSVCP140.dll", bundled=False)
    finding = only_finding("missing-library", "warning", ("fast", "quick"), "MSVCP140.dll")
    assert finding.commands == ("winget install -e --id Microsoft.VCRedist.2015+.x64",)


def test_the_drive_of_the_environment_has_system32(windows, package):
    package(dll="msvcp140.dll", bundled=False)
    windows.stub_dll("Windows/System32/kernel32.dll", "Sleep")
    only_finding("missing-library", "error", ("fast",), "msvcp140.dll")
    windows.stub_dll("Windows/System32/msvcp140.dll", "leaf")
    assert buildcfg.doctor(python="env").findings == ()


def test_conda_brings_its_own_runtime(package):
    package(dll="msvcp140.dll", bundled=False)
    conda_record("python", ["python.exe"])
    finding = only_finding("missing-library", "error", ("fast",), "msvcp140.dll")
    assert finding.commands == (
        f"conda install -y -p {on_drive_z('env')} -c conda-forge vc14_runtime",
    )


def test_a_conda_package_that_was_removed(windows, package):
    package(bundled=False)
    conda_record(
        "fast", [f"lib/site-packages/fast/{n}" for n in ("__init__.py", CORE)], ["libleaf >=2"]
    )
    windows.sh(f"rm -r {SITE}/fast-1.0.dist-info")
    finding = only_finding("missing-library", "error", ("fast", "libleaf"), "libleaf is not")
    assert finding.commands[0].endswith(' -c conda-forge "libleaf >=2"')


def test_a_part_that_only_code_opens_is_gone(windows, package):
    package(bundled=False)
    windows.stub_dll("env/leaf.dll", "leaf")
    conda_record("libleaf", ["leaf.dll", "leaf_core.dll"])
    finding = only_finding("damaged-package", "warning", ("fast", "libleaf"), "leaf_core.dll")
    assert finding.commands[0].endswith("--force-reinstall libleaf=1.0=0")


def test_a_dependency_that_conda_never_installed_is_no_fault(windows, package):
    package(bundled=False)
    windows.stub_dll("env/leaf.dll", "leaf")
    conda_record("libleaf", ["leaf.dll"], ["llvm-openmp >=20"])
    assert buildcfg.doctor(python="env").findings == ()
    windows.write("env/conda-meta/history", "-conda-forge/win-64::llvm-openmp-22.1.5-h4fa8253_1")
    only_finding("missing-dependency", "warning", ("fast", "llvm-openmp"), "llvm-openmp")


def test_python_itself_cannot_start(windows, package):
    package()
    conda_record("python", ["python.exe", "python311.dll"])
    windows.sh("rm env/python311.dll")
    finding = only_finding("damaged-package", "error", ("python",), "python311.dll is missing")
    assert finding.affected == ("fast", "pip")
    assert finding.commands[0].endswith("--force-reinstall python=1.0=0")


def test_two_packages_bundle_one_name(package):
    package("first", function="one")
    package("second", function="other")
    report = buildcfg.doctor(python="env")
    orders = {each.imports: each.severity for each in report.findings}
    assert orders == {("first", "second"): "warning", ("second", "first"): "warning"}
    assert all("leaf.dll" in each.summary for each in report.findings)


def test_two_packages_bring_an_openmp_runtime_each(windows, package):
    for name, dll in (("first", "libomp.dll"), ("second", "libiomp5md.dll")):
        package(name, dll, "__kmpc_fork_call", bundled=False)
        windows.stub_dll(f"{SITE}/{name}/libs/{dll}", "__kmpc_fork_call", "KMP_DUPLICATE_LIB_OK")
        record(name)
    finding = only_finding("duplicate-runtime", "warning", ("second", "first"), "two OpenMP")
    assert finding.imports == ("first", "second")


def test_a_stray_dll_beside_python_wins(windows, package):
    package()
    windows.stub_dll("env/leaf.dll", "older")
    finding = only_finding("undefined-symbol", "error", ("fast",), "leaf.dll")
    stray = on_drive_z("env/leaf.dll")
    assert finding.commands == (f"move {stray} {stray}.disabled",)


def test_a_deleted_dll_lets_another_take_its_place(windows, package):
    package()
    windows.sh(f"rm {SITE}/fast/libs/leaf.dll")
    windows.stub_dll("env/leaf.dll", "older")
    only_finding("damaged-package", "error", ("fast",), "leaf.dll is missing")


def test_a_stored_report_does_not_outlive_a_change(windows, package):
    package()
    assert windows.command("doctor", "--python", "env").returncode == 0
    windows.stub_dll("env/leaf.dll", "older")
    assert windows.command("doctor", "--python", "env").returncode == 1


@pytest.mark.parametrize("option", ["--confirm", "--online"])
def test_what_would_run_its_python_is_refused(windows, package, option):
    package()
    refused = windows.command("doctor", "--python", "env", option)
    assert refused.returncode == 2
    assert f"error: {option} " in refused.stderr
    assert option not in windows.command("doctor", "--python", "env").stdout


def test_a_deleted_dll_that_only_the_standard_library_needs(windows, package):
    package()
    windows.stub_dll("env/Library/bin/sqlite3.dll", "sqlite3_open")
    conda_record("libsqlite", ["Library/bin/sqlite3.dll"])
    assert buildcfg.doctor(python="env").findings == ()
    Path("env/Library/bin/sqlite3.dll").unlink()
    (finding,) = buildcfg.doctor(python="env").findings
    assert (finding.code, finding.severity) == ("damaged-package", "warning")
    assert "--force-reinstall libsqlite=1.0" in finding.commands[0]
