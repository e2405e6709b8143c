"""Each module has its own copy of a registry or other state that was meant to be one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from buildcfg.binaries.names import readable
from buildcfg.inspector.checks import Check, Platform, Stage
from buildcfg.inspector.checks.common.evidence import paths_of, short_names
from buildcfg.inspector.checks.windows import WindowsContext
from buildcfg.inspector.checks.windows.causes.evidence import route_to
from buildcfg.inspector.checks.windows.causes.start_up import timeline
from buildcfg.inspector.loader.windows import DllLoad
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import listing

if TYPE_CHECKING:
    from buildcfg.inspector.startup.windows.copies import Split, Splits


class OwnCopies(NamedTuple):
    split: Split

    def wording(self) -> Wording:
        from buildcfg.inspector.startup.windows.copies import SplitSign

        filler, other, sign, names, keys = self.split
        one, another = short_names(filler.loaded, other.loaded)
        named = listing(map(readable, names), most=3)
        entries = listing((f"'{key}'" for key in keys), most=4)
        what = {SplitSign.VARIABLE: named, SplitSign.FUNCTION: f"state behind {named}"}.get(sign)
        if what:
            summary = f"{one} and {another} each have their own {what}"
        else:
            summary = (
                f"{one} registers {entries} in its own copy of a registry, "
                f"which {another} cannot see"
            )
        unread = f"nothing that is called in {one} reads that copy"
        reason = {
            SplitSign.VARIABLE: "both define it, and Windows never merges two modules' variables",
            SplitSign.FUNCTION: "both hold that code, as from one static library",
            SplitSign.CODE: f"{unread}, and {another} holds the same code for one of its own",
            SplitSign.KEY: f"{unread}, and {another} names the same key",
            SplitSign.NO_EFFECT: f"{unread}, and loading {one} has no other effect",
        }[sign]
        effect = "what one module registers or sets, the other does not see"
        if what and keys:
            effect = f"{one} registers {entries} in its own copy, where {another} does not look"
        return Wording(
            summary,
            [reason, route_to(filler.loaded), route_to(other.loaded), f"effect: {effect}"],
            [
                "define it in one DLL, in a source file and not inline in a header; export it with "
                "__declspec(dllexport), and have the others import it with __declspec(dllimport)",
                "if it is in a static library, build that as a DLL (a shared library), and link "
                f"{one} and {another} with its import library",
                "or have the host pass its registry to a function that the plugin exports",
            ],
        )


def _splits(context: WindowsContext) -> Splits:
    from buildcfg.inspector.startup.windows.copies import Splits

    return Splits(context.state(timeline))


def find(context: WindowsContext, load: DllLoad) -> Iterator[Fault]:
    result = context.state(timeline).result_of(load)
    if result.clashes or result.death:
        return
    for split in context.state(_splits).added_by(load):
        paths = paths_of(split.filler.loaded, split.other.loaded)
        cause = OwnCopies(split)
        yield Fault("split-singleton", Severity.WARNING, cause, paths, split.names, split.keys)


CHECK = Check(find, ("split-singleton",), Stage.STARTUP, (Platform.WINDOWS_X64,), rank=60)
