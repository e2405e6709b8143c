"""Which image to look inside."""

import os
from typing import NamedTuple

from buildcfg.base.errors import BuildcfgError
from buildcfg.base.host import ON_WINDOWS


class ImageRequest(NamedTuple):
    path: str  # may end in a colon and the name of one of its images
    platform: str | None = None


def image_request(path: str | os.PathLike[str] | None, platform: str | None) -> ImageRequest | None:
    if path is None:
        if platform:
            raise BuildcfgError("--platform goes with --image")
        return None
    if ON_WINDOWS:
        raise BuildcfgError("--image needs Linux, since only there can buildcfg judge ELF files")
    if not os.fspath(path):
        raise BuildcfgError("--image is empty")
    return ImageRequest(os.fspath(path), platform)
