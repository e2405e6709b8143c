"""C++ objects pass between a debug build and a release build, or two generations of Visual C++.

Debug builds have _ITERATOR_DEBUG_LEVEL 2, which makes every standard container larger, and a heap
of their own. Neither shows in a name, so the imports bind, and the first std::string crashes.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.binaries.names import readable
from buildcfg.binaries.names.decorations import is_msvc
from buildcfg.inspector.checks import WINDOWS, Check, Stage
from buildcfg.inspector.checks.windows import WindowsContext
from buildcfg.inspector.checks.windows.causes.evidence import route_to
from buildcfg.inspector.checks.windows.causes.runtimes import Runtime, is_runtime, runtime_of
from buildcfg.inspector.loader.windows import Dll, DllLoad
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import listing

_PASSES_AN_OBJECT = re.compile(r"\b(?:class|struct|public:|protected:) (?!static )")


class MixedRuntimes(NamedTuple):
    user: Dll
    provider: Dll
    runtimes: tuple[Runtime, Runtime]
    crossing: list[str]  # those with standard types first

    def wording(self) -> Wording:
        user, provider, (ours, theirs), crossing = self
        fix = ["build both with one Platform Toolset, in the project's General properties"]
        if ours.is_debug != theirs.is_debug:
            debug, release = (user, provider) if ours.is_debug else (provider, user)
            fix = [
                f"use the Release build of {debug.name}, or the Debug build of {release.name}",
                "or give both one C/C++ > Code Generation > Runtime Library, /MD or /MDd; CMake's "
                "RelWithDebInfo can be debugged and has /MD",
            ]
        return Wording(
            f"{user.name} has the {ours} and {provider.name} the {theirs}, and C++ objects pass "
            "between them",
            [
                f"through: {listing(map(readable, crossing[:3]), most=3)}",
                "effect: standard containers have other layouts (_ITERATOR_DEBUG_LEVEL), and "
                "memory from one heap is freed in the other: garbage, bad_alloc or a crash",
                route_to(provider),
            ],
            [*fix, "or pass only C types, and free memory in the DLL that allocated it"],
        )


def find(context: WindowsContext, load: DllLoad) -> Iterator[Fault]:
    for user in load.objects:
        ours = runtime_of(user.file)
        for imported in user.file.imports if ours else ():
            provider = user.provider_of(imported.name)
            if not isinstance(provider, Dll) or is_runtime(provider.name):
                continue
            theirs = runtime_of(provider.file)
            if not (ours and theirs) or ours == theirs:
                continue
            names = [s.key for s in imported.symbols if isinstance(s.key, str) and is_msvc(s.key)]
            crossing = [name for name in names if "@std@@" in name]
            crossing = crossing or [n for n in names if _PASSES_AN_OBJECT.search(readable(n))]
            if crossing:
                cause = MixedRuntimes(user, provider, (ours, theirs), crossing)
                paths = (user.path, provider.path)
                yield Fault("stdlib-mismatch", Severity.WARNING, cause, paths, tuple(crossing))


CHECK = Check(find, ("stdlib-mismatch",), Stage.FILES, WINDOWS)
