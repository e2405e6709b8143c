"""Following the imports of packages in a folder or a wheel, for which no interpreter is named."""

import importlib.machinery
import os
import sys
from collections.abc import Mapping

from buildcfg.inspector.inputs.source.importer import Importer
from buildcfg.inspector.inputs.source.runs import Edge, walk
from buildcfg.inspector.inputs.steps import AbsentModule, Likelihood
from buildcfg.inspector.installed.libraries import package_folder
from buildcfg.inspector.installed.python import Interpreter
from buildcfg.inspector.loader.files import Files


def python_package(path: str, top: str) -> str | None:
    """The folder of the outermost package that holds `path`."""
    limit = package_folder(path) or os.path.dirname(top)
    found, folder = None, os.path.dirname(path)
    while len(folder) > len(limit):
        if os.path.isfile(f"{folder}/__init__.py"):
            found = folder
        folder = os.path.dirname(folder)
    return found


def module_at(path: str, site: str) -> str:
    *packages, name = os.path.relpath(path, site).split(os.sep)
    return ".".join([*packages, name.partition(".")[0]])


def importer_in(
    site: str, suffixes: tuple[str, ...] = (), markers: Mapping[str, str] | None = None
) -> Importer:
    """As our own Python would import, with only that folder added to its standard library."""
    standard = os.path.dirname(os.__file__)
    python = Interpreter(
        executable=sys.executable,
        version=sys.version_info[:3],
        path=(site, standard),
        suffixes=suffixes or tuple(importlib.machinery.EXTENSION_SUFFIXES),
        built_in=frozenset(sys.builtin_module_names),
        base_prefix=site,
        dlopen_flags=0,
        prefix=site,
        standard_library=(standard,),
        markers=markers or {},
        redirects=(),
        hooks={},
    )
    return Importer(python, Files(), {})


def how_likely(importer: Importer, module: str) -> Likelihood | None:
    """That importing its top package imports it. None if the source shows no such import."""
    start = importer.follow(module.partition(".")[0])
    if start and start.name == module:
        return Likelihood.SURE
    reached = (
        likelihood
        for _, action, likelihood in (walk(start) if start else ())
        if (isinstance(action, Edge) and action.target.name == module)
        or (isinstance(action, AbsentModule) and action.name == module)
    )
    return min(reached, default=None)
