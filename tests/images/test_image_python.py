"""The Python inside an image, which is read and never run."""

import ast
import os
import sys
from pathlib import Path

import pytest
from image_support import LIB, WHITEOUT, Image, Link, glibc_layer, verdict_on
from python_image import NAME, SITE, distribution, python_layer

import buildcfg
from buildcfg.inspector.installed.python import answer_of
from buildcfg.inspector.installed.unstarted_python import read_answer

VENV_SITE = f"opt/venv/lib/{NAME}/site-packages"
VENV = {
    "opt/venv/pyvenv.cfg": "home = /usr/bin\ninclude-system-site-packages = false\n",
    "opt/venv/bin/python": Link("/usr/bin/python3"),
    "opt/venv/bin/serve": "#!/opt/venv/bin/python\n",
}
NO_GREET = {f"{LIB}/.wh.libgreet.so.1": WHITEOUT}


@pytest.mark.parametrize("python", [sys.executable, "/usr/bin/python3"])
def test_reading_an_interpreter_gives_what_asking_it_does(python):
    if not os.path.exists(python):
        pytest.skip(f"there is no {python}")
    asked, read = ast.literal_eval(answer_of(python, os.environ)), read_answer(python, os.environ)
    for answer in (asked, read):
        answer["built_in"], answer["sites"] = set(answer["built_in"]), set(answer["sites"])
        del answer["markers"]["platform_version"]
    assert read == asked


@pytest.fixture
def layers(shop, built):
    source = "int greet(void); int probe(void) { return greet(); }"
    extension = shop.extension("fast._core", source, str(built.library))
    files = {"fast/__init__.py": "from . import _core\n", extension: Path(extension)}
    packages = distribution("fast", files, VENV_SITE) | distribution(
        "pip", {"pip.py": ""}, VENV_SITE
    )
    system = {f"{LIB}/libgreet.so.1": built.library, "usr/bin/apt-get": "#!/bin/sh\n"}  # a fake apt
    system |= distribution("other", {"other.py": ""})
    return glibc_layer(), python_layer(), system, VENV | packages


def packages_of(verdict):
    return {each["name"]: each["verdict"] for each in verdict.report["packages"]}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"Env": ["PATH=/opt/venv/bin:/usr/bin"]}, ()),
        ({"Entrypoint": ["/opt/venv/bin/serve"]}, ()),
        ({"Cmd": ["/bin/sh", "-c", "exec /opt/venv/bin/python -m fast"]}, ()),
        ({}, ("--python", "/opt/venv")),
    ],
)
def test_the_doctor_finds_the_environment(layers, settings, words):
    verdict = verdict_on(Image(*layers, **settings), *words, command="doctor")
    assert verdict.is_sound()
    assert packages_of(verdict) == {"fast": "ok", "pip": "ok"}
    assert verdict.report["python"] == "/opt/venv/bin/python"


def test_a_library_that_an_extension_lost(shop, layers):
    image = Image(*layers, NO_GREET, Env=["PATH=/opt/venv/bin:/usr/bin"], User="1000")
    finding = verdict_on(image, command="doctor").only("missing-library", "error", "RUN step 5")
    install = "RUN apt-get update && apt-get install -y --no-install-recommends libgreet1"
    assert finding["commands"] == ["USER root", install, "USER 1000"]
    said = shop.command("doctor", "--image", "image.tar").stdout
    assert f"add to the Dockerfile:\n  USER root\n  {install}" in said
    assert "layer 5" in said
    verdict_on(image, "--import", "fast").only("missing-library", "error", "RUN step 5")
    verdict_on(image).only("missing-library", "error", "RUN step 5")


def test_the_package_that_had_the_library_is_known_from_a_lower_layer(layers):
    record = {"var/lib/dpkg/info/greetings:amd64.list": f"/.\n/{LIB}/libgreet.so.1\n"}
    purge = NO_GREET | {"var/lib/dpkg/info/.wh.greetings:amd64.list": WHITEOUT}
    verdict = verdict_on(Image(*layers, record, purge), "--python", "/opt/venv", command="doctor")
    (line,) = verdict.only("missing-library", "error")["commands"]
    assert line.endswith("apt-get install -y --no-install-recommends greetings")


def test_a_file_that_a_layer_took_from_a_package(layers):
    image = Image(*layers, {f"{VENV_SITE}/fast/.wh.__init__.py": WHITEOUT}).save()
    (finding,) = buildcfg.doctor(image=image, python="/opt/venv/bin/python").findings
    assert finding.commands[0].startswith("RUN /opt/venv/bin/python -m pip install --force-re")
    assert any("removed" in line and "RUN step 5" in line for line in finding.evidence)


def test_a_package_that_needs_the_driver_is_sound(shop):
    shop.library("libcuda.so.1", "int cuInit(void) {}", "-Wl,-soname,libcuda.so.1")  # a fake
    extension = shop.extension("gpu", "int cuInit(void); int probe() { cuInit(); }", "libcuda.so.1")
    files = distribution("gpu", {extension: Path(extension)}, SITE)
    opener = distribution("smi", {"smi.py": "import ctypes\nctypes.CDLL('libnvidia-ml.so.1')\n"})
    image = Image(glibc_layer(), python_layer(), files, opener)
    assert packages_of(verdict_on(image, command="doctor")) == {"gpu": "ok", "smi": "ok"}
    assert verdict_on(image, "--import", "gpu", "smi").is_sound()


def test_what_the_doctor_cannot_do_in_an_image(layers):
    for image, words, message in [
        (Image(*layers), ["--confirm"], "nothing in an image is run"),
        (Image(glibc_layer()), [], "has no Python on its PATH"),
        (Image(glibc_layer(), VENV), ["--python", "/opt/venv"], "link to /usr/bin/python3, which"),
    ]:
        verdict = verdict_on(image, *words, command="doctor")
        assert (verdict.status, message in verdict.stderr) == (2, True), verdict
