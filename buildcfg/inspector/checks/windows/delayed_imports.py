"""A delay-loaded DLL, or an export of one, is missing. That fails only at the first call."""

from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.binaries.names import readable
from buildcfg.binaries.pe import ImportedDll
from buildcfg.inspector.checks import WINDOWS, Check, Stage
from buildcfg.inspector.checks.windows import WindowsContext, missing_dll, missing_export
from buildcfg.inspector.loader.windows import Dll, DllLoad
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import listing


class Delayed(NamedTuple):
    user: Dll
    imported: ImportedDll

    def amend(self, wording: Wording) -> Wording:
        calls = listing(readable(str(symbol)) for symbol in self.imported.symbols)
        return wording._replace(summary=f"{wording.summary} (delay-loaded)").with_evidence(
            f"delayed: {self.user.name} loads {self.imported.name} only when it calls {calls}",
            "that call then raises exception 0xc06d007e or 0xc06d007f, unless the code checks",
        )


def find(context: WindowsContext, load: DllLoad) -> Iterator[Fault]:
    for user in load.objects:
        for imported in user.file.delay_imports:
            trial = context.process.fork().load_delayed(user, imported)
            scratch = WindowsContext(context.process, context.surroundings)
            faults = (*missing_dll.find(scratch, trial), *missing_export.find(scratch, trial))
            # Packages delay the back ends that a machine may lack, and check before they call.
            is_packaged = context.surroundings.packages.owner(user.path) if faults else None
            severity = Severity.NOTE if is_packaged and trial.root is None else Severity.WARNING
            for fault in faults:
                subject = Delayed, fault.subject
                fault = fault._replace(severity=severity, subject=subject, group=None)
                yield fault.with_remark(Delayed(user, imported))


CHECK = Check(find, (*missing_dll.CHECK.codes, *missing_export.CHECK.codes), Stage.BINDING, WINDOWS)
