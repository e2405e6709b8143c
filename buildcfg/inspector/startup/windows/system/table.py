"""The tables of stand-ins, by exported name. Names are given in one string, with spaces between."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from buildcfg.inspector.startup.windows.state import WindowsState

Function = TypeVar("Function", bound=Callable[..., int])


class Model(NamedTuple):
    function: Callable[..., int]  # of a WindowsState, and then the guest's arguments
    argument_count: int
    options: dict[str, object]  # for its keyword-only parameters


MODELS: dict[str, Model] = {}
NATIVE: dict[str, str] = {}  # to a function of native/libc.cc
CONSTANTS: dict[str, int] = {}  # functions that do nothing, and their results
VARIABLES: dict[str, bytes] = {}  # exported data, and its first contents


def model(names: str, **options: object) -> Callable[[Function], Function]:
    def add(function: Function) -> Function:
        entry = Model(function, function.__code__.co_argcount - 1, options)
        MODELS.update(dict.fromkeys(names.split(), entry))
        return function

    return add


def text_model(narrow: str, wide: str) -> Callable[[Function], Function]:
    """For a function that takes `is_wide`."""
    return lambda function: model(narrow, is_wide=False)(model(wide, is_wide=True)(function))


def native(stand_in: str, names: str) -> None:
    NATIVE.update(dict.fromkeys(names.split(), stand_in))


def constant(result: int, names: str) -> None:
    CONSTANTS.update(dict.fromkeys(names.split(), result))


def guessed(result: int, names: str) -> None:
    """For functions whose real result depends on the machine, or on the rest of the process."""

    def answer(state: WindowsState) -> int:
        state.guess()
        return result

    model(names)(answer)
