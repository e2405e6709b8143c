"""Where a Python for Windows looks for modules and DLLs, read from its folders.

It is never run, so the answer is the same on Linux as on Windows. The rules are those of
"Finding modules" in Python's "Using Python on Windows", less the registry.
"""

import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from buildcfg.base.errors import BuildcfgError
from buildcfg.base.host import ON_WINDOWS
from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.pe import Architecture, PeFile
from buildcfg.inspector.installed.interpreter import Interpreter
from buildcfg.inspector.installed.site_folders import SitePaths
from buildcfg.inspector.loader.files import Files
from buildcfg.inspector.loader.windows import LoadFlags, WindowsSystem
from buildcfg.inspector.loader.windows.search import PYTHON_DLL

_TAGS = {Architecture.X64: "win_amd64", Architecture.X86: "win32", Architecture.ARM64: "win_arm64"}
_MACHINES = {Architecture.X64: "AMD64", Architecture.X86: "x86", Architecture.ARM64: "ARM64"}


class _PythonRelease(NamedTuple):
    version: tuple[int, ...]
    tag: str  # as in python311.dll or python313t.dll
    dll: PeFile | None = None


def windows_executable(given: str) -> str | None:
    """The python.exe that a path or an environment's folder means, if it is one for Windows."""
    if os.path.isdir(given):
        system, folder = WindowsSystem(), os.path.abspath(given)
        return system.find(folder, "python.exe") or system.find(folder, "Scripts/python.exe")
    is_named_so = given.lower().endswith(".exe") and os.path.isfile(given)
    return os.path.abspath(given) if is_named_so else None


def read_interpreter(executable: str, environment: Mapping[str, str]) -> Interpreter:
    """Raises BuildcfgError if it is no Python."""
    system = WindowsSystem()
    variables = {name.upper(): value for name, value in environment.items()}
    folder = os.path.dirname(executable)
    prefix, settings = _venv_of(system, folder)
    program: str | None = executable
    if settings:
        home = system.local_path(settings.get("home", "\\\\"), prefix)
        program = system.find(home, os.path.basename(executable)) if home else None
    machine = system.open(program or executable).machine
    release = _release_of(system, program) if program else _stated_release(settings)
    if release is None or machine not in _TAGS:
        raise BuildcfgError(
            f"--python {executable} is not CPython: it imports no DLL such as python311.dll, and "
            "no pyvenv.cfg names its release"
        )
    base = os.path.dirname(program) if program else prefix
    standard, paths = _search_path(system, base if program else None, release, variables)
    if paths is not None:
        for site in _sites(system, prefix, base, settings, release, variables):
            paths.add_site(site)
    facts = knowledge("windows")["python"]
    built_in = facts["built_in"].split() + ([] if program else facts["extensions"].split())
    sign = facts["conda_sign"].encode("utf-16-le")
    is_conda = release.dll is not None and release.dll.data.find(sign) >= 0
    dll_folders = [system.find(base, each) for each in facts["conda_folders"] if is_conda]
    dll_folders += _added_at_start(system, paths) if paths else ()
    # conda's builds kept the old search, with PATH, for two more releases.
    searches_path = release.version < ((3, 10) if is_conda else (3, 8))
    return Interpreter(
        executable=executable,
        version=release.version,
        path=tuple(dict.fromkeys([os.getcwd(), *paths.path] if paths else standard)),
        suffixes=(f".cp{release.tag}-{_TAGS[machine]}.pyd", ".pyd"),
        built_in=frozenset(built_in),
        base_prefix=base,
        dlopen_flags=LoadFlags.ALTERED_SEARCH_PATH if searches_path else LoadFlags.PYTHON,
        prefix=prefix,
        standard_library=tuple(each for each in standard if "-packages" not in each),
        markers=markers_for(release.version, machine),
        redirects=tuple(paths.redirects) if paths else (),
        hooks=paths.hooks if paths else {},
        base_executable=program if settings else None,
        dll_folders=tuple(filter(None, dll_folders)),
        unseen_release=None if program else release.tag,
    )


def _added_at_start(system: WindowsSystem, paths: SitePaths) -> Iterator[str | None]:
    """By .pth files and sitecustomize: any folder that such code spells out is taken as added."""
    known = knowledge("windows")["python_hooks"]["folders"]
    sources = [(line, os.path.dirname(pth)) for line, pth in paths.hooks.items()]
    yield from (system.find(site, known[line]) for line, site in sources if line in known)
    for folder in paths.path:
        if customising := system.find(folder, "sitecustomize.py"):
            sources.append(("\n".join(_lines_of(customising)), folder))
    for text, site in (source for source in sources if "add_dll_directory" in source[0]):
        quoted = re.findall(r"""["']([^"'\n\0]+)["']""", text.replace("\\\\", "\\"))
        spelt = (system.local_path(each, site) for each in quoted)
        yield from (folder for folder in spelt if folder and os.path.isdir(folder))


