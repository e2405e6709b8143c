"""Reading a log of any size in pieces, and picking out the lines worth a look."""

import re
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from buildcfg.errors import BuildcfgError

_PIECE = 1 << 20
_LONGEST_LINE = 8 << 10  # that is matched; a link command, as context, may be longer
_CONTEXT = 256 << 10
_COLOURS = re.compile(rb"\x1b(?:\[[0-9;?]{0,32}[A-Za-z]|\]8;[^\x07\x1b]{0,2048}(?:\x07|\x1b\\))")
# GitHub, Jenkins and Docker put these before each line.
_STAMP = re.compile(
    r"\s*(?:\[?\d{4}-\d\d-\d\dT[\d:.]+Z?\]?|\[?\d\d:\d\d:\d\d[\d.]*\]?|#\d+ \d+\.\d+)?\s*"
)


class Piece(NamedTuple):
    first_line: int
    text: str
    before: str  # the end of the previous piece

    def lines_with(self, phrases: Iterable[str]) -> Iterator[tuple[int, int, str]]:
        """Number, offset and text of each line that holds one of the phrases, in order."""
        text = self.text
        starts = set()
        # Logs repeat themselves, so most phrases can be ruled out from the distinct words alone.
        words = " ".join(set(text.split()))
        for phrase in (p for p in phrases if all(word in words for word in p.split())):
            at = text.find(phrase)
            while at >= 0:
                starts.add(
                    max(
                        text.rfind("\n", max(at - _LONGEST_LINE // 2, 0), at) + 1,
                        at - _LONGEST_LINE // 2,
                    )
                )
                end = text.find("\n", at)
                at = text.find(phrase, end) if end >= 0 else -1
        number, counted = self.first_line, 0
        for start in sorted(starts):
            number, counted = number + text.count("\n", counted, start), start
            line = text[start : start + _LONGEST_LINE].partition("\n")[0]
            yield number, start, _STAMP.sub("", line, count=1).rstrip()

    def leading_up_to(self, offset: int) -> str:
        """The text before a line, and the line itself."""
        end = self.text.find("\n", offset)
        return (self.before + self.text[: end if end >= 0 else None])[-_CONTEXT:]


def pieces(stream: IO[bytes], name: str) -> Iterator[Piece]:
    number, before = 1, ""
    while data := stream.read(_PIECE) + stream.readline(_PIECE):
        if number == 1 and data[:64].count(b"\0") > 2:
            raise BuildcfgError(f"{name} is not a UTF-8 text log; convert or decompress it first")
        text = _COLOURS.sub(b"", data).decode("utf-8-sig", errors="replace")
        # A lone carriage return redraws a progress line, so what follows it is a new line.
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        for quote in "\u2018\u2019`":
            text = text.replace(quote, "'")
        yield Piece(number, text, before)
        number += text.count("\n")
        before = text[-_CONTEXT:]
