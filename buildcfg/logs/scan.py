"""Finding the first real cause in a log, among its consequences and its harmless complaints."""

import re
from dataclasses import dataclass, field
from typing import IO, NamedTuple

from buildcfg.logs.reading import Piece, pieces
from buildcfg.logs.rules import Hit, rules

# Errors that say what went wrong, even if we do not know why.
_SPECIFIC = re.compile(
    r"\S(?::\d+|\(\d+\))+: (?:fatal |catastrophic )?error\b|\bld(?:\.\w+)?: error: |nvcc fatal"
    r"|CMake Error|meson\.build:[\d:]+ ERROR|configure: error: |terminate called|Check failed"
    r"|Segmentation fault|Illegal instruction|Bus error|Assertion .* failed"
    r"|\*\*\* .*Stop\.|: command not found|sh: \d+: \S+: not found"
    r"|^(?:E +)?(?!subprocess\.|RuntimeError: Error (?:compiling|building))"
    r"[\w.]*(?:Error|Exception): "
)
# Those that may only pass a failure on.
_GENERAL = re.compile(r"\b(?:error|ERROR|fatal|FATAL):|\*\*\* .*Error \d|FAILED:|Aborted|Error: ")
# Not the bare word "error", which -Werror puts on every line of a build.
_ERROR_PHRASES = (
    *("rror:", "rror :", ": error ", "Error ", "ERROR", "fatal", "FATAL", "FAILED", "Exception: "),
    *(
        " failed",
        "terminate c",
        "Segmentation f",
        "Illegal i",
        "Bus e",
        "Stop.",
        "not found",
        "Aborted",
    ),
)
_HARMLESS = re.compile(r"arning\b|WARN|(?:^|[:\]] )[WI](?:\d{4})? |: ignored\.|: note: |^\d+ \| ")
_COMPILER_ERROR = re.compile(r"\S(?::\d+|\(\d+\))+: (?:fatal )?error\b")
_MOST_HITS = 5000


class Line(NamedTuple):
    number: int
    text: str


@dataclass
class Scan:
    hits: list[Hit] = field(default_factory=list)  # the first known cause, and more of its rule
    doubtful: Hit | None = None  # the first disguise, or else the first complaint that was survived
    context: str = ""  # what led up to the hit that will be reported
    specific: Line | None = None  # the first of each that no rule knows
    general: Line | None = None
    is_empty: bool = True
    others: int = 0  # later lines with other known causes

    @property
    def unknown_comes_first(self) -> bool:
        """Only a compiler's own error is sure to be no mere wrapper of a later message."""
        return bool(self.specific and _COMPILER_ERROR.search(self.specific.text))

    def read(self, piece: Piece) -> None:
        self.is_empty = False
        phrases = {phrase for rule in rules() for phrase in rule.when}
        if not (self.specific or self.hits):
            phrases.update(_ERROR_PHRASES)
        for number, offset, text in piece.lines_with(phrases):
            hit = next(filter(None, (rule.match(number, text) for rule in rules())), None)
            if hit is None:
                self._note_unknown(Line(number, text))
            elif hit.rule.weak or is_harmless(hit):
                if not self.hits and (
                    not self.doubtful or (hit.rule.weak and is_harmless(self.doubtful))
                ):
                    self.doubtful, self.context = hit, piece.leading_up_to(offset)
            elif not self.hits:
                self.hits, self.context = [hit], piece.leading_up_to(offset)
            elif hit.rule is not self.hits[0].rule:
                self.others += hit.rule.code != self.hits[0].rule.code
            elif len(self.hits) < _MOST_HITS:
                self.hits.append(hit)

    def _note_unknown(self, line: Line) -> None:
        if self.hits or self.specific or _HARMLESS.search(line.text):
            return
        if _SPECIFIC.search(line.text):
            self.specific = line
        elif not self.general and _GENERAL.search(line.text):
            self.general = line


def is_harmless(hit: Hit) -> bool:
    """Whether the program called it a warning, before the text that the rule matched."""
    found = hit.rule.pattern.search(hit.line)
    return (
        bool(found and _HARMLESS.search(hit.line[: found.start() + 1])) or ": ignored." in hit.line
    )


def scan(stream: IO[bytes], name: str) -> Scan:
    result = Scan()
    pieces_with_hits = 0
    for piece in pieces(stream, name):
        # The rest is still read, so that a build that writes into a pipe is not cut off.
        if pieces_with_hits < 2:
            result.read(piece)
            pieces_with_hits += bool(result.hits)
    return result
