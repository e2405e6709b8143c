"""Interprets the static initialisers of a modelled process. Nothing that it reads is executed."""

from buildcfg.startup.control import Clash
from buildcfg.startup.destruction import Twice
from buildcfg.startup.timeline import Result, Timeline

__all__ = ["Clash", "Result", "Timeline", "Twice"]
