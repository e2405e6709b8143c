"""From an archive to a tree. Where it is installed, umoci judges the tree."""

import bz2
import contextlib
import gzip
import json
import lzma
import os
import random
import shutil
import stat
import tarfile
from pathlib import Path

import pytest
import zstandard
from image_support import (
    COMPRESSORS,
    FOLDER,
    WHITEOUT,
    File,
    Image,
    Layout,
    Link,
    digest_of,
    hard_link,
    named,
    tar_of,
)

from buildcfg import BuildcfgError
from buildcfg.images.reading import limits, tree
from buildcfg.images.reading.image import open_image
from buildcfg.images.request import ImageRequest

pytestmark = pytest.mark.usefixtures("shop")
SMALL = Image({"a": "1", "b": "2"}, {"a": "3"})
SMALL_FILES = {"/a": b"3", "/b": b"2"}


def files_of(image, platform=None):
    path = image.save() if isinstance(image, Image) else image
    with open_image(ImageRequest(path, platform)) as opened:
        return {
            path: Link(inode.entry.target)
            if inode.kind == stat.S_IFLNK
            else inode.entry.contents.read(0, 1 << 20)
            for path, inode in opened.tree.root.walk("")
            if inode.kind in (stat.S_IFLNK, stat.S_IFREG)
        }


def tarball(entries, compress=bytes):
    Path("image.tar").write_bytes(compress(tar_of(entries)))
    return "image.tar"


def refusal(image):
    with pytest.raises(BuildcfgError) as caught:
        files_of(image)
    return str(caught.value)


@pytest.mark.parametrize("compress", [*COMPRESSORS.values(), lzma.compress, bz2.compress])
def test_a_saved_image_may_be_compressed(compress):
    assert files_of(tarball(SMALL.saved(), compress)) == SMALL_FILES


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_a_layout_as_a_folder_and_as_a_tarball(compression):
    layout = Layout()
    assert files_of(layout.write("oci", layout.manifest(SMALL, compression))) == SMALL_FILES
    assert files_of(tarball({f"./{k}": v for k, v in layout.entries.items()})) == SMALL_FILES


def test_a_repeated_layer_is_a_link_and_applies_again():
    image = Image({"a": "1"}, {"a": "2"}, {"a": "1"})
    assert any(isinstance(entry, Link) for entry in image.saved().values())
    assert files_of(image) == {"/a": b"1"}


def test_docker_25_writes_both_and_lists_platforms_that_it_never_pulled():
    layout = Layout()
    absent = {"mediaType": "application/vnd.oci.image.manifest.v1+json", "digest": digest_of(b"x")}
    entries = layout.finish(layout.index(absent, layout.manifest(SMALL), **named("latest")))
    blobs = [f"blobs/sha256/{digest_of(each)[7:]}" for each in (SMALL.config, *SMALL.layers)]
    manifest = [{"Config": blobs[0], "RepoTags": ["app:latest"], "Layers": blobs[1:]}]
    assert files_of(tarball(entries | {"manifest.json": json.dumps(manifest)})) == SMALL_FILES


def test_several_platforms_with_attestations_in_a_nested_index():
    layout = Layout()
    attestation = layout.manifest(
        Image(b"{}", architecture="unknown"),
        annotations={"vnd.docker.reference.type": "attestation-manifest"},
    )
    others = (Image({"a": name}, architecture=name) for name in ("arm64", "s390x"))
    inner = layout.index(attestation, *map(layout.manifest, others), layout.manifest(SMALL))
    layout.write("oci", layout.index(inner))
    assert files_of("oci") == SMALL_FILES
    assert files_of("oci", "linux/arm64/v8") == files_of("oci", "aarch64") == {"/a": b"arm64"}
    with open_image(ImageRequest("oci")) as opened:
        assert opened.unchecked == ("the image for linux/arm64 and linux/s390x (see --platform)",)
    with pytest.raises(BuildcfgError, match="no image for linux/riscv64, only for linux/arm64"):
        files_of("oci", "linux/riscv64")
    with pytest.raises(BuildcfgError, match="linux/amd64 and linux/arm64 are modelled"):
        files_of("oci", "linux/s390x")


