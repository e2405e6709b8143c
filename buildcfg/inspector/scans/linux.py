"""The ELF files of an inspection: what its processes share, and files that start no process."""

import os
import re

from buildcfg.inspector.checks import Context
from buildcfg.inspector.checks.ownership import with_owners
from buildcfg.inspector.checks.rival_copies import RivalCopies
from buildcfg.inspector.inputs.request import InspectRequest
from buildcfg.inspector.inputs.roots import Root, Roots, Unmodelled
from buildcfg.inspector.loader import Process
from buildcfg.inspector.loader.libc import Libc, built_for, loaded_by
from buildcfg.inspector.scans.inspection import Inspection
from buildcfg.report import Fault, Severity

_ABOUT_A_LIBRARY = ("missing-library", "unloadable-library")
_MERGED = (*_ABOUT_A_LIBRARY, "model-mismatch")


class LinuxScan:
    def __init__(self, inspection: Inspection, roots: Roots) -> None:
        self._inspection = inspection
        self._roots = roots
        self.collector = inspection.collector
        self._request = inspection.request
        self._surroundings = inspection.surroundings
        self._rivals = RivalCopies()
        self._shared: list[tuple[Root, Fault]] = []  # those that many processes may show
        self._working: list[Root] = []
        self._other_glibcs: set[str] = set()  # folders
        self._find_other_glibcs(roots)
        marked = {built_for(root.file) for root in roots.roots} - {None}
        self._usual_libc = marked.pop() if len(marked) == 1 else None

    def _find_other_glibcs(self, roots: Roots) -> None:
        machine = self._surroundings.machine
        for root in (r for r in roots.roots if r.file.soname == "libc.so.6" and not r.named):
            loader = machine.files.real_path(machine.system_for(root.file).interpreter_path)
            folder = os.path.dirname(root.path)
            is_usual = folder in machine.system_for(root.file).default_folders
            if not is_usual and machine.files.real_path(folder) != os.path.dirname(loader):
                self._other_glibcs.add(folder)
                line = f"the libraries in {folder}, which has a glibc of its own (see --sysroot)"
                self.collector.unchecked.append(line)
                self._inspection.why_unchecked.append(line)

    def in_order(self) -> list[Root]:
        return self._roots.in_order()

    def start(self, root: Root) -> Context | None:
        is_other_glibcs = os.path.dirname(root.path) in self._other_glibcs
        if is_other_glibcs and not (root.named or root.file.is_program):
            return None  # as in a compiler's sysroot: this machine's loader never sees them
        if not root.named and root.file in self._inspection.loaded:
            return None
        machine, target = self._surroundings.machine, self._surroundings.target
        is_python = root.named and self._surroundings.python
        libc = target.libc if target and not is_python else self._libc_for(root)
        if reason := self._why_set_aside(root, libc):
            self._roots.set_aside(root, reason)
            return None
        process = Process(root.path, self._request.environment, machine, libc=libc)
        return Context(process, self._surroundings)

    def _libc_for(self, root: Root) -> Libc:
        return loaded_by(root.file, self._surroundings.machine, self._usual_libc)

    def _why_set_aside(self, root: Root, libc: Libc) -> Unmodelled | None:
        """A file for another system than its process is often a spare, which nothing opens."""
        own = built_for(root.file)
        if own not in (None, libc):
            is_spare = not root.file.is_program and self._roots.is_a_spare(root)
            if is_spare or self._surroundings.target:
                return Unmodelled.MUSL if own is Libc.MUSL else Unmodelled.GLIBC
        if wheel := self._surroundings.wheel_of(root.path):
            from buildcfg.inspector.installed.targets import PROCESSORS

            processor, tags = PROCESSORS[root.file.machine], wheel.tags.platforms
            is_off_tag = tags and not any(tag.endswith((processor, "any")) for tag in tags)
            if is_off_tag and self._roots.is_a_spare(root):
                return Unmodelled.OTHER_PROCESSOR
        return None

    def add(self, root: Root, context: Context, faults: list[Fault]) -> None:
        if faults and context.process.libc is Libc.MUSL:
            from buildcfg.inspector.glibc_builds import merge_glibc_builds

            faults = merge_glibc_builds(faults)
        self._shared += ((root, fault) for fault in faults if fault.code in _MERGED)
        self.collector.add_faults(fault for fault in faults if fault.code not in _MERGED)
        if all(f.severity is Severity.NOTE for f in faults if f.code in _ABOUT_A_LIBRARY):
            self._working.append(root)
        self.collector.unchecked += context.unchecked
        process = context.process
        is_alone = process.system.is_foreign and root.file.needed and not process.program.providers
        if is_alone and not self._surroundings.target:
            self._inspection.why_unchecked.append(
                f"{root.path} is for another machine, and none of its libraries is here; "
                "name that machine's files with --sysroot"
            )
        else:
            self._inspection.has_checked = True
        self._inspection.add_objects(process)
        if not self._request.quick:
            self._rivals.add(context.process)

    def finish(self) -> None:
        collector, roots = self.collector, self._roots
        if self._shared:
            from buildcfg.inspector.shared_causes import merge_by_cause

            collector.add_faults(merge_by_cause(self._shared, self._working, self._surroundings))
        collector.add_faults(with_owners(f, self._surroundings) for f in self._rivals.faults())
        for problem in (*roots.damaged, *roots.unmodelled):
            collector.add_object(problem.path, None, "argument")
        mentioned = {path for fault in collector.faults() for path in fault.objects}
        if roots.damaged:
            mentioned |= {os.path.realpath(path) for path in mentioned}
        for problem in (problem for problem in roots.damaged if problem.path not in mentioned):
            from buildcfg.inspector.checks.causes.unusable_file import damaged_file

            collector.add_faults([with_owners(damaged_file(problem), self._surroundings)])
        if (target := self._surroundings.target) and roots.aside:
            from buildcfg.inspector.checks.set_aside import judge_for_target

            faults = list(judge_for_target(roots, target))
            collector.add_faults(with_owners(fault, self._surroundings) for fault in faults)
            self._inspection.has_checked |= bool(faults)
        if self._request.loads and roots.aside:
            from buildcfg.inspector.checks.static_dlopen import check_static_programs

            faults = list(check_static_programs(roots, self._request.loads))
            collector.add_faults(faults)
            self._inspection.has_checked |= bool(faults)
        for wheel in roots.unpacked:
            from buildcfg.inspector.checks.wheel_tags import check_extensions

            # With --python, the import may have shown the same.
            faults = list(check_extensions(wheel, roots.files))
            named = {
                p for f in collector.faults() if f.code == "missing-library" for p in f.objects
            }
            is_new = (f for f in faults if not (self._request.python and {*f.objects} <= named))
            collector.add_faults(is_new)
            self._inspection.has_checked |= bool(faults)
        collector.unchecked += [*map(str, roots.unmodelled), *roots.passed_over]
        collector.unchecked += _blind_spots(self._request, roots)
        self._inspection.why_unchecked += map(str, (*roots.unmodelled, *roots.damaged))


def _blind_spots(request: InspectRequest, roots: Roots) -> list[str]:
    lines = ["duplicates and layouts, because of --quick"] if request.quick else []
    if any(root.named and not root.file.is_program for root in roots.roots):
        lines.append("what a library takes from its host (name the program, and use --dlopen)")
    for wheel in () if request.target else dict.fromkeys(roots.wheels.values()):
        if tag := re.search(r"(many|musl)linux(_\d+_\d+|\d+)", wheel.rpartition("-")[2]):
            lines.append(f"whether a wheel fits its tag (add --target {tag[0]})")
    if roots.roots:
        lines.append("libraries opened by dlopen calls that were not named (see buildcfg run)")
    return lines