def markers_for(version: tuple[int, ...], machine: Architecture) -> dict[str, str]:
    whole = ".".join(map(str, version))
    return {
        "implementation_name": "cpython",
        "implementation_version": whole,
        "os_name": "nt",
        "platform_machine": _MACHINES.get(machine, str(machine)),
        "platform_python_implementation": "CPython",
        "platform_release": "10",
        "platform_system": "Windows",
        "platform_version": "10.0",
        "python_full_version": whole,
        "python_version": f"{version[0]}.{version[1]}",
        "sys_platform": "win32",
    }


def _lines_of(path: str) -> list[str]:
    text = Files().read_bytes(path).decode("utf-8-sig", errors="surrogateescape")
    return [line.strip() for line in text.splitlines()]


def _venv_of(system: WindowsSystem, folder: str) -> tuple[str, dict[str, str]]:
    """Its prefix, and what pyvenv.cfg says."""
    found = system.find(folder, "pyvenv.cfg") or system.find(folder, "../pyvenv.cfg")
    if found is None:
        return folder, {}
    pairs = (line.partition("=") for line in _lines_of(found))
    return os.path.dirname(found), {key.strip().lower(): value.strip() for key, _, value in pairs}


def _release_of(system: WindowsSystem, program: str) -> _PythonRelease | None:
    names = (PYTHON_DLL.fullmatch(name.lower()) for name in system.open(program).needed)
    named = next(filter(None, names), None)
    if named is None:
        return None
    path = system.find(os.path.dirname(program), named[0])
    dll = system.try_open(path) if path else None
    micro = dll.version[2] // 1000 if dll and dll.version else 0  # 3.11.9 is 3.11.9150
    digits = named[1].removesuffix("t")
    return _PythonRelease((int(digits[0]), int(digits[1:]), micro), named[1], dll)


def _stated_release(settings: Mapping[str, str]) -> _PythonRelease | None:
    stated = settings.get("version") or settings.get("version_info", "")
    parts = re.match(r"(\d)\.(\d{1,2})(?:\.(\d{1,3}))?", stated)
    if parts is None:
        return None
    is_free_threaded = settings.get("executable", "").lower().endswith("t.exe")
    tag = f"{parts[1]}{parts[2]}{'t' * is_free_threaded}"
    return _PythonRelease(tuple(int(part or 0) for part in parts.groups()), tag)


def _search_path(
    system: WindowsSystem, base: str | None, release: _PythonRelease, variables: Mapping[str, str]
) -> tuple[list[str], SitePaths | None]:
    """The standard library's folders, and sys.path so far unless `site` is turned off."""
    if base is None:
        standard = [os.path.dirname(os.__file__)]  # ours stands in for the one that is not here
    elif fixed := system.find(base, f"python{release.tag}._pth") or system.find(
        base, "python._pth"
    ):
        lines = [line for line in _lines_of(fixed) if line and not line.startswith("#")]
        folders = (system.local_path(line, base) for line in lines if line != "import site")
        standard = list(filter(None, folders))
        return standard, SitePaths(
            standard, variables, system.local_path
        ) if "import site" in lines else None
    else:
        names = (f"python{release.tag}.zip", "DLLs", "Lib", ".")
        standard = list(filter(None, (system.find(base, name) for name in names)))
    listed = variables.get("PYTHONPATH", "")
    is_ours = not ON_WINDOWS and listed == os.environ.get("PYTHONPATH")
    entries = [] if is_ours else filter(None, listed.split(";"))
    first = filter(None, (system.local_path(entry, os.getcwd()) for entry in entries))
    return standard, SitePaths([*first, *standard], variables, system.local_path)


def _sites(
    system: WindowsSystem,
    prefix: str,
    base: str,
    venv: Mapping[str, str],
    release: _PythonRelease,
    variables: Mapping[str, str],
) -> list[str]:
    own = [system.find(prefix, "Lib/site-packages")]
    if venv and venv.get("include-system-site-packages", "").lower() != "true":
        return list(filter(None, own))
    roaming = system.local_path(variables["APPDATA"], prefix) if "APPDATA" in variables else None
    users = None
    if roaming and not variables.get("PYTHONNOUSERSITE"):
        users = system.find(roaming, f"Python/Python{release.tag}/site-packages")
    sites = [*own, users, system.find(base, "Lib/site-packages")] if venv else [users, *own]
    return list(filter(None, sites))
