"""The files in knowledge/logs/, as rules that match lines."""

import functools
import json
import pkgutil
import re
import tomllib
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from buildcfg.binaries.names import readable
from buildcfg.binaries.names.releases import release_of
from buildcfg.logs.hints import find_hint
from buildcfg.logs.reading import Line

# The first rule that applies wins, so the more particular subjects come first.
SUBJECTS = (
    *("windows-linking", "windows-loading"),
    *("resources", "downloads", "gpu-drivers", "torch", "nvcc", "cuda", "models"),
    *("toolchains", "headers", "library-changes", "portability", "source", "library-names"),
    *("languages", "link-setup", "loader", "runtimes", "mpi", "conda", "linking", "loading"),
    *("cmake", "cmake-packages", "cmake-scripts", "macos", "build-systems"),
    *("pip", "setuptools", "extensions", "python", "tools", "system"),
    *("requirements", "syntax", "declarations"),
)
_LINES_BEFORE, _LINES_AFTER = 12, 8
_EARLIER = 32 << 10
LINES_OF_A_MESSAGE = 24
NEXT_MESSAGE = ("CMake Error", "CMake Warning", "Call Stack", "-- ")


@dataclass(frozen=True)
class LogRule:
    when: list[str]
    pattern: str
    code: str
    summary: str
    fix: list[str]
    before: str = ""
    after: str = ""
    earlier: str = ""
    wrapped: bool = False
    hints: str = ""
    needs_hint: bool = False
    reasoning: str = ""
    explains: str = ""  # the code of errors that are only its effects, even if they come first
    weak: bool = False
    suspicion: bool = False  # the line does not prove this cause
    general: bool = False  # it names only the class of a compiler's error

    def match(self, line: Line, message: str) -> "Hit | None":
        text = message if self.wrapped else line.text
        if not (found := re.search(self.pattern, text)):
            return None
        matches: list[re.Match[str] | None] = [found]
        if self.before:
            matches.append(re.search(self.before, "\n".join(line.before(_LINES_BEFORE))))
        if self.after:
            matches.append(re.search(self.after, "\n".join(line.after(_LINES_AFTER))))
        if self.earlier and None not in matches:
            matches.append(re.search(self.earlier, line.leading_up(_EARLIER)))
        if None in matches:
            return None
        values = defaultdict[str, str](str)
        for match in filter(None, matches):
            # Two groups cannot share a name, so key2 stands for key.
            groups = match.groupdict().items()
            values.update((name.rstrip("23456789"), text) for name, text in groups if text)
        if values["within"]:
            values["key"] = ".".join(filter(None, [values["within"], values["member"]]))
        if self.reasoning == "link":
            values["symbol"] = values["symbol"].partition("@")[0]
        # nvcc's stubs hold a kernel's mangled name without its first underscore.
        values["name"] = readable(re.sub(r"^Z(?=[\dN])", "_Z", values["symbol"]))
        hint = find_hint(self.hints, values["key"] or values["name"]) if self.hints else None
        if hint:
            values["hint"] = hint.text
        if release := release_of(values["key"]):
            values["release"] = f" ({release})"
        if self.needs_hint and hint is None:
            return None
        return Hit(self, line.number, text, values, found.start())


def _unwrapped(line: Line) -> str:
    """The message that starts on this line. CMake and others break theirs at any word."""
    rest = line.after(LINES_OF_A_MESSAGE)
    ends = (index for index, text in enumerate(rest) if text.startswith(NEXT_MESSAGE))
    return " ".join(" ".join([line.text, *rest[: next(ends, None)]]).split())


class Hit(NamedTuple):
    rule: LogRule
    line_number: int
    line: str
    values: defaultdict[str, str]
    start: int  # of the match in the line

    @property
    def summary(self) -> str:
        return self.rule.summary.format_map(self.values)

    @property
    def fix(self) -> tuple[str, ...]:
        lines = (line for line in self.rule.fix if self.values["hint"] or "{hint}" not in line)
        return tuple(line.format_map(self.values) for line in lines)


@functools.cache
def _entries() -> list[str]:
    """Each rule's TOML. Parsing all of them would take longer than scanning most logs."""
    files = (pkgutil.get_data("buildcfg", f"knowledge/logs/{name}.toml") for name in SUBJECTS)
    return [entry for data in files for entry in (data or b"").decode().split("\n[[rule]]\n")[1:]]


@functools.cache
def rules_by_phrase() -> dict[str, list[int]]:
    """A rule's first line is its `when`, in the syntax that TOML shares with JSON."""
    index = defaultdict(list)
    for number, entry in enumerate(_entries()):
        for phrase in json.loads(entry.partition("\n")[0].removeprefix("when = ")):
            index[phrase].append(number)
    return dict(index)


@functools.cache
def _rule(number: int) -> LogRule:
    return LogRule(**tomllib.loads(_entries()[number]))


def rules() -> list[LogRule]:
    return [_rule(number) for number in range(len(_entries()))]


def first_hit(line: Line) -> Hit | None:
    index = rules_by_phrase()
    numbers = sorted({number for phrase in line.phrases for number in index.get(phrase, ())})
    candidates = [_rule(number) for number in numbers]
    message = _unwrapped(line) if any(rule.wrapped for rule in candidates) else ""
    return next(filter(None, (rule.match(line, message) for rule in candidates)), None)
