"""A package gives os.add_dll_directory a folder that is not there, and that call raises."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.inspector.checks import WINDOWS, Check, Stage
from buildcfg.inspector.checks.windows import WindowsContext
from buildcfg.inspector.loader.windows import DllLoad
from buildcfg.report import Fault, Severity, Wording


class NoSuchDllFolder(NamedTuple):
    folder: str

    def wording(self) -> Wording:
        return Wording(
            f"the import gives os.add_dll_directory {os.path.basename(self.folder)}, "
            "a folder that is not there",
            [f"folder: {self.folder}", "effect: FileNotFoundError: [WinError 2]"],
            ["or have the package add that folder only if it exists"],
            ["reinstall the package; if you bundled or copied it, take that folder along"],
        )


def find(context: WindowsContext, load: DllLoad) -> Iterator[Fault]:
    if load.is_absent_folder:
        folder = load.requested
        yield Fault("missing-library", Severity.ERROR, NoSuchDllFolder(folder), (folder,))


CHECK = Check(find, ("missing-library",), Stage.LOADING, WINDOWS, rank=5)
