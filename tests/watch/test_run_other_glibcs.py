"""The audit module reads glibc's private data, so it is tried on the real loaders of many."""

import pytest
from glibcs import DOWNLOADS, downloaded
from startup_lab import Lab
from watching import watch

pytestmark = downloaded
INITIALISER = "__attribute__((constructor)) void begin(void)"


@pytest.mark.parametrize("release", ["2.17", "2.28", "2.34", "2.39", "2.41"])
def test_scopes_flags_and_crashes(tmp_path, release):
    root = DOWNLOADS / release / "x86_64-conda-linux-gnu/sysroot"
    libraries, flags = root / "lib64", f"--sysroot={root} -B{root}/usr/lib64 -L{root}/lib64"
    if not root.is_dir():  # Debian's, which is new enough for what our compiler links
        libraries, flags = DOWNLOADS / release / "usr/lib/x86_64-linux-gnu", ""
    lab = Lab(tmp_path)
    lab.write("plugin.c", f'void add_device(const char*); {INITIALISER} {{ add_device("disk"); }}')
    lab.write("crash.c", f"{INITIALISER} {{ *(volatile int*)0 = 0; }}")
    lab.write("needy.c", "int absent(void); int entry(void) { return absent(); }")
    lab.sh(f"""
        gcc {flags} $S/host.c -ldl -o host \
            -Wl,--dynamic-linker={libraries}/ld-linux-x86-64.so.2,-rpath,{libraries}
        for source in plugin.c crash.c needy.c $S/devices.c; do
            gcc {flags} -fPIC -shared $source -o lib$(basename $source .c).so
        done
        cp libplugin.so libcopy.so""")

    twice = watch(lab, "./host", "+./libdevices.so", "./libplugin.so", "./libcopy.so")
    assert (twice.returncode, twice.findings) == (1, [("error", "duplicate-registration")])
    assert watch(lab, "./host", "./libneedy.so").findings == [("error", "undefined-symbol")]
    lazy = watch(lab, "sh", "-c", "./host '~./libneedy.so' -; false")
    hides_flags = release == "2.17"
    assert lazy.findings == [("error" if hides_flags else "warning", "undefined-symbol")]
    crash = watch(lab, "./host", "./libcrash.so", options=["--keep-going"])
    (death,) = crash.report["post_mortems"]
    assert death["signal"] == "SIGSEGV"
    assert (death["place"] or {}).get("function") == ("begin" if release >= "2.34" else None)
