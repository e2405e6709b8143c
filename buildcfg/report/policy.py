"""A project's standing ignores, from buildcfg.toml or pyproject.toml."""

import dataclasses
import os
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from buildcfg.base.errors import BuildcfgError
from buildcfg.base.paths import slashed
from buildcfg.base.tables import Table, read_table
from buildcfg.report import Finding
from buildcfg.report.catalogue import known_code
from buildcfg.report.findings import AnyReport
from buildcfg.report.project_files import project_files

# The ways in which a user may write one mangled name.
Spellings = Callable[[str], Iterable[str]]


class Ignore(NamedTuple):
    code: str
    reason: str
    files: tuple[str, ...]  # patterns; empty: any
    symbols: tuple[str, ...]

    def covers(self, finding: Finding, spellings: Spellings) -> bool:
        """One file must match, but every symbol or key: a name that was not listed is reported."""
        names = finding.keys or finding.symbols
        # A key such as "options: level" is a detail of what its first part names.
        listed = (self._names_symbol((*spellings(n), n.partition(": ")[0])) for n in names)
        return (
            finding.code == self.code
            and (not self.files or any(map(self._names_file, finding.objects)))
            and (not self.symbols or (bool(names) and all(listed)))
        )

    def _names_file(self, path: str) -> bool:
        path = slashed(path)
        return any(fnmatchcase(path, glob) or fnmatchcase(path, f"*/{glob}") for glob in self.files)

    def _names_symbol(self, spellings: Iterable[str]) -> bool:
        return any(s == glob or fnmatchcase(s, glob) for s in spellings for glob in self.symbols)


class Policy(NamedTuple):
    ignores: tuple[Ignore, ...]
    spellings: Spellings

    def covers(self, finding: Finding) -> bool:
        return self._ignore_for(finding) is not None

    def _ignore_for(self, finding: Finding) -> Ignore | None:
        return next((each for each in self.ignores if each.covers(finding, self.spellings)), None)

    def apply(self, report: AnyReport) -> AnyReport:
        kept, lines = [], []
        for finding in report.findings:
            if ignore := self._ignore_for(finding):
                lines.append(f"ignored {finding.code} ({ignore.reason}): {finding.summary}")
            else:
                kept.append(finding)
        return dataclasses.replace(
            report, findings=tuple(kept), unchecked=(*lines, *report.unchecked)
        )


def load_policy(path: str | os.PathLike[str], spellings: Spellings) -> Policy:
    return Policy(_ignores_in(_settings(Path(path))), spellings)


def find_policy(folder: str | os.PathLike[str], spellings: Spellings) -> Policy:
    """From the nearest file that has settings, in `folder` or above it within its repository."""
    for path in project_files(folder):
        if (settings := _settings(Path(path))).values:
            return Policy(_ignores_in(settings), spellings)
    return Policy((), spellings)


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


def _ignores_in(settings: Table) -> tuple[Ignore, ...]:
    settings.allow("ignore")
    return tuple(map(_ignore, settings.tables("ignore")))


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
