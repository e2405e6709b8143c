"""A wheel's tags, against its own extensions and against the Python that is to install it."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.binaries.elf import machine_name
from buildcfg.binaries.python_extensions import is_extension
from buildcfg.inspector.checks.common.grammar import with_verb
from buildcfg.inspector.installed.python import Interpreter
from buildcfg.inspector.installed.targets import PROCESSORS, target_of
from buildcfg.inspector.installed.wheel import Tags, UnpackedWheel
from buildcfg.inspector.loader import Process
from buildcfg.inspector.loader.files import Files
from buildcfg.report import Fault, Severity, Wording

# As in .cpython-311-x86_64-linux-gnu.so, .cpython-313t-aarch64-linux-musl.so or .cpython-36m.so.
_SUFFIX = re.compile(
    r"\.cpython-(?P<abi>\d+[a-z]*)(?:-(?P<processor>\w+)-linux-(?P<libc>\w+))?\.so$"
)
_MUSL_IN_SUFFIX_FROM = (3, 11)


class ExtensionsOffTag(NamedTuple):
    wheel: UnpackedWheel
    paths: tuple[str, ...]
    difference: str

    def wording(self) -> Wording:
        wheel, paths, difference = self
        are = with_verb(map(os.path.basename, paths), "is")
        return Wording(
            f"{are} {difference}, and the wheel is tagged {wheel.tags}",
            ["effect: pip installs the wheel where the import of that module then fails"],
            [
                "build the extension and the wheel with one Python (CMake: -DPython_EXECUTABLE), "
                "in a clean build folder",
                "or tag the wheel for what it holds; for abi3, name the file MODULE.abi3.so",
            ],
        )


def check_extensions(wheel: UnpackedWheel, files: Files) -> Iterator[Fault]:
    """A module may have a file for each Python, and one that suits is enough."""
    modules: dict[str, dict[str, str | None]] = {}
    for path in (path for path in wheel.files if wheel.tags.abis and path.endswith(".so")):
        file = files.try_open(path)
        if file and is_extension(file):
            stem = os.path.join(os.path.dirname(path), os.path.basename(path).partition(".")[0])
            modules.setdefault(stem, {})[path] = _difference(wheel.tags, path, file.machine)
    groups: dict[tuple[str, Severity], list[str]] = {}
    for stem, differences in modules.items():
        path, difference = next(iter(differences.items()))
        if difference and all(differences.values()):
            # A wheel that is tagged for any Python may have said in its metadata which it needs.
            is_vague = wheel.tags.abis == ("none",) or len(differences) > 1
            has_fallback = f"{stem}.py" in wheel.files
            severity = Severity.WARNING if is_vague or has_fallback else Severity.ERROR
            groups.setdefault((difference, severity), []).append(path)
    for (difference, severity), paths in groups.items():
        cause = ExtensionsOffTag(wheel, tuple(paths), difference)
        yield Fault("header-library-mismatch", severity, cause, cause.paths)


def _difference(tags: Tags, path: str, machine: int) -> str | None:
    """Completes "the file is ...". None if it suits the tags."""
    if not any(tag.endswith(PROCESSORS[machine]) for tag in tags.platforms):
        return f"built for Linux on {machine_name(machine)}"
    suffix = _SUFFIX.search(path)
    if suffix is None:
        return None
    abi = f"cp{suffix['abi']}"
    is_named = abi in tags.abis or (tags.abis == ("none",) and abi.rstrip("dmu") in tags.pythons)
    if not is_named:
        return f"only for Python {abi[2]}.{abi[3:]}"
    targets = filter(None, map(target_of, tags.platforms))
    is_musl = any(target.family == "musllinux" for target in targets)
    if (
        is_musl
        and suffix["libc"] == "gnu"
        and max(tags.releases, default=()) >= _MUSL_IN_SUFFIX_FROM
    ):
        return "named for a Python on glibc"
    return None


class NotForThisPython(NamedTuple):
    wheel: str
    python: Interpreter
    has: str

    def wording(self) -> Wording:
        wheel, python, has = self
        return Wording(
            f"{os.path.basename(wheel)} is tagged {Tags.of(wheel)}, and {python.executable} {has}",
            ["effect: pip refuses it: not a supported wheel on this platform"],
            [f"or build the wheel with {python.executable}"],
            ["name the wheel that was built for this Python, or the Python that it was built for"],
        )


def check_installable(wheel: str, python: Interpreter, start: Process) -> Fault | None:
    """`start` is the interpreter's process."""
    tags = Tags.of(wheel)
    if not tags.abis:
        return None
    if not any(_is_accepted(python, tag, abi) for tag in tags.pythons for abi in tags.abis):
        code, has = "header-library-mismatch", f"is Python {python.release}"
        has += ", free-threaded" * _abi_of(python).endswith("t")
    elif not any(_runs(tag, start) for tag in tags.platforms):
        release = ".".join(map(str, start.system.release))
        processor = PROCESSORS[start.system.machine]
        code, has = "wrong-platform", f"runs on {processor} Linux with {start.libc} {release}"
    else:
        return None
    return Fault(code, Severity.ERROR, NotForThisPython(wheel, python, has), (wheel,))


def _abi_of(python: Interpreter) -> str:
    """As in cp311 or cp313t; empty for another implementation."""
    suffix = _SUFFIX.search(python.suffixes[0]) if python.suffixes else None
    return f"cp{suffix['abi']}" if suffix else ""


def _is_accepted(python: Interpreter, tag: str, abi: str) -> bool:
    parts, own = re.fullmatch(r"([a-z]+)(\d)(\d*)", tag), _abi_of(python)
    if parts is None or int(parts[2]) != python.version[0]:
        return False
    minor, running = int(parts[3] or 0), python.version[1]
    if parts[1] == "py":
        return abi == "none" and minor <= running
    if (parts[1] == "cp") != bool(own):
        return False
    if abi.startswith("abi3"):
        return minor <= running and abi.endswith("t") == own.endswith("t")
    # A debug build takes the wheels of the ordinary one.
    return minor == running and (not own or abi in ("none", own, own.replace("d", "")))


def _runs(platform: str, start: Process) -> bool:
    processor, release = PROCESSORS[start.system.machine], start.system.release
    if target := target_of(platform):
        is_new_enough = not release or target.release <= release
        return (target.libc, target.processor) == (start.libc, processor) and is_new_enough
    return platform in ("any", f"linux_{processor}")
