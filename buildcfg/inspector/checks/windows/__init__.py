"""The checks of Windows processes: one in each module here. causes/ has what they report."""

from buildcfg.inspector.checks.context import ContextOf
from buildcfg.inspector.loader.windows import WindowsProcess

WindowsContext = ContextOf[WindowsProcess]
