"""Facts about particular libraries, which are data so that the code holds only mechanisms."""

import functools
import pkgutil
from typing import Any

from buildcfg.base.image_view import on_this_machine


@functools.cache
def knowledge(subject: str) -> dict[str, Any]:
    """The tables of buildcfg/knowledge/SUBJECT.toml. Each names its `source`."""
    import tomllib  # a quick inspection of healthy files needs no table

    # Not importlib.resources, whose import would slow every inspection.
    with on_this_machine():
        data = pkgutil.get_data("buildcfg", f"knowledge/{subject}.toml")
    assert data is not None, "the package is installed as plain files"
    return tomllib.loads(data.decode())
