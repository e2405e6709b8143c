"""The libraries that a --dlopen, or importing a module, would open."""

import contextlib
import glob
import re
from pathlib import Path

from buildcfg.base.errors import BuildcfgError
from buildcfg.base.paths import slashed
from buildcfg.binaries.elf.constants import RTLD_GLOBAL
from buildcfg.inspector.inputs.modules import Module
from buildcfg.inspector.inputs.request import Dlopen, Import
from buildcfg.inspector.inputs.source.importer import Importer
from buildcfg.inspector.inputs.source.outline import Mentions
from buildcfg.inspector.inputs.source.runs import Edge, ModuleRun, walk
from buildcfg.inspector.inputs.steps import AbsentModule, Call, Likelihood, Step
from buildcfg.inspector.installed.python import Interpreter
from buildcfg.inspector.loader.rules import AnyProcess

_SETS_PLUGIN_PATH = re.compile(rb"""environ\[["']\w*PLUGIN\w*PATH["']\] *=[^=]""")


class Planner:
    def __init__(self, python: Interpreter | None, process: AnyProcess) -> None:
        self._process = process
        self._importer = Importer(python, process.files, process.environment) if python else None

    def step(self, source: Dlopen | Import) -> Step:
        if isinstance(source, Dlopen):
            flags = self._process.flags_for(source.library, source.global_scope)
            return Step(source, (Call(source.library, flags),))
        assert self._importer, "a request to import names an interpreter"
        return _import_step(self._importer, source)


def _import_step(importer: Importer, source: Import) -> Step:
    name = source.module
    if not all(part.isidentifier() for part in name.split(".")):
        raise BuildcfgError(f"--import takes a module's name, and {name!r} is none")
    module = importer.finder.find(name)
    if module is None:
        if tagged := tuple(importer.finder.for_other_pythons(name)):
            return Step(source, (), absent=(AbsentModule(name, Likelihood.SURE, tagged),))
        raise BuildcfgError(f"{importer.python.executable} finds no module named {name}")
    # On Windows, the packages above an extension tell the loader where its DLLs are.
    if module.file and module.is_extension and not (importer.is_for_windows and "." in name):
        call = Call(module.file, importer.python.dlopen_flags, module=name, is_own=True)
        return Step(source, (call,))
    if name in importer.python.built_in:
        return Step(source, (), (f"{name}: it is built into the interpreter",))

    walk = _ImportWalk(importer, name)
    calls = tuple(walk.calls.values())
    spare = (path for path in importer.libraries.outermost(module) if path not in walk.calls)
    flags = importer.python.dlopen_flags if importer.is_for_windows else 0
    trials = tuple(Call(path, flags, Likelihood.TRIAL, is_own=True) for path in spare)
    has_native_code = trials or any(call.is_own for call in calls)
    # An extension can make modules that have no file, and so can source that edits the table.
    absent = tuple(
        each
        for each in walk.absent.values()
        if each.for_other_pythons or not (has_native_code or walk.edits_modules)
    )
    if not (any(not call.folder for call in calls) or trials or absent):
        raise BuildcfgError(
            f"nothing to inspect: importing {name} opens no library that we can see"
        )
    unchecked = f"what {name} opens by computed names or inside functions"
    unchecked += "" if importer.is_for_windows else " (see buildcfg run)"
    # Plugins are opened when the program starts its work, by which time all is imported.
    plugins = [call for call in trials if "/plugins/" in slashed(call.library)]
    others = tuple(call for call in trials if call not in plugins)
    now, last = (others, ()) if walk.mentions_loading else ((), others)
    likelihood = Likelihood.OPTIONAL if plugins and _sets_plugin_path(module) else Likelihood.TRIAL
    last += tuple(call._replace(likelihood=likelihood) for call in plugins)
    lines = (unchecked, *walk.unchecked)
    return Step(source, calls + now, lines, absent, last, walk.sources, module.file is None)


def _sets_plugin_path(package: Module) -> bool:
    """Then every copy of the toolkit in the process will open this package's plugins."""
    patterns = (f"{glob.escape(folder)}/*.py" for folder in package.folders)
    sources = (Path(path) for pattern in patterns for path in glob.glob(pattern))
    with contextlib.suppress(OSError):
        return any(
            _SETS_PLUGIN_PATH.search(path.read_bytes()) for path in sources if path.is_file()
        )
    return False


class _ImportWalk:
    """All that one import does, in order."""

    def __init__(self, importer: Importer, name: str) -> None:
        self.calls: dict[str, Call] = {}
        self.absent: dict[str, AbsentModule] = {}
        self.sources: dict[str, set[int]] = {}
        self._topics = 0  # of the package's own source
        start = importer.follow(name)
        assert start
        self._top = start.top
        self._meet(start)
        for run, action, likelihood in walk(start):
            if isinstance(action, Edge):
                self._meet(action.target)
            elif isinstance(action, Call) and action.folder:
                self.calls.setdefault(f"{action.folder} {action.library}", action)
            elif isinstance(action, Call):
                is_own = run.top == self._top and "/" in slashed(action.library)
                self._add(action._replace(likelihood=likelihood, is_own=is_own))
            elif isinstance(action, AbsentModule):
                is_own = action.name.startswith(f"{self._top}.")
                if action.for_other_pythons or (is_own and likelihood is Likelihood.SURE):
                    self.absent[action.name] = action._replace(likelihood=likelihood)
        unread = (path for path in importer.unread if path in self.sources)
        self.unchecked = [f"the imports of {path}, which could not be parsed" for path in unread]
        self.mentions_loading = bool(self._topics & (Mentions.LOADING | Mentions.COMPUTED_IMPORT))
        self.edits_modules = bool(self._topics & Mentions.EDITS_MODULES)

    def _meet(self, run: ModuleRun) -> None:
        if run.top == self._top:
            self._topics |= run.topics
        if run.module.file and not (run.is_standard or run.module.is_extension):
            self.sources[run.module.file] = run.followed_lines

    def _add(self, call: Call) -> None:
        """The first call places the library; a later one can only be surer, or make it global."""
        first = self.calls.get(call.library, call)
        self.calls[call.library] = first._replace(
            likelihood=min(first.likelihood, call.likelihood),
            flags=first.flags | (0 if call.module else call.flags & RTLD_GLOBAL),
            module=first.module or call.module,
        )
