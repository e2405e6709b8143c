"""What `inspect --image` finds, and how it says so."""

import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from image_support import (
    FOLDER,
    LIB,
    WHITEOUT,
    File,
    Image,
    Link,
    closure_of,
    glibc_layer,
    verdict_on,
)

import buildcfg

pytestmark = pytest.mark.usefixtures("shop")
GREET = f"{LIB}/libgreet.so.1"
FAKE_APT = {"usr/bin/apt-get": "#!/bin/sh\n"}  # a fake: only its presence counts
OS_RELEASE = {"etc/os-release": 'ID=debian\nVERSION_ID="12"\n'}


@pytest.fixture
def sound(built):
    return glibc_layer(), {GREET: built.library}, {"app/serve": built.app}


@pytest.fixture
def broken(sound):
    return Image(*sound, {f"{LIB}/.wh.libgreet.so.1": WHITEOUT})


def test_every_file_of_a_sound_image_is_inspected_by_its_path_inside(sound):
    verdict = verdict_on(Image(*sound, {"dev/null": Link("", b"3"), "run/fifo.so": Link("", b"6")}))
    assert verdict.is_sound()
    paths = {each["path"] for each in verdict.report["objects"]}
    assert {"/app/serve", "/lib/x86_64-linux-gnu/libgreet.so.1"} <= paths


def test_a_library_that_a_later_layer_removed(broken):
    finding = verdict_on(broken).only(
        "missing-library",
        "error",
        f"removed /{GREET} (from layer 2): RUN step 4",
        "brought /app/serve: RUN step 3",
        f"COPY --from=build /{GREET} /{GREET}",
    )
    assert finding["objects"] == ["/app/serve"]
    assert any(line.startswith("layer 4 (sha256:") for line in finding["evidence"])


@pytest.mark.parametrize(
    ("layer", "removed"),
    [
        ({"opt/.wh.greet": WHITEOUT}, "/opt/greet/libgreet.so.1.0"),
        ({"opt/greet/.wh..wh..opq": WHITEOUT}, "/opt/greet/libgreet.so.1.0"),
        ({"opt/greet": Link("/nowhere")}, "/opt/greet/libgreet.so.1.0"),
        ({"lib": FOLDER, "lib/mine": ""}, "/lib"),  # COPY lib /lib, where that was a link
    ],
)
def test_other_ways_to_lose_a_file(built, layer, removed):
    linked = {"opt/greet/libgreet.so.1.0": built.library, GREET: Link("/opt/greet/libgreet.so.1.0")}
    image = Image(glibc_layer(), linked | {"serve": built.app}, layer)
    verdict_on(image, "/serve").only("missing-library", "error", f"removed {removed} (from layer")


@pytest.mark.parametrize(
    ("records", "cure"),
    [
        (
            {"var/lib/dpkg/info/libgreet1:amd64.list": f"/{GREET}\n", **FAKE_APT},
            "apt-get update && apt-get install --reinstall -y --no-install-recommends libgreet1",
        ),
        (
            {
                "lib/apk/db/installed": f"P:greet\nV:1-r0\nF:{LIB}\nR:libgreet.so.1\n",
                "sbin/apk": "",
            },
            "RUN apk fix --no-cache greet",
        ),
        ({"usr/bin/dnf": ""}, f"COPY --from=build /{GREET}"),
    ],
)
def test_the_cure_suits_the_images_package_manager(sound, records, cure):
    image = Image(*sound, records, {f"{LIB}/.wh.libgreet.so.1": WHITEOUT})
    verdict_on(image).only("missing-library", "error", cure)


def test_a_library_that_never_was_there_by_dnf(built):
    image = Image(glibc_layer(), {"serve": built.app, "usr/bin/dnf": ""}, User="1000")
    cure = "after USER root: RUN dnf install -y 'libgreet.so.1()(64bit)'"
    verdict_on(image).only("missing-library", "error", cure)


def test_a_damaged_library_with_its_package_in_a_distroless_image(sound, built):
    records = {
        "var/lib/dpkg/status.d/libgreet1": "Package: libgreet1\nVersion: 1.0-2\n",
        "var/lib/dpkg/status.d/libgreet1.md5sums": f"{'0' * 32}  {GREET}\n",
    }
    image = Image(*sound, records, {GREET: built.library.read_bytes()[:2000]})
    verdict_on(image).only("unloadable-library", "error", "libgreet1 1.0-2 (dpkg)", "RUN step 5")


