"""Does the API's work on an image in a child process, so that the caller's files stay in view."""

import pickle
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from buildcfg.base import commands
from buildcfg.base.errors import BuildcfgError

Result = TypeVar("Result")

_START = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from buildcfg.images.child import serve; serve(sys.argv[1])"
)
_A_DAY = 86_400


def in_child(function: Callable[..., Result], *arguments: object) -> Result:
    with tempfile.TemporaryDirectory(prefix="buildcfg-") as folder:
        Path(folder, "question").write_bytes(pickle.dumps((function, arguments)))
        ran = commands.run([sys.executable, "-c", _START, folder, *sys.path], timeout=_A_DAY)
        if ran.status != 0:
            raise BuildcfgError(f"the process that read the image failed: {ran.stderr.strip()}")
        answer: Result | BuildcfgError = pickle.loads(Path(folder, "answer").read_bytes())
    if isinstance(answer, BuildcfgError):
        raise answer
    return answer


def serve(folder: str) -> None:
    function, arguments = pickle.loads(Path(folder, "question").read_bytes())
    try:
        answer = function(*arguments)
    except BuildcfgError as problem:
        answer = problem
    Path(folder, "answer").write_bytes(pickle.dumps(answer))
