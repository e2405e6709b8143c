"""Whether code may supply a module, or a name in one, that no file or statement shows.

A false error is worse than a miss, so any sign of it is enough.
"""

import re
from collections.abc import Mapping

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.elf import ElfFile
from buildcfg.binaries.elf.strings import find_constant
from buildcfg.environments.examine.model.survey import EnvironmentSurvey
from buildcfg.inspector.inputs.source.outline import Mentions
from buildcfg.inspector.inputs.source.runs import Edge, Function, ModuleRun

RunsByTop = Mapping[str, list[ModuleRun]]
_REPLACES_A_MODULE = re.compile(rb"modules\[__name__\] *=[^=]|meta_path")
_ALWAYS_THERE = ("__main__", "__mp_main__", "_frozen_importlib", "_frozen_importlib_external")


def may_make_module(
    survey: EnvironmentSurvey,
    runs: RunsByTop,
    importer: ModuleRun,
    name: str,
    parent: ModuleRun | None,
) -> bool:
    if importer.is_standard:
        return name in _ALWAYS_THERE or not name.startswith("_") or parent is not None
    if name in _ALWAYS_THERE or (parent and parent.topics & Mentions.EDITS_MODULES):
        return True
    if parent and parent.module.file and parent.outline is None:
        return True
    above = (run for run in runs[parent.top] if name.startswith(f"{run.name}.")) if parent else ()
    if any(map(_may_be_replaced, above)):
        return True
    near = [run for top in {importer.top, (parent or importer).top} for run in runs[top]]
    editors = [run for run in near if run.topics & Mentions.EDITS_MODULES]
    extensions = [run for run in near if run.module.is_extension]
    owner = survey.owner_of_run(importer)
    is_own = parent is not None and owner is survey.owner_of_run(parent)
    if is_own and owner and survey.changed.is_intact(owner) and (editors or extensions):
        return True
    last = name.rpartition(".")[2]
    quoted = (f'{last}"'.encode(), f"{last}'".encode())
    if any(text in run.outline.text for run in editors if run.outline for text in quoted):
        return True
    is_redirected = owner is not None and survey.claimant(importer.name) is not owner
    may_vendor = parent is None and (editors or is_redirected)
    if may_vendor and owner and re.search(rf"/{re.escape(last)}[/.]", survey.listing(owner)):
        return True
    return "." in name and any(_holds(survey, run, name) for run in extensions)


def may_set_name(runs: RunsByTop, provider: ModuleRun, name: str) -> bool:
    """Whether another module of its package may give `provider` that attribute."""
    if _may_be_replaced(provider):
        return True
    quoted = (f'"{name}"'.encode(), f"'{name}'".encode())
    for run in runs[provider.top]:
        if run is not provider and run.outline:
            text = run.outline.text
            sets_by_name = run.topics & Mentions.EDITS_NAMES or b"setattr" in text
            if f".{name} =".encode() in text or (sets_by_name and any(q in text for q in quoted)):
                return True
    return False


def may_compute_name(
    survey: EnvironmentSurvey, runs: RunsByTop, provider: ModuleRun, name: str
) -> bool:
    """For a module that can have any name: whether some file of its package spells this one."""
    owner = survey.owner_of_run(provider)
    if owner is None or name.startswith("__") or survey.finder.find(f"{provider.name}.{name}"):
        return True
    word = name.encode()
    near = [
        run for top in {provider.top, *(s.top for s in provider.stars if s)} for run in runs[top]
    ]
    if any(_has_word(run.outline.text, word) for run in near if run.outline):
        return True
    is_opaque = any(
        run.module.file and not (run.outline or run.module.is_extension) for run in near
    )
    if is_opaque or not survey.changed.is_intact(owner) or _may_be_replaced(provider):
        return True
    if _delegates(provider) or any(
        survey.owner_of_run(s) is not owner for s in provider.stars if s
    ):
        return True
    libraries = filter(None, map(survey.files.try_open, survey.libraries(owner)))
    if any(_may_define(file, word) for file in sorted(libraries, key=lambda file: len(file.data))):
        return True
    stubs = (path for path in owner.files if path.endswith("__init__.pyi"))
    return any(_has_word(survey.files.read_bytes(path), word) for path in stubs)


def _may_be_replaced(provider: ModuleRun) -> bool:
    """Whether its code, or that of a part that it imports, may put another module in its place."""
    parts = (each.target for each in provider.actions if isinstance(each, Edge))
    editors = (
        run.outline.text
        for run in (provider, *(part for part in parts if part.top == provider.name))
        if run.outline and run.topics & Mentions.EDITS_MODULES
    )
    return any(map(_REPLACES_A_MODULE.search, editors))


def _delegates(provider: ModuleRun) -> bool:
    """Whether its `__getattr__` asks some other object."""
    function = provider.names.get("__getattr__")
    if not (isinstance(function, Function) and function.run.outline):
        return function is not None
    start, end, _ = function.statement.body
    return b"getattr(" in function.run.outline.text[start:end]


def _may_define(file: ElfFile, word: bytes) -> bool:
    def has(signs: list[str]) -> bool:
        return any(find_constant(file, sign.encode()) is not None for sign in signs)

    strings = knowledge("imports")["hidden_strings"]
    if find_constant(file, word) is None:
        return has(strings["signs"])
    return find_constant(file, word + b"\0") is not None or has(strings["unterminated"])


def _has_word(text: bytes, word: bytes) -> bool:
    return word in text and re.search(re.escape(word) + rb"\b", text) is not None


def _holds(survey: EnvironmentSurvey, extension: ModuleRun, text: str) -> bool:
    file = survey.files.try_open(extension.module.file or "")
    return file is not None and file.data.find(text.encode()) >= 0
