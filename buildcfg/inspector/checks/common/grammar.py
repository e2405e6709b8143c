"""Verbs that agree with a list of files."""

from collections.abc import Iterable

from buildcfg.report.wording import listing

_PLURALS = {"is": "are", "was": "were", "has": "have"}


def with_verb(names: Iterable[str], verb: str) -> str:
    """As in "a needs" and "a and b need". `verb` is in the singular."""
    subjects = list(dict.fromkeys(names))
    plural = _PLURALS.get(verb, verb.removesuffix("s"))
    return f"{listing(subjects)} {plural if len(subjects) > 1 else verb}"
