"""A static program of musl's has a dlopen that only ever fails."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from buildcfg.inspector.inputs.request import Dlopen, Import
from buildcfg.inspector.inputs.roots import Roots, Unmodelled
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import listing

_MESSAGE = "Dynamic loading not supported"  # of musl's src/ldso/dlopen.c


class CannotOpenLibraries(NamedTuple):
    program: str
    libraries: list[str]

    def wording(self) -> Wording:
        name = os.path.basename(self.program)
        return Wording(
            f"{name} is linked statically with musl, so it cannot open {listing(self.libraries)}",
            [f"effect: dlopen fails with: {_MESSAGE}"],
            [
                f"link {name} without -static (Rust: -C target-feature=-crt-static)",
                "or link the library's code into it",
            ],
        )


def check_static_programs(roots: Roots, loads: Sequence[Dlopen | Import]) -> Iterator[Fault]:
    libraries = [load.library for load in loads if isinstance(load, Dlopen)]
    for root, reason in roots.aside.items() if libraries else ():
        if reason is Unmodelled.STATIC and root.named and root.file.constant(_MESSAGE.encode()):
            cause = CannotOpenLibraries(root.path, libraries)
            yield Fault("unloadable-library", Severity.ERROR, cause, (root.path,))
