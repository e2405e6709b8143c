"""Which layer brought a file, and which took one away."""

import contextlib
import os
import re
import stat
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from buildcfg.images.reading.image import ContainerImage
from buildcfg.images.reading.manifests import Layer
from buildcfg.images.reading.tree import Removal
from buildcfg.report import Wording
from buildcfg.report.wording import listing

_LONGEST_INSTRUCTION = 200
_LAYERS_SHOWN = 6
_MOST_LINKS = 40
# What builders put around an instruction: its build arguments, its shell, and their own marks.
_SHELL = re.compile(r"(?:RUN )?(?:\|\d+ .*?)?/bin/(?:ba)?sh -c (#\(nop\) )?")


class Origins(NamedTuple):
    brought: dict[Layer, list[str]]
    removed: list[tuple[Layer, Removal]]

    def amend(self, wording: Wording) -> Wording:
        return wording.with_evidence(*self.lines())

    def lines(self) -> list[str]:
        gone: dict[Layer, list[str]] = {}
        for layer, removal in self.removed:
            came = f" (from layer {removal.inode.layer})" if removal.inode.layer else ""
            gone.setdefault(layer, []).append(removal.path + came)
        return [
            *(_line(layer, "removed", paths) for layer, paths in gone.items()),
            *(_line(layer, "brought", paths) for layer, paths in self.brought.items()),
        ][:_LAYERS_SHOWN]


def _line(layer: Layer, verb: str, paths: list[str]) -> str:
    digest = layer.blob.digest or layer.plain_digest
    name = f"layer {layer.number}" + (f" ({digest[:19]})" if digest else "")
    instruction = instruction_of(layer)
    return f"{name} {verb} {listing(paths, most=3)}" + f": {instruction}" * bool(instruction)


def instruction_of(layer: Layer) -> str:
    """As the Dockerfile had it. Build arguments are left out, since they may be secrets."""
    text = " ".join(layer.created_by.split()).removesuffix(" # buildkit")
    if shell := _SHELL.match(text):
        text = ("" if shell[1] else "RUN ") + text[shell.end() :]
    return text if len(text) <= _LONGEST_INSTRUCTION else f"{text[:_LONGEST_INSTRUCTION]}..."


class LayerHistory:
    def __init__(self, image: ContainerImage) -> None:
        self._tree = image.tree
        self._layers = image.manifest.layers

    def origins(self, paths: Iterable[str], removals: Iterable[Removal]) -> Origins:
        brought: dict[Layer, list[str]] = {}
        for path in paths:
            with contextlib.suppress(OSError):
                # Pointing a link elsewhere brings another file as much as writing one does.
                link, file = (self._tree.find(path, follow=f)[1] for f in (False, True))
                if number := max(link.layer, file.layer):
                    brought.setdefault(self._layers[number - 1], []).append(path)
        removed = [(self._layers[each.layer - 1], each) for each in dict.fromkeys(removals)]
        return Origins(dict(sorted(brought.items(), key=lambda pair: -pair[0].number)), removed)

    def removal_on_the_way(self, path: str) -> Removal | None:
        """Of the file, of what it links to, or of a link to a folder above it."""
        if self._exists(path):
            return None
        for place, rest in self._trail(path):
            if removal := self._removal_at(os.path.normpath(f"{place}/{rest}")):
                return removal
            if (link := self._removal_at(place)) and self._led(link, rest):
                return link
        return None

    def _removal_at(self, path: str) -> Removal | None:
        return next(
            (r for r in self._by_name.get(os.path.basename(path), ()) if r.path == path), None
        )

    def removal_of(self, name: str) -> Removal | None:
        """Of a file with that name, in any folder."""
        return next((r for r in self._by_name.get(name, ()) if not self._exists(r.path)), None)

    def why_absent(self, path: str) -> str:
        if removal := self.removal_on_the_way(path):
            return f"{path} is not in the image: {self.origins((), [removal]).lines()[0]}"
        if self._exists(path, follow=False):
            return f"{path} lies in a folder that the image's user may not search"
        return f"{path} is not in the image; with --image, a PATH lies inside it"

    def dpkg_package_of(self, removal: Removal) -> str | None:
        """One that was itself removed: its list of files is still in a lower layer."""
        lines = [f"\n{path}\n" for path in (removal.path, removal.path.removeprefix("/usr"))]
        for each in self._tree.removals:
            if re.fullmatch(r"/var/lib/dpkg/info/[^/]+\.list", each.path):
                contents = each.inode.entry.contents
                listed = os.fsdecode(contents.read(0, min(contents.size, 1 << 24)))
                if any(line in listed for line in lines):
                    return os.path.basename(each.path).removesuffix(".list").partition(":")[0]
        return None

    @cached_property
    def _by_name(self) -> dict[str, list[Removal]]:
        """The latest first."""
        found: dict[str, list[Removal]] = {}
        for removal in reversed(self._tree.removals):
            for path, inode in removal.inode.walk(removal.path):
                name = os.path.basename(path)
                found.setdefault(name, []).append(Removal(path, inode, removal.layer))
        return found

    def _exists(self, path: str, follow: bool = True) -> bool:
        try:
            return bool(self._tree.find(path, follow=follow))
        except OSError:
            return False

    def _led(self, link: Removal, rest: str) -> bool:
        target = link.inode.entry.target
        return bool(target) and self._exists(os.path.join(os.path.dirname(link.path), target, rest))

    def _trail(self, path: str) -> Iterator[tuple[str, str]]:
        """Each real place that resolving the path passes, with what is then left of the path."""
        folder, pending, links = "/", path.split("/"), 0
        while pending and links < _MOST_LINKS:
            place = os.path.normpath(os.path.join(folder, pending.pop(0)))
            yield place, "/".join(pending)
            if not self._exists(place, follow=False):
                return
            inode = self._tree.find(place, follow=False)[1]
            if inode.kind == stat.S_IFLNK:
                folder = "/" if inode.entry.target.startswith("/") else folder
                pending, links = [*inode.entry.target.split("/"), *pending], links + 1
            else:
                folder = place
