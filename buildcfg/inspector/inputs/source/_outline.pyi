from typing import Any

def outline(
    text: bytes, start: int, end: int, line: int, words: dict[bytes, int], /
) -> tuple[list[Any], int, list[str], bool]: ...
