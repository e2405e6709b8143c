"""Commands as data, so that those of several remedies can be merged and put in order."""

from collections.abc import Iterable
from enum import IntEnum, auto
from typing import NamedTuple

from buildcfg.environments.cures.shell import Shell


class Turn(IntEnum):
    """Each mends what a later one may rely on."""

    VARIABLES = auto()
    SYSTEM_LISTS = auto()
    SYSTEM = auto()
    ASIDE = auto()
    UNINSTALL = auto()
    CLEAR = auto()
    CONDA = auto()
    REINSTALL = auto()
    RELEASES = auto()
    BUILD = auto()


class CureStep(NamedTuple):
    """Steps that differ only in their operands become one command."""

    turn: Turn
    command: str  # as it is typed
    operands: tuple[str, ...] = ()  # not quoted yet
    repetition: int = 0  # tells apart the runs of a command that must run more than once
    otherwise: "CureStep | None" = None  # what to run if it fails

    @property
    def kind(self) -> "CureStep":
        return self._replace(operands=(), otherwise=self.otherwise and self.otherwise.kind)

    def joined(self, other: "CureStep") -> "CureStep":
        return self._replace(
            operands=tuple(dict.fromkeys(self.operands + other.operands)),
            otherwise=self.otherwise and other.otherwise and self.otherwise.joined(other.otherwise),
        )

    def line(self, shell: Shell) -> str:
        line = " ".join([self.command, *map(shell.quoted, self.operands)])
        return shell.either(line, self.otherwise.line(shell)) if self.otherwise else line


class Treatment(NamedTuple):
    steps: tuple[CureStep, ...] = ()
    advice: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()
    is_guess: bool = False


def combined(treatments: Iterable[Treatment]) -> Treatment:
    parts = list(treatments)
    return Treatment(
        tuple(step for part in parts for step in part.steps),
        tuple(dict.fromkeys(line for part in parts for line in part.advice)),
        tuple(dict.fromkeys(line for part in parts for line in part.unchecked)),
        any(part.is_guess for part in parts),
    )


def only_advice(*lines: str) -> Treatment:
    return Treatment(advice=lines)


def merged(steps: Iterable[CureStep]) -> list[CureStep]:
    """One step of each kind, in the order in which they must run."""
    by_kind: dict[CureStep, CureStep] = {}
    for step in steps:
        by_kind[step.kind] = by_kind.get(step.kind, step).joined(step)
    return sorted(by_kind.values(), key=lambda step: (step.turn, step.repetition))


def removal(shell: Shell, *paths: str, turn: Turn = Turn.CLEAR) -> tuple[CureStep, ...]:
    """Only for what an installer or a build makes again."""
    return tuple(CureStep(turn, *shell.removing(path)) for path in paths)
