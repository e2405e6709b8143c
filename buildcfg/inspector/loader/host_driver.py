"""Libraries that an image rightly lacks, since the container runtime brings them from the host."""

import re

from buildcfg.base.image_view import in_image
from buildcfg.base.knowledge import knowledge


def is_from_the_host(library: str) -> bool:
    return in_image() and _matches("libraries", library)


def may_be_the_drivers(symbol: str) -> bool:
    return _matches("symbols", symbol)


def _matches(key: str, name: str) -> bool:
    return re.fullmatch(knowledge("images")["added-by-runtime"][key], name) is not None
