"""The images that an archive describes, and the choice of one.

`docker save` writes manifest.json, which names a configuration and the layers of each image. An OCI
layout has index.json, which leads through any number of indexes to manifests. Docker 25 and later
write both, and `docker load` goes by the first.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from buildcfg.base import host
from buildcfg.images.reading.archives import BlobStore
from buildcfg.images.reading.expanding import Digests
from buildcfg.images.reading.extents import Extent
from buildcfg.images.reading.limits import LARGEST_JSON, MOST_LAYERS, MOST_MANIFESTS, BadImage
from buildcfg.report.wording import listing

MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}  # as Go spells them, and as uname does

_DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}")
_DIGEST_IN_NAME = re.compile(r"(?:blobs/sha256/|sha256:)([0-9a-f]{64})|([0-9a-f]{64})\.json")
_NAME_KEYS = ("io.containerd.image.name", "org.opencontainers.image.ref.name")
_CONFIG_TYPES = (
    "application/vnd.oci.image.config.v1+json",
    "application/vnd.docker.container.image.v1+json",
)


class BlobName(NamedTuple):
    path: str  # in the archive
    digest: str | None
    size: int | None = None


class Layer(NamedTuple):
    number: int  # from 1
    blob: BlobName
    plain_digest: str | None  # the specification's DiffID
    created_by: str  # from the history. Empty if that does not say


class ImageManifest(NamedTuple):
    names: tuple[str, ...]
    system: str
    architecture: str
    variant: str
    layers: tuple[Layer, ...]
    variables: dict[str, str]
    working_folder: str
    user: str
    entry_point: tuple[str, ...]
    command: tuple[str, ...]

    @property
    def platform(self) -> str:
        return "/".join(filter(None, (self.system, self.architecture, self.variant)))


def images_in(store: BlobStore) -> list[ImageManifest]:
    if not (store.blob("manifest.json") or store.blob("index.json")):
        raise BadImage(
            "it has neither manifest.json nor index.json, so it is not what `docker save` writes "
            "or an OCI layout. For a plain tree of files, unpack it and use --sysroot"
        )
    found: dict[str | None, ImageManifest] = {}
    absent: list[str] = []
    try:
        for config, layers, names in (*_from_docker(store), *_from_index(store, absent)):
            key = config.digest or config.path
            image = found.get(key) or _image(_json(store, config), layers)
            found[key] = image._replace(names=tuple(dict.fromkeys((*image.names, *names))))
    except (KeyError, TypeError, AttributeError) as problem:
        cause = f"one has no {problem}" if isinstance(problem, KeyError) else problem
        raise BadImage(f"its manifests are damaged: {cause}") from None
    images = [image for image in found.values() if image.system != "unknown"]  # attestations
    if not images:
        raise BadImage(f"it lacks {absent[0]}" if absent else "it holds no image")
    return images


def choose(images: list[ImageManifest], name: str | None, platform: str | None) -> ImageManifest:
    """With no `platform`, this machine's is preferred."""
    names = listing((each for image in images for each in image.names), most=8)
    platforms = listing((image.platform for image in images), most=8)
    if name and not (images := [each for each in images if _is_called(each, name)]):
        raise BadImage(f"it has no image called {name}" + f", only {names}" * bool(names))
    if platform and not (images := [each for each in images if _is_for(each, platform)]):
        raise BadImage(f"it has no image for {platform}, only for {platforms}")
    if not (images := [i for i in images if i.system == "linux" and i.architecture in MACHINES]):
        raise BadImage(
            f"it is for {platform or platforms}; linux/amd64 and linux/arm64 are modelled"
        )
    best = min(images, key=lambda i: (MACHINES[i.architecture] != host.MACHINE, i.platform))
    rivals = [image for image in images if image.platform == best.platform]
    if len({image.names for image in rivals}) > 1:
        raise BadImage(f"it holds several images, {names}; add a colon and a name to its path")
    if len(rivals) > 1:
        raise BadImage(f"it holds several images for {best.platform} with no names of their own")
    return best


def blob_of(store: BlobStore, name: BlobName) -> Extent:
    blob = store.blob(name.path)
    if blob is None:
        raise BadImage(f"{name.path} is missing")
    if name.size is not None and blob.size != name.size:
        state = "truncated" if blob.size < name.size else "damaged"
        raise BadImage(f"it is {state}: {name.path} has {blob.size:,} bytes, not {name.size:,}")
    return blob


def _is_called(image: ImageManifest, name: str) -> bool:
    endings = (f"/{name}", f":{name}", f"/{name}:latest")
    return any(f"/{each}".endswith(endings) for each in image.names)


def _is_for(image: ImageManifest, platform: str) -> bool:
    words = {machine: word for word, machine in MACHINES.items()}
    wanted = {words.get(part, part) for part in platform.strip().lower().split("/")}
    usual_variant = "v8" if image.architecture == "arm64" else "v1"
    return wanted <= {image.system, image.architecture, image.variant or usual_variant}


