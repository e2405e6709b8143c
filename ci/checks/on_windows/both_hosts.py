"""Runs one buildcfg command here and under Wine, and compares the two reports."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[3] / "tests/support"))
from windows_support import wine_variables

# Windows has folders of its own to list among those searched.
_ONLY_THERE = ("evidence",)


def wine(*words, folder=None, **variables):
    quiet = wine_variables() | {"WINEDEBUG": "-all", "PROMPT": "$P$G"}
    # NumPy calls functions that Wine's C runtime lacks, so conda's copy of Microsoft's is used.
    quiet["WINEDLLOVERRIDES"] = quiet["WINEDLLOVERRIDES"].replace("ucrtbase=b", "ucrtbase=n,b")
    quiet["MKL_THREADING_LAYER"] = "SEQUENTIAL"  # its OpenMP does not start under Wine 8
    return run("wine", *words, folder=folder, **quiet, **variables)


def run(*words, folder=None, **variables):
    return subprocess.run(
        list(map(str, words)),
        cwd=folder,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=900,
    )


def must(done):
    if done.returncode:
        sys.exit(f"{' '.join(done.args)} failed:\n{done.stdout[-1000:]}{done.stderr[-1000:]}")
    return done


def _paths_aside(done):
    text = re.sub(r"(\\\\)+", "/", re.sub(r"\b[Zz]:(?=[\\/])", "", done.stdout))
    try:
        report = json.loads(text)
    except ValueError:
        return {"status": done.returncode, "said": done.stderr[-1000:]}
    findings = [{k: v for k, v in f.items() if k not in _ONLY_THERE} for f in report["findings"]]
    return {"status": done.returncode, "findings": findings, "packages": report.get("packages")}


def on_both(host, words, folder):
    """The report that Linux gives, and how that of Windows differs. `host` is its python.exe."""
    words = [*map(str, words), "--format", "json"]
    here = run(sys.executable, "-I", "-m", "buildcfg", *words, folder=folder)
    theirs = [re.sub(r"(^|[=;])(?=/)", r"\1Z:", word) for word in words]
    there = wine(host, "-I", "-m", "buildcfg", *theirs, folder=folder)
    ours, others = _paths_aside(here), _paths_aside(there)
    if "findings" not in ours:
        return None, f"no report on Linux: {ours['said']}"
    return json.loads(here.stdout), next(_differences(ours, others, "report"), None)


def _differences(ours, theirs, place):
    if type(ours) is type(theirs) is dict and ours.keys() == theirs.keys():
        for key in ours:
            yield from _differences(ours[key], theirs[key], f"{place}.{key}")
    elif type(ours) is type(theirs) is list and len(ours) == len(theirs):
        for pair in zip(ours, theirs, strict=True):
            yield from _differences(*pair, place)
    elif ours != theirs:
        yield f"{place} differs\n  Linux:   {str(ours)[:1500]}\n  Windows: {str(theirs)[:1500]}"
