"""Finding the first real cause in a log, among its consequences and its harmless complaints."""

import re
from dataclasses import dataclass, field
from typing import IO, NamedTuple

from buildcfg.base.knowledge import knowledge
from buildcfg.logs.reading import Line, Piece, pieces
from buildcfg.logs.rules import (
    LINES_OF_A_MESSAGE,
    NEXT_MESSAGE,
    Hit,
    LogRule,
    first_hit,
    rules_by_phrase,
)

_COMPILER_ERROR = re.compile(r"\S(?::\d+|\(\d+\))+: (?:fatal |catastrophic )?error\b")
# message() only passes a project's words on, and those often sum up an error that follows.
_CMAKES_OWN_ERROR = re.compile(r"CMake Error at .* \((?!message\))\w+\):$")
# Errors that say what went wrong, even if we do not know why.
_SPECIFIC = re.compile(
    _COMPILER_ERROR.pattern
    + r"|\bld(?:\.\w+)?: (?:error: |cannot )|\b(?:nvcc|ptxas|nvlink)\b.{0,300} (?:fatal|error) +: "
    r"|CMake Error|meson\.build:[\d:]+ ERROR|configure: error: |terminate called|Check failed"
    r"|Segmentation fault|Bus error|Assertion .* failed|ERROR: \w+Sanitizer|^F\d{4} "
    r"|^error: \[Errno \d|\d\)?: (?:Error|Fehler|erreur)\b"
    r"|\*\*\* .*Stop\.|^\S+\.proto:\d+:\d+: |^\S+\.p(?:yx|xd|xi):\d+:\d+: "
    r"|error while loading shared libraries|(?:symbol lookup|relocation) error: |^error\[E\d+\]"
    r"|Fatal (?:Python|glibc) error|panicked at |: error [A-Z]+\d+:"
    r"|^(?:E +)?(?!subprocess\.|RuntimeError: Error (?:compiling|building))"
    r"[\w.]*(?:Error|Exception):(?: |$)"
)
# Those that may only pass a failure on. A number after the word is a statistic.
_GENERAL = re.compile(
    r"\b(?:[Ee]rror|ERROR|fatal|FATAL):(?! *\d[\d.]*(?:[\s%,]|$)| pip's dependency resolver)"
    r"|\*\*\* (?:\[.+\] \S|.*Error \d)|FAILED:|Aborted|\wError: |\(core dumped\)|^E: \w"
    r"|^(?:FAILED \S|Failed to (?:build|load|init)|\u00d7 \w|BUILD FAILED|Fatal error|ERROR[ !])"
    r"|build stopped|errors occurred!|[Bb]uild failed\b|[1-9]\d* tests failed out of"
    r"|(?:exit(?:ed with)?|non-zero(?: exit)?|failed with) (?:code|status):? -?[1-9]"
    r"|returned [1-9]\d* exit status|exited on signal \d"
    r"|^(?:error|critical) +libmamba "
    r"|^[\w./-]+: (?:line \d+: |\d+: )?(?:cannot |\S+: Permission den)"
)
# Not the bare word "error", which -Werror puts on every line of a build.
_ERROR_PHRASES = {
    *("rror:", "rror :", "rror  ", ": error ", "Error ", "ERROR", "fatal", "FATAL", "Exception:"),
    *(" failed", "terminate c", "Segmentation f", "Bus e", "Stop.", "Aborted", ".proto:"),
    *("FAILED", ".pyx:", ".pxd:", ".pxi:", "error while loading", "error[E", "Fatal ", "panicked"),
    *(": Fehler", ": erreur", "*** [", "core dumped", "E: ", "Failed to ", "\u00d7 "),
    *("build stopped", "errors occurred", "exit code", "exit status", "exited ", "non-zero"),
    *(": cannot ", "Permission den", " libmamba "),
}
_WARNING = re.compile(
    r"[Ww]arning(?![\w./-])|WARN|DEPRECATION|(?:^|[:\]] )[WI](?:\d{4})? |: note: |^-- "
)
# Quoted source code, a test's name and a command that make shows may hold any words.
_QUOTATION = re.compile(
    r"^.{0,80}?(?:^|\s)\d+ \| |\bPASSED\b|^\[ +(?:RUN|OK) +\]|\becho ['\"]|^raise \w"
)
_NOISE = knowledge("libraries")["harmless_messages"]["phrases"]
_EXCEPTION = re.compile(r"[\w.]+: .")
_RAISED = re.compile(r"[\w.]*(?:Error|Exception): ")
_CARETS = re.compile(r"[~ ]*\^[~^ ]*")
# Trial programs, which are meant to fail where a feature is absent.
_PROBE = re.compile(r"\bconftest\.\w+:|CMake(?:Tmp|Scratch)/|/tmp\w{6,8}/[\w.]+:\d")
# A build tool says that it stops, or that it went on after whatever came before.
_STOPPED = {"] Error ", "FAILED:", "Traceback (most"}
_WENT_ON = {
    *("(ignored)", "-- Configuring done", "config.status: creating", "Build targets in project:"),
    *("Successfully built ", "Successfully installed ", "Build completed successfully"),
}
_NO_CHECKOUT = "not a git repository"  # builds ask git for a version, and mostly do without
_MOST_HITS = 5000


