"""Whether a module lacks a name that none of the statements followed has bound.

A false error is worse than a miss, so any sign that the name may be there is enough.
"""

import re
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from types import ModuleType

from buildcfg.base.knowledge import knowledge
from buildcfg.base.paths import slashed
from buildcfg.binaries.binary import Binary
from buildcfg.environments.examine.model.made_by_code import RunsByTop, may_be_replaced
from buildcfg.environments.examine.model.processes import LoadAttempt
from buildcfg.environments.examine.model.survey import EnvironmentSurvey
from buildcfg.inspector.inputs.source.outline import Mentions, names_bound_in
from buildcfg.inspector.inputs.source.runs import Deferred, Function, ModuleRun

_OF_EVERY_MODULE = {
    *dir(ModuleType),
    *dir(ModuleType("")),
    "__file__",
    "__path__",
    "__cached__",
    "__builtins__",
}
_PLAIN_LIST = re.compile(rb"""[\[(](?:\s|#.*|["']\w+["']|,)*+[\])]""")
_LOOKS_UP = re.compile(rb"getattr\(|import_module|\bin\b|\[|\.get\(|globals\(")


class Lack(Enum):
    NONE = auto()
    LIKELY = auto()  # no file of the package spells the name, but code could compute it
    PROVEN = auto()


class ModuleNames:
    def __init__(
        self, survey: EnvironmentSurvey, runs: RunsByTop, attempts: Mapping[str, LoadAttempt]
    ) -> None:
        self._survey = survey
        self._runs = runs
        self._attempts = attempts

    def lack_of(self, provider: ModuleRun, name: str) -> Lack:
        if name in _OF_EVERY_MODULE or self._survey.finder.find(f"{provider.name}.{name}"):
            return Lack.NONE
        if self._is_published_extension(provider):
            return Lack.NONE
        sources = list(_sources_of(provider, name))
        if any(self._may_bind(run, name) for run in sources) or self._may_be_given(provider, name):
            return Lack.NONE
        dynamic = [run for run in sources if run and _has_computed_names(run)]
        if any(self._may_compute(run, name) for run in dynamic):
            return Lack.NONE
        has_extensions = any(run and self._is_published_extension(run) for run in sources)
        return Lack.LIKELY if dynamic or has_extensions else Lack.PROVEN

    def _is_published_extension(self, run: ModuleRun) -> bool:
        """Such a one may make its names in ways that its strings do not show."""
        owner = self._survey.owner_of_run(run) if run.module.is_extension else None
        return owner is not None and self._survey.changed.is_intact(owner)

    def _may_bind(self, run: ModuleRun | None, name: str) -> bool:
        if run is None or name in run.names:
            return True
        if outline := run.outline:
            is_bound = name in outline.set_by_functions or name in names_bound_in(
                outline.statements
            )
            return is_bound or _quotes(outline.text, name) or not run.is_finished
        if run.module.is_extension and (attempt := self._attempts.get(run.module.file or "")):
            files = self._survey.target.own_files(attempt.load)
            return run.is_standard or any(_may_define(file, name) for file in files)
        return run.module.file is not None or not run.module.folders

    def _may_be_given(self, provider: ModuleRun, name: str) -> bool:
        """By another module of its package, or by one of its extensions."""
        if may_be_replaced(provider):
            return True
        for run in self._runs[provider.top]:
            if run is not provider and run.outline and name.encode() in (text := run.outline.text):
                sets_by_name = run.topics & Mentions.EDITS_NAMES or b"setattr" in text
                if f".{name} =".encode() in text or (sets_by_name and _quotes(text, name)):
                    return True
            if (
                run.module.is_extension
                and provider.name == provider.top
                and self._may_bind(run, name)
            ):
                return True
        return False

    def _may_compute(self, run: ModuleRun, name: str) -> bool:
        """For a module that can have any name: whether some file of its package has this one."""
        survey, owner = self._survey, self._survey.owner_of_run(run)
        if owner is None or not survey.changed.is_intact(owner) or not run.outline:
            return True
        if name.encode() in run.outline.text:  # as in the descriptor of a generated module
            return True
        # One that never refuses a name hands the question on, maybe to another package.
        if "__getattr__" in run.names and b"raise AttributeError" not in run.outline.text:
            return True
        if any(each is not run and self._may_bind(each, name) for each in self._runs[run.top]):
            return True
        libraries = filter(None, map(survey.try_open, survey.libraries(owner)))
        if any(_may_define(file, name) for file in sorted(libraries, key=lambda f: len(f.data))):
            return True
        word = name.encode()
        defines = re.compile(rb"(?:def|class|import|as) %s\b|\b%s *[=:,]" % (word, word))
        paths = (
            p for p in owner.files if p.endswith((".py", ".pyi")) and "/tests/" not in slashed(p)
        )
        texts = (text for text in map(survey.files.read_bytes, paths) if word in text)
        return any(_quotes(text, name) or defines.search(text) for text in texts)


def _sources_of(provider: ModuleRun, name: str) -> Iterator[ModuleRun | None]:
    """Itself, and the modules whose `*` could bring the name. None for one that was not found."""
    pending: list[ModuleRun | None] = [provider]
    for run in pending:
        yield run
        stars = run.stars if run else ()
        pending += (star for star in stars if star not in pending and not _withholds(star, name))


def _withholds(run: ModuleRun | None, name: str) -> bool:
    exported = run.names.get("__all__") if run else None
    if not (run and run.outline and isinstance(exported, Deferred) and exported.run is run):
        return False
    is_fixed = run.outline.text.count(b"__all__") == 1
    listed = run.outline.text_of(exported.statement)
    return is_fixed and _PLAIN_LIST.fullmatch(listed) is not None and not _quotes(listed, name)


def _has_computed_names(run: ModuleRun) -> bool:
    """A `__getattr__` that only compares the name with some constants has shown them all."""
    function = run.names.get("__getattr__")
    if isinstance(function, Function) and function.run is run and run.outline:
        last = run.outline.body_of(function.statement)[-1:]
        start, end, _ = function.statement.body
        refuses = [each.callee for each in last] == ["AttributeError"]
        if not refuses or _LOOKS_UP.search(re.sub(rb'"[^"]*"', b"", run.outline.text[start:end])):
            return True
    elif "__getattr__" in run.names:
        return True
    return bool(run.topics & (Mentions.EDITS_NAMES | Mentions.EDITS_MODULES))


def _quotes(text: bytes, name: str) -> bool:
    return f'"{name}"'.encode() in text or f"'{name}'".encode() in text


def _may_define(file: Binary, name: str) -> bool:
    """An extension holds the names that it defines as text, unless it hides its strings."""

    def has(*texts: str) -> bool:
        return any(file.constant(text.encode()) is not None for text in texts)

    strings = knowledge("imports")["hidden_strings"]
    return has(f"{name}\0", *strings["unterminated"]) if has(name) else has(*strings["signs"])
