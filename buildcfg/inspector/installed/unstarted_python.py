"""What a CPython for Linux would say of itself, read from its files, for one that we may not run.

The rules are those of CPython's getpath and `site`, with Debian's and Fedora's changes to them.
"""

import os
import re
import shutil
import struct
from collections.abc import Iterator, Mapping
from typing import Any

from buildcfg.base.errors import BuildcfgError
from buildcfg.binaries.elf import ElfError, ElfFile
from buildcfg.binaries.elf import constants as c
from buildcfg.inspector.loader import Machine, Process
from buildcfg.inspector.loader.files import Files

_SUFFIX = re.compile(rb"\.cpython-(3)(\d+)(t?)d?m?-[\w-]+\.so(?=\0)")
_MOST_BUILT_IN = 1000
_RTLD_NOW = 2


def read_answer(python: str, environment: Mapping[str, str]) -> dict[str, Any]:
    """The same as python.py's question gets."""
    executable = _executable(python, environment)
    files = Files()
    core = _core(executable, environment, files)
    suffix = _SUFFIX.search(core.data)
    if suffix is None:
        raise BuildcfgError(
            f"{executable} is not CPython 3, the only Python that we read in an image"
        )
    release = f"{suffix[1].decode()}.{suffix[2].decode()}"
    stated = re.search(re.escape(release).encode() + rb"\.(\d+)((?:a|b|rc)\d+)?\+?\0", core.data)
    full = stated[0].decode().rstrip("+\0") if stated else f"{release}.0"
    name = f"python{release}{suffix[3].decode()}"
    venv, settings = _virtual_environment(executable, files)
    base, standard = _base(executable, name, settings, environment)
    archive = f"{os.path.dirname(standard)}/{name.replace('.', '')}.zip"
    return {
        "executable": executable,
        "version": (*map(int, release.split(".")), int(stated[1]) if stated else 0),
        "markers": _markers(release, full, core),
        "first": [] if environment.get("PYTHONSAFEPATH") else [""],
        "own": [archive, standard, f"{standard}/lib-dynload"],
        "sites": _sites(venv, settings, base, standard, environment, files),
        "isolated": False,
        "prefix": venv or base,
        "base_prefix": base,
        "suffixes": [suffix[0].decode(), ".abi3.so", ".so"],
        "built_in": {
            "sys",
            "builtins",
            *_built_in(core),
            *(n[7:] for n in core.offered("PyInit_")),
        },
        "dlopen_flags": _RTLD_NOW,
    }


def _executable(python: str, environment: Mapping[str, str]) -> str:
    choices = (f"{python}/bin/python", f"{python}/bin/python3") if os.path.isdir(python) else ()
    for choice in (*choices, python):
        if found := shutil.which(choice, path=environment.get("PATH", "")):
            return os.path.abspath(found)
    for link in (*choices, python):
        if os.path.islink(link) and not os.path.exists(link):
            raise BuildcfgError(
                f"{link} is a link to {os.path.realpath(link)}, which the image lacks or its user "
                "cannot reach; make the environment with the Python of the final stage"
            )
    raise BuildcfgError(f"--python {python}: the image has no such program")


def _core(executable: str, environment: Mapping[str, str], files: Files) -> ElfFile:
    """The program, or its libpython."""
    try:
        process = Process(executable, environment, Machine(files=files))
    except ElfError as problem:
        raise BuildcfgError(f"{problem}; name the interpreter itself with --python") from None
    for member in process.loads[0].objects:
        if member.file.find("Py_GetVersion"):
            return member.file
    if process.loads[0].missing:
        raise BuildcfgError(
            f"{executable} cannot start without {process.loads[0].missing[0].name}; "
            "`buildcfg inspect --image` on that path says why"
        )
    return process.program.file


def _virtual_environment(executable: str, files: Files) -> tuple[str | None, dict[str, str]]:
    folder = os.path.dirname(executable)
    for home in (folder, os.path.dirname(folder)):
        if text := os.fsdecode(files.read_bytes(f"{home}/pyvenv.cfg")):
            pairs = (line.partition("=") for line in text.splitlines())
            return os.path.dirname(folder), {k.strip().lower(): v.strip() for k, _, v in pairs}
    return None, {}


