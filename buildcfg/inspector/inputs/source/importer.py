"""Python's import system, over modules that are followed and never run."""

import contextlib
import fnmatch
import functools
import glob
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from buildcfg.inspector.inputs.modules import Finder, Module
from buildcfg.inspector.inputs.package_libraries import PackageLibraries
from buildcfg.inspector.inputs.source.flow import Leaves
from buildcfg.inspector.inputs.source.frames import SourceFrame
from buildcfg.inspector.inputs.source.lazy_names import promised_names
from buildcfg.inspector.inputs.source.outline import Mentions, Outline
from buildcfg.inspector.inputs.source.runs import Edge, Halt, ImportFailure, ModuleRun, Outcomes
from buildcfg.inspector.inputs.source.standard_library import KnownCalls
from buildcfg.inspector.inputs.source.values import GAP, UNKNOWN
from buildcfg.inspector.inputs.steps import AbsentModule, Call, Folder, Likelihood
from buildcfg.inspector.installed.python import Interpreter
from buildcfg.inspector.loader.files import Files

_NAMES_A_LIBRARY = re.compile(r"(lib)?+\w{2}")  # the known start of a file's name
_DEEPEST_IMPORT = 300  # Python's own stack allows about half of that
_LARGEST_LOADER = 8192  # bytes
_STACK_NEEDED = 20_000


