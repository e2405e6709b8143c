"""msvcp140.dll is older than the toolset that built one of its users.

Microsoft promises compatibility only the other way round. The name has been the same since 2015,
and the exports hardly change, so the load succeeds. Since toolset 14.40, std::mutex is constructed
without a call, and an older msvcp140.dll then follows a null pointer at the first lock.
"""

from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.inspector.checks import WINDOWS, Check, Stage
from buildcfg.inspector.checks.windows import WindowsContext
from buildcfg.inspector.checks.windows.causes.evidence import dotted, other_copies, route_to
from buildcfg.inspector.checks.windows.causes.runtimes import is_runtime
from buildcfg.inspector.installed.dlls import is_bundled, known_dll, original_name
from buildcfg.inspector.loader.windows import Dll, DllLoad
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import listing

_RUNTIME = "msvcp140.dll"
_CONSTANT_MUTEX = (14, 40)


class OldRuntime(NamedTuple):
    users: list[Dll]
    runtime: Dll
    breaks_mutexes: bool
    newer_copy: str | None
    brought_by: Dll | None  # an earlier load's root, if that brought the runtime

    def wording(self) -> Wording:
        users, runtime, breaks_mutexes, newer_copy, brought_by = self
        known, toolset = known_dll(_RUNTIME), max(user.file.linker_version for user in users)
        assert known
        names = listing(user.name for user in users)
        evidence = [route_to(runtime), "Microsoft supports only a runtime as new as the toolset"]
        if breaks_mutexes:
            evidence.append(
                "effect: the first lock of a std::mutex crashes in msvcp140.dll, with status "
                "0xc0000005, or with error 1114 if an initialiser takes it"
            )
        cures = [
            f"replace {runtime.path} with {newer_copy or 'a newer one'}, or remove it",
            known.workaround.replace("{machine}", str(runtime.file.machine).lower()),
        ]
        if brought_by:
            evidence.append(
                f"{brought_by.name} loaded it earlier, and the first DLL of a name wins"
            )
            cures.append(f"or load {users[0].chain()[0].name} before {brought_by.name}")
        define = f"or build {names} with /D_DISABLE_CONSTEXPR_MUTEX_CONSTRUCTOR"
        return Wording(
            f"{runtime.name} {dotted(runtime.file.version[:2])} is older than the toolset, "
            f"{dotted(toolset)}, that built {names}",
            evidence,
            [define] if breaks_mutexes else [],
            cures,
        )


def find(context: WindowsContext, load: DllLoad) -> Iterator[Fault]:
    outdated: dict[Dll, list[Dll]] = {}
    for user in (each for each in load.objects if not is_runtime(each.name)):
        for runtime in user.dependencies:
            if original_name(runtime.name) == _RUNTIME and _is_older(runtime, user):
                outdated.setdefault(runtime, []).append(user)
    for runtime, users in outdated.items():
        broken = [user for user in users if _has_constant_mutexes(user, runtime)]
        users, toolset = broken or users, max(user.file.linker_version for user in users)
        copies = other_copies(context, load, runtime.name, users[0]).items()
        newer = next((path for path, file in copies if file.version[:2] >= toolset), None)
        root = runtime.chain()[0]
        is_earlier = runtime not in load.objects and root is not context.process.program
        cause = OldRuntime(users, runtime, bool(broken), newer, root if is_earlier else None)
        # A package has been tested with the copy that it ships.
        owners = {context.surroundings.packages.owner(each.path) for each in (runtime, *users)}
        is_tested = is_bundled(runtime.name) or (len(owners) == 1 and None not in owners)
        severity = Severity.NOTE if is_tested and not broken else Severity.WARNING
        paths = (users[0].path, runtime.path, *(user.path for user in users[1:]))
        yield Fault("missing-version", severity, cause, paths, group=runtime.path)


def _is_older(runtime: Dll, user: Dll) -> bool:
    toolset, version = user.file.linker_version, runtime.file.version[:2]
    return bool(version) and toolset[0] == version[0] and version < toolset


def _has_constant_mutexes(user: Dll, runtime: Dll) -> bool:
    names = user.file.imported_names
    spans_the_change = runtime.file.version[:2] < _CONSTANT_MUTEX <= user.file.linker_version
    return spans_the_change and "_Mtx_lock" in names and "_Mtx_init_in_situ" not in names


CHECK = Check(find, ("missing-version",), Stage.BINDING, WINDOWS)
