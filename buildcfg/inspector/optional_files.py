"""Which files of a scan nobody may ever load.

Packages ship plugins and back ends for every library that a user might have. One whose library is
absent is no fault, as long as the rest of its package works.
"""

import importlib.machinery
import os
import re
import sys

from buildcfg.inspector.inputs.roots import Root
from buildcfg.inspector.inputs.source.importer import Importer
from buildcfg.inspector.inputs.source.runs import Edge, walk
from buildcfg.inspector.inputs.steps import AbsentModule, Likelihood
from buildcfg.inspector.installed.libraries import package_folder
from buildcfg.inspector.installed.python import Interpreter
from buildcfg.inspector.loader.files import Files

_VERSIONED = re.compile(r"lib.*\.so\.\d")
_LIBRARY_FOLDER = re.compile(r"lib(64)?|\w+-linux-gnu")
_TEST_PROGRAM = re.compile(r"(^|/)(tests?/|test_[^/]*$)|(_test|Test)$")
_STANDARD_EXTENSIONS = "lib-dynload"


class OptionalFiles:
    def __init__(self, scanned: tuple[str, ...]) -> None:
        self._scanned = scanned
        self._imports: dict[str, dict[str, Likelihood]] = {}

    def is_optional(self, root: Root, working: list[str]) -> bool:
        """`working`: the files of the scan that do without what this one lacks."""
        top = next((f for f in self._scanned if root.path.startswith(os.path.join(f, ""))), None)
        if root.named or top is None:
            return False
        package = _python_package(root.path, top)
        if root.file.is_program:
            # Build systems leave their tests in wheels, and nothing there starts them.
            return bool(package and _TEST_PROGRAM.search(os.path.relpath(root.path, package)))
        folder, name = os.path.split(root.path)
        if "/glibc-hwcaps/" in root.path:
            return True  # the loader takes it only on a processor that suits
        if root.file.symbols.indices(prefix="PyInit_"):
            if package is None:
                return os.path.basename(folder) == _STANDARD_EXTENSIONS
            module = os.path.relpath(folder, os.path.dirname(package)).replace("/", ".")
            likelihood = self._imported_by(package).get(f"{module}.{name.partition('.')[0]}")
            if likelihood in (Likelihood.SURE, Likelihood.OPTIONAL):
                return likelihood is Likelihood.OPTIONAL
        if package:
            return _holds_any(package, working)
        is_for_linking = _VERSIONED.match(root.file.soname or "") and (
            folder == top or _LIBRARY_FOLDER.fullmatch(os.path.basename(folder))
        )
        return not is_for_linking and _holds_any(top, working)

    def _imported_by(self, package: str) -> dict[str, Likelihood]:
        """The package's own modules that importing it reaches."""
        if package not in self._imports:
            self._imports[package] = _follow_imports(package)
        return self._imports[package]


def _holds_any(folder: str, paths: list[str]) -> bool:
    return any(path.startswith(os.path.join(folder, "")) for path in paths)


def _python_package(path: str, top: str) -> str | None:
    """The folder of the outermost package that holds `path`."""
    limit = package_folder(path) or os.path.dirname(top)
    found, folder = None, os.path.dirname(path)
    while len(folder) > len(limit):
        if os.path.isfile(f"{folder}/__init__.py"):
            found = folder
        folder = os.path.dirname(folder)
    return found


def _follow_imports(package: str) -> dict[str, Likelihood]:
    """As our own Python would, with only that folder added to its standard library."""
    parent, top = os.path.split(package)
    standard = os.path.dirname(os.__file__)
    python = Interpreter(
        executable=sys.executable,
        version=sys.version_info[:3],
        path=(parent, standard),
        suffixes=tuple(importlib.machinery.EXTENSION_SUFFIXES),
        built_in=frozenset(sys.builtin_module_names),
        base_prefix=sys.base_prefix,
        dlopen_flags=0,
        prefix=sys.prefix,
        standard_library=(standard,),
        markers={},
        redirects=(),
        hooks={},
    )
    start = Importer(python, Files(), {}).follow(top)
    reached: dict[str, Likelihood] = {}
    for _, action, likelihood in walk(start) if start else ():
        if isinstance(action, Edge | AbsentModule):
            name = action.target.name if isinstance(action, Edge) else action.name
            reached[name] = min(likelihood, reached.get(name, likelihood))
    return reached
