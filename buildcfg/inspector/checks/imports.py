"""--import: a module that Python's import system refuses, though the loader would take it."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.inspector.checks.common.grammar import with_verb
from buildcfg.inspector.checks.context import AnyContext
from buildcfg.inspector.inputs.steps import AbsentModule, Call, Likelihood, Step
from buildcfg.inspector.installed.python import Interpreter
from buildcfg.inspector.loader.rules import AnyLoad, AnyObject
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import listing


class TaggedForOtherPython(NamedTuple):
    modules: list[AbsentModule]
    python: Interpreter
    package: str | None

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(path for module in self.modules for path in module.for_other_pythons)

    def wording(self) -> Wording:
        were, python = with_verb((module.name for module in self.modules), "was"), self.python
        return Wording(
            f"{were} built for another Python or machine than this Python {python.release}",
            [
                f"found: {listing(map(os.path.basename, self.paths))}",
                f"this interpreter takes only names that end in {listing(python.suffixes)}",
                "effect: ModuleNotFoundError, although the file is there",
            ],
            [
                f"reinstall or rebuild it: {python.executable} -m pip install --force-reinstall "
                f"--no-deps {self.package or 'PACKAGE'}"
            ],
        )


class NeverBuilt(NamedTuple):
    package: str
    modules: list[AbsentModule]
    source: str

    def wording(self) -> Wording:
        modules = listing(module.name for module in self.modules)
        return Wording(
            f"importing {self.package} imports {modules}, which is not there",
            [f"imported: {self.source}", "that package holds no compiled extension"],
            ["if that folder is a source tree, build its extensions in place: pip install -e ."],
            [
                f"if {self.package} is also installed elsewhere, start Python in another folder",
                f"or reinstall {self.package}",
            ],
        )


def check_absent_modules(context: AnyContext, step: Step) -> Iterator[Fault]:
    python = context.surroundings.python
    if python and (tagged := [module for module in step.absent if module.for_other_pythons]):
        is_sure = any(module.likelihood is Likelihood.SURE for module in tagged)
        severity = Severity.ERROR if is_sure or not step.calls else Severity.WARNING
        owner = context.surroundings.packages.owner(tagged[0].for_other_pythons[0])
        cause = TaggedForOtherPython(tagged, python, owner.name if owner else None)
        yield Fault("missing-library", severity, cause, cause.paths, subject=step.label)
    elif step.absent:
        source = next(iter(step.sources), step.label)
        unbuilt = NeverBuilt(step.label, list(step.absent), source)
        names = tuple(module.name for module in step.absent)
        yield Fault("missing-library", Severity.ERROR, unbuilt, (source,), keys=names)


class NoEntryPoint(NamedTuple):
    extension: AnyObject
    wanted: str
    found: list[str]

    def wording(self) -> Wording:
        return Wording(
            f"{self.extension.name} does not export {self.wanted}, so Python cannot import it",
            [f"found: {listing(self.found) or 'no entry point of a module'}"],
            [
                "give the file and the module one name, and declare its entry with "
                "PyMODINIT_FUNC, which exports it under -fvisibility=hidden too"
            ],
        )


def check_entry_point(call: Call, load: AnyLoad) -> Iterator[Fault]:
    if call.module is None or load.failed:
        return
    stem = call.module.removesuffix(".__init__").rpartition(".")[2]
    names = (f"PyInit_{stem}", f"PyModExport_{stem}")
    exported = any(member.file.offers(name) for member in load.exporters for name in names)
    if load.root and stem.isascii() and not exported:
        others = load.root.file.offered("PyInit_")
        cause = NoEntryPoint(load.root, names[0], others)
        paths = (load.root.path,)
        yield Fault("undefined-symbol", Severity.ERROR, cause, paths, names[:1], subject=stem)
