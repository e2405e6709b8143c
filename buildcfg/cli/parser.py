"""argparse with short errors that suggest the nearest flag."""

import argparse
import functools
from typing import Any, NoReturn

from buildcfg.errors import BuildcfgError

_UNKNOWN = "unrecognized arguments: "


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # A flag added later must not change what an abbreviation in a script means.
        settings.setdefault("allow_abbrev", False)
        # Asking for the terminal's width would import shutil, on every run.
        settings.setdefault("formatter_class", functools.partial(argparse.HelpFormatter, width=88))
        super().__init__(**settings)

    def error(self, message: str) -> NoReturn:
        import difflib

        advice = f"see {self.prog} --help"
        if message.startswith(_UNKNOWN):
            flag = message.removeprefix(_UNKNOWN).partition(" ")[0].partition("=")[0]
            if nearest := difflib.get_close_matches(flag, self._option_string_actions, n=1):
                advice = f"did you mean {nearest[0]}?"
        raise BuildcfgError(f"{message}; {advice}")