def test_one_of_several_images_must_be_named():
    layout = Layout()
    other = layout.manifest(Image({"c": ""}), **named("docker.io/library/tool:2"))
    layout.write("oci", layout.manifest(SMALL, **named("app")), other)
    assert "several images, app and docker.io/library/tool:2" in refusal("oci")
    assert (files_of("oci:app"), files_of("oci:tool:2")) == (SMALL_FILES, {"/c": b""})
    assert "no image called web" in refusal("oci:web")


@pytest.mark.parametrize("compression", ["gzip", "zstd"])
def test_a_layer_of_several_members_or_frames(compression, monkeypatch):
    compress = COMPRESSORS[compression]
    skippable = b"\x50\x2a\x4d\x18\2\0\0\0hi" * (compression == "zstd")  # as zstd:chunked adds
    pieces = lambda data: compress(data[:700]) + compress(data[700:]) + skippable  # noqa: E731
    monkeypatch.setitem(COMPRESSORS, compression, pieces)
    layout = Layout()
    assert files_of(layout.write("oci", layout.manifest(SMALL, compression))) == SMALL_FILES


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_and_odd_names(format):
    name = "d" * 90 + "/" + "é" * 40
    target = "t" * (90 if format == tarfile.USTAR_FORMAT else 300)
    owner = 7 if format == tarfile.USTAR_FORMAT else 1 << 30
    entries = {name: File(b"x", 0o644, owner), "/abs": Link(target), "./a//b/../c": ""}
    found = files_of(Image(tar_of(entries, format)))
    assert found == {f"/{name}": b"x", "/abs": Link(target), "/a/c": b""}


@pytest.mark.parametrize("format", ["gnu", "posix"])
def test_a_sparse_file_is_passed_over_and_said_to_be(shop, format):
    with open("holes", "wb") as file:
        for piece in range(30):
            file.seek(piece << 16)
            file.write(b"x")
    shop.sh(f"echo after > z && tar --sparse --format={format} -cf layer.tar holes z")
    with open_image(ImageRequest(Image(Path("layer.tar").read_bytes()).save())) as opened:
        assert opened.tree.text_of("/z") == "after\n"
        assert opened.unchecked == ("/holes, which is stored as a sparse file",)


BASE = {"d": FOLDER, "d/a": "1", "d/e": FOLDER, "d/e/b": "2", "l": Link("d")}
KEPT = {"/d/a": b"1", "/d/e/b": b"2", "/l": Link("d")}
CHANGES = {
    "a file": ({"d/.wh.a": WHITEOUT}, {"/d/e/b": b"2", "/l": Link("d")}),
    "a folder": ({".wh.d": WHITEOUT}, {"/l": Link("d")}),
    "a link, not its target": ({".wh.l": WHITEOUT}, {"/d/a": b"1", "/d/e/b": b"2"}),
    "nothing": ({"d/.wh.absent": WHITEOUT}, KEPT),
    "its own layer's file stays": ({"d/a": "3", "d/.wh.a": WHITEOUT}, KEPT | {"/d/a": b"3"}),
    "opaque, last": (
        {"d/e": FOLDER, "d/e/c": "3", "d/.wh..wh..opq": WHITEOUT},
        {"/d/e/c": b"3", "/l": Link("d")},
    ),
    "a folder for a link": (
        {"l": FOLDER, "l/.wh..wh..opq": WHITEOUT, "l/c": "3"},
        {"/d/a": b"1", "/d/e/b": b"2", "/l/c": b"3"},
    ),
    "a link for a folder": ({"d": Link("/x")}, {"/d": Link("/x"), "/l": Link("d")}),
    "a file for a folder": ({"d/e": "3"}, {"/d/a": b"1", "/d/e": b"3", "/l": Link("d")}),
    "through a link": ({"l/c": "3"}, KEPT | {"/d/c": b"3"}),
    "a hard link keeps what is replaced": (
        {"h": hard_link("d/a"), "d/a": "3"},
        KEPT | {"/h": b"1", "/d/a": b"3"},
    ),
}


@pytest.mark.parametrize(("layer", "expected"), CHANGES.values(), ids=CHANGES)
def test_a_layer_changes_the_tree_as_umoci_has_it(shop, layer, expected):
    layout = Layout()
    layout.write("oci", layout.manifest(Image(BASE, layer), **named("app")))
    assert files_of("oci") == expected
    if not shutil.which("umoci"):
        pytest.skip("umoci is not installed, so only the expectation judged")
    shop.sh("umoci raw unpack --rootless --image oci:app root")
    paths = (Path(top, name) for top, *names in os.walk("root") for n in names for name in n)
    assert expected == {
        str(path)[4:]: Link(os.readlink(path)) if path.is_symlink() else path.read_bytes()
        for path in paths
        if path.is_symlink() or path.is_file()
    }


