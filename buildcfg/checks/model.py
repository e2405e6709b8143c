"""model-mismatch: a model that this binary cannot read."""

import difflib
import os
from collections.abc import Iterator

from buildcfg.checks.context import Context
from buildcfg.checks.describe import per_file
from buildcfg.checks.interposition import is_runtime
from buildcfg.elf import ElfFile
from buildcfg.errors import BuildcfgError
from buildcfg.loader import LoadedObject
from buildcfg.report import Finding, Severity
from buildcfg.report.wording import listing
from buildcfg.schemas.embedded import Schema, read_schema
from buildcfg.schemas.fit import Fit, Misfit, best_fit
from buildcfg.schemas.model_file import Model

_CODE = "model-mismatch"
_OPERATORS_SECTION = "dlcore_operators"
# One setting that Caffe's forks spell in two ways.
_RESPELLINGS = {
    ("ceil_mode", "round_mode"): "write `round_mode: FLOOR` for `ceil_mode: false`; CEIL for true",
    ("round_mode", "ceil_mode"): "write `ceil_mode: false` for `round_mode: FLOOR`; true for CEIL",
}


def check_model(context: Context, model: Model) -> list[Finding]:
    """Runs once, on the finished process: any of its files may be the one that reads the model."""
    process = context.process
    members = [m for load in process.loads for m in load.objects if not is_runtime(m)]
    for member in members:
        if _OPERATORS_SECTION in member.file.sections and (needed := model.operators()):
            context.unchecked.append("the model's attributes and shapes, which dlcore run checks")
            return list(_missing_operators(member, model, needed))
    fits = [(fit, m) for m in members if (fit := best_fit(_schema(m.file), model.content))]
    if not fits:
        raise BuildcfgError(
            f"neither {process.program.name} nor its libraries embed a schema that describes "
            f"{model.path}; one that is built with protobuf's lite runtime embeds none"
        )
    fit, member = max(fits, key=lambda pair: pair[0].known)
    context.unchecked.append(f"whether {member.name} implements every layer that the model names")
    return [
        _finding(member, model, fit, group)
        for group in _by_cause(fit, not isinstance(model.content, list))
    ]


@per_file
def _schema(file: ElfFile) -> Schema:
    return read_schema(file.data)


def _missing_operators(member: LoadedObject, model: Model, needed: list[str]) -> Iterator[Finding]:
    listed = set(os.fsdecode(member.file.section_data(_OPERATORS_SECTION, 1 << 20)).split("\0"))
    if lacking := tuple(name.partition(":")[2] for name in needed if name not in listed):
        yield Finding(
            _CODE,
            Severity.ERROR,
            f"{os.path.basename(model.path)} needs {listing(lacking, most=20)}, "
            f"which this {member.name} lacks",
            (member.path, os.path.abspath(model.path)),
            fix=(
                "use a newer dlcore, or export the model with the operators that dlcore info lists",
            ),
            keys=lacking,
        )


def _by_cause(fit: Fit, is_binary: bool) -> list[list[Misfit]]:
    """In binary data, all that is wrong inside a message with a fatal fault has one cause."""
    broken = {misfit.message for misfit in fit.misfits if misfit.fatal and is_binary}
    groups: dict[str | Misfit, list[Misfit]] = {}
    for misfit in sorted(fit.misfits, key=lambda each: not each.fatal):
        groups.setdefault(misfit.message if misfit.message in broken else misfit, []).append(misfit)
    return list(groups.values())


def _finding(member: LoadedObject, model: Model, fit: Fit, group: list[Misfit]) -> Finding:
    first = group[0]
    evidence = [
        f"at {listing(fit.misfits[misfit], most=3)}: it {misfit.problem}" for misfit in group[:8]
    ]
    evidence.append(f"read as: {fit.root}")
    fix = ["use the fork or release that the model was made with"]
    if isinstance(model.content, list):
        fix[:0] = _respelling(first, fit)
    elif first.fatal:
        holders = (f for m in fit.schema.messages.values() for f in m.by_name.values())
        if holder := next((f for f in holders if f.type_name == first.message), None):
            evidence.append(
                f"field {holder.number} is {holder.name} here, and probably another message in the "
                "fork that wrote the model"
            )
            fix.append(
                f"or give {holder.name} an unused number in this binary's .proto, and rebuild"
            )
    evidence.append(
        f"effect: {'parsing fails' if first.fatal else 'the parser skips it in silence'}"
    )
    return Finding(
        _CODE,
        Severity.ERROR if first.fatal else Severity.WARNING,
        f"{os.path.basename(model.path)} does not fit {member.name}, "
        f"whose {first.message} {first.problem}",
        (member.path, os.path.abspath(model.path)),
        evidence=tuple(evidence),
        fix=tuple(fix),
        keys=tuple(f"{misfit.message}.{misfit.field}" for misfit in group),
    )


def _respelling(misfit: Misfit, fit: Fit) -> list[str]:
    fields = fit.schema.messages[misfit.message].by_name
    if misfit.field in fields:
        return []
    known = [
        cure for (old, new), cure in _RESPELLINGS.items() if old == misfit.field and new in fields
    ]
    return known or [
        f"did you mean {name}?" for name in difflib.get_close_matches(misfit.field, fields, 1, 0.8)
    ]
