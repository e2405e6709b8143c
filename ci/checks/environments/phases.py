"""Compare the doctor's verdicts with real imports: as installed, and after seeded breakages."""

import json
import random
import subprocess
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from breakages import Breakage, OtherRelease, choose_damages, in_rounds, owners, reach
from installing import CACHE, Recipe
from truth import Truth, in_parallel, normalise, plain_variables, really_import
from working_copy import WorkingCopy

NAMED = ("broken", "suspect")
MOST_SHARE = {"broken": 0.0, "suspect": 0.02, "unchecked": 0.05}
LEAST_SHARE_NAMED = 0.95


class Report:
    """The doctor's answer. A package that it leaves out counts as unchecked."""

    def __init__(self, tool: list[str], prefix: Path) -> None:
        command = [*tool, "doctor", "--python", prefix / "bin/python", "--format", "json"]
        start = time.monotonic()
        ran = subprocess.run(command, env=plain_variables(), capture_output=True, text=True)
        self.seconds = time.monotonic() - start
        try:
            answer = json.loads(ran.stdout)
        except ValueError:
            print(f"  no report, exit status {ran.returncode}: {ran.stderr.strip()[-600:]}")
            answer = {"packages": [], "findings": []}
        self.verdicts = defaultdict(lambda: "unchecked")
        self.verdicts.update({normalise(p["name"]): p["verdict"] for p in answer["packages"]})
        self.findings = answer["findings"]

    def reason(self, name: str) -> str:
        for finding in self.findings:
            if finding["severity"] != "note" and name in map(normalise, finding["packages"]):
                return f"[{finding['code']}] {finding['summary']}"
        return "no finding blames it"


def share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / max(whole, 1):.1%})"


class HealthyPhase:
    def __init__(self, tool: list[str]) -> None:
        self.tool = tool
        self.working: list[tuple[str, bool]] = []  # each one's verdict, and whether it is native
        self.failing: list[str] = []

    def judge(self, recipe: Recipe, truth: Truth) -> None:
        report = Report(self.tool, recipe.prefix)
        print(f"{recipe.name}, as installed: {len(truth)} packages in {report.seconds:.1f} s")
        for name, package in truth.items():
            verdict = report.verdicts[name]
            # If the module of the package's own name imports, those that fail belong to an extra.
            if package.errors and name not in map(normalise, package.working_modules):
                self.failing.append(verdict)
                module, error = next(iter(package.errors.items()))
                print(f"  fails as installed, and is {verdict}: {name}: import {module}: {error}")
                continue
            self.working.append((verdict, package.native))
            if verdict != "ok":
                print(f"  imports, but is {verdict}: {name}: {report.reason(name)}")

    def summarise(self) -> bool:
        """The limits hold for all the packages, and for those with native code alone."""
        groups = {
            "packages": [verdict for verdict, _ in self.working],
            "native packages": [verdict for verdict, native in self.working if native],
        }
        met = bool(self.working)
        for group, verdicts in groups.items():
            for verdict, most in MOST_SHARE.items():
                count, total = verdicts.count(verdict), len(verdicts)
                print(f"{group} that import, {verdict}: {share(count, total)}, at most {most:.0%}")
                met &= count <= most * total
        named = sum(verdict in NAMED for verdict in self.failing)
        print(f"packages that fail as installed, named: {share(named, len(self.failing))}")
        return met


class SeededPhase:
    def __init__(self, tool: list[str], seed: int, count: int) -> None:
        self.tool, self.seed, self.count = tool, seed, count
        # The verdicts of the packages that:
        self.stopped: dict[str, list[str]] = defaultdict(list)  # by the kind of breakage
        self.damaged: list[str] = []  # still import, though a file of their own changed
        self.bystanders: list[str] = []  # still import, untouched

    def judge(self, recipe: Recipe, truth: Truth, copy: WorkingCopy) -> None:
        chance = random.Random(f"{self.seed} {recipe.name}")
        rounds: list[Sequence[Breakage]] = []
        rounds += in_rounds(choose_damages(truth, chance, self.count), truth)
        for requirement in recipe.other_releases:
            profile = recipe.profiles.get(requirement)
            if profile and not (CACHE / profile / ".complete").exists():
                print(f"{recipe.name}: {requirement} is skipped without `ci/install {profile}`")
            else:
                rounds.append([OtherRelease(requirement, profile)])
        for breakages in rounds:
            with copy.restored_afterwards():
                for breakage in breakages:
                    breakage.apply(copy, truth)
                report = Report(self.tool, copy.prefix)
                print(f"{recipe.name}, broken: judged in {report.seconds:.1f} s")
                self._judge_round(breakages, truth, copy.prefix, report)

    def _judge_round(
        self, breakages: Sequence[Breakage], truth: Truth, prefix: Path, report: Report
    ) -> None:
        reached = {name for breakage in breakages for name in reach(breakage, truth)}
        names = [name for name in sorted(reached) if truth[name].working_modules]
        tried = in_parallel(lambda name: really_import(prefix, truth[name].working_modules), names)
        errors = {name: error for name, (error, _) in zip(names, tried, strict=True) if error}
        for breakage in breakages:
            stopped = sorted(reach(breakage, truth) & errors.keys())
            print(f"  {breakage}: {len(stopped)} stop importing")
            for name in stopped:
                self.stopped[breakage.kind].append(verdict := report.verdicts[name])
                if verdict not in NAMED:
                    print(f"    MISSED {name}, called {verdict}: {errors[name]}")
        damaged = {name for breakage in breakages for name in owners(breakage, truth)}
        suspects = []
        for name, package in truth.items():
            if name in errors or not package.imports:
                continue
            verdict = report.verdicts[name]
            (self.damaged if name in damaged else self.bystanders).append(verdict)
            if name not in damaged and verdict == "broken":
                print(f"  untouched and imports, but is broken: {name}: {report.reason(name)}")
            elif name not in damaged and verdict == "suspect":
                suspects.append(name)
        if suspects:
            print("  untouched and import, but are suspect:", *suspects)

    def summarise(self) -> bool:
        for group, verdicts in (("damaged", self.damaged), ("untouched", self.bystanders)):
            broken, suspect = (share(verdicts.count(each), len(verdicts)) for each in NAMED)
            print(f"{group} packages that still import: broken {broken}, suspect {suspect}")
        named = total = 0
        for kind, verdicts in sorted(self.stopped.items()):
            count = sum(verdict in NAMED for verdict in verdicts)
            print(f"stopped by {kind}, named: {share(count, len(verdicts))}")
            named, total = named + count, total + len(verdicts)
        print(f"stopped in all, named: {share(named, total)}, at least {LEAST_SHARE_NAMED:.0%}")
        return total > 0 and named >= LEAST_SHARE_NAMED * total