def _base(
    executable: str, name: str, settings: Mapping[str, str], environment: Mapping[str, str]
) -> tuple[str, str]:
    """The prefix, and the folder of the standard library, which it knows by os.py."""
    named = environment.get("PYTHONHOME", "").partition(":")[0]
    starts = filter(None, (settings.get("home"), os.path.dirname(os.path.realpath(executable))))
    nearby = [folder for start in starts for folder in _upwards(os.path.abspath(start))]
    for prefix in [named] if named else [*nearby, "/usr/local", "/usr"]:
        for standard in (f"{prefix}/lib/{name}", f"{prefix}/lib64/{name}"):
            if os.path.isfile(f"{standard}/os.py") or os.path.isfile(f"{standard}/os.pyc"):
                return prefix, standard
    raise BuildcfgError(f"{executable} cannot start: the image has no lib/{name}/os.py for it")


def _upwards(folder: str) -> Iterator[str]:
    while os.path.basename(folder):
        yield folder
        folder = os.path.dirname(folder)


def _sites(
    venv: str | None,
    settings: Mapping[str, str],
    base: str,
    standard: str,
    environment: Mapping[str, str],
    files: Files,
) -> list[str]:
    library_folder, name = standard.split("/")[-2:]
    site_module = files.read_bytes(f"{standard}/site.py")

    def of(prefix: str) -> list[str]:
        if b"dist-packages" not in site_module:
            return [f"{prefix}/{each}/{name}/site-packages" for each in (library_folder, "lib")]
        debians = (f"local/lib/{name}", "lib/python3", f"lib/{name}")
        own = [f"{prefix}/lib/{name}/site-packages"] if venv else []
        return [*own, *(f"{prefix}/{each}/dist-packages" for each in debians)]

    sites = of(venv) if venv else []
    if settings.get("include-system-site-packages", "true").lower() == "true":
        if not environment.get("PYTHONNOUSERSITE"):
            home = environment.get("PYTHONUSERBASE") or f"{environment.get('HOME', '')}/.local"
            sites.append(f"{home}/lib/{name}/site-packages")
        sites += of("/usr/local") if b"RPM_BUILD_ROOT" in site_module else []
        sites += of(base)
    return list(filter(os.path.isdir, dict.fromkeys(sites)))


def _built_in(core: ElfFile) -> Iterator[str]:
    """The names in its table of modules, which pairs each with a function."""
    table, pointer = core.find("_PyImport_Inittab"), core.find("PyImport_Inittab")
    start = table.value if table else _pointer_at(core, pointer.value) if pointer else 0
    for entry in range(start, start + 16 * _MOST_BUILT_IN, 16) if start else ():
        if not (name := _pointer_at(core, entry)):
            return
        yield os.fsdecode(core.read(name, 256).partition(b"\0")[0])


def _pointer_at(file: ElfFile, address: int) -> int:
    """Some linkers leave the place empty, and have the value only in its relocation."""
    if value := int.from_bytes(file.read(address, 8), "little"):
        return value
    relocations = file.read(file.dynamic.get(c.DT_RELA, 0), file.dynamic.get(c.DT_RELASZ, 0))
    whole = relocations[: len(relocations) // 24 * 24]
    return next((v for place, v in struct.iter_unpack("<Q8xQ", whole) if place == address), 0)


def _markers(release: str, full: str, core: ElfFile) -> dict[str, str]:
    return {
        "implementation_name": "cpython",
        "implementation_version": full,
        "os_name": "posix",
        "platform_machine": "aarch64" if core.machine == c.EM_AARCH64 else "x86_64",
        "platform_python_implementation": "CPython",
        "platform_release": os.uname().release,  # a container has its host's kernel
        "platform_system": "Linux",
        "platform_version": "",
        "python_full_version": full,
        "python_version": release,
        "sys_platform": "linux",
    }
