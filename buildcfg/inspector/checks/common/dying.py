"""Lines of evidence about code that ends the process."""

import re
from collections.abc import Sequence
from typing import Any

from buildcfg.inspector.startup.control import Clash, Passes
from buildcfg.inspector.startup.keys import message_of
from buildcfg.inspector.startup.outcome import Outcome, Reason
from buildcfg.report.wording import listing

_MOST_LINES, _MOST_LINES_READ, _LONGEST_LINE = 3, 12, 500
_EFFECTS = {
    Reason.ABORT: "aborts",
    Reason.EXIT: "exits",
    Reason.BAD_ACCESS: "crashes on a bad memory access",
    Reason.TRAP: "crashes on a trap",
    Reason.BAD_FREE: "dies of an invalid free",
    Reason.UNKNOWN_INSTRUCTION: 'stops with "Illegal instruction"',
}


def effect_of(outcome: Outcome) -> str:
    return _EFFECTS.get(outcome.reason, f"dies of a {outcome.reason}")


def how_it_dies(outcome: Outcome, file_name: str, at_startup: bool) -> list[str]:
    """Lines of evidence, with the message that the initialiser prints."""
    when = "before main" if at_startup else "inside dlopen"
    where = f"effect: the process {effect_of(outcome)} {when}, in an initialiser of {file_name}"
    return [where, *what_it_prints(outcome)]


def what_it_prints(outcome: Outcome) -> list[str]:
    """Libraries often log a message and then throw it too, which is shown once."""
    lines = list(dict.fromkeys(filter(None, map(str.strip, message_of(outcome).splitlines()))))
    lines = lines[:_MOST_LINES_READ]
    shown = [line for line in lines if not any(other in line and other != line for other in lines)]
    # A long apology often comes before the releases or the key that it is about.
    if len(shown) > _MOST_LINES:
        shown[1:] = sorted(shown[1:], key=lambda line: not re.search(r"\d\.\d", line))
    return [f"message: {line[:_LONGEST_LINE]}" for line in shown[:_MOST_LINES]]


def how_it_was_shown(
    clash: Clash[Any, Any], earlier: str, later: str, further_keys: Sequence[str]
) -> list[str]:
    """Lines of evidence from the control runs. `earlier` and `later` name the two files."""
    evidence = []
    if clash.passes is Passes.WITHOUT_PARTNER:
        evidence.append(f"confirmed: it works when one initialiser of {earlier} is left out")
    elif clash.passes is Passes.WITH_OWN_COPY:
        evidence.append(f"confirmed: it works when {later} runs alone, with its own variables")
    if others := [f"'{other}'" for other in further_keys if other != clash.key]:
        evidence.append(f"also repeated: {listing(others)}")
    if clash.questions:
        asked = listing(question.about for question in clash.questions)
        evidence.append(f"unproven: the code first asks for {asked}, which we did not provide")
    if not clash.repeats:
        evidence.append("unproven: the failure needs both files, but may have another cause")
    return evidence
