"""Two releases of one product in a process clash in many ways, which have one cause."""

import os
from typing import NamedTuple

from buildcfg.inspector.checks.common.arrivals import arrivals_of
from buildcfg.inspector.checks.common.renamed import original_name
from buildcfg.inspector.checks.context import Context
from buildcfg.inspector.installed.libraries import family
from buildcfg.inspector.loader import LoadedObject
from buildcfg.report import Fault, Wording
from buildcfg.report.findings import gravest_first
from buildcfg.report.wording import listing

_CLASHES = (
    "duplicate-registration",
    "duplicate-static-object",
    "multiple-versions",
    "symbol-collision",
    "layout-mismatch",
    "split-singleton",
)


class TwoReleasesLoaded(NamedTuple):
    libraries: tuple[LoadedObject, LoadedObject]
    users: tuple[str, str]
    others: list[Fault]

    def amend(self, wording: Wording) -> Wording:
        (one, other), users = self.libraries, listing(self.users)
        evidence = [
            f"cause: {self.users[0]} uses {one.name}, and {self.users[1]} uses {other.name}"
        ]
        if self.others:
            codes = listing((fault.code for fault in self.others), most=len(_CLASHES))
            paths = (path for fault in self.others for path in fault.objects[:2])
            files = listing(map(os.path.basename, paths), most=6)
            evidence.append(f"also: {codes} in {files}, for the same reason")
        cures = [f"install versions of {users} that use one release of {family(one.name)}"]
        if one.chain()[0] is not other.chain()[0]:
            cures.append(f"or use {users} in separate processes")
        return wording.with_evidence(*evidence)._replace(
            workarounds=cures, fix=[f"or rebuild {users} against the same release"]
        )


def merge_two_releases(context: Context, faults: list[Fault]) -> list[Fault]:
    """Keeps the gravest fault of each pair of releases. Those of one product share a folder."""
    pairs = {id(fault): pair for fault in faults if (pair := _releases_in(context, fault))}
    groups: dict[frozenset[str], list[Fault]] = {}
    for fault in (fault for fault in faults if id(fault) in pairs):
        pair = pairs[id(fault)]
        folders = frozenset(os.path.dirname(member.path) for member in pair)
        key = folders if len(folders) > 1 else frozenset([family(pair[0].name)])
        groups.setdefault(key, []).append(fault)
    merged = []
    for group in groups.values():
        gravest, *others = sorted(group, key=lambda fault: _rank(fault, pairs[id(fault)]))
        pair = pairs[id(gravest)]
        remark = TwoReleasesLoaded(pair, _users(context, pair), others)
        keys = tuple(dict.fromkeys(key for fault in (gravest, *others) for key in fault.keys))
        merged.append(gravest._replace(keys=keys).with_remark(remark))
    return [*merged, *(fault for fault in faults if id(fault) not in pairs)]


def _releases_in(context: Context, fault: Fault) -> tuple[LoadedObject, LoadedObject] | None:
    if fault.code not in _CLASHES or len(fault.objects) < 2:
        return None
    members = [member for member in context.process.objects if member.path in fault.objects[:2]]
    if len(members) != 2 or members[0].file.is_program:
        return None
    one, other = names = [original_name(member) for member in members]
    return (members[0], members[1]) if one != other and len({*map(family, names)}) == 1 else None


def _rank(fault: Fault, pair: tuple[LoadedObject, LoadedObject]) -> tuple[int, int, int]:
    """Of equally grave ones, that of the library which the user's own files link."""
    depth = len(pair[1].chain())
    return gravest_first(fault.severity), _CLASHES.index(fault.code), depth


def _users(context: Context, pair: tuple[LoadedObject, LoadedObject]) -> tuple[str, str]:
    first, second = arrivals_of(context, *pair)
    if first.root is not second.root:
        return first.name, second.name
    one, other = (member.needed_by or member for member in pair)
    return one.name, other.name
