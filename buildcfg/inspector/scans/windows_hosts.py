"""What loads a Windows file that was named or scanned, and so where its DLLs are looked for."""

import contextlib
import functools
import os
import re
from pathlib import Path

from buildcfg.base.errors import BuildcfgError
from buildcfg.binaries.pe import PeFile
from buildcfg.inspector.inputs.loose_packages import (
    how_likely,
    importer_in,
    module_at,
    python_package,
)
from buildcfg.inspector.inputs.roots import Roots
from buildcfg.inspector.inputs.source.importer import Importer
from buildcfg.inspector.inputs.source.runs import walk
from buildcfg.inspector.inputs.steps import Call, Folder, Likelihood
from buildcfg.inspector.installed.interpreter import Interpreter
from buildcfg.inspector.installed.surroundings import Surroundings
from buildcfg.inspector.installed.windows_python import read_interpreter, windows_executable
from buildcfg.inspector.loader.files import Files
from buildcfg.inspector.loader.windows import Host

_FOR_WINDOWS = {"sys_platform": "win32", "os_name": "nt"}
_MAY_LOAD_DLLS = re.compile(rb"add_dll_directory|DllDirectory|LoadLibrary|[Cn]DLL\(|.PATH.\] *\+?=")
_RELEASE_OF_WHEEL = re.compile(r"-cp\d+-cp(\d{2,3}t?)m?-win[^-]*\.whl$", re.IGNORECASE)


class Hosts:
    def __init__(self, surroundings: Surroundings, roots: Roots) -> None:
        self._surroundings = surroundings
        self._roots = roots
        self._importers = functools.cache(functools.partial(importer_in, markers=_FOR_WINDOWS))
        self._dll_folders = functools.cache(self._find_dll_folders)
        self._nearest_first = functools.cache(self._sort_by_nearness)
        self._python_above = functools.cache(self._find_python_above)
        self.holds_python = functools.cache(self._holds_python)
        self.loaders_in = functools.cache(_sources_that_may_load)

    def scanned_folder(self, path: str) -> str | None:
        return next((f for f in self._roots.folders if path.startswith(os.path.join(f, ""))), None)

    def of(self, path: str, file: PeFile) -> Host:
        top = self.scanned_folder(path)
        wheel = self._roots.wheels.get(top or "")
        python = None if wheel else self._python_above(os.path.dirname(path))
        tagged = _RELEASE_OF_WHEEL.search(wheel or "")
        host = Host(
            added_folders=(*python.dll_folders, python.base_prefix) if python else (),
            assumed_folders=self._nearest_first(top, os.path.dirname(path)) if top else (),
            python=tagged[1] if tagged else "",
            may_have_runtime=True,
            is_packaged=self._surroundings.targets_uwp,
        )
        if path.lower().endswith(".pyd"):
            if top and not wheel:
                return host
            added, assumed = self._folders_of_extension(path, top)
            return host._replace(added_folders=host.added_folders + added, assumed_folders=assumed)
        # A package may start its programs with any folder on PATH.
        if wheel or (top and self.holds_python(top)) or (python and not file.is_program):
            return host
        if file.is_program:
            return Host(host.added_folders, is_packaged=host.is_packaged)
        return host._replace(python=None)

    def _find_python_above(self, folder: str) -> Interpreter | None:
        """The installation or the environment that a folder is part of."""
        if executable := windows_executable(folder):
            with contextlib.suppress(BuildcfgError, OSError):
                return read_interpreter(executable, {})
        parent = os.path.dirname(folder)
        return None if parent == folder else self._python_above(parent)

    def _folders_of_extension(
        self, path: str, wheel: str | None
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Those that its package's source adds, and those that it may."""
        found = self.importer_for(path)
        starts = []
        if found:
            importer, module = found
            # The top package comes first, since it may import the extension before it has finished.
            starts = [importer.follow(module.partition(".")[0]), importer.follow(module)]
        added, assumed, followed = [], [], set()
        is_opened = False
        for run, action, _ in (step for start in starts if start for step in walk(start)):
            followed.add(run.module.file)
            if is_opened or not isinstance(action, Call):
                continue
            is_opened = action.library == path
            if action.folder is Folder.ADDED:
                added.append(action.library)
            elif os.path.isabs(action.library):
                # An earlier load has brought the DLLs that lie beside it.
                assumed.append(action.library if action.folder else os.path.dirname(action.library))
        if wheel and not self.loaders_in(wheel).keys() <= followed:
            assumed += self._nearest_first(wheel, os.path.dirname(path))
        elif wheel and found and how_likely(*found) is not Likelihood.SURE:
            # Whoever imports it may have imported any other extension first.
            names = self._surroundings.dlls.under(wheel).items()
            assumed += (os.path.dirname(p) for name, ps in names if ".pyd" in name for p in ps)
        return tuple(dict.fromkeys(added)), tuple(dict.fromkeys(assumed))

    def importer_for(self, extension: str) -> tuple[Importer, str] | None:
        """With the module's name. None if it is in no package."""
        top = self.scanned_folder(extension)
        package = python_package(extension, top or os.path.abspath(os.sep))
        site = top if top in self._roots.wheels else package and os.path.dirname(package)
        if not site:
            return None
        name = os.path.basename(extension)
        suffixes = (name[name.index(".") :], ".pyd")
        return self._importers(site, suffixes), module_at(extension, site)

    def _holds_python(self, top: str) -> bool:
        names = self._surroundings.dlls.under(top)
        return "python.exe" in names or any(name.endswith(".pyd") for name in names)

    def _find_dll_folders(self, top: str) -> list[str]:
        paths = (path for paths in self._surroundings.dlls.under(top).values() for path in paths)
        return sorted(set(map(os.path.dirname, paths)))

    def _sort_by_nearness(self, top: str, folder: str) -> tuple[str, ...]:
        folders = self._dll_folders(top)
        return tuple(sorted(folders, key=lambda each: -len(os.path.commonpath([each, folder]))))


def _sources_that_may_load(wheel: str) -> dict[str, bytes]:
    sources = (str(path) for path in Path(wheel).rglob("*.py") if "tests" not in path.parts)
    texts = ((path, Files().read_bytes(path)) for path in sources)
    return {path: text for path, text in texts if _MAY_LOAD_DLLS.search(text)}
