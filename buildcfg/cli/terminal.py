"""What the commands share about the terminal."""

import os
from typing import TextIO


def wants_colour(stream: TextIO, choice: str = "auto") -> bool:
    """`choice` is the value of --color, which wins over the terminal and NO_COLOR."""
    if choice != "auto":
        return choice == "always"
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
