"""Windows ignores the case of letters, so a record may spell a path otherwise than the disk."""

import os
from collections.abc import Mapping

from buildcfg.base.paths import under
from buildcfg.environments.inventory.distributions import RecordedFile
from buildcfg.environments.inventory.provided_modules import listing


def as_on_disk(files: Mapping[str, RecordedFile], top: str) -> dict[str, RecordedFile]:
    """`top` and the folders above it keep their spelling, and so does what is absent."""
    start = under(top)
    folders: dict[str, tuple[str, dict[str, str]]] = {}

    def spelt(path: str) -> str:
        parent, name = os.path.split(path)
        if not name or start.startswith(under(path)):
            return path
        if parent not in folders:
            names = listing(real := spelt(parent))
            # On Linux, a folder can hold both spellings.
            folders[parent] = real, {n.lower(): n for n in names} | {n: n for n in names}
        real, entries = folders[parent]
        return under(real, entries.get(name) or entries.get(name.lower(), name))

    return {spelt(path): recorded for path, recorded in files.items()}
