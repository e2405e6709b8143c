"""Which Python a container would use."""

import itertools
import os
import re
import shutil
from collections.abc import Iterator

from buildcfg.base.errors import BuildcfgError
from buildcfg.images.container import Container
from buildcfg.images.entry_point import interpreter_in, words_of

_PYTHON = re.compile(r"python[\d.]*t?")
_CONDA_PROGRAMS = ("conda", "mamba", "micromamba")


def python_of(container: Container) -> str:
    """That of the image's command, or else the first on PATH."""
    variables = container.variables
    active = (variables.get(name) for name in ("VIRTUAL_ENV", "CONDA_PREFIX"))
    names = (
        *_in_command(container),
        *(f"{prefix}/bin/python" for prefix in active if prefix),
        *(f"{f}/{name}" for f in variables["PATH"].split(":") for name in ("python", "python3")),
    )
    # A dangling link is an answer too: the environment is broken, and is not to be passed over.
    if found := next(filter(os.path.lexists, names), None):
        return os.path.abspath(found)
    raise BuildcfgError("the image has no Python on its PATH; name one inside it with --python")


def _in_command(container: Container) -> Iterator[str]:
    def which(name: str) -> str:
        return name if "/" in name else shutil.which(name, path=container.variables["PATH"]) or ""

    words = words_of(container)
    for index, word in enumerate(words):
        if os.path.basename(word) in _CONDA_PROGRAMS and words[index + 1 : index + 2] == ["run"]:
            yield from _of_conda_run(which(word), words[index + 2 :], container)
        elif _PYTHON.fullmatch(os.path.basename(word)):
            yield which(word)
        elif path := which(word):  # a console script, such as gunicorn
            start = container.image.tree.text_of(os.path.abspath(path), 256)
            interpreter = interpreter_in(os.fsencode(start)) or ""
            if _PYTHON.fullmatch(os.path.basename(interpreter)):
                yield which(interpreter)


def _of_conda_run(program: str, arguments: list[str], container: Container) -> Iterator[str]:
    root = container.variables.get("MAMBA_ROOT_PREFIX") or os.path.dirname(os.path.dirname(program))
    words = [part for word in arguments for part in word.split("=", 1)]
    for flag, value in itertools.pairwise(words):
        if flag in ("-n", "--name"):
            yield f"{root}/bin/python" if value == "base" else f"{root}/envs/{value}/bin/python"
        elif flag in ("-p", "--prefix"):
            yield f"{value}/bin/python"
