"""Nothing in a layer leads out of the image. `outside` is a folder of this machine's, made here."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from image_support import WHITEOUT, Image, Layout, Link, glibc_layer, hard_link, verdict_on
from python_image import SITE, distribution, python_layer

UP = "../" * 20


@pytest.fixture
def outside(shop, built):
    Path("outside").mkdir()
    shutil.copy(built.library, "outside")
    Path("outside/kept.py").write_text("kept")
    yield shop.folder / "outside"
    assert sorted(os.listdir("outside")) == ["kept.py", "libgreet.so.1"]
    assert Path("outside/kept.py").read_text() == "kept"


def traced(outside, image, *words):
    """Its output, having shown that the kernel was asked for no path outside, and ran nothing."""
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    strace = ["strace", "-f", "-s4096", "-e", "trace=%file", "-o", "trace"]
    command = [*strace, sys.executable, "-m", "buildcfg", *words, "--image", image.save(), "-v"]
    done = subprocess.run(command, capture_output=True, text=True)
    calls = Path("trace").read_text().partition('"image.tar", O_RDONLY')[2].splitlines()
    if not calls and "ptrace" in done.stderr.lower():
        pytest.skip("strace may not trace here")
    assert calls
    assert [call for call in calls if str(outside) in call or "execve(" in call] == []
    assert "Traceback" not in done.stderr
    return done.stdout


def test_nothing_is_written_or_removed_through_a_link(outside):
    links = {"a": Link(str(outside)), "b": Link(UP + str(outside))}
    writes = {"a/new": "x", "b/kept.py": "x", "b/.wh.libgreet.so.1": WHITEOUT, f"{outside}/c": "x"}
    opaque = {"a/.wh..wh..opq": WHITEOUT}
    assert verdict_on(Image(glibc_layer(), links, writes, opaque)).is_sound()


def test_names_and_hard_links_that_lead_out_are_refused(outside):
    for layer, message in [
        ({f"{UP}{outside}/new": "x"}, "lies outside the image"),
        ({"h": hard_link(f"{UP}{outside}/kept.py")}, "lies outside the image"),
        ({"h": hard_link(f"{outside}/kept.py")}, "cannot be made"),
        ({"loop": Link("loop"), "loop/a": ""}, "too many levels"),
    ]:
        verdict = verdict_on(Image(glibc_layer(), layer))
        assert (verdict.status, message in verdict.stderr) == (2, True)


def test_a_blob_is_not_read_through_a_link_out_of_its_layout(outside):
    layout = Layout()
    layout.write("oci", layout.manifest(Image(glibc_layer())))
    blob = max(Path("oci/blobs/sha256").iterdir(), key=os.path.getsize)
    blob.symlink_to(blob.replace("moved").absolute())
    assert "leads out of its folder" in verdict_on("oci").stderr


def test_the_loaders_search_stays_inside(shop, built, outside):
    source = "int greet(void); int main() { return greet(); }"
    shop.program("app", source, f"{built.library} -g -Wl,-rpath,{outside}:'$ORIGIN/{UP}{outside}'")
    shop.sh("./app")  # on this machine, that path does lead to the library
    shop.write("link", f"{UP}{outside}/kept.py")
    shop.sh("objcopy -g --add-section .gnu_debuglink=link app && cp app by-path")
    shop.sh(f"patchelf --replace-needed libgreet.so.1 {outside}/libgreet.so.1 by-path")
    files = {
        "app": Path("app"),
        "by-path": Path("by-path"),
        "opt/absolute": Link(str(outside)),
        "opt/relative": Link(UP + str(outside)),
        "usr/lib/libgreet.so.1": Link(f"{outside}/libgreet.so.1"),
        "usr/lib/debug": Link(str(outside)),
        "usr/local/lib": Link(str(outside)),
        "etc/ld.so.cache": Link(f"{outside}/kept.py"),
        "etc/ld.so.preload": f"{outside}/libgreet.so.1",
        "etc/ld.so.conf": f"include {outside}/*",
        "var/lib/rpm/rpmdb.sqlite": Link(f"{outside}/kept.py"),
        "var/lib/dpkg": Link(str(outside)),
    }
    variables = [
        f"LD_LIBRARY_PATH=/opt/absolute:/opt/relative:{outside}",
        f"CONDA_PREFIX={outside}",
    ]
    image = Image(glibc_layer(), files, Env=variables, WorkingDir=str(outside))
    said = traced(outside, image, "inspect")
    assert "app cannot find libgreet.so.1" in said
    assert "found:" not in said


@pytest.mark.parametrize("command", [["doctor"], ["inspect", "--import", "opener"]])
def test_pythons_search_stays_inside_and_runs_nothing(outside, command):
    source = f"import ctypes\nctypes.CDLL('{outside}/libgreet.so.1')\nimport kept\n"
    files = distribution("opener", {"opener.py": source}, also_listed=[f"{UP}{outside}/kept.py"])
    files[f"{SITE}/out.pth"] = f"{outside}\n{UP}{outside}\nimport os; os.mkdir('{outside}/ran')\n"
    files["usr/bin/apt-get"] = files["usr/bin/apt-config"] = f"#!/bin/sh\nmkdir {outside}/ran\n"
    image = Image(glibc_layer(), python_layer(), files, Env=[f"PYTHONPATH={outside}"])
    assert f"{outside}/libgreet.so.1" in traced(outside, image, *command)


def test_the_guard_refuses_what_goes_round_the_view(shop, outside):
    shop.write(
        "round.py",
        f"""
        import _io, os, posix, sqlite3, subprocess
        from buildcfg.images.container import container_of
        from buildcfg.images.reading.image import open_image
        from buildcfg.images.request import ImageRequest
        from buildcfg.images.view import inside

        with open_image(ImageRequest("image.tar")) as image, inside(container_of(image, {{}})):
            for attempt in (
                lambda: _io.FileIO("{outside}/kept.py"),
                lambda: posix.listdir("{outside}"),
                lambda: os.remove("{outside}/kept.py"),
                lambda: sqlite3.connect("{outside}/new"),
                lambda: subprocess.run(["mkdir", "{outside}/ran"]),
                lambda: open("{outside}/new", "w"),
            ):
                try:
                    attempt()
                except OSError as problem:
                    print(problem.errno)
        print(open("{outside}/kept.py").read())
        """,
    )
    Image({"a": ""}).save()
    assert shop.sh(f"{sys.executable} round.py").split() == [*"11111", "30", "kept"]
