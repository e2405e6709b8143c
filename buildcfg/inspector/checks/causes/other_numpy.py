"""An extension that was built for another NumPy than the one installed.

NumPy's C API is a table that an extension fetches as it is imported, so no symbol shows it. The
code that fetches it comes from NumPy's headers, and its strings show their release.
"""

import glob
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries import aarch64
from buildcfg.binaries.binary import Binary
from buildcfg.binaries.elf import ElfFile
from buildcfg.binaries.elf.constants import EM_AARCH64
from buildcfg.binaries.names.releases import numbers_in
from buildcfg.inspector.checks.common.evidence import route_to
from buildcfg.inspector.checks.context import AnyContext
from buildcfg.inspector.installed.libraries import package_folder
from buildcfg.inspector.loader import LoadedObject
from buildcfg.inspector.loader.rules import AnyObject
from buildcfg.report import Cause, Fault, Severity, Wording

_NUMPY = knowledge("symbols")["numpy"]
_API_VERSION = re.compile(rb"NPY_API_VERSION (0x[0-9a-fA-F]+)")
# On x86-64: the address of a message, and the first number that is formatted into it.
# Linux passes those in rsi and edx, and Windows in rdx and r8d.
_LOADS_ADDRESS = re.compile(rb"\x48\x8d[\x05\x0d\x15\x35](?=(....))", re.DOTALL)
_THIRD_ARGUMENT = re.compile(rb"(?:\xba|\x41\xb8)([\x07-\x3f])\0\0\0")
_NEARBY = 40


class BuiltForNumpy1(NamedTuple):
    name: str  # of the extension's package, or else of the file
    extension: AnyObject
    installed: str
    effect: str
    still_imports: bool

    def wording(self) -> Wording:
        name, extension, installed, effect, _ = self
        return Wording(
            f"{name} was built for NumPy 1, and numpy {installed} is installed",
            [
                route_to(extension)
                if isinstance(extension, LoadedObject)
                else f"loaded: {extension.path}",
                f"effect: {effect}",
            ],
            ["or rebuild it with the headers of NumPy 2, which also gives one that works with 1"],
            [f"upgrade {name} to a release built with NumPy 2, or: pip install 'numpy<2'"],
        )


class NeedsNewerNumpy(NamedTuple):
    extension: AnyObject
    installed: str
    specifier: str  # of the releases that would do
    effect: str

    def wording(self) -> Wording:
        extension, installed, specifier, effect = self
        return Wording(
            f"{extension.name} was built for a later NumPy than the installed numpy {installed}",
            [f"effect: {effect}"],
            ["or rebuild it with the headers of this NumPy"],
            [f"upgrade NumPy: pip install --upgrade 'numpy{specifier}'"],
        )


def check_numpy(context: AnyContext, extension: AnyObject) -> Iterator[Fault]:
    found = _installed_numpy(context, extension)
    if found is None or extension.path.startswith(found[0]):
        return
    folder, installed = found
    if (target := _stated_target(extension.file)) and numbers_in(installed)[:2] < numbers_in(
        target
    ):
        effect = f"module was compiled against the C-API of NumPy {target}"
        newer = NeedsNewerNumpy(extension, installed, f">={target}", effect)
        yield _fault(context, newer, extension, folder)
        return
    if installed.startswith("1."):
        header = context.process.files.read_bytes(f"{folder}{_NUMPY['header_of_1']}")
        stated = _API_VERSION.search(header)
        if stated and (wanted := _api_version_needed(extension.file)) > int(stated[1], 16):
            offered = int(stated[1], 16)
            oldest = _NUMPY["first_release"].get(f"{wanted:#x}")
            effect = f"module compiled against API version {wanted:#x}, and this is {offered:#x}"
            specifier = f">={oldest},<2" if oldest else f">{installed}"
            newer = NeedsNewerNumpy(extension, installed, specifier, effect)
            yield _fault(context, newer, extension, folder)
        return
    if not (use := _use_of_numpy_1(extension.file)):
        return
    package = context.surroundings.packages.owner(extension.path)
    cause = BuiltForNumpy1(
        package.name if package else extension.name,
        extension,
        installed,
        use["effect"],
        use.get("still_imports", False),
    )
    fault = _fault(context, cause, extension, folder)
    yield fault.with_severity(Severity.ERROR) if use.get("at_import") else fault


def _fault(context: AnyContext, cause: Cause, extension: AnyObject, numpy: str) -> Fault:
    # The check may be in a function that never runs, so the files do not prove it.
    paths = (extension.path,)
    fault = Fault("header-library-mismatch", Severity.WARNING, cause, paths, keys=("numpy",))
    return fault._replace(suspects=(numpy,), group=context.surroundings.packages.owner(paths[0]))


def _installed_numpy(context: AnyContext, extension: AnyObject) -> tuple[str, str] | None:
    """Its folder and its release."""
    python = context.surroundings.python
    parents = python.path if python else tuple(filter(None, [package_folder(extension.path)]))
    known = context.surroundings.numpy_by_path
    if parents not in known:
        known[parents] = _first_numpy(parents)
    return known[parents]


def _first_numpy(parents: tuple[str, ...]) -> tuple[str, str] | None:
    for parent in parents:
        folder = os.path.join(parent, "numpy", "")
        if os.path.isdir(folder):
            records = glob.glob("numpy-*.dist-info", root_dir=parent)
            releases = [name.removeprefix("numpy-").removesuffix(".dist-info") for name in records]
            return (folder, releases[0]) if len(releases) == 1 else None
    return None


def _stated_target(file: Binary) -> str | None:
    """NumPy 2's headers put the oldest release that will do into their message."""
    start = _NUMPY["states_target"].encode()
    address = file.constant(start)
    found = re.match(rb"\d+\.\d+", file.read(address + len(start), 16)) if address else None
    return found[0].decode() if found else None


def _api_version_needed(file: Binary) -> int:
    """It is an argument of the message that the extension prints if NumPy is too old; else 0."""
    message = file.constant(_NUMPY["too_old"].encode())
    for address, size in file.code_ranges() if message else ():
        code = file.read(address, size)
        if isinstance(file, ElfFile) and file.machine == EM_AARCH64:
            if number := _aarch64_argument(code, address, message or 0):
                return number
            continue
        for found in _LOADS_ADDRESS.finditer(code):
            end = found.end() + len(found[1])
            if address + end + int.from_bytes(found[1], "little", signed=True) == message:
                numbers = _THIRD_ARGUMENT.finditer(code, max(end - _NEARBY, 0), end + _NEARBY)
                nearest = min(numbers, key=lambda number: abs(number.start() - end), default=None)
                return nearest[1][0] if nearest else 0
    return 0


def _aarch64_argument(code: bytes, address: int, message: int) -> int:
    """The third, of a call whose second is `message`."""
    for start in aarch64.additions_of(code, message % 4096):
        first = max(start - _NEARBY, 0)
        for _, known in aarch64.constants_at_branches(
            code[first : start + _NEARBY], address + first
        ):
            if known.get(1) == message:
                return known.get(2, 0)
    return 0


def _use_of_numpy_1(file: Binary) -> dict[str, Any] | None:
    def has(text: str) -> bool:
        return file.constant(text.encode()) is not None

    if not has(_NUMPY["any_release"]):
        return None
    for user in _NUMPY["users"]:
        if all(map(has, user["strings"])):
            return None if any(map(has, _NUMPY["from_2"])) else user
    return None
