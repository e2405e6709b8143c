"""Reading a log of any size in pieces, and picking out the lines worth a look."""

import codecs
import re
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from buildcfg.base.errors import BuildcfgError
from buildcfg.logs.console import unwrap
from buildcfg.logs.phrases import possibly_in

_PIECE = 1 << 20
_LONGEST_LINE = 8 << 10  # that is matched; a link command, as context, may be longer
_CONTEXT = 256 << 10
_NEARBY = 8 << 10
_COMPRESSED = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh9", b"PK\x03\x04")
# Text has few control characters but tabs, line ends, bells, backspaces and escapes.
_CONTROLS = re.compile(rb"[\x00-\x06\x0e-\x1a\x1c-\x1f]")
_SAMPLE = 4 << 10
_PLAIN_CHARACTERS = {
    **dict.fromkeys("\u2018\u2019`", "'"),
    **dict.fromkeys("\u201c\u201d", '"'),
    "\xa0": " ",  # as in a log copied from a web page
}
# `gh run view --log` and pagers spell the escape character as ^[.
_COLOURS = (
    re.compile(rb"\x1b(?:\[[0-9;?]{0,32}[A-Za-z]|\(B|\]8;[^\x07\x1b]{0,2048}(?:\x07|\x1b\\))"),
    re.compile(rb"\^\[\[[0-9;]{0,32}[mK]"),
)
# What CI services, containers and launchers put before each line.
_PREFIX = re.compile(
    r"""(?:[^\t]{1,200}\t[^\t]{1,200}\t\ufeff?(?=\d{4}-))?  # gh: job and step
    (?:[\s\u2502]+
      | \[?(?:\d{4}-\d\d-\d\d[T\ ])?\d\d:\d\d:\d\d[\d.,]*(?:Z|[+-]\d\d:?\d\d)?\]?:?
      | (?:\#\d+\ )?\d+\.\d+\                               # docker build
      | [A-Za-z][\w.-]*[-_]\d+\ +\|                         # docker compose
      | \[(?:rank\d+|stderr|stdout|build|cmake|\ *\d+s)\]:?
      | \[\d+,\d+\]<std(?:out|err)>:                        # mpirun --tag-output
      | (?:ERROR|INFO)\ \d\d-\d\d\ [\d:]{8}\ \[?[\w.]+:\d+\]  # vLLM's logger
      | \[pipenv\.exceptions\.\w+\]:
      | \(\w+\ pid=\d+[^)]{0,40}\)                          # Ray and vLLM
      | \#\#\[error\] | npm\ (?:ERR!|error)\  | (?:warning:\ \S+@\S+:\ |cargo:warning=)
      | \d{1,4}(?::\d{1,4})?>                                # MSBuild's node
      | [>|]\ | E\ {3}                                      # a quotation, BitBake, pytest
      | [A-Z][a-z]{2}\ [\ \d]\d\ [\d:]{8}\ \S+\ \S+\]:      # syslog
    ){0,8}""",
    re.VERBOSE,
)
_PROJECT = re.compile(r" \[[^\[\]]{1,400}proj\]$")  # which MSBuild puts after each message


class Line(NamedTuple):
    number: int
    text: str
    piece: "Piece"
    offset: int
    phrases: list[str]  # of those that were looked for

    def before(self, count: int) -> list[str]:
        text = self.piece.text[max(self.offset - _NEARBY, 0) : self.offset]
        if self.offset < _NEARBY:
            text = self.piece.before[-_NEARBY:] + text
        return [_bare(line) for line in text.split("\n")[-count - 1 : -1]]

    def after(self, count: int) -> list[str]:
        text = self.piece.text[self.offset : self.offset + _NEARBY]
        if len(text) < _NEARBY:
            text += self.piece.after
        return [_bare(line) for line in text.split("\n", count + 1)[1 : count + 1]]

    def leading_up(self, most: int = _CONTEXT) -> str:
        """The text before this line, and the line itself."""
        end = self.piece.text.find("\n", self.offset)
        end = end if end >= 0 else len(self.piece.text)
        if end >= most:
            return self.piece.text[end - most : end]
        return self.piece.before[end - most :] + self.piece.text[:end]


class Piece(NamedTuple):
    first_line: int
    text: str
    before: str  # the end of the previous piece
    after: str  # the start of the next

    def lines_with(self, phrases: Iterable[str]) -> Iterator[Line]:
        """Each line that holds one of the phrases, in order."""
        text = self.text
        starts: dict[int, list[str]] = {}
        for phrase in phrases if len(text) < _NEARBY else possibly_in(text, phrases):
            at = text.find(phrase)
            while at >= 0:
                earliest = max(at - _LONGEST_LINE // 2, 0)
                start = max(text.rfind("\n", earliest, at) + 1, earliest)
                starts.setdefault(start, []).append(phrase)
                end = text.find("\n", at)
                at = text.find(phrase, end) if end >= 0 else -1
        number, counted = self.first_line, 0
        for start in sorted(starts):
            number, counted = number + text.count("\n", counted, start), start
            end = text.find("\n", start, start + _LONGEST_LINE)
            line = text[start : end if end >= 0 else start + _LONGEST_LINE]
            yield Line(number, _bare(line), self, start, starts[start])


def _bare(line: str) -> str:
    line = _PREFIX.sub("", line, count=1).rstrip()
    return _PROJECT.sub("", line) if line.endswith("proj]") else line


def pieces(stream: IO[bytes], name: str) -> Iterator[Piece]:
    texts = _texts(stream, name)
    number, before, text = 1, "", next(texts, None)
    while text is not None:
        following = next(texts, None)
        yield Piece(number, text, before, (following or "")[:_NEARBY])
        number, before, text = number + text.count("\n"), text[-_CONTEXT:], following


def _texts(stream: IO[bytes], name: str) -> Iterator[str]:
    for number, data in enumerate(_in_utf8(stream)):
        if number == 0 and _is_binary(data[:_SAMPLE]):
            raise BuildcfgError(f"{name} is not a UTF-8 text log; convert or decompress it first")
        for colours in _COLOURS:
            data = colours.sub(b"", data)
        text = data.decode("utf-8-sig", errors="replace")
        # A lone carriage return redraws a progress line, so what follows it is a new line.
        if "\r" in text:
            text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
        for character, plain in _PLAIN_CHARACTERS.items():
            text = text.replace(character, plain)
        yield unwrap(text)


def _in_utf8(stream: IO[bytes]) -> Iterator[bytes]:
    """Whole lines, about a piece at a time. Windows PowerShell redirects output as UTF-16."""
    data = stream.read(_PIECE)
    if not (encoding := _utf16_of(data)):
        while data := data + stream.readline(_PIECE):
            yield data
            data = stream.read(_PIECE)
        return
    decoder, rest = codecs.getincrementaldecoder(encoding)(errors="replace"), ""
    while data:
        text, data = rest + decoder.decode(data), stream.read(_PIECE)
        end = (text.rfind("\n") + 1 if data else 0) or len(text)
        yield text[:end].encode()
        rest = text[end:]


def _utf16_of(start: bytes) -> str | None:
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and b" \0" in start:
        return "utf-16"
    is_unmarked = len(start) >= 16 and all(start[:16:2]) and not any(start[1:16:2])
    return "utf-16-le" if is_unmarked else None


def _is_binary(start: bytes) -> bool:
    has_many_controls = len(_CONTROLS.findall(start)) * 20 > len(start)
    return start.startswith(_COMPRESSED) or start[:64].count(b"\0") > 2 or has_many_controls
