"""python ci/checks/wheels FOLDER [WORD]...: our verdict under --target against auditwheel's.

FOLDER has auditwheel's environment, and keeps the wheels. A WORD picks wheels by their names.
"""

import json
import subprocess
import sys
import tomllib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import buildcfg
from buildcfg.inspector.installed.targets import PROCESSORS, parse_target

HERE = Path(__file__).parent
# Where we differ on purpose. docs/wheels.md gives each reason.
DIFFERENCES = tomllib.loads((HERE / "differences.toml").read_text())


def fetch(top):
    wheels = []
    for line in (HERE / "wheels.txt").read_text().splitlines()[1:]:
        requirement, platform, python = line.split()
        folder = top / "files" / f"{requirement}-{platform}"
        if not any(folder.glob("*.whl")):
            command = [top / "auditwheel/bin/pip", "download", "-qq", "--no-deps", "-d", folder]
            command += ["--platform", platform, "--python-version", python, requirement]
            subprocess.run(command + ["--abi", "cp27mu"] * (python == "2.7"), check=True)
        wheels += folder.glob("*.whl")
    return wheels


def policy_differences(policies):
    """Every library, version and symbol that any policy names, put to each of them."""
    libraries = {name for each in policies for name in each["lib_whitelist"]}
    for each in policies:
        target = parse_target(each["name"])
        for name in libraries if target.family == "manylinux" else each["lib_whitelist"]:
            if target.has_library(name) != (name in each["lib_whitelist"]):
                yield f"{target.name}: {name}"
        for name in libraries:
            ours, theirs = target.unpromised_symbols(name), set(each["blacklist"].get(name, ()))
            if theirs - ours or (ours and not theirs):
                yield f"{target.name}: the symbols of {name}"
        for machine, processor in PROCESSORS.items():
            promised = versions_in(each, processor)
            every = {name for other in policies for name in versions_in(other, processor)}
            for name in every if promised else ():
                if target.has_version(name, machine) != (name in promised):
                    yield f"{target.name}_{processor}: {name}"


def versions_in(policy, processor):
    table = policy["symbol_versions"].get(processor, {})
    return {f"{series}_{number}" for series, numbers in table.items() for number in numbers}


def questions(wheel, best, policies):
    """Targets, each with auditwheel's verdict: its best tag, the next stricter, and two more."""
    processor = next(name for name in PROCESSORS.values() if name in wheel.name)
    many = [
        f"{each['name']}_{processor}"
        for each in policies
        if each["name"].startswith("many") and processor in each["symbol_versions"]
    ]
    musl = f"musllinux_1_2_{processor}"
    if best not in many:
        return {musl: best.startswith("musl"), many[-1]: False, many[0]: False}
    at = many.index(best)
    return {best: True, many[-1]: True, musl: False} | ({many[at - 1]: False} if at else {})


def compare(wheel, targets):
    rows = []
    for target, theirs in targets.items():
        report = buildcfg.inspect(wheel, target=target, quick=bool(rows))
        rows.append((target, theirs, [each.summary for each in report.errors]))
    return rows


def reason_for(wheel, target, theirs):
    for reason, entry in DIFFERENCES.items():
        is_listed = any(wheel.match(pattern) for pattern in entry["wheels"])
        if is_listed and entry["fits"] != theirs and target.startswith(entry["targets"]):
            return reason
    return None


def main(top, *words):
    wheels = [w for w in fetch(Path(top)) if not words or any(word in w.name for word in words)]
    command = [f"{top}/auditwheel/bin/python", HERE / "ask_auditwheel.py", *wheels]
    answer = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    wrong = [f"policy: {line}" for line in policy_differences(answer["policies"])]
    tags = zip(wheels, answer["tags"], strict=True)
    asked = [questions(wheel, best, answer["policies"]) for wheel, best in tags]
    verdicts, differing = [], set()
    with ProcessPoolExecutor() as pool:
        for wheel, rows in zip(wheels, pool.map(compare, wheels, asked), strict=True):
            for target, theirs, errors in rows:
                verdicts.append((theirs, not errors))
                if theirs == bool(errors):
                    differing.add(wheel)
                    line = f"{wheel.name} on {target}: {errors[0] if errors else 'we say it fits'}"
                    if reason := reason_for(wheel, target, theirs):
                        print(f"on purpose ({reason}): {line}")
                    else:
                        wrong.append(line)
    print(*(f"WRONG {line}" for line in wrong), sep="\n")
    fits, misfits = verdicts.count((True, True)), verdicts.count((False, False))
    print(
        f"{len(wheels) - len(differing)} of {len(wheels)} wheels and {fits + misfits} of "
        f"{len(verdicts)} verdicts agree ({fits} fit, {misfits} do not); {len(wrong)} unexplained"
    )
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
