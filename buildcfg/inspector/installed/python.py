"""A Python interpreter's own account of where it looks for modules."""

import ast
import os
import shutil
from collections.abc import Mapping

from buildcfg.base import commands
from buildcfg.base.errors import BuildcfgError
from buildcfg.base.host import ON_WINDOWS
from buildcfg.base.image_view import in_image
from buildcfg.inspector.installed.interpreter import Interpreter as Interpreter

# Runs in the user's interpreter, of any release, with -S and no PYTHONPATH, so that only the
# standard library can be imported. `site` names its folders, but reads no .pth file in them and
# finds the customising modules already imported. The answer is on a line of its own.
_QUESTION = """
import sys
if sys.version_info[0] < 3:
    sys.exit("it is Python " + sys.version.split()[0])
first = [sys.path.pop(0)] if sys.path[0] == "" else []
sys.modules["sitecustomize"] = sys.modules["usercustomize"] = sys
import _imp, os, site
own, sites = list(sys.path), []
site.addsitedir = lambda folder, *others, **named: sites.append(folder)
site.main()
system, _, kernel, build, machine = os.uname()
name, release = sys.implementation.name, sys.implementation.version
early = "" if release[3] == "final" else release[3][0] + str(release[4])
markers = {
    "implementation_name": name,
    "implementation_version": "%d.%d.%d" % release[:3] + early,
    "os_name": os.name,
    "platform_machine": machine,
    "platform_python_implementation": {"cpython": "CPython", "pypy": "PyPy"}.get(name, name),
    "platform_release": kernel,
    "platform_system": system,
    "platform_version": build,
    "python_full_version": sys.version.split()[0].rstrip("+"),
    "python_version": "%d.%d" % sys.version_info[:2],
    "sys_platform": sys.platform,
}
print("\\nbuildcfg:" + ascii({
    "executable": sys.executable, "version": sys.version_info[:3], "markers": markers,
    "first": first, "own": own, "sites": sites, "isolated": sys.flags.ignore_environment,
    "prefix": sys.prefix, "base_prefix": sys.base_prefix, "suffixes": _imp.extension_suffixes(),
    "built_in": sys.builtin_module_names, "dlopen_flags": sys.getdlopenflags(),
}))
"""

_LONGEST_QUOTE = 200


def ask_interpreter(python: str, environment: Mapping[str, str]) -> Interpreter:
    if in_image():
        from buildcfg.inspector.installed.unstarted_python import read_answer

        return interpreter_from(ascii(read_answer(python, environment)), environment)
    if python.lower().endswith(".exe") or os.path.isdir(python) or ON_WINDOWS:
        from buildcfg.inspector.installed.windows_python import read_interpreter, windows_executable

        command = shutil.which(python, path=environment.get("PATH"))
        if executable := windows_executable(python) or (command and windows_executable(command)):
            return read_interpreter(executable, environment)
    return interpreter_from(answer_of(python, environment), environment)


def answer_of(python: str, environment: Mapping[str, str]) -> str:
    """The one place where inspection runs something."""
    # The folder comes first, since many an environment is called env.
    inside = shutil.which(os.path.join(python, "bin", "python"))
    command = inside or shutil.which(python, path=environment.get("PATH"))
    if command is None:
        advice = ""
        if "\\" in python and not ON_WINDOWS:
            advice = "; on Linux, write the path as Linux has it, with slashes"
        elif os.path.isdir(python):
            advice = "; name the interpreter, or the folder that has bin/python or python.exe"
        if os.path.islink(python) and not os.path.exists(python):
            advice = (
                f": it is a link to {os.path.realpath(python)}, which has gone or cannot be reached"
            )
        raise BuildcfgError(f"--python {python}: no such program{advice}")
    # A preloaded library is among the things being inspected, so it must not run.
    quiet = {**environment, "PYTHONDONTWRITEBYTECODE": "1", "LD_PRELOAD": "", "LD_AUDIT": ""}
    quiet.pop("PYTHONPATH", None)
    result = commands.run([command, "-S", "-c", _QUESTION], env=quiet, timeout=30)
    answers = [line for line in result.stdout.splitlines() if line.startswith("buildcfg:{")]
    if result.status != 0 or not answers:
        said = (result.stderr.strip().splitlines() or ["it gave no answer"])[-1][:_LONGEST_QUOTE]
        advice = f"\nif it cannot start, `buildcfg inspect {command}` says why"
        raise BuildcfgError(
            f"--python {python} did not answer as a Python 3 interpreter: {said}"
            + ("" if said.startswith("it is Python") else advice)
        )
    return answers[-1].partition(":")[2]


def interpreter_from(answer: str, environment: Mapping[str, str]) -> Interpreter:
    from buildcfg.inspector.installed.site_folders import SitePaths  # a stored report needs none

    said = ast.literal_eval(answer)
    listed = "" if said["isolated"] else environment.get("PYTHONPATH", "")
    own = [os.path.abspath(folder) for folder in said["own"]]
    paths = SitePaths(
        [*map(os.path.abspath, listed.split(":") if listed else ()), *own], environment
    )
    for site in said["sites"]:
        paths.add_site(site)
    return Interpreter(
        said["executable"],
        tuple(said["version"]),
        tuple(dict.fromkeys([*map(os.path.abspath, said["first"]), *paths.path])),
        tuple(said["suffixes"]),
        frozenset(said["built_in"]),
        os.path.abspath(said["base_prefix"]),
        said["dlopen_flags"],
        os.path.abspath(said["prefix"]),
        tuple(folder for folder in own if "-packages" not in folder),
        said["markers"],
        tuple(paths.redirects),
        paths.hooks,
    )
