"""Whether code may supply a module that has no file.

A false error is worse than a miss, so any sign of it is enough.
"""

import re
from collections.abc import Mapping

from buildcfg.environments.examine.model.survey import EnvironmentSurvey
from buildcfg.inspector.inputs.source.outline import Mentions
from buildcfg.inspector.inputs.source.runs import Edge, ModuleRun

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
    if any(map(may_be_replaced, above)):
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


def may_be_replaced(provider: ModuleRun) -> bool:
    """Whether its code, or that of a part that it imports, may put another module in its place."""
    parts = (each.target for each in provider.actions if isinstance(each, Edge))
    editors = (
        run.outline.text
        for run in (provider, *(part for part in parts if part.top == provider.name))
        if run.outline and run.topics & Mentions.EDITS_MODULES
    )
    return any(map(_REPLACES_A_MODULE.search, editors))


def _holds(survey: EnvironmentSurvey, extension: ModuleRun, text: str) -> bool:
    file = survey.try_open(extension.module.file or "")
    return file is not None and file.data.find(text.encode()) >= 0