_Listed = tuple[BlobName, list[BlobName], tuple[str, ...]]  # a configuration, layers and names


def _from_docker(store: BlobStore) -> Iterator[_Listed]:
    if store.blob("manifest.json"):
        items = _json(store, BlobName("manifest.json", None))
        if len(items) > MOST_MANIFESTS:
            raise BadImage(f"it has more than the limit of {MOST_MANIFESTS:,} manifests")
        for item in items:
            layers = list(map(_by_path, _texts(item["Layers"])))
            yield _by_path(item["Config"]), layers, _texts(item.get("RepoTags"))


def _from_index(store: BlobStore, absent: list[str]) -> Iterator[_Listed]:
    """An index may list platforms whose blobs were never pulled. Those go to `absent`."""
    pending: list[tuple[BlobName, tuple[str, ...]]] = [(BlobName("index.json", None), ())]
    for count, (name, names) in enumerate(pending):
        if count > MOST_MANIFESTS:
            raise BadImage(f"it has more than the limit of {MOST_MANIFESTS:,} manifests")
        if not store.blob(name.path):
            absent += [name.path] * bool(count)
            continue
        document = _json(store, name)
        for each in document.get("manifests") or ():
            notes = each.get("annotations") or {}
            own = _texts([notes[key] for key in _NAME_KEYS if key in notes])
            is_image = re.search(r"manifest|index", each.get("mediaType") or "manifest")
            if is_image and notes.get("vnd.docker.reference.type") != "attestation-manifest":
                pending.append((_by_descriptor(each), names or own[:1]))
        if (config := document.get("config")) and config["mediaType"] in _CONFIG_TYPES:
            layers = document["layers"] or ()
            if not store.blob(_by_descriptor(config).path):
                absent.append(_by_descriptor(config).path)
            elif all("tar" in each.get("mediaType", "tar") for each in layers):  # not a signature
                yield _by_descriptor(config), list(map(_by_descriptor, layers)), names


def _by_path(path: str) -> BlobName:
    named = _DIGEST_IN_NAME.fullmatch(path)
    return BlobName(path, f"sha256:{named[1] or named[2]}" if named else None)


def _by_descriptor(descriptor: Any) -> BlobName:
    digest, size = _digest(descriptor["digest"]), descriptor.get("size")
    return BlobName(
        f"blobs/{digest.replace(':', '/')}", digest, size if type(size) is int else None
    )


def _digest(text: str) -> str:
    if not _DIGEST.fullmatch(text):
        raise BadImage(f"its manifests are damaged: {text[:200]!r} is not a digest")
    return text


def _json(store: BlobStore, name: BlobName) -> Any:
    blob = blob_of(store, name)
    if blob.size > LARGEST_JSON:
        raise BadImage(f"{name.path} is larger than the limit of {LARGEST_JSON >> 20} MiB")
    digests = Digests(name.digest)
    digests.add(data := blob.read(0, blob.size))
    try:
        digests.check()
        return json.loads(data)
    except BadImage as problem:
        raise BadImage(f"{name.path}: {problem}") from None
    except (ValueError, RecursionError) as problem:
        raise BadImage(f"{name.path} is not JSON: {problem}") from None


def _image(config: Any, blobs: list[BlobName]) -> ImageManifest:
    if len(blobs) > MOST_LAYERS:
        raise BadImage(f"it has more than the limit of {MOST_LAYERS:,} layers")
    digests = list(map(_digest, _texts((config.get("rootfs") or {}).get("diff_ids"))))
    if digests and len(digests) != len(blobs):
        raise BadImage(f"its manifest has {len(blobs)} layers, and its settings {len(digests)}")
    steps = [step for step in config.get("history") or () if not step.get("empty_layer")]
    # With a history of another length, there is no telling which step made which layer.
    history = [_text(step.get("created_by")) for step in steps] if len(steps) == len(blobs) else []
    layers = (
        Layer(n + 1, blob, digests[n] if digests else None, history[n] if history else "")
        for n, blob in enumerate(blobs)
    )
    settings = config.get("config") or {}
    return ImageManifest(
        names=(),
        system=_text(config.get("os")) or "linux",
        architecture=_text(config.get("architecture")) or "amd64",
        variant=_text(config.get("variant")),
        layers=tuple(layers),
        variables=dict(each.partition("=")[::2] for each in _texts(settings.get("Env"))),
        working_folder=_text(settings.get("WorkingDir")),
        user=_text(settings.get("User")),
        entry_point=_texts(settings.get("Entrypoint")),
        command=_texts(settings.get("Cmd")),
    )


def _text(value: object) -> str:
    if not isinstance(value, str | None):
        raise TypeError(f"expected a text, found {value!r:.200}")
    return (value or "").encode(errors="replace").decode().replace("\0", "")


def _texts(values: Any) -> tuple[str, ...]:
    """Docker takes a lone text for a list of one."""
    return tuple(map(_text, [values] if isinstance(values, str) else values or ()))
