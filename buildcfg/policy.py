"""A project's standing ignores, from buildcfg.toml or pyproject.toml."""

import dataclasses
import os
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from buildcfg.errors import BuildcfgError
from buildcfg.names import demangle, parse
from buildcfg.report import Finding, Report
from buildcfg.report.catalogue import known_code
from buildcfg.request.tables import Table, read_table


class Ignore(NamedTuple):
    code: str
    reason: str
    files: tuple[str, ...]  # patterns; empty: any
    symbols: tuple[str, ...]

    def covers(self, finding: Finding) -> bool:
        """One of its files must match, and all of its symbols and keys: a new one is news."""
        names = finding.keys or finding.symbols
        return (
            finding.code == self.code
            and (not self.files or any(map(self._names_file, finding.objects)))
            and (not self.symbols or (bool(names) and all(map(self._names_symbol, names))))
        )

    def _names_file(self, path: str) -> bool:
        return any(fnmatchcase(path, glob) or fnmatchcase(path, f"*/{glob}") for glob in self.files)

    def _names_symbol(self, name: str) -> bool:
        spellings = (name, demangle(name), "::".join(parse(name).bare_path))
        return any(s == glob or fnmatchcase(s, glob) for s in spellings for glob in self.symbols)


class Policy(NamedTuple):
    ignores: tuple[Ignore, ...] = ()

    def covers(self, finding: Finding) -> bool:
        return any(ignore.covers(finding) for ignore in self.ignores)

    def apply(self, report: Report) -> Report:
        kept, lines = [], []
        for finding in report.findings:
            if ignore := next((each for each in self.ignores if each.covers(finding)), None):
                lines.append(f"ignored {finding.code} ({ignore.reason}): {finding.summary}")
            else:
                kept.append(finding)
        return dataclasses.replace(
            report, findings=tuple(kept), unchecked=(*lines, *report.unchecked)
        )


def load_policy(path: str | os.PathLike[str]) -> Policy:
    return _policy_in(_settings(Path(path)))


def find_policy(folder: str | os.PathLike[str]) -> Policy:
    """From the nearest file that has settings, in `folder` or above it within its repository."""
    start = Path(folder).absolute()
    for home in (start, *start.parents):
        for path in (home / "buildcfg.toml", home / "pyproject.toml"):
            if path.is_file() and (settings := _settings(path)).values:
                return _policy_in(settings)
        if (home / ".git").exists():
            break
    return Policy()


def _settings(path: Path) -> Table:
    if path.name == "pyproject.toml":
        top = read_table(path, versioned=False)
        if "inspect" in top.values:
            top.fail("inspect", "here, write each ignore as [[tool.buildcfg.inspect.ignore]]")
        ours = top.table("tool").table("buildcfg")
        ours.allow("inspect")
        return ours.table("inspect")
    top = read_table(path)
    for stray in sorted(top.values.keys() & {"ignore", "tool"}):
        top.fail(stray, "here, write each ignore as [[inspect.ignore]]")
    return top.table("inspect")


def _policy_in(settings: Table) -> Policy:
    settings.allow("ignore")
    entries = settings.values.get("ignore", [])
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        settings.fail(
            "ignore", f"write each as [[{settings.prefix}ignore]], with a code and a reason"
        )
    tables = (
        Table(settings.path, f"{settings.prefix}ignore[{n}].", e) for n, e in enumerate(entries, 1)
    )
    return Policy(tuple(map(_ignore, tables)))


def _ignore(entry: Table) -> Ignore:
    entry.allow("code", "reason", "files", "symbols")
    for key in ("code", "reason"):
        if not entry.get(key, str, "").strip():
            entry.fail(key, "missing; an ignore needs a code and a reason")
    try:
        code = known_code(entry.get("code", str, ""))
    except BuildcfgError as problem:
        entry.fail("code", str(problem))
    return Ignore(code, entry.get("reason", str, ""), entry.words("files"), entry.words("symbols"))
