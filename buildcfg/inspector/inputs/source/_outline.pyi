from typing import TypeVar

_Statement = TypeVar("_Statement")

def outline(
    text: bytes, start: int, end: int, line: int, words: dict[bytes, int], of: type[_Statement], /
) -> tuple[list[_Statement], int, list[str], list[tuple[str, str, int]], bool]: ...
