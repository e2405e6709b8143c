"""A hard-linked copy of an environment, which can be broken and put back.

Its files are shared with the kept environment and with the installers' caches, so none is ever
written to: it is moved aside, and a new one takes its name. Linking a file changes its ctime, which
the doctor reads, so the copy is made once and kept.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from installing import Recipe


def link_tree(source: Path, target: Path) -> None:
    """Link the metadata last, as an installer writes it last."""
    metadata = []

    def link(old: str, new: str) -> None:
        if Path(old).parent.name.endswith((".dist-info", "conda-meta")):
            metadata.append((old, new))
        else:
            os.link(old, new)

    shutil.copytree(source, target, symlinks=True, copy_function=link)
    for old, new in metadata:
        os.link(old, new)


class WorkingCopy:
    def __init__(self, recipe: Recipe) -> None:
        self.folder = recipe.copy
        self.prefix = self.folder / "env"
        self.original = recipe.prefix
        # Absent while the copy is broken, so that an interrupted run leaves nothing behind.
        self._intact = self.folder / "intact"
        self._moves: list[tuple[Path, Path]] = []
        if not self._intact.exists():
            shutil.rmtree(self.folder, ignore_errors=True)
            link_tree(recipe.prefix, self.prefix)
            self._intact.touch()

    @property
    def site(self) -> Path:
        return next(self.prefix.glob("lib/python3*/site-packages")).resolve()

    @contextmanager
    def restored_afterwards(self) -> Iterator[None]:
        self._intact.unlink()
        (self.folder / "aside").mkdir()
        try:
            yield
        finally:
            while self._moves:
                old, new = self._moves.pop()
                new.rename(old)
            shutil.rmtree(self.folder / "aside")
            self._intact.touch()

    def move(self, old: Path, new: Path) -> None:
        old.rename(new)
        self._moves.append((old, new))

    def remove(self, path: Path) -> None:
        self.move(path, self._unused_name())

    def replace(self, path: Path, content: bytes) -> None:
        self.remove(path)
        new = self._unused_name()
        new.write_bytes(content)
        self.move(new, path)

    def _unused_name(self) -> Path:
        return self.folder / f"aside/{len(self._moves)}"
