"""knowledge.toml, as rules that match lines."""

import functools
import re
import tomllib
from collections import defaultdict
from dataclasses import dataclass
from importlib import resources
from typing import Any, NamedTuple

from buildcfg.names import readable
from buildcfg.names.releases import release_of


@dataclass(frozen=True)
class Rule:
    when: tuple[str, ...]
    pattern: re.Pattern[str]
    code: str
    summary: str
    fix: tuple[str, ...]
    hints: str = ""
    needs_hint: bool = False
    reasoning: str = ""
    weak: bool = False
    suspicion: bool = False  # the line does not prove this cause

    def match(self, number: int, line: str) -> "Hit | None":
        found = self.pattern.search(line) if any(text in line for text in self.when) else None
        if found is None:
            return None
        values = defaultdict(str, {name: text for name, text in found.groupdict().items() if text})
        if self.reasoning == "link":
            values["symbol"] = (values["symbol"] or values["other"]).partition("@")[0]
        # nvcc's stubs hold a kernel's mangled name without its first underscore.
        values["name"] = readable(re.sub(r"^Z(?=[\dN])", "_Z", values["symbol"]))
        values["hint"] = hint(self.hints, values["key"] or values["name"])
        if release := release_of(values["key"]):
            values["release"] = f" ({release})"
        return Hit(self, number, line, values) if values["hint"] or not self.needs_hint else None


class Hit(NamedTuple):
    rule: Rule
    line_number: int
    line: str
    values: defaultdict[str, str]

    @property
    def summary(self) -> str:
        return self.rule.summary.format_map(self.values)

    @property
    def fix(self) -> tuple[str, ...]:
        lines = (line for line in self.rule.fix if self.values["hint"] or "{hint}" not in line)
        return tuple(line.format_map(self.values) for line in lines)


@functools.cache
def _knowledge() -> dict[str, Any]:
    text = resources.files("buildcfg.logs").joinpath("knowledge.toml").read_text(encoding="utf-8")
    return tomllib.loads(text)


@functools.cache
def rules() -> tuple[Rule, ...]:
    converters: dict[str, Any] = {"when": tuple, "fix": tuple, "pattern": re.compile}
    return tuple(
        Rule(**{**entry, **{key: convert(entry[key]) for key, convert in converters.items()}})
        for entry in _knowledge()["rule"]
    )


def hint(table: str, key: str) -> str:
    entries = _knowledge()["hints"].get(table, ())
    return next((text for pattern, text in entries if re.fullmatch(pattern, key)), "")