class Importer:
    def __init__(
        self,
        python: Interpreter,
        files: Files,
        variables: Mapping[str, str],
        outcomes: Outcomes | None = None,
    ) -> None:
        self.python = python
        self.finder = Finder(python)
        self.libraries = PackageLibraries(python, files)
        self.standard = KnownCalls(python, variables)
        self.outcomes = outcomes or Outcomes()
        self.flags = python.dlopen_flags
        self.is_for_windows = python.is_for_windows
        self._variables = variables
        self._assumed: set[ModuleRun] = set()
        self.runs: dict[str, ModuleRun] = {}
        self.by_top: defaultdict[str, list[ModuleRun]] = defaultdict(list)
        self.unread: list[str] = []  # the sources that could not be followed
        self._depth = 0
        self._promised = functools.cache(promised_names)

    def follow(self, name: str) -> ModuleRun | None:
        """As `import name` in a new process would. None if there is no such module."""
        self.flags = self.python.dlopen_flags
        with _deep_stack():
            return self._run_of(name)

    def import_module(self, name: str, frame: SourceFrame) -> ModuleRun | None:
        run = self._run_of(name)
        if run is None:
            self._note_absence(name, frame)
            return None
        frame.actions.append(Edge(run))
        if run.failure:
            raise run.failure
        if run.top == frame.run.top and run.topics & Mentions.LOADING and run.outline:
            frame.run.has_a_loader |= len(run.outline.text) < _LARGEST_LOADER
        if run.top != frame.importing.top:
            self.outcomes.imported(frame.importing, run)
        return run

    def import_name(self, provider: ModuleRun, name: str, frame: SourceFrame) -> Any:
        """The value that `from provider import name` binds."""
        if name in provider.names:
            value = provider.names[name]
            if type(value) is ModuleRun and value.name == f"{provider.name}.{name}":
                return self.import_module(value.name, frame)
            if value is not UNKNOWN or provider.is_finished or not provider.module.folders:
                return value
        dotted = f"{provider.name}.{name}"
        if provider.module.folders and (
            self.finder.find(dotted) or self.finder.for_other_pythons(dotted)
        ):
            return self.import_module(dotted, frame) or UNKNOWN
        if provider.is_finished and (source := self._promised(provider).get(name)):
            if promised := self._run_of(provider.absolute(source)):
                frame.actions.append(Edge(promised, Likelihood.CONDITIONAL))
        elif name not in provider.names:
            if provider is frame.run and provider.module.folders and not provider.may_have(name):
                self._note_absence(dotted, frame)
            else:
                frame.fail(self.outcomes.lacks(frame.run, provider, name))
        return UNKNOWN

    def open(self, library: str, flags: int, frame: SourceFrame) -> str | None:
        """Returns the library, if it is clear which that is."""
        path = self._library_named(library, frame.run.top)
        if path:
            call = Call(path, flags)
            frame.actions.append(call)
            frame.fail(self.outcomes.open(frame.importing, call))
        return path

    def add_folder(self, folder: str, frame: SourceFrame, how: Folder = Folder.ADDED) -> None:
        call = Call(folder, folder=how)
        frame.actions.append(call)
        frame.fail(self.outcomes.open(frame.importing, call))

    def holds(self, path: str) -> bool:
        return path.startswith(tuple(os.path.join(f, "") for f in self.python.package_folders))

    def assume_folders(self, frame: SourceFrame) -> None:
        """For a statement that may open a DLL or add a folder, in a way that we cannot follow."""
        from buildcfg.inspector.inputs.source.dll_folders import likely_folders

        package = self.finder.find(frame.importing.top)
        if package and frame.importing not in self._assumed:
            folders = likely_folders(self.python, package, frame.outline.text, self._variables)
            self._assumed.add(frame.importing)
            for folder in folders:
                self.add_folder(folder, frame, Folder.ASSUMED)

    def _note_absence(self, name: str, frame: SourceFrame) -> None:
        """Of the first part of the name that is not there."""
        parent_name = name.rpartition(".")[0]
        parent = self.import_module(parent_name, frame) if parent_name else None
        if parent_name and not (parent and parent.module.folders):
            return  # only code can give a plain module a submodule, as with os.path
        absent = AbsentModule(name, Likelihood.SURE, tuple(self.finder.for_other_pythons(name)))
        frame.actions.append(absent)
        frame.fail(self.outcomes.absent(frame.run, absent, parent))

    def _run_of(self, name: str) -> ModuleRun | None:
        if name in self.runs:
            return self.runs[name]
        module = self.finder.find(name)
        if module is None:
            return None
        parent_name, _, last = name.rpartition(".")
        parent = self._run_of(parent_name) if parent_name else None
        if name in self.runs:  # the parent has imported it
            return self.runs[name]
        run = self.runs[name] = ModuleRun(module, self._is_standard(module))
        self.by_top[run.top].append(run)
        if parent:
            run.actions.append(Edge(parent))
            run.failure = parent.failure
        self._depth += 1
        try:
            if not run.failure and self._depth < _DEEPEST_IMPORT:
                self._execute(run)
        except ImportFailure as failure:
            run.failure = failure
        self._depth -= 1
        run.is_finished = True
        if parent and not run.failure:
            parent.names.setdefault(last, run)
        return run

    def _is_standard(self, module: Module) -> bool:
        if module.file is None:
            return module.name in self.python.built_in
        return self.python.is_standard(module.file)

    def _execute(self, run: ModuleRun) -> None:
        module, stop = run.module, None
        if module.file and module.is_extension:
            call = Call(module.file, self.flags, module=module.name)
            run.actions.append(call)
            stop = self.outcomes.open(run, call)
        elif module.file and module.file.endswith(".py"):
            stop = self._read(run, module.file)
        else:
            stop = self.outcomes.read(run, None)
        if stop:
            raise ImportFailure(stop, run)
        if run.outline:
            package = module.name if module.folders else module.name.rpartition(".")[0]
            run.names |= {"__file__": module.file, "__name__": run.name, "__package__": package}
            if module.folders:
                run.names["__path__"] = module.folders
            with contextlib.suppress(Leaves):
                SourceFrame(self, run, run.names, run.actions).block(run.outline.statements)
            if late := self.outcomes.finish(run):
                raise ImportFailure(late[0], run, late[1])

    def _read(self, run: ModuleRun, path: str) -> Halt | None:
        try:
            run.outline = Outline(path, self.is_for_windows)
        except (SyntaxError, OSError) as problem:
            self.unread.append(path)
            return self.outcomes.read(run, problem)
        return self.outcomes.read(run, None)

    def _library_named(self, spelling: str, top: str) -> str | None:
        """A name with gaps counts only if it fits exactly one of the package's libraries."""
        if GAP not in spelling:
            # A relative path depends on the working folder, which the source may have changed.
            is_bare = bool(spelling) and "/" not in spelling
            return os.path.normpath(spelling) if is_bare or os.path.isabs(spelling) else None
        name, package = os.path.basename(spelling), self.finder.find(top)
        if not (package and _NAMES_A_LIBRARY.match(name)):
            return None
        pattern = "*/" + "*".join(map(glob.escape, name.split(GAP)))
        matches = fnmatch.filter(self.libraries.files_of(package), pattern)
        return matches[0] if len(matches) == 1 else None


@contextlib.contextmanager
def _deep_stack() -> Iterator[None]:
    """Each import that we follow takes several of our own frames."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _STACK_NEEDED))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