@pytest.mark.skipif(not shutil.which("skopeo"), reason="skopeo is not installed")
@pytest.mark.parametrize(
    "destination",
    ["docker-archive:out:app:1", "oci-archive:out", "--dest-compress-format zstd oci:out:app"],
)
def test_what_skopeo_writes(shop, destination):
    shop.sh(f"skopeo --insecure-policy copy docker-archive:{SMALL.save()} {destination}")
    assert files_of("out") == SMALL_FILES


def test_a_truncated_or_altered_layer_is_refused():
    layer = tar_of({"a": random.Random(0).randbytes(50_000)})
    assert "layer 2: it is truncated, in a" in refusal(Image({}, layer[:20_000]))
    assert "layer 1: it is not a tar archive" in refusal(Image(b"text" * 500))
    entries = Image(layer).saved()
    name = next(name for name in entries if name.endswith(".tar"))
    altered = entries | {name: layer[:900] + b"?" + layer[901:]}
    assert "layer 1: it is damaged: its digest is not" in refusal(tarball(altered))
    assert "layer 1: it is truncated" in refusal(
        tarball(entries | {name: gzip.compress(layer)[:999]})
    )
    assert "layer 1" in refusal(tarball(entries | {name: zstandard.compress(layer)[:999]}))
    assert "it is truncated" in refusal(tarball(entries, lambda data: data[:30_000]))
    del entries[name]
    assert f"layer 1: {name} is missing" in refusal(tarball(entries))


def test_a_short_blob_is_refused_before_it_is_read():
    layout = Layout()
    layout.write("oci", layout.manifest(SMALL))
    os.truncate(f"oci/blobs/sha256/{digest_of(SMALL.layers[1])[7:]}", 600)
    assert "layer 2: it is truncated: blobs/sha256/" in refusal("oci")


def test_limits(monkeypatch):
    monkeypatch.setattr(limits, "_ALWAYS_ALLOWED", 1 << 20)
    zeros, layout = Image({"a": bytes(8 << 20)}), Layout()
    assert "more than the limit of" in refusal(layout.write("oci", layout.manifest(zeros, "zstd")))
    assert "more than the limit of" in refusal(tarball(zeros.saved(), zstandard.compress))
    assert "limit of 1,000 layers" in refusal(Image(*[b""] * 1001))
    assert "limit of 4,096 bytes" in refusal(Image({"a" * 5000: ""}))
    deep = "/".join(["d" * 200] * 15)
    assert "limit of 4,096 bytes" in refusal(Image({"l": Link(deep), f"l/{deep}/a": ""}))
    monkeypatch.setattr(tree, "MOST_ENTRIES", 50)
    assert "limit of 50 entries" in refusal(Image({"d/" * 60 + "a": ""}))


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"etc/passwd": ""}, "neither manifest.json nor index.json"),
        ({"manifest.json": "{"}, "manifest.json is not JSON"),
        ({"manifest.json": "[]"}, "holds no image"),
        ({"manifest.json": "null"}, "manifests are damaged"),
        ({"manifest.json": "[{}]"}, "one has no 'Layers'"),
        ({"index.json": '{"manifests": [{"digest": "sha256:../../x"}]}'}, "is not a digest"),
        ({"index.json": "[" * 100_000}, "index.json is not JSON"),
    ],
)
def test_what_is_no_image(entries, message):
    assert message in refusal(tarball(entries))


@pytest.mark.fuzz
def test_random_damage_is_read_or_refused():
    chance = random.Random(1)
    layer = tar_of(BASE | {"n" * 200: hard_link("d/a"), "d/.wh.a": WHITEOUT})[:6144]
    whole, read = tar_of(SMALL.saved()), 0
    for turn in range(400):
        data = bytearray(layer if turn % 2 else whole)
        for _ in range(3):
            data[chance.randrange(len(data))] = chance.choice(b"\0\xff07/.x ")
        Path("image.tar").write_bytes(data)
        with contextlib.suppress(BuildcfgError):
            read += bool(files_of(Image(bytes(data)) if turn % 2 else "image.tar"))
    assert 0 < read < 400
