"""The import hooks of editable installs, read from their files and never run.

A backend that cannot just add a folder to sys.path writes a module with a table of where each of
the project's modules lies, and a .pth line that imports it. The tables are plain literals.
"""

import ast
import functools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from buildcfg.base.paths import slashed
from buildcfg.inspector.loader.files import Files

_MODULE_FILE = re.compile(r"(\w+)(\.pyc?|(?:\.[\w-]+)?\.so)")
_MESON_SITES = ("{py_platlib}", "{py_purelib}")
_UNEXPECTED = (SyntaxError, ValueError, TypeError, LookupError, AttributeError, RecursionError)


class Redirect:
    """What one hook adds to the import system."""

    def __init__(self, source: str, *, is_first: bool) -> None:
        self.source = source  # the file that installs it
        self.is_first = is_first  # it is asked before sys.path is searched, and not after
        self.files: dict[str, str] = {}  # by module
        self.stems: dict[str, str] = {}  # by module: its folder, or its file without the suffix
        self.folders: dict[str, tuple[str, ...]] = {}  # by package or namespace
        self.rebuilt: frozenset[str] = frozenset()  # top-level modules whose import runs the build
        self.is_complete = False  # below those, nothing else can be found
        self.build_needs: tuple[str, ...] = ()  # without these paths, such an import fails

    def load(self) -> "Redirect":
        """Fills the tables, if that is costly and was put off."""
        return self

    def lacking(self) -> str | None:
        """What the build needs and has gone, such as the ninja of pip's isolated build."""
        return next((path for path in self.build_needs if not os.path.exists(path)), None)


class MesonRedirect(Redirect):
    """meson-python looks modules up in Meson's install plan."""

    def __init__(self, source: str, names: set[str], build: str, command: Sequence[str]) -> None:
        super().__init__(source, is_first=True)
        self.rebuilt, self.is_complete = frozenset(names), True
        self._plan = f"{build}/meson-info/intro-install_plan.json"
        self.build_needs = (build, self._plan, *filter(os.path.isabs, command[:1]))
        self.load = functools.cache(self._load)  # type: ignore[method-assign]

    def _load(self) -> Redirect:
        import json

        try:
            installed = sorted(_installed_by(json.loads(Files().read_bytes(self._plan))))
        except _UNEXPECTED:
            installed, self.is_complete = [], False
        folders: dict[str, dict[str, None]] = {}
        for (*parents, name), path in installed:
            for depth in range(1, len(parents) + 1):
                folders.setdefault(".".join(parents[:depth]), {})
            if match := _MODULE_FILE.fullmatch(name):
                module = ".".join(parents if match[1] == "__init__" else [*parents, match[1]])
                if module not in self.files or name.endswith(".so"):
                    self.files[module] = path
                folders.get(".".join(parents), {})[os.path.dirname(path)] = None
        nowhere = (self.source,)  # a package needs a folder, to be told from a module
        self.folders = {name: tuple(found) or nowhere for name, found in folders.items()}
        return self


def _installed_by(plan: Mapping[str, Any]) -> Iterator[tuple[list[str], str]]:
    """Each file's place below site-packages, and where it lies now."""
    for kind, entries in plan.items():
        for source, entry in entries.items():
            top, *place = os.path.normpath(entry["destination"]).split(os.sep)
            if top not in _MESON_SITES:
                continue
            if kind == "install_subdirs" or (kind == "targets" and os.path.isdir(source)):
                for inner in _files_below(source, entry):
                    yield [*place, *inner.split(os.sep)], os.path.normpath(f"{source}/{inner}")
            else:
                yield place, os.path.normpath(source)


def _files_below(top: str, entry: Mapping[str, Any]) -> Iterator[str]:
    left_out = {*entry.get("exclude_files", ()), *entry.get("exclude_dirs", ())}
    left_out = set(map(os.path.normpath, left_out))
    for folder, subfolders, names in os.walk(top):
        inner = os.path.relpath(folder, top)
        subfolders[:] = [s for s in subfolders if os.path.normpath(f"{inner}/{s}") not in left_out]
        paths = (os.path.normpath(f"{inner}/{name}") for name in names)
        yield from (path for path in paths if path not in left_out)


def read_redirect(source: str, path: Sequence[str]) -> Redirect | None:
    """None if `source` is no hook of a backend that we know. `path` is sys.path so far."""
    text = Files().read_bytes(source).decode(errors="surrogateescape")
    try:
        if "class _EditableFinder" in text:
            return _of_setuptools(source, text)
        if "class MesonpyMetaFinder" in text:
            return _of_meson_python(source, text)
        if "class ScikitBuildRedirectingFinder" in text:
            return _of_scikit_build(source, text)
        if "from editables.redirector import" in text:
            return _of_editables(source, text, path)
    except _UNEXPECTED:
        pass
    return None


def _of_setuptools(source: str, text: str) -> Redirect:
    tables = dict(re.findall(r"^(MAPPING|NAMESPACES)\b[^=\n]*= *(.*)", text, re.MULTILINE))
    redirect = Redirect(source, is_first=False)
    redirect.stems = dict(ast.literal_eval(tables["MAPPING"]))
    for name, folders in ast.literal_eval(tables["NAMESPACES"]).items():
        redirect.folders[name] = tuple(folders) or (redirect.stems.get(name, source),)
    return redirect


def _of_meson_python(source: str, text: str) -> Redirect:
    """Releases differ in the function that they call, and in what they pass before the names."""
    arguments = _calls(text, "(?:MesonpyMetaFinder|install)")[-1]
    start = next(i for i, argument in enumerate(arguments) if isinstance(argument, set))
    return MesonRedirect(source, *arguments[start : start + 3])


def _of_scikit_build(source: str, text: str) -> Redirect:
    redirect, site = Redirect(source, is_first=True), os.path.dirname(source)
    first, second, *others = _calls(text, "install(?:_inplace)?")[-1]
    if isinstance(first, dict):
        redirect.files = {**first, **{name: os.path.join(site, f) for name, f in second.items()}}
        listed = others[0] if others and isinstance(others[0], dict) else {}
        folders = {name: [os.path.join(site, f) for f in each] for name, each in listed.items()}
        for name, file in redirect.files.items():  # before 1.0, the folders follow from the files
            parent = name if "/__init__." in slashed(file) else name.rpartition(".")[0]
            folders.setdefault(parent, []).append(os.path.dirname(file))
        redirect.folders = {name: tuple(dict.fromkeys(f)) for name, f in folders.items() if name}
    if next((each for each in others if isinstance(each, bool)), False):
        names = redirect.files or first
        redirect.rebuilt = frozenset(name.partition(".")[0] for name in names)
    return redirect


def _of_editables(source: str, text: str, path: Sequence[str]) -> Redirect:
    """Hatchling and PDM use this library, which must itself be installed."""
    redirect = Redirect(source, is_first=False)
    if any(os.path.isdir(f"{folder}/editables") for folder in path):
        redirect.files = dict(_calls(text, r"F\.map_module"))
    return redirect


def _calls(text: str, function: str) -> list[list[Any]]:
    """The arguments of each call of `function` that has only literals."""
    found = []
    for call in re.findall(rf"(?<![\w.]){function}(\((?:.+|\n(?s:.*?)\n *)\))$", text, re.M):
        try:
            found.append(ast.literal_eval(f"[{call[1:-1]}]"))
        except (SyntaxError, ValueError):
            continue
    return found
