"""Sysroots, ld.so.cache, aarch64, and files that the model does not cover."""

import os
import platform

import pytest

import buildcfg

BASE = "int base(void) { return 0; }"
CALLS_BASE = "int base(void); int main(void) { return base(); }"
ARM = "--target=aarch64-linux-gnu -fuse-ld=lld -nostdlib"

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the host must be x86-64")


def sysroot(shop):
    """With an absolute link, as real root file systems have."""
    shop.sh("mkdir -p root/lib64 root/etc root/lib/x86_64-linux-gnu root/real")
    shop.sh("cp /lib64/ld-linux-x86-64.so.2 root/real/loader")
    shop.sh("ln -s /real/loader root/lib64/ld-linux-x86-64.so.2")
    shop.sh("cp $(gcc -print-file-name=libc.so.6) root/lib/x86_64-linux-gnu")


def test_a_sysroot_hides_this_machines_libraries(shop):
    sysroot(shop)
    shop.program("root/app", "int main(void) {}", "-lm")
    shop.expect(shop.inspect("root/app", sysroot="root"), "missing-library", "error", "libm.so.6")
    shop.sh("cp $(gcc -print-file-name=libm.so.6) root/real/m && ln -s /real/m root/lib/libm.so.6")
    report = shop.inspect("root/app", sysroot="root")
    assert report.findings == ()
    assert all(each.path.startswith(f"{shop.folder}/root/") for each in report.objects)


@pytest.mark.skipif(os.geteuid() != 0, reason="ldconfig -r and chroot need root")
@pytest.mark.parametrize("layout", ["new", "compat", "old"])
def test_the_cache_and_its_hwcaps_entries(shop, layout):
    sysroot(shop)
    soname = "-Wl,-soname,libbase.so.1"
    shop.library("root/opt/libbase.so.1", "int base(void) { return 1; }", soname)
    shop.program("root/app", CALLS_BASE, "root/opt/libbase.so.1")
    shop.write("root/etc/ld.so.conf", "/opt")
    shop.fails("/usr/sbin/chroot root /app", "libbase.so.1")
    assert shop.inspect("root/app", sysroot="root").errors

    shop.library("root/opt/glibc-hwcaps/x86-64-v2/libbase.so.1", BASE, soname)
    shop.sh(f"/sbin/ldconfig -r root -c {layout}")
    real = shop.sh("/usr/sbin/chroot root /real/loader --list /app")
    found = shop.inspect("root/app", sysroot="root").objects[1]
    assert found.found_by == "ld.so.cache"
    assert f"=> {found.path.removeprefix(f'{shop.folder}/root')} " in real


def test_aarch64_files_are_bound(shop):
    shop.library("libengine.so", "int pick(long) { return 0; }", ARM, "clang++")
    plugin = "int pick(%s); int use() { return pick(0); }"
    flags = f"{ARM} -lengine -Wl,-rpath,'$ORIGIN'"
    shop.library("plugin.so", plugin % "long", flags, "clang++")
    assert shop.inspect("plugin.so").findings == ()
    shop.library("plugin.so", plugin % "int", flags, "clang++")
    shop.expect(shop.inspect("plugin.so"), "undefined-symbol", "warning", "with long for int")


def test_another_machines_libraries_are_not_called_missing(shop):
    shop.library("libboard.so", BASE, ARM, "clang")
    shop.library("plugin.so", CALLS_BASE, f"{ARM} -lboard", "clang")
    shop.sh("rm libboard.so && mkdir empty")
    with pytest.raises(buildcfg.BuildcfgError, match="--sysroot"):
        shop.inspect("plugin.so")
    shop.library("libhere.so", "", ARM, "clang")
    shop.sh(
        "patchelf --add-needed libhere.so plugin.so && patchelf --set-rpath '$ORIGIN' plugin.so"
    )
    report = shop.inspect("plugin.so")
    assert report.findings == ()
    assert any("libboard.so" in line for line in report.unchecked)
    shop.expect(shop.inspect("plugin.so", sysroot="empty"), "missing-library", "error")


@pytest.mark.parametrize(
    ("compiler", "flags", "phrase"),
    [
        ("gcc", "-static", "statically"),
        ("gcc", "-static-pie", "statically"),
        ("clang", "--target=i686-linux-gnu -fuse-ld=lld -nostdlib -shared", "32-bit x86"),
    ],
)
def test_what_the_model_does_not_cover_is_said(shop, compiler, flags, phrase):
    shop.program("app", "int main(void) {}", flags, compiler)
    with pytest.raises(buildcfg.BuildcfgError, match=phrase):
        shop.inspect("app")
    shop.host()
    report = shop.inspect(["app", "host"])
    assert report.findings == ()
    assert any(phrase in line for line in report.unchecked)


def test_newer_glibc_refuses_an_executable_stack(shop):
    # A fake: this machine's loader with 2.41 written over its release.
    sysroot(shop)
    loader = shop.folder / "root/real/loader"
    head, mark, tail = loader.read_bytes().partition(b"release version 2.")
    shop.host()
    shop.library("plugin.so", BASE, "-Wl,-z,execstack")
    for minor, refused in ((b"40", False), (b"41", True)):
        loader.write_bytes(head + mark + minor + tail[2:])
        assert bool(shop.inspect("host", "./plugin.so", sysroot="root").errors) == refused


def test_a_sysroot_is_not_judged_by_this_machines_processor(shop):
    sysroot(shop)
    shop.library(
        "root/lib/glibc-hwcaps/x86-64-v3/libbase.so", BASE, "-Wl,-soname,libbase.so,-z,x86-64-v4"
    )
    shop.program("root/app", CALLS_BASE, "root/lib/glibc-hwcaps/x86-64-v3/libbase.so")
    report = shop.inspect("root/app", sysroot="root")
    assert report.findings == ()
    assert "/x86-64-v3/" in report.objects[1].path