class Quote(NamedTuple):
    number: int
    text: str


class KnownError(NamedTuple):
    hits: list[Hit]  # the first, and more of its rule
    leading_up: str  # the log up to the first
    following: list[str]  # a few lines after it

    @staticmethod
    def at(hit: Hit, line: Line) -> "KnownError":
        return KnownError([hit], line.leading_up(), line.after(12))


@dataclass
class LogScan:
    cause: KnownError | None = None
    weak_cause: KnownError | None = None  # the first match of a weak rule
    suspected: KnownError | None = None  # the first line that does not prove its cause
    warning: KnownError | None = None  # the first that the program called a warning
    survived: KnownError | None = None  # the last in a probe, or before the build went on
    specific: Quote | None = None  # the first of each that no rule knows
    general: Quote | None = None
    classified: KnownError | None = None  # `specific`, if a general rule knows its class
    has_stopped: bool = False
    is_empty: bool = True
    other_codes: set[str] = field(default_factory=set)  # of later lines with known causes

    @property
    def unknown_comes_first(self) -> bool:
        """An unknown error outranks a later known one only if a compiler or CMake printed it."""
        text = self.specific.text if self.specific else ""
        return bool(_COMPILER_ERROR.search(text) or _CMAKES_OWN_ERROR.match(text))

    def read(self, piece: Piece) -> None:
        self.is_empty = self.is_empty and not piece.text.strip()
        phrases = set(rules_by_phrase())
        if not (self.has_stopped and (self.specific or self.cause)):
            phrases |= _ERROR_PHRASES | _STOPPED | _WENT_ON
        for line in piece.lines_with(phrases):
            if not _WENT_ON.isdisjoint(line.phrases):
                self._build_went_on()
                continue
            hit = first_hit(line)
            if hit and not hit.rule.general and not _is_quotation(line):
                self._note(line, hit)
            is_open = hit is None or hit.rule.suspicion or hit.rule.general
            if is_open and not (self.cause or self.specific):
                self._note_unknown(line)
                if hit and hit.rule.general and self.specific:
                    self.classified = KnownError.at(hit, line)
            self.has_stopped |= not _STOPPED.isdisjoint(line.phrases)

    def _build_went_on(self) -> None:
        if not self.has_stopped:
            self.survived = self.cause or self.survived
            self.cause = self.weak_cause = self.specific = self.general = None
            self.classified = None
            self.other_codes.clear()

    def _note(self, line: Line, hit: Hit) -> None:
        if self.specific and not self.cause and _is_text_of(self.specific, line):
            self.specific = None
        if self.cause and hit.rule.explains == self.cause.hits[0].rule.code:
            self.cause = KnownError.at(hit, line)
        elif self.cause:
            first = self.cause.hits[0].rule
            if _are_alike(hit.rule, first) and len(self.cause.hits) < _MOST_HITS:
                self.cause.hits.append(hit)
            elif hit.rule.code not in (first.code, first.explains) and not _is_warning(line, hit):
                self.other_codes.add(hit.rule.code)
        elif _is_probe(line):
            if not self.specific:
                self.survived = KnownError.at(hit, line)
        elif _is_warning(line, hit):
            self.warning = self.warning or KnownError.at(hit, line)
        elif hit.rule.suspicion:
            self.suspected = self.suspected or KnownError.at(hit, line)
        elif hit.rule.weak:
            if self._is_better_weak_cause(hit) and not self.unknown_comes_first:
                self.weak_cause = KnownError.at(hit, line)
        elif self.warning and self.warning.hits[0].rule.explains == hit.rule.code:
            self.cause = self.warning
        else:
            self.cause = KnownError.at(hit, line)

    def _is_better_weak_cause(self, hit: Hit) -> bool:
        """The first, unless it was only printed and this one was raised."""
        if self.weak_cause is None:
            return True
        return bool(_RAISED.match(hit.line) and not _RAISED.match(self.weak_cause.hits[0].line))

    def _note_unknown(self, line: Line) -> None:
        if line.text.startswith("Traceback (most"):
            self.general = self.general or _exception_after(line)
        found = _SPECIFIC.search(line.text) or _GENERAL.search(line.text)
        if not found or _WARNING.search(line.text[: found.end()]):
            return
        if any(phrase in line.text for phrase in _NOISE):
            return
        if _is_probe(line) or _is_quotation(line):
            return
        if found.re is _SPECIFIC:
            self.specific = Quote(line.number, line.text)
        elif self.general is None or _NO_CHECKOUT in self.general.text:
            self.general = Quote(line.number, line.text)


