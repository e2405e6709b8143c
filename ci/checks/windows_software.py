"""Other people's Windows software: no false error in it, and every DLL that is removed is missed.

Usage: windows_software.py FOLDER, which holds conda/, an environment with numpy and scipy, and
wheels/. Wine says whether each import really works, and llvm-readobj which DLLs a wheel needs.
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import buildcfg

sys.path.insert(0, str(Path(__file__).parents[2] / "tests/support"))
from windows_support import wine_variables

MODULES = ("numpy", "scipy.linalg", "scipy.sparse.linalg", "scipy.signal", "ssl", "sqlite3", "lzma")


def report(title, is_right, detail=""):
    print(f"{'ok  ' if is_right else 'FAIL'} {title} {detail}".rstrip(), flush=True)
    return is_right


def has_no_error(title, found):
    counts = ", ".join(f"{f.severity} {f.code}" for f in found.findings) or "no finding"
    return report(f"{title}: {len(found.objects)} files,", not found.errors, counts)


def names(found, dll):
    """Whether an error names the DLL, or a warning does where only optional parts need it."""
    return next((f.severity for f in found.findings if dll.lower() in f.summary.lower()), None)


def really_imports(python):
    command = ["wine", python, "-B", "-c", f"import {', '.join(MODULES)}"]
    quietly = {"stdin": subprocess.DEVNULL, "capture_output": True}
    return subprocess.run(command, env=os.environ | wine_variables(), **quietly).returncode == 0


@contextlib.contextmanager
def without(paths):
    for path in paths:
        path.rename(f"{path}.removed")
    try:
        yield
    finally:
        for path in paths:
            Path(f"{path}.removed").rename(path)


def check_environment(folder):
    python = folder / "python.exe"

    def inspect(**options):
        return buildcfg.inspect(python=python, loads=map(buildcfg.Import, MODULES), **options)

    yield report("the imports work under Wine", really_imports(python))
    yield has_no_error("the environment's folder", buildcfg.inspect(folder))
    whole = inspect()
    yield has_no_error("its imports", whole)
    for dll in sorted({Path(each.path).name for each in whole.objects if each.needed_by}):
        with without(list(folder.rglob(dll))):
            works, severity = really_imports(python), names(inspect(quick=True), dll)
        is_right = severity != "error" if works else severity == "error"
        yield report(f"without {dll}: {'works' if works else 'fails'},", is_right, severity or "")


def needed_dlls(wheel, scratch):
    with zipfile.ZipFile(wheel) as archive:
        native = [name for name in archive.namelist() if name.endswith((".dll", ".pyd"))]
        paths = [archive.extract(name, scratch) for name in native]
    command = ["llvm-readobj", "--coff-imports", *paths]
    listed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    imported = set(re.findall(r"^Import {\n *name: (.*)", listed.lower(), re.M | re.I))
    return [name for name in native if Path(name).name.lower() in imported]


def copy_without(wheel, member, copy):
    """The RECORD forgets it too, so that only the imports show the loss."""
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(copy, "w") as target:
        for name in source.namelist():
            if name != member and name.endswith((".py", ".dll", ".pyd", ".exe", "/METADATA")):
                target.writestr(name, source.read(name))
    return copy


def check_wheel(wheel):
    yield has_no_error(wheel.name, buildcfg.inspect(wheel))
    with tempfile.TemporaryDirectory() as scratch:
        for member in needed_dlls(wheel, scratch):
            found = buildcfg.inspect(
                copy_without(wheel, member, Path(scratch, wheel.name)), quick=True
            )
            severity = names(found, Path(member).name)
            yield report(f"  without {member}:", severity in ("error", "warning"), severity or "")


def main():
    folder = Path(sys.argv[1]).resolve()
    results = list(check_environment(folder / "conda"))
    for wheel in sorted(folder.glob("wheels/*.whl")):
        results += check_wheel(wheel)
    print(f"{sum(results)} of {len(results)} right")
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