def test_the_images_variables_count_and_ours_do_not(built, monkeypatch):
    layers = glibc_layer(), {"app/serve": built.app, "opt/lib/libgreet.so.1": built.library}
    monkeypatch.setenv("LD_LIBRARY_PATH", "/opt/lib")
    verdict_on(Image(*layers)).only("missing-library", "error", "ENV LD_LIBRARY_PATH=/opt/lib")
    assert verdict_on(Image(*layers), "--env", "LD_LIBRARY_PATH=/opt/lib").is_sound()
    relative = Image(*layers, Env=["LD_LIBRARY_PATH=../opt/lib"], WorkingDir="/app")
    assert verdict_on(relative, "serve").is_sound()


def test_a_library_that_was_copied_in_without_ldconfig(shop, built):
    shop.sh(f"mkdir -p root/etc root/opt/lib && cp {built.library} root/opt/lib")
    files = {"serve": built.app, "opt/lib/libgreet.so.1": built.library, "sbin/ldconfig": ""}
    files |= {
        "etc/ld.so.conf": "include ld.so.conf.d/*.conf",
        "etc/ld.so.conf.d/a.conf": "/opt/lib",
    }
    verdict_on(Image(glibc_layer(), files)).only("missing-library", "error", "RUN ldconfig")
    if shop.run("echo /opt/lib > root/etc/ld.so.conf && /sbin/ldconfig -r root").returncode:
        pytest.skip("ldconfig -r needs root here")
    cache = {"etc/ld.so.cache": Path("root/etc/ld.so.cache")}
    assert verdict_on(Image(glibc_layer(), files, cache)).is_sound()


def test_a_program_from_a_newer_distribution(shop):
    shop.write("versions", "GLIBC_2.41 { global: *; };")
    flags = "-nostdlib -Wl,-soname,libc.so.6,--version-script=versions"
    shop.library("new/libc.so.6", "void newer(void) {}", flags)  # a fake of a later glibc
    shop.program("serve", "void newer(void); void _start() { newer(); }", "-nostdlib new/libc.so.6")
    verdict_on(Image(glibc_layer(), OS_RELEASE, {"usr/bin/serve": Path("serve")})).only(
        "missing-version",
        "error",
        "brought /usr/bin/serve: RUN step 3",
        "FROM debian:13",
        "FROM debian:12 AS build",
    )


def test_the_drivers_libraries_are_a_note_and_hide_nothing(shop):
    shop.library("libcuda.so.1", "void cuInit(void) {}", "-Wl,-soname,libcuda.so.1")  # a fake
    shop.library("libold.so", "", "-Wl,-soname,libk.so")
    shop.library("libk.so", "void k(void) {}", "-Wl,-soname,libk.so")
    source = "void cuInit(void), k(void); int main() { cuInit(); k(); }"
    shop.program("serve", source, "libcuda.so.1 libk.so -Wl,-z,now")
    layers = glibc_layer(), {"serve": Path("serve"), f"{LIB}/libk.so": Path("libk.so")}
    for more in ({}, {f"{LIB}/libcuda.so.1": ""}):  # `docker commit` keeps the mount point
        verdict_on(Image(*layers, more)).only("missing-library", "note", "libcuda.so.1", "--gpus")
    assert verdict_on(Image(*layers), "/serve", "--dlopen", "libnvidia-ml.so.1").is_sound()
    older = Image(*layers, {f"{LIB}/libk.so": Path("libold.so")})
    assert verdict_on(older).only("undefined-symbol", "error")["symbols"] == ["k"]


@pytest.mark.parametrize(
    ("start", "phrase"),
    [
        ({}, "/start is not in the image"),
        ({"start": File(b"#!/app/serve\n", 0o644)}, "RUN chmod a+rx /start"),
        ({"start": "#!/app/serve\r\n"}, "RUN sed -i 's/\\r$//' /start"),
        ({"start": File(b"#!/app/serve\r\n", 0o644)}, "RUN chmod a+rx /start && sed -i 's/\\r$//'"),
        ({"start": FOLDER}, "/start cannot be executed"),
        ({"start": "#!/bin/bash\n", **FAKE_APT}, "/start needs /bin/bash, which is not in"),
        ({"start": "#!/usr/bin/env python\n", "usr/bin/env": ""}, "python, which is not on"),
        ({"start": "echo\n"}, "exec format error"),
        ({"start": b"\x7fELF\2\1\1" + bytes(9) + b"\1\0\xb7\0\1" + bytes(60)}, "built for aarch64"),
    ],
)
def test_an_entry_point_that_cannot_start(sound, start, phrase):
    verdict_on(Image(*sound, start, Entrypoint=["/start"])).only(
        "broken-entry-point", "error", phrase
    )


def test_a_command_on_the_path_makes_the_dlopen(sound):
    image = Image(*sound, Cmd=["serve"], Env=["PATH=/app"])
    verdict_on(image, "--dlopen", "libplugin.so").only("missing-library", "error", "libplugin.so")
    verdict_on(Image(*sound, Cmd=["serve"])).only("broken-entry-point", "warning", "PATH")


