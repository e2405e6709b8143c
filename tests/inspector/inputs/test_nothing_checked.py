"""A job that applied to nothing never ends with status 0."""

import sys

import pytest

import buildcfg

MAIN = "int main(void) {}"


def musl_library(shop, path):
    shop.library(path, "", "-nostdlib")
    shop.sh(f"patchelf --add-needed libc.musl-x86_64.so.1 {path}")


def refused(shop, *words):
    done = shop.command("inspect", *words)
    assert done.returncode == 2, done.stdout
    return done


def test_a_musl_wheel_does_not_fit_a_manylinux_target(shop):
    for name in ("a", "b"):
        musl_library(shop, f"pkg/lib{name}.so")
    shop.sh(f"{sys.executable} -m zipfile -c pkg.whl pkg")
    report = shop.inspect("pkg.whl", target="manylinux_2_28")
    shop.expect(report, "unloadable-library", "error", "liba.so and libb.so", "musllinux")
    shop.library("pkg/libglibc.so", "", "-nostdlib")
    shop.expect(shop.inspect("pkg", target="manylinux_2_28"), "unloadable-library", "note")


def test_a_static_program_can_be_judged_only_for_a_target(shop):
    shop.program("app", MAIN, "-static")
    assert "statically" in refused(shop, "app", "--dlopen", "libm.so.6").stderr
    shop.expect(shop.inspect("app", target="manylinux2014"), "missing-version", "note", "fits")
    verdicts = [shop.inspect("app", target=f"manylinux2014_{cpu}") for cpu in ("x86_64", "aarch64")]
    assert sorted(len(report.errors) for report in verdicts) == [0, 1]


def test_a_folder_with_only_a_placeholder(shop):
    shop.write("lib/libbig.so", "version https://git-lfs.github.com/spec/v1")
    assert "git lfs pull" in refused(shop, "lib").stdout


@pytest.mark.parametrize("flags", ["", "-static", "-c"])
def test_gpu_and_model_need_something_to_apply_to(shop, flags):
    shop.program("bin/app", MAIN, flags)
    shop.write("net.prototxt", 'layer { type: "ReLU" }')
    assert "CUDA code" in refused(shop, "bin/app", "--gpu", "sm_86").stderr
    with pytest.raises(buildcfg.BuildcfgError, match="no schema"):
        shop.inspect("bin/app", model="net.prototxt")
    with pytest.raises(buildcfg.BuildcfgError):
        shop.inspect("bin", model="net.prototxt")


def test_errors_are_still_reported_when_an_option_applies_to_nothing(shop):
    shop.needing("libgone.so.1")
    done = shop.command("inspect", "app", "--gpu", "sm_86")
    assert done.returncode == 1
    assert "libgone.so.1" in done.stdout
    assert "--gpu, since no file holds CUDA code" in done.stdout
    refused(shop, "app", "--gpu", "sm_86", "--ignore", "missing-library")
