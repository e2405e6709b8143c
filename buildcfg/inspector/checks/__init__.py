"""Process -> Faults. Each check is one module: in the folder of its stage, or in windows/."""

from buildcfg.inspector.checks.check import Check, Stage
from buildcfg.inspector.checks.context import AnyContext, Context, ContextOf
from buildcfg.inspector.loader.rules import WINDOWS, Platform

__all__ = ["WINDOWS", "AnyContext", "Check", "Context", "ContextOf", "Platform", "Stage"]