def test_a_script_that_sets_the_library_path_leaves_only_a_doubt(built):
    files = {
        "app/serve": built.app,
        "app/lib/libgreet.so.1": built.library,
        **closure_of("/bin/sh"),
    }
    script = {"start": "#!/usr/bin/sh\nLD_LIBRARY_PATH=/app/lib exec /app/serve\n"}
    image = Image(glibc_layer(), files, script, Entrypoint=["/start"])
    verdict_on(image).only("missing-library", "warning", "entry point may set LD_LIBRARY_PATH")


def test_modes_bind_the_images_user_and_not_us(sound, built):
    private = {GREET: File(built.library.read_bytes(), 0), "app": File(FOLDER, 0o111)}
    assert verdict_on(Image(*sound, private)).is_sound()
    passwd = {"etc/passwd": "app:x:1000:1000::/home/app:/bin/sh\n"}
    verdict = verdict_on(Image(*sound, private, passwd, User="app"))
    verdict.only("unloadable-library", "error", "permission denied", f"RUN chmod a+rx /{GREET}")


def test_a_static_program_alone_passes_only_as_the_entry_point(shop):
    shop.program("serve", "void _start() {}", "-static -nostdlib")
    assert verdict_on(Image({"serve": Path("serve")}, Entrypoint=["/serve"])).is_sound()
    assert verdict_on(Image({"serve": Path("serve")})).status == 2
    assert "no program or library" in verdict_on(Image({"a": ""})).stderr


def test_caches_are_not_inspected(built):
    cached = {f"opt/pkgs/a-1/info/{name}.json": "{}" for name in ("index", "paths")}
    cached |= {"opt/pkgs/a-1/bin/a": built.app, "root/.cache/uv/a": built.app}
    verdict = verdict_on(Image(glibc_layer(), cached))
    assert verdict.is_sound()
    assert "conda's cache of packages in /opt/pkgs" in verdict.report["unchecked"]


def test_a_path_that_is_not_in_the_image(broken):
    assert "is not in the image: layer 4 (sha256:" in verdict_on(broken, f"/{GREET}").stderr
    assert verdict_on(broken, "/bin/sh").status == 2


def test_every_format_has_the_paths_inside(shop, broken):
    broken.save()
    for format in ("text", "sarif", "junit", "github"):
        done = shop.command("inspect", "--image", "image.tar", "--format", format)
        assert (done.returncode, "/app/serve" in done.stdout) == (1, True)
        assert str(shop.folder) not in done.stdout.replace(shop.folder.as_uri(), "")


def test_the_tree_and_a_symbol(shop, sound):
    image = Image(*sound).save()
    said = shop.command(
        "inspect", "--image", image, "/app/serve", "--tree", "--why", "greet"
    ).stdout
    assert "/lib/x86_64-linux-gnu/libgreet.so.1" in said


def test_a_baseline_outlives_a_rebuild(sound, broken):
    assert verdict_on(broken, "--write-baseline", "known.json").status == 0
    rebuilt = Image({"motd": "new"}, *sound, {f"{LIB}/.wh.libgreet.so.1": WHITEOUT})
    assert verdict_on(rebuilt, "--baseline", "known.json").is_sound()


def test_the_api_gives_the_same_report_and_leaves_this_process_alone(broken):
    stat = os.stat
    report = buildcfg.inspect(image=Path(broken.save()))
    assert os.stat is stat
    assert json.loads(json.dumps(list(map(vars, report.findings)))) == verdict_on(broken).grave
    with pytest.raises(buildcfg.BuildcfgError, match="--image and --sysroot"):
        buildcfg.inspect(image="image.tar", sysroot="/")


def test_a_pipe_and_the_progress_bar(sound):
    reader, terminal = pty.openpty()
    command = [sys.executable, "-m", "buildcfg", "inspect", "--image", "-"]
    data, variables = Path(Image(*sound).save()).read_bytes(), os.environ | {"TERM": "xterm"}
    done = subprocess.run(command, input=data, stderr=terminal, stdout=-1, env=variables)
    shown = os.read(reader, 1 << 16)
    os.close(reader), os.close(terminal)
    assert (done.returncode, b"reading the layers" in shown) == (0, True)


def test_names_stay_text_in_a_dockerfile_line(built):
    files = {"serve": built.app, 'opt/$(a) "b"/libgreet.so.1': built.library}
    cure = r'ENV LD_LIBRARY_PATH="/opt/\$(a) \"b\""'
    verdict_on(Image(glibc_layer(), files)).only("missing-library", "error", cure)


