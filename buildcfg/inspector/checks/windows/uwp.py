"""--target uwp: an app's files must be marked for the AppContainer, and keep to its imports."""

from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.base.knowledge import knowledge
from buildcfg.inspector.checks import WINDOWS, Check, Stage
from buildcfg.inspector.checks.windows import WindowsContext
from buildcfg.inspector.installed.dlls import known_dll
from buildcfg.inspector.loader.windows import Dll, DllLoad, OwnDll, key_of
from buildcfg.inspector.loader.windows.system import dll_names
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import listing

_BUILD_AS_AN_APP = (
    "compile with /DWINAPI_FAMILY=WINAPI_FAMILY_APP, which hides what an app may not call, and "
    "link with WindowsApp.lib alone"
)


class NoAppContainer(NamedTuple):
    member: Dll

    def wording(self) -> Wording:
        return Wording(
            f"{self.member.name} is not marked for the AppContainer, as an app's files must be",
            ["effect: the app fails the Windows App Certification Kit's AppContainerCheck"],
            ["link it with /APPCONTAINER, or build it as a Universal Windows project"],
        )


class DesktopDlls(NamedTuple):
    member: Dll
    imports: dict[str, list[str]]  # by DLL

    def wording(self) -> Wording:
        fix = [_BUILD_AS_AN_APP]
        if any(map(known_dll, self.imports)):
            fix.append(
                "link with the store's runtime, vcruntime140_app.dll, as such a project does"
            )
        return Wording(
            f"{self.member.name} imports {listing(self.imports)}, which a UWP app may not use",
            [f"from {dll}: {listing(names, most=6)}" for dll, names in self.imports.items()],
            fix,
        )


class DesktopFunctions(NamedTuple):
    member: Dll
    names: list[str]

    def wording(self) -> Wording:
        return Wording(
            f"{self.member.name} imports {listing(self.names, most=8)}, meant for the desktop only",
            ["unproven: later SDKs allow more; the Windows App Certification Kit decides"],
            [_BUILD_AS_AN_APP],
        )


def find(context: WindowsContext, load: DllLoad) -> Iterator[Fault]:
    if not context.surroundings.targets_uwp:
        return
    context.unchecked.append(
        "for UWP, the functions of DLLs other than kernel32, advapi32 and ole32"
    )
    facts = knowledge("uwp")
    desktop_dlls = dll_names(facts["desktop_dlls"]["names"])
    desktop_functions = set(facts["desktop_functions"]["names"].split())
    for member in (each for each in load.objects if not _is_microsofts_runtime(each.name)):
        paths = (member.path,)
        if not member.file.is_app_container:
            yield Fault("unfit-for-uwp", Severity.ERROR, NoAppContainer(member), paths)
        dlls: dict[str, list[str]] = {}
        functions: list[str] = []
        for imported in (*member.file.imports, *member.file.delay_imports):
            names = [str(symbol) for symbol in imported.symbols]
            names = [name for name in names if name not in facts["desktop_dlls"]["exceptions"]]
            if names and (
                key_of(imported.name) in desktop_dlls or _is_desktop_runtime(imported.name)
            ):
                dlls[imported.name] = names
            elif isinstance(member.provider_of(imported.name), OwnDll):
                functions += (name for name in names if name in desktop_functions)
        if dlls:
            cause = DesktopDlls(member, dlls)
            yield Fault("unfit-for-uwp", Severity.ERROR, cause, paths, keys=tuple(dlls))
        if functions:
            called = DesktopFunctions(member, functions)
            yield Fault("unfit-for-uwp", Severity.WARNING, called, paths, tuple(functions))


def _is_microsofts_runtime(name: str) -> bool:
    known = known_dll(name)
    return known is not None and (known.key == "app-runtime" or _is_desktop_runtime(name))


def _is_desktop_runtime(name: str) -> bool:
    known = known_dll(name)
    return known is not None and known.key in ("runtime", "old-runtime")


CHECK = Check(find, ("unfit-for-uwp",), Stage.FILES, WINDOWS)
