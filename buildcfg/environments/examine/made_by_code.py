"""Whether code may supply a module, or a name in one, that no file or statement shows.

A false error is worse than a miss, so any sign of it is enough.
"""

from collections.abc import Mapping

from buildcfg.environments.examine.survey import EnvironmentSurvey
from buildcfg.inspector.inputs.source.outline import Mentions
from buildcfg.inspector.inputs.source.runs import Edge, ModuleRun

RunsByTop = Mapping[str, list[ModuleRun]]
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
    if parent is None and owner and (editors or is_redirected):
        inside = (path.removeprefix(owner.site) for path in owner.files)
        if any(f"/{last}/" in path or f"/{last}." in path for path in inside):
            return True
    return "." in name and any(_holds(survey, run, name) for run in extensions)


def may_set_name(runs: RunsByTop, provider: ModuleRun, name: str) -> bool:
    """Whether another module of its package may give `provider` that attribute."""
    parts = (each.target for each in provider.actions if isinstance(each, Edge))
    own_parts = (part for part in parts if part.top == provider.name)
    if any(part.topics & Mentions.EDITS_MODULES for part in own_parts):
        return True  # it may put another module in the package's place
    quoted = (f'"{name}"'.encode(), f"'{name}'".encode())
    for run in runs[provider.top]:
        if run is not provider and run.outline:
            text = run.outline.text
            sets_by_name = run.topics & Mentions.EDITS_NAMES or b"setattr" in text
            if f".{name} =".encode() in text or (sets_by_name and any(q in text for q in quoted)):
                return True
    return False


def _holds(survey: EnvironmentSurvey, extension: ModuleRun, text: str) -> bool:
    file = survey.files.try_open(extension.module.file or "")
    return file is not None and file.data.find(text.encode()) >= 0
