"""Opening an image: archive -> manifest -> layers, expanded side by side -> tree."""

import contextlib
import errno
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import NamedTuple

from buildcfg.base.errors import BuildcfgError
from buildcfg.base.resources import usable_cpus
from buildcfg.images.reading.archives import BlobStore, open_archive, read_tarball
from buildcfg.images.reading.expanding import Expander
from buildcfg.images.reading.extents import Extent
from buildcfg.images.reading.limits import BadImage
from buildcfg.images.reading.manifests import ImageManifest, Layer, blob_of, choose, images_in
from buildcfg.images.reading.tar import entries_of
from buildcfg.images.reading.tree import FileTree
from buildcfg.images.request import ImageRequest
from buildcfg.report.wording import listing

# Given a title and a number of bytes, it gives the function to tell of each run that is read.
Meter = Callable[[str, int], contextlib.AbstractContextManager[Callable[[int], None]]]


def no_meter(title: str, total: int) -> contextlib.AbstractContextManager[Callable[[int], None]]:
    return contextlib.nullcontext(lambda size: None)


class ContainerImage(NamedTuple):
    manifest: ImageManifest
    tree: FileTree
    unchecked: tuple[str, ...]


@contextlib.contextmanager
def open_image(request: ImageRequest, meter: Meter = no_meter) -> Iterator[ContainerImage]:
    path, name = _path_and_name(request.path)
    try:
        with contextlib.ExitStack() as files:
            expander = Expander(files)
            store = open_archive(path, expander, files)
            if isinstance(store, Extent):
                with meter("reading the archive", store.size) as expander.advance:
                    store = read_tarball(store, expander)
            images = images_in(store)
            manifest = choose(images, name, request.platform)
            tree = _tree_of(manifest.layers, store, expander, meter)
            others = [i.platform for i in images if i.names == manifest.names and i is not manifest]
            unchecked = [f"{each}, which is stored as a sparse file" for each in tree.sparse_files]
            if others and not request.platform:
                unchecked.insert(0, f"the image for {listing(others)} (see --platform)")
            yield ContainerImage(manifest, tree, tuple(unchecked))
    except BadImage as problem:
        raise BuildcfgError(f"{path} is refused: {problem}") from None
    except BrokenPipeError:
        raise
    except OSError as problem:
        if problem.errno in (errno.ENOSPC, errno.EDQUOT):
            raise BuildcfgError(f"no room to unpack {path}; set TMPDIR to a larger disk") from None
        raise BuildcfgError(f"{problem.filename or path}: {problem.strerror or problem}") from None


def _path_and_name(text: str) -> tuple[str, str | None]:
    if text == "-" or os.path.exists(text):
        return text, None
    for path in (text[:colon] for colon, letter in enumerate(text) if letter == ":"):
        if os.path.exists(path):
            return path, text[len(path) + 1 :]
    raise BuildcfgError(
        f"--image {text}: no such file or folder; `docker save -o image.tar NAME` writes one"
    )


def _tree_of(
    layers: tuple[Layer, ...], store: BlobStore, expander: Expander, meter: Meter
) -> FileTree:
    jobs: dict[tuple[Extent, str | None, str | None], list[Layer]] = {}  # a layer may be repeated
    for layer in layers:
        with _blaming(layer):
            job = blob_of(store, layer.blob), layer.blob.digest, layer.plain_digest
        jobs.setdefault(job, []).append(layer)
    total = sum(blob.size for blob, *_ in jobs)
    expander.allow_for(total)
    tree, waiting = FileTree(), list(layers)
    ready: dict[Layer, Extent] = {}
    with (
        meter("reading the layers", total) as expander.advance,
        ThreadPoolExecutor(usable_cpus()) as pool,
    ):
        try:
            largest_first = sorted(jobs, key=lambda job: -job[0].size)
            futures = {pool.submit(expander.expand, *job): jobs[job] for job in largest_first}
            for future in as_completed(futures):
                with _blaming(futures[future][0]):
                    ready |= dict.fromkeys(futures[future], future.result())
                while waiting and waiting[0] in ready:
                    with _blaming(layer := waiting.pop(0)):
                        tree.apply(entries_of(ready[layer]), layer.number)
        finally:
            expander.is_cancelled = True
    return tree


@contextlib.contextmanager
def _blaming(layer: Layer) -> Iterator[None]:
    try:
        yield
    except BadImage as problem:
        raise BadImage(f"layer {layer.number}: {problem}") from None
