"""Where a package that imports its parts on demand takes each name from.

Its `__getattr__` cannot be followed, but it tells type checkers the same thing: under
`if TYPE_CHECKING`, or in a stub beside it.
"""

import contextlib

from buildcfg.inspector.inputs.source import outline as o
from buildcfg.inspector.inputs.source.runs import ModuleRun


def promised_names(run: ModuleRun) -> dict[str, str]:
    """By name, the module as the source spells it."""
    outline = run.outline
    if outline is None or not ("__getattr__" in run.names or run.topics & o.Mentions.EDITS_MODULES):
        return {}
    tests = (each for each in outline.statements if each.kind == o.IF)
    blocks = [each.body for each in tests if outline.text_of(each).endswith(b"TYPE_CHECKING")]
    if not blocks and b"attach_stub" in outline.text:
        with contextlib.suppress(OSError, SyntaxError):
            blocks = [o.Outline(f"{run.module.file}i").statements]
    imports = (each for block in blocks for each in block if each.kind == o.FROM)
    return {alias or name: each.callee for each in imports for name, alias in each.names}
