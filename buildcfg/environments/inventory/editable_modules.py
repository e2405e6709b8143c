"""The modules of an editable install, which its RECORD does not list."""

import os

from buildcfg.environments.inventory.distributions import Distribution
from buildcfg.environments.inventory.metadata import lines_of
from buildcfg.environments.inventory.provided_modules import listing, modules_on_disk
from buildcfg.inspector.installed.python import Interpreter


def editable_modules(python: Interpreter, distribution: Distribution) -> list[str]:
    named = lines_of(f"{distribution.metadata}/top_level.txt")
    folders = [
        os.path.normpath(os.path.join(distribution.site, line))
        for path in distribution.files
        if path.endswith(".pth")
        for line in lines_of(path)
        if not line.startswith(("#", "import ", "import\t"))
    ]
    modules = []
    for folder in folders if distribution.files else [distribution.site]:
        tops = named or [name.partition(".")[0] for name in listing(folder)]
        modules += modules_on_disk(folder, tops, distribution.name)
    return list(dict.fromkeys(modules or named))
