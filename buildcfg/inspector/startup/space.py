"""Where each file of a process lies in the interpreter's address space."""

import bisect
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, TypeVar

from buildcfg.inspector.loader.rules import AnyObject


class TooLarge(Exception):
    """The files' headers ask for more address space than the interpreter has."""


@dataclass(eq=False)
class MappedFile(ABC):
    number: int
    loaded: AnyObject
    base: int
    start: int
    end: int

    @property
    @abstractmethod
    def is_runtime(self) -> bool:
        """Part of the C or C++ runtime, which all other code takes for granted."""

    @property
    @abstractmethod
    def code_size(self) -> int: ...


AnImage = TypeVar("AnImage", bound=MappedFile)


class Space(Generic[AnImage]):
    def __init__(self) -> None:
        self.images: list[AnImage] = []
        self._by_object: dict[AnyObject, AnImage] = {}
        self._by_address: list[AnImage] = []

    def _insert(self, image: AnImage) -> None:
        self.images.append(image)
        self._by_object[image.loaded] = image
        bisect.insort(self._by_address, image, key=lambda other: other.start)

    def image_of(self, loaded: AnyObject) -> AnImage | None:
        return self._by_object.get(loaded)

    def image_at(self, address: int) -> AnImage | None:
        after = bisect.bisect_right(self._by_address, address, key=lambda image: image.start)
        nearest = self._by_address[after - 1] if after else None
        return nearest if nearest and address < nearest.end else None

    def describe(self, address: int) -> str:
        image = self.image_at(address)
        return f"{image.loaded.name}+{address - image.base:#x}" if image else f"{address:#x}"