def _exception_after(traceback: Line) -> Quote:
    """An exception's class may have any name."""
    lines = enumerate(traceback.after(100), traceback.number + 1)
    raised = (Quote(number, text) for number, text in lines if _EXCEPTION.match(text))
    return next(raised, Quote(traceback.number, traceback.text))


def _is_text_of(heading: Quote, line: Line) -> bool:
    """CMake puts the place of an error on one line, and its words on the next ones."""
    distance = line.number - heading.number
    if not _CMAKES_OWN_ERROR.match(heading.text) or distance > LINES_OF_A_MESSAGE:
        return False
    return not any(
        text.startswith(NEXT_MESSAGE) for text in [*line.before(distance - 1), line.text]
    )


def _are_alike(one: LogRule, other: LogRule) -> bool:
    """A linker words a repeated definition in several ways within one failure."""
    return one is other or one.code == other.code == "multiple-definition"


def _is_probe(line: Line) -> bool:
    return bool(_PROBE.search(line.text) and _COMPILER_ERROR.search(line.text))


def _is_quotation(line: Line) -> bool:
    """clang before 17 and GCC before 9 mark source code only by the caret under it."""
    return bool(_QUOTATION.search(line.text) or any(map(_CARETS.fullmatch, line.after(1))))


def _is_warning(line: Line, hit: Hit) -> bool:
    """Whether the program called it one, before the text that the rule matched."""
    if "".join(line.before(1)).endswith("Warning:"):  # Python's, whose text starts a line later
        return True
    if ": warning LNK" in hit.line:  # the match starts before this, at the file's name
        return True
    return bool(_WARNING.search(hit.line[: hit.start + 1])) or ": ignored." in hit.line


def scan(stream: IO[bytes], name: str) -> LogScan:
    result = LogScan()
    pieces_with_cause = 0
    for piece in pieces(stream, name):
        # The rest is still read, so that a build that writes into a pipe is not cut off.
        if pieces_with_cause < 2:
            result.read(piece)
            pieces_with_cause = pieces_with_cause + 1 if result.cause else 0
    return result
