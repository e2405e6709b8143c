"""Models of loaders. These names are for ELF files; windows/ has its own; rules.py is for both."""

from buildcfg.inspector.loader.objects import (
    Binding,
    Definition,
    GlibcMix,
    Load,
    LoadedObject,
    MissingLibrary,
    MissingVersion,
    Objection,
    Place,
    Refusal,
    Scope,
    SearchRule,
    TlsOverflow,
)
from buildcfg.inspector.loader.process import Process
from buildcfg.inspector.loader.system import Machine

__all__ = [
    "Binding",
    "Definition",
    "GlibcMix",
    "Load",
    "LoadedObject",
    "Machine",
    "MissingLibrary",
    "MissingVersion",
    "Objection",
    "Place",
    "Process",
    "Refusal",
    "Scope",
    "SearchRule",
    "TlsOverflow",
]
