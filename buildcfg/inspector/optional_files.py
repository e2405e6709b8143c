"""Which files of a scan nobody may ever load.

Packages ship plugins and back ends for every library that a user might have. One whose library is
absent is no fault, as long as the rest of its package works.
"""

import functools
import os
import re

from buildcfg.inspector.inputs.loose_packages import (
    how_likely,
    importer_in,
    module_at,
    python_package,
)
from buildcfg.inspector.inputs.roots import Root
from buildcfg.inspector.inputs.steps import Likelihood

_VERSIONED = re.compile(r"lib.*\.so\.\d")
_LIBRARY_FOLDER = re.compile(r"lib(64)?|\w+-linux-gnu")
_TEST_PROGRAM = re.compile(r"(^|/)(tests?/|test_[^/]*$)|(_test|Test)$")
_STANDARD_EXTENSIONS = "lib-dynload"


class OptionalFiles:
    def __init__(self, scanned: tuple[str, ...]) -> None:
        self._scanned = scanned
        self._importers = functools.cache(importer_in)

    def is_optional(self, root: Root, working: list[str]) -> bool:
        """`working`: the files of the scan that do without what this one lacks."""
        top = next((f for f in self._scanned if root.path.startswith(os.path.join(f, ""))), None)
        if root.named or top is None:
            return False
        package = python_package(root.path, top)
        if root.file.is_program:
            # Build systems leave their tests in wheels, and nothing there starts them.
            return bool(package and _TEST_PROGRAM.search(os.path.relpath(root.path, package)))
        folder = os.path.dirname(root.path)
        if "/glibc-hwcaps/" in root.path:
            return True  # the loader takes it only on a processor that suits
        if root.file.symbols.indices(prefix="PyInit_"):
            if package is None:
                return os.path.basename(folder) == _STANDARD_EXTENSIONS
            site = os.path.dirname(package)
            likelihood = how_likely(self._importers(site), module_at(root.path, site))
            if likelihood in (Likelihood.SURE, Likelihood.OPTIONAL):
                return likelihood is Likelihood.OPTIONAL
        if package:
            return _holds_any(package, working)
        is_for_linking = _VERSIONED.match(root.file.soname or "") and (
            folder == top or _LIBRARY_FOLDER.fullmatch(os.path.basename(folder))
        )
        return not is_for_linking and _holds_any(top, working)


def _holds_any(folder: str, paths: list[str]) -> bool:
    return any(path.startswith(os.path.join(folder, "")) for path in paths)
