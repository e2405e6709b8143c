"""Signs that an extension was built for another Python, when its file name has no tag."""

import glob
import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.elf.strings import constants_of
from buildcfg.inspector.checks.common.evidence import paths_of, route_to
from buildcfg.inspector.checks.common.running_python import running_python
from buildcfg.inspector.checks.context import Context
from buildcfg.inspector.loader import LoadedObject
from buildcfg.report import Fault, Severity, Wording

_TAGGED = re.compile(r"\.(cpython-\d\w*-[\w-]+|abi3)\.so$")
_CPYTHON_TAG = re.compile(r"\.cpython-(\d)(\d+)")
_LIBPYTHON = re.compile(r"libpython(\d\.\d+)")
_RELEASE_TEXT = re.compile(rb"\0(3\.\d{1,2})(?=\0)")


class Sign(Enum):
    OWN_CHECK = auto()
    LINKS_LIBPYTHON = auto()
    WHEEL_TAG = auto()
    FILE_TAG = auto()


class BuiltForOtherPython(NamedTuple):
    extension: LoadedObject
    built_for: str
    running: str
    sign: Sign
    libpython: LoadedObject | None

    def wording(self) -> Wording:
        extension, built_for, running, sign, libpython = self
        evidence = {
            Sign.OWN_CHECK: "effect: it compares the two itself, and raises ImportError",
            Sign.LINKS_LIBPYTHON: "effect: the running interpreter answers its calls, whose "
            "objects have other layouts",
            Sign.WHEEL_TAG: f"its wheel is tagged for Python {built_for} only",
            Sign.FILE_TAG: "effect: Python passes over a file of that name: ModuleNotFoundError",
        }[sign]
        return Wording(
            f"{extension.name} was built for Python {built_for}, and this is Python {running}",
            [evidence, *map(route_to, filter(None, (extension, libpython)))],
            [
                f"or rebuild it with the headers of Python {running} (CMake: -DPython_EXECUTABLE); "
                "an extension need not link libpython"
            ],
            [f"install it again with this Python {running}, or use Python {built_for}"],
        )


def check_python(context: Context, extension: LoadedObject) -> Iterator[Fault]:
    running = ".".join(map(str, running_python(context)))
    if not running:
        return
    linked = next((m for m in extension.dependencies if _LIBPYTHON.match(m.name)), None)
    signs = {Sign.LINKS_LIBPYTHON: _LIBPYTHON.findall(linked.name) if linked else []}
    if not _TAGGED.search(extension.name):
        package = context.surroundings.packages.owner(extension.path)
        tagged = context.surroundings.packages.pythons_of(package) if package else []
        signs = {Sign.OWN_CHECK: _checked_releases(extension), **signs, Sign.WHEEL_TAG: tagged}
    elif context.process.hostless and not context.surroundings.wheel_of(extension.path):
        signs[Sign.FILE_TAG] = _releases_beside(extension)
    for sign, releases in signs.items():
        if releases and running not in releases:
            cause = BuiltForOtherPython(extension, releases[0], running, sign, linked)
            is_proven = sign is Sign.OWN_CHECK and len(releases) == 1
            yield Fault(
                "header-library-mismatch",
                Severity.ERROR if is_proven else Severity.WARNING,
                cause,
                paths_of(extension, *filter(None, [linked])),
                explains=("layout-mismatch", "multiple-versions", "symbol-collision"),
                group=context.surroundings.packages.owner(extension.path),
            )
            return


def _releases_beside(extension: LoadedObject) -> list[str]:
    """Those that the files of this module are tagged for; none if one of them suits any Python."""
    stem = extension.name.partition(".")[0]
    names = glob.glob(f"{glob.escape(stem)}.*so", root_dir=extension.origin)
    tags = [_CPYTHON_TAG.search(name) for name in sorted(names)]
    return [f"{tag[1]}.{tag[2]}" for tag in tags if tag] if all(tags) else []


def _checked_releases(extension: LoadedObject) -> list[str]:
    """The releases that a binding library's own check may be comparing with."""
    complaint = knowledge("symbols")["python_check"]["complaint"].encode()
    if not extension.file.constant(complaint):
        return []
    return [found.decode() for found in _RELEASE_TEXT.findall(constants_of(extension.file))]
