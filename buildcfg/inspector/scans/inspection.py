"""What an inspection has found and has left unchecked, whichever loaders its files are for."""

import os
from collections.abc import Sequence
from typing import Protocol, TypeVar

from buildcfg.binaries.binary import Binary
from buildcfg.inspector.inputs.request import Dlopen, Import, InspectRequest
from buildcfg.inspector.inputs.roots import Roots
from buildcfg.inspector.installed.surroundings import Surroundings
from buildcfg.inspector.loader.rules import AnyProcess
from buildcfg.report import Fault
from buildcfg.report.collector import Collector
from buildcfg.report.wording import listing

ARoot = TypeVar("ARoot")
AContext = TypeVar("AContext")


class Inspection:
    def __init__(self, request: InspectRequest, surroundings: Surroundings) -> None:
        self.collector = Collector(request.ignore)
        self.request = request
        self.surroundings = surroundings
        self.loads = request.loads
        self.loaded: set[Binary] = set()
        self.has_checked = self.has_windows_files = False
        self.why_unchecked: list[str] = []

    def paths_for_the_loader(self) -> list[str]:
        """With --gpu or --model, objects, archives and static programs are checked here instead."""
        surroundings, collector = self.surroundings, self.collector
        if surroundings.python:
            return [surroundings.python.program]
        if not (surroundings.gpus or surroundings.model):
            return list(self.request.paths)
        from buildcfg.inspector.checks.unloaded import check_unloaded

        rest = []
        for path in self.request.paths:
            faults = check_unloaded(os.path.abspath(path), surroundings, collector.unchecked)
            if faults is None:
                rest.append(path)
            else:
                collector.add_object(os.path.abspath(path), None, "argument")
                collector.add_faults(faults)
                self.has_checked = True
        return rest

    def loads_for(self, process: AnyProcess) -> Sequence[Dlopen | Import]:
        """With --python, a wheel's own programs start too, and they import nothing."""
        in_wheel = self.request.python and self.surroundings.wheel_of(process.program.path)
        return () if in_wheel else self.loads

    def begin(self, roots: Roots) -> None:
        self.surroundings.scanned = tuple(roots.folders)
        self.surroundings.wheels = tuple(roots.wheels)
        self.surroundings.wheels_with_requirements = tuple(roots.with_requirements)
        self.surroundings.unpacked = tuple(roots.unpacked)
        self.collector.aliases = roots.aliases

    def add_objects(self, process: AnyProcess) -> None:
        for member in (member for load in process.loads for member in load.objects):
            self.loaded.add(member.file)
            needed_by = member.needed_by.path if member.needed_by else None
            self.collector.add_object(member.path, needed_by, member.found_by)

    def conclude(self) -> Collector:
        """Records what was asked for and applied to nothing."""
        surroundings, undone = self.surroundings, self.collector.undone
        if not self.has_checked:
            undone.append(f"nothing to inspect: {listing(self.why_unchecked, most=3)}")
            return self.collector
        if surroundings.targets_uwp and not self.has_windows_files:
            undone.append("--target uwp checked nothing: none of these files is for Windows")
        if undone:
            return self.collector
        if surroundings.gpus and not surroundings.found_cuda:
            undone.append("--gpu checked nothing: none of these files holds CUDA code")
            self.collector.unchecked.append("--gpu, since no file holds CUDA code")
        if surroundings.model and not surroundings.found_schema:
            undone.append(
                "--model checked nothing: none of these files embeds a schema that describes "
                f"{surroundings.model.path}; a build with protobuf's lite runtime has no schema"
            )
        return self.collector


class Scan(Protocol[ARoot, AContext]):
    """Takes the roots of one format through their loader."""

    def in_order(self) -> Sequence[ARoot]: ...

    def start(self, root: ARoot) -> AContext | None:
        """None for a library that was found in a folder, if an earlier process has loaded it."""

    def add(self, root: ARoot, context: AContext, faults: list[Fault]) -> None: ...

    def finish(self) -> None: ...
