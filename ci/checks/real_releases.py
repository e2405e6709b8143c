"""`diff` and abidiff on the pairs in ci/releases.toml, each against what was settled there."""

import json
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAIRS = tomllib.loads((ROOT / "ci/releases.toml").read_text())
ABIDIFF_FAILED, ABIDIFF_CHANGED, ABIDIFF_INCOMPATIBLE = 3, 4, 8


def unpacked(top, name):
    """The folders of the old release and the new."""
    folders = [top / name / side for side in ("old", "new")]
    for folder in (folder for folder in folders if not folder.exists()):
        suite, *packages = PAIRS[name][folder.name].split()
        subprocess.run([ROOT / "ci/unpack-debian", suite, folder, *packages], check=True)
    return folders


def library_in(folder, name):
    found = folder.rglob(f"{PAIRS[name]['library']}*")
    files = (path for path in found if not path.is_symlink())
    return next(
        path for path in files if {"debug", "share"}.isdisjoint(path.relative_to(folder).parts)
    )


def commands(old, new, name):
    """Ours and abidiff's, with the same headers and debug files."""
    files = [library_in(folder, name) for folder in (old, new)]
    ours = ["diff", *files, "--headers", old / "usr/include", "--format", "json"]
    debug = ["--d1", old / "usr/lib/debug", "--d2", new / "usr/lib/debug"]
    headers = ["--hd1", old / "usr/include", "--hd2", old / "usr/include"]
    return ours, ["abidiff", *debug, *headers, "--no-added-syms", "--leaf-changes-only", *files]


def abidiff_says(command):
    status = subprocess.run(command, stdout=subprocess.DEVNULL).returncode
    if status < 0 or status & ABIDIFF_FAILED:
        return f"failed with {status}"
    return "incompatible" if status & ABIDIFF_INCOMPATIBLE else "changed" if status else "same"


def client_faults(old, new, name):
    pair = PAIRS[name]
    with tempfile.TemporaryDirectory() as scratch:
        include = old / "usr/include" / pair.get("include", "")
        compiler = ["g++", "-xc++", "-", "-xnone", f"-I{include}", "-o", "client"]
        link = [library_in(old, name), "-Wl,--allow-shlib-undefined"]
        subprocess.run([*compiler, *link], input=pair["client"], text=True, cwd=scratch, check=True)
        for folder in (old, new):
            path = ":".join({str(each.parent) for each in folder.rglob("lib*.so.*")})
            place = tempfile.mkdtemp(dir=scratch)
            environment = os.environ | {"LD_LIBRARY_PATH": path}
            ran = subprocess.run("../client", cwd=place, env=environment, capture_output=True)
            said = ran.stderr.decode()
            has_failed = pair["fails"] in said if pair["fails"] else ran.returncode != 0
            if has_failed != (folder is new):
                yield f"with the {folder.name} release, the client exits {ran.returncode}: {said}"


def faults_in(top, name):
    old, new = unpacked(top, name)
    ours, theirs = commands(old, new, name)
    report = json.loads(subprocess.run(["buildcfg", *ours], stdout=subprocess.PIPE).stdout)
    errors = [each["summary"] for each in report["findings"] if each["severity"] == "error"]
    expected = PAIRS[name].get("errors", [])
    yield from (f"missed: {words}" for words in expected if not any(words in e for e in errors))
    yield from (f"not settled: {e}" for e in errors if not any(words in e for words in expected))
    if (verdict := abidiff_says(theirs)) != PAIRS[name]["abidiff"]:
        yield f"abidiff now says: {verdict}"
    if "client" in PAIRS[name]:
        yield from client_faults(old, new, name)


def main(top, *names):
    right = 0
    for name in names or PAIRS:
        faults = list(faults_in(Path(top), name))
        right += not faults
        print(f"{'FAIL' if faults else 'ok  '} {name}", *faults, sep="\n       ", flush=True)
    print(f"{right} of {len(names or PAIRS)} pairs as settled")
    return int(right != len(names or PAIRS))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
