"""Well-known libraries: which product a missing soname belongs to, and how to get it."""

import functools
import os
import re
from typing import NamedTuple

from buildcfg.base.knowledge import knowledge


class KnownLibrary(NamedTuple):
    """An entry of knowledge/missing-libraries.toml, which explains the fields."""

    key: str
    pattern: str
    subject: str
    cure: str
    absorbs: tuple[str, ...]
    releases: tuple[tuple[str, str], ...]
    when_empty: str | None
    package: str | None

    def release_of(self, sonames: list[str]) -> str | None:
        """What has those libraries, by the first row that knows one of them."""
        for pattern, release in self.releases:
            for soname in sonames:
                if match := re.fullmatch(pattern, os.path.basename(soname)):
                    return match.expand(release)
        return None


@functools.cache
def _known_libraries() -> list[KnownLibrary]:
    return [known_library(key) for key in knowledge("missing-libraries")]


def known_library(key: str) -> KnownLibrary:
    entry = knowledge("missing-libraries")[key]
    return KnownLibrary(
        key,
        entry["pattern"],
        entry["subject"],
        entry["cure"],
        tuple(entry.get("absorbs", ())),
        tuple(entry.get("releases", {}).items()),
        entry.get("when_empty"),
        entry.get("package"),
    )


def recognise(sonames: list[str]) -> dict[str, KnownLibrary]:
    """For sonames that are missing together. Those that we do not know are left out."""
    found = {}
    for soname in sonames:
        name = os.path.basename(soname)
        if known := next((k for k in _known_libraries() if re.match(k.pattern, name)), None):
            found[soname] = known
    wider = {key: known for known in found.values() for key in known.absorbs}
    return {soname: wider.get(known.key, known) for soname, known in found.items()}
