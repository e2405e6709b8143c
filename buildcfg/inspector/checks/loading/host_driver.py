"""An image needs a part of the GPU's driver, which it gets only if it is started with a GPU."""

from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.inspector.checks import Check, Context, Stage
from buildcfg.inspector.loader import Load
from buildcfg.report import Fault, Severity, Wording


class FromTheHost(NamedTuple):
    name: str

    def wording(self) -> Wording:
        return Wording(
            f"{self.name} is part of NVIDIA's driver, which the container runtime adds",
            ["effect: in a container that is given no GPU, what needs it does not load"],
            workarounds=["start the container with --gpus all; do not install it in the image"],
        )


def find(context: Context, load: Load) -> Iterator[Fault]:
    for missing in load.from_the_host:
        name, user = missing.name, missing.needed_by or context.process.program
        context.unchecked.append(f"whether the host's {name} is new enough")
        cause = FromTheHost(name)
        yield Fault("missing-library", Severity.NOTE, cause, (user.path,), keys=(name,), group=name)


CHECK = Check(find, ("missing-library",), Stage.LOADING, rank=15)