def test_packaged_files_get_the_deeper_checks_only_if_replaced_or_named(shop):
    shop.library("libtable.so", "int table[4];", "-Wl,-soname,libtable.so")
    shop.program("serve", "extern int table[4]; int main() { return table[3]; }", "libtable.so")
    shop.library("libtable.so", "int table[64];", "-Wl,-soname,libtable.so")
    files = {"usr/bin/serve": Path("serve"), f"{LIB}/libtable.so": Path("libtable.so")}
    names = (*files, f"{LIB}/libc.so.6", f"{LIB}/ld-linux-x86-64.so.2")
    record = {"var/lib/dpkg/info/all.list": "".join(f"/{name}\n" for name in names)}
    packaged = glibc_layer(), files, record
    verdict = verdict_on(Image(*packaged))
    assert verdict.report["findings"] == []
    assert any("within published packages" in line for line in verdict.report["unchecked"])
    assert verdict_on(Image(*packaged), "/usr/bin/serve").report["findings"]
    assert verdict_on(Image(*packaged, Entrypoint=["serve"])).report["findings"]
    assert verdict_on(Image(*packaged, files)).report["findings"]


@pytest.mark.skipif(not shutil.which("rpmbuild"), reason="rpm is not installed")
def test_a_package_in_the_images_rpm_database(shop, sound, built):
    spec = "Name: greet\nVersion: 1\nRelease: 2\nSummary: s\nLicense: MIT\nAutoReqProv: no\n"
    spec += (
        f"%description\n%install\ninstall -D {built.library} %buildroot/{GREET}\n%files\n/{GREET}"
    )
    shop.write("greet.spec", spec)
    shop.sh(f"rpmbuild -bb --define '_topdir {shop.folder}/top' greet.spec")
    shop.sh(f"rpm --dbpath {shop.folder}/db -i --justdb --nodeps top/RPMS/*/greet-1*.rpm")
    records = {"var/lib/rpm/rpmdb.sqlite": Path("db/rpmdb.sqlite"), "usr/bin/dnf": ""}
    image = Image(*sound, records, {f"{LIB}/.wh.libgreet.so.1": WHITEOUT})
    verdict_on(image).only("missing-library", "error", "RUN dnf reinstall -y greet")


@pytest.mark.skipif(not shutil.which("musl-gcc"), reason="musl-tools is not installed")
def test_an_image_like_alpines(shop, built):
    shop.library("libk.so", "int k(void) { return 0; }", "-Wl,-soname,libk.so", "musl-gcc")
    shop.program("serve", "int k(void); int main() { return k(); }", "libk.so", "musl-gcc")
    base = {"lib/ld-musl-x86_64.so.1": Path("/lib/ld-musl-x86_64.so.1"), "sbin/apk": ""}
    layers = base, {"usr/lib/libk.so": Path("libk.so")}, {"serve": Path("serve")}
    assert verdict_on(Image(*layers)).is_sound()
    verdict_on(Image(base, layers[2])).only(
        "missing-library", "error", "apk add --no-cache so:libk"
    )
    for_glibc = Image(*layers, {"app": built.app})
    verdict_on(for_glibc).only("missing-library", "error", "built for glibc", "FROM debian:12")


@pytest.mark.skipif(not shutil.which("aarch64-linux-gnu-gcc"), reason="no compiler for aarch64")
def test_an_arm64_image_is_judged_by_its_own_libraries(shop):
    shop.program("serve", "int main() {}", "-lm", "aarch64-linux-gnu-gcc")
    names = ("ld-linux-aarch64.so.1", "libc.so.6", "libm.so.6")
    files = {f"lib/{name}": Path("/usr/aarch64-linux-gnu/lib", name) for name in names}
    layers = files, {"serve": Path("serve")}
    assert verdict_on(Image(*layers, architecture="arm64", Cmd=["/serve"])).is_sound()
    lacking = Image(*layers, {"lib/.wh.libm.so.6": WHITEOUT}, architecture="arm64")
    verdict_on(lacking).only("missing-library", "error", "removed /lib/libm.so.6")


def test_one_line_installs_every_library_of_a_finding(shop):
    names = [f"libboost_{part}.so.1.74.0" for part in "abcdefgh"]
    shop.library("libany.so", "")
    shop.sh("; ".join(f"cp libany.so {name}" for name in names))
    shop.program("serve", "int main() {}", "-L. " + " ".join(f"-l:{name}" for name in names))
    image = Image(glibc_layer(), {"serve": Path("serve"), "usr/bin/dnf": ""})
    wanted = " ".join(f"'{name}()(64bit)'" for name in names)
    verdict_on(image).only("missing-library", "error", f"RUN dnf install -y {wanted}")


def test_an_image_that_is_named_as_a_path(shop, sound):
    done = shop.command("inspect", Image(*sound).save())
    assert (done.returncode, "use --image image.tar" in done.stderr) == (2, True)
