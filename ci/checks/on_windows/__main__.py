"""buildcfg under Wine gives the findings that it gives on Linux, and the doctor's are true.

Usage: on_windows FOLDER [CASES]... [--only NAME]
FOLDER holds conda/, an environment with numpy and pip, and dist/, with buildcfg's Windows wheel.
CASES are folders of load-failure cases for Windows, or of logs.
"""

import argparse
import json
import shlex
import shutil
import sys
import tomllib
from functools import partial
from pathlib import Path

from both_hosts import must, on_both, run, wine
from breakages import CASES, MINGW, Patient
from packaging.requirements import Requirement

_WINDOWS = {"sys_platform": "win32", "platform_machine": "AMD64", "extra": ""}
_LOGS = (
    'app.obj : error LNK2019: unresolved external symbol "int __cdecl load(char const *)" '
    "(?load@@YAHPEBD@Z) referenced in function main\r\n",
    'C:\\Users\\Zoë> python -c "import a"\r\n'
    "ImportError: DLL load failed while importing a: The specified module could not be found.\r\n",
    "/usr/bin/ld: app.o: undefined reference to `_ZN4core4loadEPKc'\n",
)


def install_buildcfg(top):
    """In a venv of the Windows Python, by its own pip. Returns that python.exe."""
    wheels = top / "wheels"
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    wanted = map(Requirement, project["dependencies"])
    names = [
        f"{r.name}{r.specifier}" for r in wanted if not r.marker or r.marker.evaluate(_WINDOWS)
    ]
    flags = ("--platform", "win_amd64", "--python-version", "3.11", "--only-binary", ":all:")
    must(run(sys.executable, "-m", "pip", "download", "-q", "-d", wheels, *flags, *names))
    for name in ("venv", "host"):
        if not (top / name).exists():
            must(wine(top / "conda/python.exe", "-B", "-m", "venv", f"Z:{top / name}"))
    python, (wheel,) = top / "host/Scripts/python.exe", top.glob("dist/*.whl")
    must(wine(python, "-m", "pip", "uninstall", "-y", "buildcfg", **offline(top)))
    must(wine(python, "-m", "pip", "install", f"Z:{wheel}", **offline(top)))
    return python


def offline(top):
    return {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": f"Z:{top}/wheels", "PIP_CONFIG_FILE": "nul"}


def fresh(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def inspect_cases(host, top, cases):
    for keys_file in sorted(cases.glob("*/case.toml")):
        case, keys = keys_file.parent, tomllib.loads(keys_file.read_text())
        for twin in ("broken", "fixed") if "inspect" in keys else ():
            yield f"inspect {case.name} {twin}", partial(inspect_twin, host, top, case, keys, twin)


def inspect_twin(host, top, case, keys, twin):
    folder = fresh(top / "scratch" / twin)
    must(run("bash", "-eu", case / "build.sh", twin, folder=folder, SRC=str(case)))
    variables = [f"--env={name}={value}" for name, value in keys.get("env", {}).items()]
    words = [w.replace("$PWD", str(folder)) for w in (*shlex.split(keys["inspect"]), *variables)]
    report, difference = on_both(host, ["inspect", *words], folder)
    codes = {each["code"] for each in report["findings"]} if report else set()
    is_missed = twin == "broken" and codes.isdisjoint(keys["codes"])
    return difference or ("neither finds the fault" if is_missed else None)


def inspect_built_here(host, top):
    """A program whose DLLs are absent, lack an export, and are cut short, in an awkward folder."""
    folder = fresh(top / "scratch/naïve & spaced")
    for name in ("gone", "changed", "cut"):
        (folder / f"{name}.c").write_text(f"int {name}(void) {{ return 0; }}")
        must(run(MINGW, "-shared", f"{name}.c", "-o", f"{name}.dll", folder=folder))
        (folder / "main.c").write_text(f"int {name}(void); int main() {{ return {name}(); }}")
        must(run(MINGW, "main.c", f"{name}.dll", "-o", f"uses-{name}.exe", folder=folder))
    (folder / "gone.dll").replace(folder / "changed.dll")
    (folder / "cut.dll").write_bytes((folder / "cut.dll").read_bytes()[:2000])
    report, difference = on_both(host, ["inspect", folder], folder)
    return difference or (None if len(report["findings"]) == 3 else "not three findings")


def explain_log(host, top, data):
    (path := fresh(top / "scratch/log") / "build.log").write_bytes(data)
    return on_both(host, ["explain", path], path.parent)[1]


def doctor_case(host, top, case):
    patient = Patient(top, fresh(top / "scratch/with space"))
    expected, here = case(patient), fresh(patient.folder / "here")

    def imports():
        done = wine(patient.python, "-B", "-c", f"import {expected.imports}", folder=here)
        return done.returncode == 0

    if imports() != (not expected.blamed):
        return "under Wine, the import does not go as the case says"
    report, difference = on_both(host, ["doctor", "--python", patient.prefix], here)
    if difference:
        return difference
    grave = [each for each in report["findings"] if each["severity"] != "note"]
    said = "\n  ".join(
        f"{f['severity']} {f['packages']}: {f['summary']} {f['commands']}" for f in grave
    )
    if not expected.blamed:
        return said or None
    blamed = [each for each in grave if expected.blamed in each["packages"]]
    if expected.mention.lower() not in json.dumps([each["summary"] for each in blamed]).lower():
        return f"{expected.blamed} is not blamed for {expected.mention}: {said}"
    if not expected.is_cured:
        return None
    (script := here / "cure.bat").write_text(" && ".join(blamed[0]["commands"]) + "\r\n")
    done = wine("cmd", "/c", script.name, folder=here, **offline(top))
    return None if imports() else f"not cured: {said}\n{done.stdout[-500:]}{done.stderr[-500:]}"


def linux_only(host):
    done = wine(host, "-m", "buildcfg", "configure")
    return None if done.returncode == 2 and "only on Linux" in done.stderr else done.stderr


def trials(host, top, folders):
    yield "configure says that it is for Linux", partial(linux_only, host)
    yield "inspect a folder built here", partial(inspect_built_here, host, top)
    for wheel in sorted(top.glob("dist/*.whl")):
        yield "inspect our wheel", lambda w=wheel: on_both(host, ["inspect", w], top)[1]
    numpy = ["inspect", "--python", top / "conda", "--import", "numpy", "ssl"]
    yield "inspect conda's numpy", lambda: on_both(host, numpy, top)[1]
    for number, text in enumerate(_LOGS, 1):
        yield f"explain log {number}", partial(explain_log, host, top, text.encode())
    for folder in folders:
        yield from inspect_cases(host, top, folder)
        for log in sorted(folder.rglob("*windows*.log")):
            yield f"explain {log.name}", partial(explain_log, host, top, log.read_bytes())
    for case in CASES:
        yield f"doctor {case.__name__}", partial(doctor_case, host, top, case)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folders", nargs="+", type=lambda text: Path(text).resolve())
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    top, *folders = options.folders
    results = []
    for title, trial in trials(install_buildcfg(top), top, folders):
        if options.only in title:
            results.append(problem := trial())
            print(f"FAIL {title}: {problem}" if problem else f"ok   {title}", flush=True)
    shutil.rmtree(top / "scratch", ignore_errors=True)
    print(f"{results.count(None)} of {len(results)} are right")
    return not results or any(results)


sys.exit(main())
